nybble_layer(text SOURCES text_pair.cpp utf8_stream.cpp USES formats)

if(NOT NYBBLE_TEXT)
  target_sources(nybble_text PRIVATE text_off.cpp)
  return()
endif()

target_include_directories(nybble_text SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(nybble_text PRIVATE ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
target_compile_definitions(nybble_text INTERFACE NYBBLE_TEXT)

# Chat templates
set(template_sources
  access.cpp budget.cpp builtins.cpp characters.cpp expression_parser.cpp expressions.cpp filters.cpp formatting.cpp
  globals.cpp hidden_names.cpp json_values.cpp lexer.cpp loop.cpp methods.cpp operators.cpp parser.cpp printing.cpp
  sequence_filters.cpp statements.cpp strings.cpp tests.cpp text.cpp value.cpp)
list(TRANSFORM template_sources PREPEND jinja/)
list(APPEND template_sources chat_content.cpp chat_files.cpp chat_inputs.cpp chat_template.cpp)
target_sources(nybble_text PRIVATE ${template_sources})

# Tokenizers
set(tokenizer_sources
  added_tokens.cpp bpe.cpp character_map.cpp class_rules.cpp detokenizer.cpp gguf_vocabulary.cpp json_vocabulary.cpp
  merge_table.cpp named_splitters.cpp normalizer.cpp pattern.cpp pipeline.cpp prefix_index.cpp regex_dialect.cpp
  sentencepiece.cpp splitter.cpp token_places.cpp tokenizer.cpp tokenizer_config.cpp tokenizer_json.cpp unicode.cpp
  unigram.cpp vocab_files.cpp vocabulary.cpp word_piece.cpp)
list(TRANSFORM tokenizer_sources PREPEND tokenizer/)
target_sources(nybble_text PRIVATE ${tokenizer_sources})
