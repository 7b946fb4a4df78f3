nybble_layer(grammar
  SOURCES char_automaton.cpp char_set.cpp characters.cpp grammar.cpp json_tree.cpp matcher.cpp numbers.cpp regex.cpp
          regex_syntax.cpp schema_keywords.cpp schema_objects.cpp schema_reader.cpp schema_scalars.cpp schema_writer.cpp
          token_index.cpp value_syntax.cpp
  USES text)
