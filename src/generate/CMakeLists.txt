nybble_layer(generate
  SOURCES beam_search.cpp chat.cpp constraint.cpp draft_model.cpp drafter.cpp engine.cpp generation_config.cpp generation_gguf.cpp
          generation_json.cpp head_predictor.cpp logprobs.cpp markers.cpp prefix_tree.cpp prompt_images.cpp prompter.cpp request.cpp
          sampler.cpp scheduler.cpp stop_strings.cpp stream.cpp text_model.cpp token_rules.cpp
  USES runtime answers media)
set_target_properties(nybble_generate PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
