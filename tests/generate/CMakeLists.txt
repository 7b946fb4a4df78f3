nybble_test(generate SOURCES prefix_tree_test.cpp sampling_test.cpp USES generate hub)
