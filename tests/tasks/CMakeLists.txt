nybble_test(tasks SOURCES embedding_test.cpp inputs_test.cpp USES tasks hub)
target_compile_definitions(tasks_test PRIVATE NYBBLE_SAVED_V1="${PROJECT_SOURCE_DIR}/tests/oracles/saved_v1")
