find_package(GTest REQUIRED)

# nybble_test(NAME SOURCES ... USES layer ...) defines the test program NAME_test.
function(nybble_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;LIBRARIES" ${ARGN})
  list(TRANSFORM ARG_USES PREPEND nybble_)
  add_executable(${name}_test ${ARG_SOURCES})
  # The code under test is optimised; optimising the tests would only triple their build time.
  target_compile_options(${name}_test PRIVATE -O0)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${ARG_USES} ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

foreach(folder base quant ir formats import plan reference compile cpu runtime tools api)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
