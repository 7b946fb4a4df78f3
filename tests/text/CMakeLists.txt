nybble_test(tokenizer SOURCES tokenizer_test.cpp utf8_stream_test.cpp USES text hub)

nybble_test(chat_template SOURCES chat_template_test.cpp USES text)
