nybble_test(llm SOURCES llm_test.cpp USES llm)
target_compile_definitions(llm_test PRIVATE NYBBLE_SAVED_V1="${PROJECT_SOURCE_DIR}/tests/oracles/saved_v1")
