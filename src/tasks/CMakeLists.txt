nybble_layer(tasks
  SOURCES classification.cpp embedder.cpp embedding_recipe.cpp inputs.cpp pooling.cpp reranker.cpp sentence_encoder.cpp
          sentence_modules.cpp text_encoder.cpp text_lines.cpp
  USES generate media)
