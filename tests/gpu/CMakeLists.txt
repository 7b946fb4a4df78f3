# The drivers are not built for ThreadSanitizer, which would see races inside them.
if(NOT NYBBLE_OPENCL OR NYBBLE_SANITIZE_THREADS)
  return()
endif()

add_library(nybble_gpu_test_device STATIC test_device.cpp)
add_library(nybble_gpu_harness OBJECT harness.cpp)
foreach(library nybble_gpu_test_device nybble_gpu_harness)
  target_compile_options(${library} PRIVATE -O0)
  target_include_directories(${library} PUBLIC ${PROJECT_SOURCE_DIR}/tests)
endforeach()
target_link_libraries(nybble_gpu_test_device PUBLIC nybble_gpu)
target_link_libraries(nybble_gpu_harness PUBLIC nybble_gpu_test_device nybble_conformance)

nybble_test(gpu_layers SOURCES conv_test.cpp device_test.cpp every_kernel_test.cpp packing_test.cpp
  USES gpu_harness conformance_products)
nybble_test(gpu_operations SOURCES attention_test.cpp limits_test.cpp USES gpu_harness conformance_operations)
nybble_test(gpu_runtime SOURCES decoder_test.cpp graphs_test.cpp USES gpu_test_device runtime)
