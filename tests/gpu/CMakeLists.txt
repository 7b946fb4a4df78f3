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
target_link_libraries(nybble_gpu_test_device PUBLIC nybble_device_conformance)
target_link_libraries(nybble_gpu_harness PUBLIC nybble_gpu_test_device GTest::gtest)

nybble_test(gpu_layers SOURCES device_test.cpp layer_suites.cpp packing_test.cpp USES gpu_harness)
nybble_test(gpu_operations SOURCES limits_test.cpp operation_suites.cpp USES gpu_harness)
nybble_test(gpu_runtime SOURCES decoder_test.cpp graphs_test.cpp joins_test.cpp USES gpu_test_device runtime hub)

if(NYBBLE_EMULATORS)
  nybble_test(emulator SOURCES emulator_test.cpp metal_driver_test.cpp USES device_conformance)
  foreach(language cuda metal)
    add_test(NAME emulated_${language}_kernels
      COMMAND gpu_layers_test --gtest_brief=1 --gtest_filter=GpuEveryKernel*:GpuPacking*:GpuMatrixUnits*)
    add_test(NAME emulated_${language}_joins COMMAND gpu_runtime_test --gtest_brief=1 --gtest_filter=GpuJoins*)
    set_tests_properties(emulated_${language}_kernels emulated_${language}_joins PROPERTIES
      LABELS gpu ENVIRONMENT NYBBLE_TEST_BACKEND=${language}-emulated)
  endforeach()
endif()

find_program(CLANG_PROGRAM NAMES clang++-19 clang++)
if(NYBBLE_EMULATORS AND CLANG_PROGRAM)
  set(fake_metal ${CMAKE_CURRENT_SOURCE_DIR}/fake_metal)
  nybble_test(metal_text SOURCES metal_text_test.cpp USES device_conformance)
  file(CONFIGURE OUTPUT metal_paths.h CONTENT
    "constexpr const char* kClang = \"@CLANG_PROGRAM@\";\nconstexpr const char* kStrictTypes = \"@fake_metal@/strict_types.cl\";\n" @ONLY)
  target_include_directories(metal_text_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME metal_bridge_syntax
    COMMAND ${CLANG_PROGRAM} -std=c++20 -fsyntax-only -fobjc-arc -fobjc-runtime=macosx-13 -fblocks -Wall -Werror
            -isystem ${fake_metal} -I ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/gpu/drivers/metal/apple_bridge.mm)
  set_tests_properties(metal_bridge_syntax PROPERTIES LABELS gpu)
elseif(NYBBLE_EMULATORS)
  message(WARNING "There is no Clang, so the checks of the Metal text and of the bridge to Metal are left out.")
endif()

find_path(CUDA_HEADER_DIR cuda.h PATHS /usr/local/cuda/include)
if(NYBBLE_CUDA AND CUDA_HEADER_DIR)
  add_library(fake_cuda SHARED fake_cuda/driver.cpp)
  target_compile_options(fake_cuda PRIVATE -O0)
  target_include_directories(fake_cuda SYSTEM PRIVATE ${CUDA_HEADER_DIR})
  set_target_properties(fake_cuda PROPERTIES CXX_VISIBILITY_PRESET default)
  nybble_test(cuda SOURCES cuda_driver_test.cpp nvrtc_test.cpp USES device_conformance LIBRARIES fake_cuda)
  # It is long and has one thread, so it starts first.
  set_tests_properties(cuda PROPERTIES COST 100)
elseif(NYBBLE_CUDA)
  message(WARNING "There is no CUDA toolkit, so the tests of the CUDA driver and of NVRTC are left out.")
endif()
