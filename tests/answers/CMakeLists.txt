nybble_test(answers SOURCES answers_test.cpp USES answers)
