nybble_layer(answers
  SOURCES answer_format.cpp answer_grammar.cpp answer_parser.cpp call_derivation.cpp call_format.cpp call_parser.cpp
          known_calls.cpp template_probe.cpp tool_messages.cpp tools.cpp value_reader.cpp
  USES grammar)
