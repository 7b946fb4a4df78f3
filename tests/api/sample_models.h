// Small models for the tests of the library's interface, built in memory.
#pragma once

#include <fmt/format.h>

#include <cmath>

#include "formats/samples.h"
#include "nybble/nybble.h"

namespace nybble::test {

constexpr int64_t kWidth = 256;
constexpr int64_t kWeightBytes = kWidth * kWidth * 4;

inline std::vector<float> waves(int64_t count) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = std::sin(static_cast<float>(i) * 1.7f);
  return values;
}

inline Tensor rows(int64_t count) { return Tensor::from(waves(count * kWidth), {count, kWidth}); }
inline Tensor blank(int64_t count) { return Tensor::zeros(DType::float32, {count, kWidth}); }
inline std::vector<float> floats(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

// A ValueInfoProto of float32.
inline std::string port(const std::string& name, const std::string& dimensions) {
  return field(1, name) + field(2, field(1, field(1, 1) + field(2, dimensions)));
}

inline std::string node(const std::string& type, const std::vector<std::string>& inputs, const std::string& output) {
  std::string bytes;
  for (const std::string& input : inputs) bytes += field(1, input);
  return field(1, bytes + field(2, output) + field(4, type));
}

// hidden = x * weights + bias, y = softmax(relu(hidden) + skip). The bias is optional, and the weights external.
inline std::string model_file(const std::string& skip = "x") {
  const std::string width = field(1, field(1, kWidth));
  const std::string matrix = field(1, field(2, "batch")) + width;
  const std::string external = field(13, field(1, "location") + field(2, "weights.bin")) + field(14, 1);
  return onnx_file(node("MatMul", {"x", "weights"}, "product") + node("Add", {"product", "bias"}, "hidden") +
                   node("Relu", {"hidden"}, "active") + node("Add", {"active", skip}, "sum") +
                   node("Softmax", {"sum"}, "y") + field(5, tensor_head("weights", 1, {kWidth, kWidth}) + external) +
                   field(5, tensor_head("bias", 1, {kWidth}) + field(9, bytes_of(waves(kWidth)))) +
                   field(11, port("x", matrix)) + (skip == "x" ? "" : field(11, port(skip, matrix))) +
                   field(11, port("bias", width)) + field(12, port("y", matrix)) + field(12, port("hidden", matrix)));
}

class Api : public testing::Test {
 protected:
  Model load(const Options& options = {}) const {
    return Model::load(std::as_bytes(std::span(file_)), options, [this](const std::string& path) {
      return path == "weights.bin" ? std::optional(std::as_bytes(std::span(weights_))) : std::nullopt;
    });
  }

  std::string file_ = model_file();
  const std::vector<float> weights_ = waves(kWidth * kWidth);
};

// y = x * weights * weights * ..., for runs that take as long as a test needs.
class Chain {
 public:
  Chain(int layers, int64_t width) {
    const std::string matrix = field(1, field(2, "batch")) + field(1, field(1, width));
    std::vector<float> weights = waves(width * width);
    for (float& weight : weights) weight /= static_cast<float>(width);
    for (int64_t i = 0; i < width; ++i) weights[i * width + i] = 1;
    std::string graph = field(5, tensor_head("weights", 1, {width, width}) + field(9, bytes_of(weights)));
    for (int i = 0; i < layers; ++i)
      graph += node("MatMul", {i == 0 ? "x" : fmt::format("y{}", i), "weights"}, fmt::format("y{}", i + 1));
    file_ = onnx_file(graph + field(11, port("x", matrix)) + field(12, port(fmt::format("y{}", layers), matrix)));
  }

  Model load(const Options& options = {}) const { return Model::load(std::as_bytes(std::span(file_)), options); }

 private:
  std::string file_;
};

// A Llama of one layer, whose logits depend on the whole text.
class SmallLlama {
 public:
  static constexpr int64_t kTokenCount = 50;

  SmallLlama() {
    constexpr int64_t kHidden = 32;
    std::string header;
    std::string data;
    const auto add = [&](const std::string& name, const Shape& shape) {
      const size_t start = data.size();
      std::vector<float> values = waves(shape[0] * (shape.size() == 2 ? shape[1] : 1));
      for (float& value : values) value = std::sin(value * static_cast<float>(start + 99)) / 2;
      data += bytes_of(values);
      header += fmt::format(R"({}"{}.weight": {{"dtype": "F32", "shape": [{}], "data_offsets": [{}, {}]}})",
                            header.empty() ? "{" : ",", name, fmt::join(shape, ","), start, data.size());
    };
    const std::string layer = "model.layers.0.";
    for (const char* name : {"model.embed_tokens", "lm_head"}) add(name, {kTokenCount, kHidden});
    add("model.norm", {kHidden});
    for (const char* name : {"input_layernorm", "post_attention_layernorm"}) add(layer + name, {kHidden});
    for (const char* name :
         {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"})
      add(layer + name + "_proj", {kHidden, kHidden});
    file_ = safetensors_file(header + '}', data);
    config_ = fmt::format(R"({{"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": {0},
      "hidden_size": {1}, "intermediate_size": {1}, "max_position_embeddings": 4096, "num_hidden_layers": 1,
      "num_attention_heads": 2}})",
                          kTokenCount, kHidden);
  }

  Model load(const Options& options = {}) const {
    return Model::load(std::as_bytes(std::span(file_)), options, [this](const std::string& path) {
      static constexpr std::string_view kTokenizer =
          R"({"model": {"type": "BPE", "merges": [], "vocab": {"a": 0, "b": 1, "c": 2}}})";
      if (path == "tokenizer.json") return std::optional(std::as_bytes(std::span(kTokenizer)));
      return path == "config.json" ? std::optional(std::as_bytes(std::span(config_))) : std::nullopt;
    });
  }

  static std::vector<TokenId> tokens(int64_t count, int64_t seed) {
    std::vector<TokenId> ids(count);
    for (int64_t i = 0; i < count; ++i) ids[i] = static_cast<TokenId>((i * i + 7 * i * seed + seed) % kTokenCount);
    return ids;
  }

  static Tensor input_ids(int64_t batch, int64_t length) {
    return Tensor::from(tokens(batch * length, 1), {batch, length}).to(DType::int64);
  }

 private:
  std::string file_;
  std::string config_;
};

}  // namespace nybble::test
