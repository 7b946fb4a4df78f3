nybble_layer(llm
  SOURCES chat.cpp embedder.cpp embedding_recipe.cpp generation_config.cpp generation_gguf.cpp generation_json.cpp
          generator.cpp markers.cpp pooling.cpp prompter.cpp sampler.cpp sentence_encoder.cpp sentence_modules.cpp
          stop_strings.cpp text_model.cpp token_rules.cpp
  USES runtime text)
