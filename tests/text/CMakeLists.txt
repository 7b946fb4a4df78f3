nybble_test(tokenizer SOURCES utf8_stream_test.cpp USES text)

# Chat templates
