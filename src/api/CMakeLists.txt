nybble_layer(api SOURCES decoder.cpp embedder.cpp language_model.cpp model.cpp ops.cpp quantize.cpp tokenizer.cpp USES llm)
target_compile_definitions(nybble_api PRIVATE NYBBLE_VERSION="${PROJECT_VERSION}")
add_library(nybble::nybble ALIAS nybble_api)
