cmake_minimum_required(VERSION 3.22)
project(nybble VERSION 0.1.0 DESCRIPTION "A low-bit inference engine" LANGUAGES CXX)

# macOS has Metal instead.
if(APPLE)
  set(other_drivers OFF)
else()
  set(other_drivers ON)
endif()

option(NYBBLE_HUB "Download models from the Hugging Face hub (libcurl)" ON)
option(NYBBLE_IMAGES "Read JPEG, PNG and WebP files (libjpeg-turbo, libpng, libwebp)" ON)
option(NYBBLE_AUDIO "Read audio files, and resample (libsndfile, soxr)" ON)
option(NYBBLE_TEXT "Tokenizers, chat templates and text generation (PCRE2, utf8proc)" ON)
option(NYBBLE_SERVER "The HTTP server (Boost.Beast)" ON)
option(NYBBLE_OPENCL "The OpenCL driver (its headers; the library is loaded at run time)" ${other_drivers})
option(NYBBLE_CUDA "The CUDA driver (it needs no toolkit to build; its libraries are loaded at run time)" ${other_drivers})
option(NYBBLE_CLI "Build the nybble command" ${PROJECT_IS_TOP_LEVEL})
option(NYBBLE_SHARED "Build the shared library, which is the one that gets installed" ${PROJECT_IS_TOP_LEVEL})
option(NYBBLE_PYTHON "Build the Python package (nanobind)" OFF)
option(NYBBLE_TESTS "Build the tests" OFF)
option(NYBBLE_TEST_PCH "Precompile GoogleTest's headers for the tests" OFF)
option(NYBBLE_BENCH "Build nybble-limits, which measures the machine for the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(NYBBLE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(NYBBLE_SANITIZE_THREADS "Build everything with ThreadSanitizer" OFF)
option(NYBBLE_FUZZ "Build nybble_fuzz with libFuzzer and the sanitizers (Clang)" OFF)

# The sanitizers cannot follow a switch of stacks that they are not told of.
include(CMakeDependentOption)
cmake_dependent_option(NYBBLE_EMULATORS "The cuda-emulated and metal-emulated backends (Boost.Context, and g++ at run time)" ON
  "PROJECT_IS_TOP_LEVEL;NYBBLE_CUDA;CMAKE_SYSTEM_NAME STREQUAL Linux;NOT NYBBLE_FUZZ;NOT NYBBLE_SANITIZE;NOT NYBBLE_SANITIZE_THREADS" OFF)

cmake_dependent_option(NYBBLE_METAL "The Metal driver" ON "CMAKE_SYSTEM_NAME STREQUAL Darwin" OFF)
if(NYBBLE_METAL)
  enable_language(OBJCXX)
  set(CMAKE_OBJCXX_STANDARD 20)
endif()

include(cmake/Layers.cmake)
include(cmake/Dependencies.cmake)

foreach(folder base quant ir formats hub media import plan reference compile cpu gpu conformance runtime text grammar
               answers generate tasks server measure calibrate api)
  add_subdirectory(src/${folder})
endforeach()

if(NYBBLE_CLI)
  add_subdirectory(cli)
endif()

if(NYBBLE_PYTHON)
  add_subdirectory(python)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(cmake/Install.cmake)
endif()

if(NYBBLE_BENCH)
  add_subdirectory(bench)
endif()

if(NYBBLE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples EXCLUDE_FROM_ALL)
endif()

if(NYBBLE_FUZZ OR (NYBBLE_TESTS AND NYBBLE_TEXT AND NYBBLE_SERVER))
  add_subdirectory(tests/fuzz)
endif()
