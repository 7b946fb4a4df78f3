nybble_test(api
  SOURCES allocation_count.cpp c_api_test.cpp memory_test.cpp model_test.cpp ops_test.cpp quantize_test.cpp
          session_test.cpp
  USES api)
target_compile_definitions(api_test PRIVATE NYBBLE_SAVED_V1="${PROJECT_SOURCE_DIR}/tests/oracles/saved_v1"
  NYBBLE_TEST_IS_EMULATED=$<BOOL:${CMAKE_CROSSCOMPILING}>)
target_link_options(api_test PRIVATE LINKER:--wrap=mmap,--wrap=posix_memalign)
if(NYBBLE_TEXT)
  target_sources(api_test PRIVATE language_test.cpp)
endif()
