nybble_test(base SOURCES system_test.cpp tensor_test.cpp thread_pool_test.cpp USES base)
