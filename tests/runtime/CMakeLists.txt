nybble_test(runtime SOURCES runner_test.cpp USES runtime)
