nybble_layer(llm
  SOURCES chat.cpp embedder.cpp embedding_recipe.cpp generation_config.cpp generator.cpp pooling.cpp prompter.cpp
          sampler.cpp stop_strings.cpp text_model.cpp
  USES runtime text)
