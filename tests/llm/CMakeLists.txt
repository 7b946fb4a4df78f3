nybble_test(llm SOURCES llm_test.cpp USES llm)
