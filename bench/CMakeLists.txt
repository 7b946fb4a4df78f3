add_executable(nybble_limits limits.cpp)
set_target_properties(nybble_limits PROPERTIES OUTPUT_NAME nybble-limits RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(nybble_limits PRIVATE nybble_base)
# Unoptimised, it would measure the compiler instead of the machine.
target_compile_options(nybble_limits PRIVATE -O2)

find_library(CLBLAST_LIBRARY clblast)
find_library(OPENCL_LIBRARY OpenCL)
if(NYBBLE_OPENCL AND CLBLAST_LIBRARY AND OPENCL_LIBRARY)
  add_executable(nybble_clblast_race EXCLUDE_FROM_ALL clblast_race.cpp)
  target_link_libraries(nybble_clblast_race PRIVATE nybble_gpu ${CLBLAST_LIBRARY} ${OPENCL_LIBRARY})
endif()

add_executable(nybble_gpu_kernels EXCLUDE_FROM_ALL gpu/kernels.cpp gpu/steps.cpp)
target_link_libraries(nybble_gpu_kernels PRIVATE nybble_gpu nybble_conformance)
set_target_properties(nybble_gpu_kernels PROPERTIES OUTPUT_NAME nybble-gpu-kernels)
