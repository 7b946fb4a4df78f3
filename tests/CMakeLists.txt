find_package(GTest REQUIRED)

function(nybble_test_program target)
  add_executable(${target} ${ARGN})
  # The code under test is optimised; optimising the tests would only triple their build time.
  target_compile_options(${target} PRIVATE -O0 $<$<BOOL:${NYBBLE_SANITIZE}>:-fno-sanitize=undefined>)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
endfunction()

if(NYBBLE_TEST_PCH)
  # A program, because a library's flags would differ from those of the tests that share its precompiled header.
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  nybble_test_program(nybble_test_headers ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(nybble_test_headers PRIVATE fmt::fmt GTest::gmock GTest::gtest_main)
  target_precompile_headers(nybble_test_headers PRIVATE <fmt/format.h> <gmock/gmock.h> <gtest/gtest.h> <filesystem>)
endif()

# ThreadSanitizer's older runtimes cannot start where the kernel randomises addresses widely, so that is turned off
# where it may be. Nor can they or QEMU start threads after a fork, so the tests of that are left to the other builds.
execute_process(COMMAND setarch -R true RESULT_VARIABLE setarch_status OUTPUT_QUIET ERROR_QUIET)
if(setarch_status EQUAL 0)
  set(thread_sanitizer_launcher setarch -R)
endif()
set(without_forks --gtest_filter=-*ForkedChild*:*WasForked*:*MayFork*)

add_library(nybble_private_cache OBJECT support/private_cache.cpp)

# nybble_test(NAME SOURCES ... USES layer ...) defines the test program NAME_test, labelled with its folder's name.
function(nybble_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;LIBRARIES" ${ARGN})
  list(TRANSFORM ARG_USES PREPEND nybble_)
  nybble_test_program(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test
    PRIVATE ${ARG_USES} ${ARG_LIBRARIES} nybble_private_cache GTest::gmock GTest::gtest_main)
  if(NYBBLE_TEST_PCH)
    target_precompile_headers(${name}_test REUSE_FROM nybble_test_headers)
  endif()
  if(NYBBLE_SANITIZE_THREADS)
    add_test(NAME ${name}
      COMMAND ${thread_sanitizer_launcher} $<TARGET_FILE:${name}_test> --gtest_brief=1 ${without_forks})
  elseif(CMAKE_CROSSCOMPILING)
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 ${without_forks})
  else()
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  endif()
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  set_tests_properties(${name} PROPERTIES LABELS ${folder})
endfunction()

foreach(folder base quant ir formats media compile cpu gpu runtime grammar generate tasks api)
  add_subdirectory(${folder})
endforeach()

# ThreadSanitizer does not start under an emulator.
if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(threads)
endif()

if(NYBBLE_HUB)
  add_subdirectory(hub)
endif()

if(NYBBLE_TEXT)
  add_subdirectory(text)
  add_subdirectory(answers)
endif()
