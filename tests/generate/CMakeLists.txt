nybble_test(generate SOURCES drafter_test.cpp prefix_tree_test.cpp sampling_test.cpp USES generate hub)
