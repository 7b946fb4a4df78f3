nybble_layer(tasks
  SOURCES batch_sessions.cpp classification.cpp embedder.cpp embedding_recipe.cpp entities.cpp image_classifier.cpp image_embedder.cpp
          image_encoder.cpp inputs.cpp model_use.cpp pooling.cpp reranker.cpp sentence_encoder.cpp sentence_modules.cpp
          text_classifier.cpp text_encoder.cpp text_lines.cpp
          speech/ctc.cpp speech/loudness.cpp speech/recognizer.cpp speech/subtitles.cpp speech/whisper.cpp
          speech/whisper_tokens.cpp
  USES generate)
