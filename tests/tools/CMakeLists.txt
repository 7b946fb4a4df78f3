nybble_test(tools SOURCES image_preparation_test.cpp image_resize_test.cpp inputs_test.cpp USES tools)
