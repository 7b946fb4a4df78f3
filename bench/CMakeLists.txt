add_executable(nybble_limits limits.cpp)
set_target_properties(nybble_limits PROPERTIES OUTPUT_NAME nybble-limits RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(nybble_limits PRIVATE nybble_base)
# Unoptimised, it would measure the compiler instead of the machine.
target_compile_options(nybble_limits PRIVATE -O2)
