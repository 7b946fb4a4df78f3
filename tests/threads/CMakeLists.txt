if(NYBBLE_SANITIZE OR NYBBLE_SANITIZE_THREADS)
  nybble_test(threads SOURCES threads_test.cpp USES api)
  return()
endif()

# An ordinary build runs these under ThreadSanitizer too. Only the code that threads meet in is compiled again with it,
# a layer at a time, and the linker takes the rest from the ordinary libraries.
set(instrumented_layers base plan runtime generate api)
foreach(layer ${instrumented_layers})
  get_target_property(sources nybble_${layer} SOURCES)
  list(FILTER sources EXCLUDE REGEX "build_digest.cpp$")
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/${layer}/ REGEX "^[^/$]")
  set(target nybble_${layer}_instrumented)
  add_library(${target} OBJECT ${sources})
  # clang-tidy reads the ordinary objects' commands.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
  target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:nybble_${layer},COMPILE_DEFINITIONS>)
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:nybble_${layer},INCLUDE_DIRECTORIES>)
  target_compile_options(${target} PRIVATE -fsanitize=thread -O0 -g1)
  target_link_libraries(${target} PRIVATE nybble_${layer})
  list(APPEND instrumented ${target})
endforeach()

nybble_test_program(threads_test threads_test.cpp)
target_compile_options(threads_test PRIVATE -fsanitize=thread -g1)
target_link_options(threads_test PRIVATE -fsanitize=thread)
target_link_libraries(threads_test PRIVATE ${instrumented} nybble_api nybble_private_cache GTest::gmock GTest::gtest_main)
add_test(NAME threads COMMAND ${thread_sanitizer_launcher} $<TARGET_FILE:threads_test> --gtest_brief=1)
set_tests_properties(threads PROPERTIES LABELS threads)
