if(NOT NYBBLE_OPENCL)
  return()
endif()

add_library(nybble_gpu_harness OBJECT harness.cpp)
target_compile_options(nybble_gpu_harness PRIVATE -O0)
target_link_libraries(nybble_gpu_harness PUBLIC nybble_gpu nybble_conformance)

nybble_test(gpu_device SOURCES device_test.cpp USES gpu_harness)
nybble_test(gpu_layers SOURCES conv_test.cpp USES gpu_harness)
nybble_test(gpu_operations SOURCES attention_test.cpp limits_test.cpp
  USES gpu_harness conformance_operations conformance_products)
