nybble_test(runtime SOURCES decoder_test.cpp runner_test.cpp USES runtime)
