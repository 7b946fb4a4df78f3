add_executable(nybble_cli bench.cpp cache.cpp check.cpp classify.cpp compare.cpp compile.cpp completion.cpp console.cpp
                          devices.cpp embed.cpp generate.cpp image_files.cpp inspect.cpp
                          loading.cpp main.cpp message_reader.cpp option_groups.cpp
                          quantize.cpp rerank.cpp run.cpp serve.cpp standard_streams.cpp table_options.cpp terminal.cpp
                          tokenize.cpp transcribe.cpp)
set_target_properties(nybble_cli PROPERTIES OUTPUT_NAME nybble RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(nybble_cli
  PRIVATE nybble_api nybble_device_conformance CLI11::CLI11 nlohmann_json::nlohmann_json ${EDITLINE_LIBRARY})
target_include_directories(nybble_cli SYSTEM PRIVATE ${EDITLINE_INCLUDE_DIR})
# It only parses and prints, with two large header-only libraries that are slow to optimise. But the linker
# gives the whole command this target's copies of inline functions, so -O0 would slow the library too.
target_compile_options(nybble_cli PRIVATE -O1)
set_target_properties(nybble_cli PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
