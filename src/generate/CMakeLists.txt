nybble_layer(generate
  SOURCES chat.cpp draft_model.cpp drafter.cpp engine.cpp generation_config.cpp generation_gguf.cpp generation_json.cpp
          markers.cpp prefix_tree.cpp
          prompter.cpp request.cpp sampler.cpp scheduler.cpp stop_strings.cpp stream.cpp text_model.cpp token_rules.cpp
  USES runtime text)
