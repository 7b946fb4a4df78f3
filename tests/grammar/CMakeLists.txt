nybble_test(grammar SOURCES grammar_test.cpp USES grammar)
