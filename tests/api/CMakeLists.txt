nybble_test(api SOURCES allocation_count.cpp model_test.cpp USES api)
