// The decoders of GGUF files. Their metadata leaves much to the architecture's name.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "import/language/decoder.h"
#include "import/language/rope_settings.h"

namespace nybble::language {
namespace {

// For keys that a file leaves out.
struct GgufDefaults {
  std::optional<double> epsilon;
  double theta = RopeDefaults().theta;
};

// For each layer, from a list or else from a period whose last layer lacks the property. With a period of 0 all have
// it.
std::vector<bool> layer_pattern(const Metadata& metadata, std::string_view key, int64_t period, size_t layers) {
  if (metadata.is_array(key)) {
    const auto listed = metadata.get_or<std::vector<int64_t>>(key, {});
    if (listed.size() != layers) metadata.refuse(key, "a list with an entry for each layer");
    return {listed.begin(), listed.end()};
  }
  period = metadata.get_or(key, period);
  std::vector<bool> pattern(layers);
  for (int64_t index = 0; index < std::ssize(pattern); ++index)
    pattern[index] = period <= 0 || (index + 1) % period != 0;
  return pattern;
}

void read_gguf_windows(DecoderSpec& spec, const Metadata& metadata, Checkpoint& checkpoint, int64_t window,
                       int64_t period) {
  if (metadata.get_or("attention.sliding_window", window) == 0) return;
  window = metadata.size("attention.sliding_window", window);
  const std::vector<bool> pattern =
      layer_pattern(metadata, "attention.sliding_window_pattern", period, spec.layers.size());
  for (size_t index = 0; index < pattern.size(); ++index) spec.layers[index].window = pattern[index] ? window : 0;
  if (metadata.has("rope.freq_base_swa")) {
    spec.window_rope =
        rope_from_gguf(metadata, checkpoint, metadata.positive("rope.freq_base_swa"), spec.head_size, spec.context);
  }
}

void set_scale(DecoderSpec& spec, const Metadata& metadata, int64_t divisor_squared) {
  const double stated = metadata.amount("attention.scale");
  for (DecoderLayer& layer : spec.layers) layer.scale = stated != 0 ? stated : 1 / std::sqrt(divisor_squared);
}

// The sizes, and the names that every architecture shares.
DecoderSpec any_decoder(const Metadata& metadata, const Checkpoint& checkpoint) {
  if (metadata.get_or<int64_t>("expert_count", 0) > 0)
    fail("it has an expert_count, and a mixture of experts is not supported. Use a dense model.");
  if (!metadata.get_or("attention.causal", true))
    fail(
        "its attention.causal is false, which is not supported for this architecture. Export the model's Hugging Face "
        "folder to ONNX.");
  DecoderSpec spec = {.names = DecoderNames{.embedding = "token_embd",
                                            .layers = "blk.",
                                            .attention_norm = "attn_norm",
                                            .qkv = gguf_qkv_names(checkpoint),
                                            .attention_output = "attn_output",
                                            .mlp_norm = "ffn_norm",
                                            .up = "ffn_up",
                                            .down = "ffn_down",
                                            .final_norm = "output_norm",
                                            .output = "output"}};
  spec.vocabulary = checkpoint.rows("token_embd.weight");
  spec.context = metadata.size("context_length");
  spec.width = metadata.size("embedding_length");
  spec.mlp_width = metadata.size("feed_forward_length");
  spec.heads = metadata.size("attention.head_count");
  spec.key_heads = metadata.size("attention.head_count_kv", spec.heads);
  spec.head_size = metadata.has("attention.key_length") ? metadata.size("attention.key_length", {}, kLargestHead)
                                                        : head_size_of(spec.width, spec.heads);
  if (metadata.size("attention.value_length", spec.head_size) != spec.head_size)
    fail("its attention.value_length differs from the keys' length, which is not supported. Choose another model.");
  spec.layers.resize(metadata.size("block_count", {}, kMostLayers));
  set_scale(spec, metadata, spec.head_size);
  spec.has_qkv_bias = checkpoint.has("blk.0.attn_q.bias") || checkpoint.has("blk.0.attn_qkv.bias");
  spec.has_attention_output_bias = checkpoint.has("blk.0.attn_output.bias");
  spec.has_mlp_bias = checkpoint.has("blk.0.ffn_up.bias");
  spec.has_output_bias = checkpoint.has("output.bias");
  spec.is_tied = true;
  return spec;
}

DecoderSpec gated_decoder(const Metadata& metadata, Checkpoint& checkpoint, const GgufDefaults& usual = {}) {
  DecoderSpec spec = any_decoder(metadata, checkpoint);
  spec.names.gate = "ffn_gate";
  spec.style.norm = {
      .rms = true, .epsilon = static_cast<float>(metadata.positive("attention.layer_norm_rms_epsilon", usual.epsilon))};
  // The second name is Ollama's.
  const double theta = metadata.positive("rope.freq_base", metadata.positive("rope.global.freq_base", usual.theta));
  spec.rope = spec.window_rope = rope_from_gguf(metadata, checkpoint, theta, spec.head_size, spec.context);
  return spec;
}

DecoderSpec with_head_norms(DecoderSpec spec) {
  spec.names.query_norm = "attn_q_norm";
  spec.names.key_norm = "attn_k_norm";
  return spec;
}

DecoderSpec gguf_llama(const Metadata& metadata, Checkpoint& checkpoint) {
  DecoderSpec spec = gated_decoder(metadata, checkpoint);
  spec.turns_neighbours = true;
  read_gguf_windows(spec, metadata, checkpoint, 0, 0);
  return spec;
}

DecoderSpec gguf_smollm3(const Metadata& metadata, Checkpoint& checkpoint) {
  DecoderSpec spec = gguf_llama(metadata, checkpoint);
  const std::vector<bool> pattern = layer_pattern(metadata, "attention.rope_pattern", 4, spec.layers.size());
  for (size_t index = 0; index < pattern.size(); ++index) spec.layers[index].has_rope = pattern[index];
  return spec;
}

DecoderSpec gguf_qwen2(const Metadata& metadata, Checkpoint& checkpoint) { return gated_decoder(metadata, checkpoint); }

DecoderSpec gguf_qwen3(const Metadata& metadata, Checkpoint& checkpoint) {
  return with_head_norms(gated_decoder(metadata, checkpoint));
}

// The converter has added the 1 to the norms' scales.
DecoderSpec gguf_gemma_like(const Metadata& metadata, Checkpoint& checkpoint, const GgufDefaults& usual) {
  DecoderSpec spec = gated_decoder(metadata, checkpoint, usual);
  spec.activation = {Function::gelu_tanh};
  spec.embedding_scale = static_cast<float>(std::sqrt(spec.width));
  return spec;
}

DecoderSpec gguf_gemma(const Metadata& metadata, Checkpoint& checkpoint) {
  return gguf_gemma_like(metadata, checkpoint, {});
}

// The 27B models scale their scores differently, and only their number of layers tells them apart.
DecoderSpec gguf_gemma2_like(const Metadata& metadata, Checkpoint& checkpoint, size_t layers_of_27b,
                             const GgufDefaults& usual = {}) {
  DecoderSpec spec = gguf_gemma_like(metadata, checkpoint, usual);
  spec.names.post_attention_norm = "post_attention_norm";
  spec.names.post_mlp_norm = "post_ffw_norm";
  if (spec.layers.size() == layers_of_27b) set_scale(spec, metadata, head_size_of(spec.width, spec.heads));
  return spec;
}

DecoderSpec gguf_gemma2(const Metadata& metadata, Checkpoint& checkpoint) {
  DecoderSpec spec = gguf_gemma2_like(metadata, checkpoint, 46);
  read_gguf_windows(spec, metadata, checkpoint, 4096, 2);
  spec.attention_softcap = metadata.amount("attn_logit_softcapping", 50);
  spec.logit_softcap = metadata.amount("final_logit_softcapping", 30);
  return spec;
}

// Ollama's files of 4B and more leave their linear scaling out, and it tells them from the 1B by their context.
bool lacks_ollama_scaling(const Metadata& metadata, const Checkpoint& checkpoint, int64_t context) {
  const auto has = [&](const char* name) { return metadata.has(name); };
  const bool is_ollama = !has("attention.layer_norm_rms_epsilon") || checkpoint.has("v.patch_embedding.weight") ||
                         std::ranges::any_of(std::array{"mm.tokens_per_image", "vision.block_count",
                                                        "rope.global.freq_base", "rope.local.freq_base"},
                                             has);
  return is_ollama && context >= 131'072 && !has("rope.scaling.factor") && !has("rope.scaling.type");
}

DecoderSpec gguf_gemma3(const Metadata& metadata, Checkpoint& checkpoint) {
  DecoderSpec spec = with_head_norms(gguf_gemma2_like(metadata, checkpoint, 62, {.epsilon = 1e-6, .theta = 1'000'000}));
  if (lacks_ollama_scaling(metadata, checkpoint, spec.context)) spec.rope.slow_down(8);
  read_gguf_windows(spec, metadata, checkpoint, 0, 6);
  // These layers are never scaled.
  spec.window_rope =
      Rope::plain(metadata.positive(metadata.either("rope.freq_base_swa", "rope.local.freq_base"), 10'000),
                  2 * std::ssize(spec.rope.frequencies));
  (void)metadata.amount("attn_logit_softcapping");  // Neither transformers nor llama.cpp applies it.
  spec.logit_softcap = metadata.amount("final_logit_softcapping");
  return spec;
}

DecoderSpec gguf_phi3(const Metadata& metadata, Checkpoint& checkpoint) {
  DecoderSpec spec = gated_decoder(metadata, checkpoint);
  spec.names.gate = spec.names.up;
  read_gguf_windows(spec, metadata, checkpoint, 0, 0);
  return spec;
}

DecoderSpec gguf_gpt2(const Metadata& metadata, Checkpoint& checkpoint) {
  DecoderSpec spec = any_decoder(metadata, checkpoint);
  spec.names.positions = "position_embd";
  spec.context = checkpoint.rows("position_embd.weight");
  spec.style.norm.epsilon = metadata.positive("attention.layer_norm_epsilon");
  spec.activation = {Function::gelu_tanh};
  for (DecoderLayer& layer : spec.layers) layer.has_rope = false;
  return spec;
}

constexpr auto kGgufDecoders = std::to_array<Architecture<Metadata, DecoderSpec>>({
    {"gemma", gguf_gemma},
    {"gemma2", gguf_gemma2},
    {"gemma3", gguf_gemma3},
    {"gpt2", gguf_gpt2},
    {"llama", gguf_llama},
    {"phi3", gguf_phi3},
    {"qwen2", gguf_qwen2},
    {"qwen3", gguf_qwen3},
    {"smollm3", gguf_smollm3},
});

}  // namespace

std::span<const Architecture<Metadata, DecoderSpec>> gguf_decoders() { return kGgufDecoders; }

}  // namespace nybble::language
