nybble_test(generate SOURCES drafter_test.cpp head_test.cpp prefix_tree_test.cpp sampling_test.cpp USES generate hub)
target_compile_definitions(generate_test PRIVATE NYBBLE_HEADS="${CMAKE_CURRENT_SOURCE_DIR}/heads")
