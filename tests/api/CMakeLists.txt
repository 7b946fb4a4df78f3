nybble_test(api SOURCES allocation_count.cpp model_test.cpp ops_test.cpp session_test.cpp USES api)
if(NYBBLE_TEXT)
  target_sources(api_test PRIVATE language_test.cpp)
endif()
