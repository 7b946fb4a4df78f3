# An ordinary build only compiles the targets, so that they stay up to date.
add_library(nybble_fuzz_targets OBJECT serving.cpp targets.cpp)
target_link_libraries(nybble_fuzz_targets PUBLIC nybble_api)

if(NYBBLE_FUZZ)
  add_executable(nybble_fuzz)
  target_link_libraries(nybble_fuzz PRIVATE nybble_fuzz_targets)
  target_link_options(nybble_fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_compile_options(nybble_fuzz_targets PRIVATE -O0)
endif()
