// A Llama of two layers with random weights, and ways to feed it.
#pragma once

#include <fmt/format.h>

#include <random>

#include "base/shape.h"
#include "hub/model_name.h"
#include "runtime/decoder.h"
#include "support/files.h"

namespace nybble::test {

using runtime::Advance;
using runtime::Decoder;
using runtime::Sequence;
using Tokens = std::vector<int32_t>;
using Logits = std::vector<float>;
using SharedModel = std::shared_ptr<const runtime::Model>;

constexpr int64_t kVocabulary = 75;
constexpr int64_t kWidth = 48;
constexpr int64_t kInner = 80;
constexpr int64_t kHeadSize = 8;
constexpr int64_t kContext = 300;  // More than a page of the cache.

inline std::string random_llama_weights() {
  std::vector<std::pair<std::string, Shape>> tensors = {{"embed_tokens", {kVocabulary, kWidth}}, {"norm", {kWidth}}};
  for (const std::string layer : {"layers.0.", "layers.1."}) {
    tensors.insert(tensors.end(), {{layer + "input_layernorm", {kWidth}},
                                   {layer + "post_attention_layernorm", {kWidth}},
                                   {layer + "self_attn.q_proj", {4 * kHeadSize, kWidth}},
                                   {layer + "self_attn.k_proj", {2 * kHeadSize, kWidth}},
                                   {layer + "self_attn.v_proj", {2 * kHeadSize, kWidth}},
                                   {layer + "self_attn.o_proj", {kWidth, 4 * kHeadSize}},
                                   {layer + "mlp.gate_proj", {kInner, kWidth}},
                                   {layer + "mlp.up_proj", {kInner, kWidth}},
                                   {layer + "mlp.down_proj", {kWidth, kInner}}});
  }
  std::minstd_rand generator(1);
  std::vector<std::string> entries;
  std::string data;
  for (const auto& [name, shape] : tensors) {
    const size_t start = data.size();
    for (int64_t i = 0; i < element_count(shape); ++i) {
      const float value = static_cast<float>(generator() % 2001) / 4000 + (shape.size() == 1 ? 0.75f : -0.25f);
      data.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
    entries.push_back(fmt::format(R"("model.{}.weight": {{"dtype": "F32", "shape": [{}], "data_offsets": [{}, {}]}})",
                                  name, fmt::join(shape, ","), start, data.size()));
  }
  const std::string header = fmt::format("{{{}}}", fmt::join(entries, ","));
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + data;
}

inline SharedModel load_llama(const Options& options = {}, const std::string& more_config = "",
                              std::shared_ptr<const gpu::Device> device = {}, const std::string& family = "llama") {
  static const std::string weights = random_llama_weights();
  const TemporaryFolder folder;
  folder.write("model.safetensors", weights);
  folder.write("config.json", fmt::format(R"({{"model_type": "{}", "vocab_size": {}, "hidden_size": {}, "head_dim": {},
    "intermediate_size": {}, "max_position_embeddings": {}, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "tie_word_embeddings": true {}}})",
                                          family, kVocabulary, kWidth, kHeadSize, kInner, kContext, more_config));
  return std::make_shared<runtime::Model>(open_model_source(folder.path()), options, std::move(device));
}

// The first layer has a window.
inline SharedModel load_windowed(const Options& options, std::shared_ptr<const gpu::Device> device = {}) {
  return load_llama(options, R"(, "sliding_window": 40, "layer_types": ["sliding_attention", "full_attention"])",
                    std::move(device), "mistral");
}

inline Tokens random_tokens(int64_t count, std::minstd_rand& generator) {
  Tokens tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(generator() % kVocabulary);
  return tokens;
}

// The logits of the last `wanted` of the new tokens.
inline Logits feed(Decoder& decoder, Sequence& sequence, std::span<const int32_t> tokens, int64_t wanted = 1) {
  Logits logits(wanted * kVocabulary);
  const Advance advance = {&sequence, tokens, logits};
  decoder.advance({&advance, 1});
  return logits;
}

inline Logits read_afresh(const SharedModel& model, std::span<const int32_t> tokens, int64_t wanted = 1) {
  Decoder decoder(model);
  Sequence sequence(model);
  return feed(decoder, sequence, tokens, wanted);
}

}  // namespace nybble::test
