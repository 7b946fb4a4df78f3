nybble_test(ir SOURCES builder_test.cpp dim_test.cpp USES runtime)
