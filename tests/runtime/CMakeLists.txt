nybble_test(runtime SOURCES cache_test.cpp decoder_test.cpp runner_test.cpp USES runtime hub)
