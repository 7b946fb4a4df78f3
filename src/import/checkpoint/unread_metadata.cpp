#include <array>
#include <optional>

#include "import/checkpoint/unread_keys.h"

namespace nybble {
namespace {

// Labels, and what the tokenizer, the sampler and a vision tower are given.
constexpr auto kHarmlessNamespaces =
    std::to_array<const char*>({"general.*", "split.*", "tokenizer.*", "quantize.*", "training.*", "clip.*"});
// llama.cpp changes the arithmetic by these, whatever the architecture.
constexpr auto kStrictNamespaces = std::to_array<const char*>({"prism.*", "adapter.*", "xielu.*"});

// After the architecture's name.
constexpr auto kHarmlessMetadata = std::to_array<const char*>(
    {// The tensors' shapes say the same.
     "vocab_size*", "context_length", "attention.head_count_kv", "attention.head_dim", "attention.key_length*",
     "attention.value_length*", "*feed_forward_length", "leading_dense_block_count", "expert_shared_count",
     "moe_latent_size", "attention.q_lora_rank", "attention.recurrent_layers", "full_attention_interval",
     "embedding_length_per_layer_input", "dense_*_feat_*",
     // A text has one position for all the sections, and no image's features.
     "rope.dimension_sections", "n_deepstack_layers",
     // Of the other kind of norm
     "attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon",
     // They are read wherever there is a window, that kind of scaling or a classifier.
     "attention.sliding_window_pattern", "rope.freq_base_swa", "rope.local.freq_base",
     "rope.scaling.original_context_length", "rope.scaling.*beta_*", "rope.scaling.yarn_attn_factor",
     "rope.scaling.yarn_truncate", "rope.scaling.yarn_log_multiplier", "classifier.*",
     // Embedding and generating read their own keys.
     "pooling_type", "normalize_embeddings", "decoder_start_token_id",
     // Labels, and the vision tower that Ollama keeps in the same file
     "tensor_data_layout", "rope.scaling.finetuned", "vision.*", "mm.*"});

// 1 does nothing either.
constexpr auto kMetadataFactors = std::to_array<const char*>(
    {"logit_scale", "residual_scale", "embedding_scale", "expert_weights_scale", "attention.output_scale",
     "attention.value_scale", "rope.freq_scale", "rope.scaling.*factor", "num_loops"});

class MetadataKeys {
 public:
  explicit MetadataKeys(const Gguf& gguf)
      : gguf_(gguf), architecture_(gguf.get<std::string>("general.architecture")), prefix_(architecture_ + ".") {}

  bool is_harmless(std::string_view key) const {
    if (key.starts_with(prefix_)) return is_harmless_name(key.substr(prefix_.size()));
    if (matches_any(key, kHarmlessNamespaces) || number(key) == 0.0) return true;
    return !matches_any(key, kStrictNamespaces) && !speaks_of_arithmetic(key);
  }

 private:
  std::optional<double> number(std::string_view key) const {
    const bool is_number = gguf_.has(key) && !gguf_.is_array(key) && !gguf_.is_text(key);
    return is_number ? std::optional(gguf_.get<double>(key)) : std::nullopt;
  }

  bool is_harmless_name(std::string_view name) const {
    if (matches_any(name, kHarmlessMetadata)) return true;
    const std::string key = prefix_ + std::string(name);
    if (name == "hidden_activation") return gguf_.is_text(key) && is_own_activation(gguf_.get<std::string>(key));
    const std::optional<double> value = number(key);
    if (!value) return false;
    if (*value == 0 || (*value == 1 && matches_any(name, kMetadataFactors))) return true;
    if (name == "attention.sliding_window") return value >= number(prefix_ + "context_length").value_or(*value + 1);
    if (name == "embedding_length_out") return value == number(prefix_ + "embedding_length");
    if (name == "rope.dimension_count") return architecture_.starts_with("nemotron_h");  // It has no RoPE.
    if (name == "rope.dimension_count_swa") return value == number(prefix_ + "rope.dimension_count");
    return false;
  }

  bool is_own_activation(std::string_view name) const {
    if (architecture_ == "bert") return name == "gelu";
    if (architecture_ == "gpt2" || architecture_.starts_with("gemma"))
      return name == "gelu_pytorch_tanh" || name == "gelu_new" || name == "geglu";
    return name == "silu" || name == "swish" || name == "swiglu";
  }

  const Gguf& gguf_;
  std::string architecture_;
  std::string prefix_;
};

}  // namespace

void refuse_unread_metadata(const Gguf& gguf) {
  const MetadataKeys keys(gguf);
  refuse_settings(gguf.unread([&](std::string_view key) { return keys.is_harmless(key); }), "key",
                  "Use a GGUF file without it, or the Hugging Face folder that this one was made from.");
}

}  // namespace nybble
