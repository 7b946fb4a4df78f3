nybble_layer(runtime
  SOURCES backends.cpp cache.cpp cache_entry.cpp cache_folder.cpp decoder.cpp executor.cpp forecast.cpp importance.cpp
          input_shapes.cpp layer_walk.cpp part_runner.cpp loader.cpp logits_runner.cpp loop_runner.cpp model.cpp
          output_recycler.cpp platform.cpp runner.cpp save.cpp sequence.cpp session.cpp snapshots.cpp source_digest.cpp
          step_runner.cpp tensor_checks.cpp weight_copies.cpp device/device_binder.cpp device/device_platform.cpp
          device/device_session.cpp device/device_trial.cpp device/half_storage.cpp device/kv_pool.cpp
          device/piecewise_launch.cpp device/step_joiner.cpp
  USES import compile cpu gpu)

# See build_digest.h.
set(patterns ${PROJECT_SOURCE_DIR}/include/*.h ${PROJECT_SOURCE_DIR}/cmake/Layers.cmake)
foreach(folder base quant ir formats import plan reference compile cpu gpu runtime)
  foreach(name *.h *.cpp *.inc *.cl CMakeLists.txt)
    list(APPEND patterns ${PROJECT_SOURCE_DIR}/src/${folder}/${name})
  endforeach()
endforeach()
file(GLOB_RECURSE hashed CONFIGURE_DEPENDS ${patterns})
list(JOIN hashed "\n" lines)
set(inputs ${CMAKE_CURRENT_BINARY_DIR}/build_digest_inputs.txt)
set(digest ${CMAKE_CURRENT_BINARY_DIR}/build_digest.cpp)
set(compiler "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}")
set(flags "${CMAKE_BUILD_TYPE} ${NYBBLE_SANITIZE} ${CMAKE_CXX_FLAGS}")
file(CONFIGURE OUTPUT ${inputs} CONTENT "@compiler@ @flags@\n@lines@\n" @ONLY)
add_custom_command(OUTPUT ${digest} DEPENDS ${hashed} ${inputs} build_digest.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DINPUTS=${inputs} -DOUTPUT=${digest} -P ${CMAKE_CURRENT_SOURCE_DIR}/build_digest.cmake)
set_source_files_properties(${digest} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_sources(nybble_runtime PRIVATE ${digest})
