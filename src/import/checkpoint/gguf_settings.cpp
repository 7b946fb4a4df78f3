// GGUF's metadata under config.json's names, with what llama.cpp and Ollama infer where it is silent.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "import/checkpoint/settings.h"

namespace nybble::families {
namespace {

constexpr std::string_view kGgufExportRemedy = "Export the model's Hugging Face folder to ONNX.";

struct KeyName {
  std::string_view in_config;
  std::string_view in_gguf;
  bool is_required = true;
};

constexpr auto kKeyNames = std::to_array<KeyName>({
    {"attn_logit_softcapping", "attn_logit_softcapping", false},
    {"final_logit_softcapping", "final_logit_softcapping", false},
    {"global_attn_every_n_layers", "attention.sliding_window_pattern", false},
    {"hidden_size", "embedding_length"},
    {"local_attention", "attention.sliding_window"},
    {"intermediate_size", "feed_forward_length"},
    {"layer_norm_eps", "attention.layer_norm_epsilon"},
    {"layer_norm_epsilon", "attention.layer_norm_epsilon"},
    {"max_position_embeddings", "context_length"},
    {"n_inner", "feed_forward_length"},
    {"no_rope_layers", "attention.rope_pattern", false},
    {"num_attention_heads", "attention.head_count"},
    {"num_hidden_layers", "block_count"},
    {"rms_norm_eps", "attention.layer_norm_rms_epsilon"},
    {"norm_eps", "attention.layer_norm_rms_epsilon"},
    {"rope_theta", "rope.freq_base", false},
    {"num_nextn_predict_layers", "nextn_predict_layers", false},
    {"num_kv_shared_layers", "attention.shared_kv_layers", false},
    {"qk_rope_head_dim", "rope.dimension_count"},
    {"kv_lora_rank", "attention.kv_lora_rank"},
    // Granite's
    {"attention_multiplier", "attention.scale", false},
    {"embedding_multiplier", "embedding_scale", false},
    {"logits_scaling", "logit_scale", false},
    {"residual_multiplier", "residual_scale", false},
    {"has_rope", "rope.scaling.finetuned", false},
    // Experts
    {"num_experts", "expert_count", false},
    {"num_local_experts", "expert_count", false},
    {"n_routed_experts", "expert_count", false},
    {"num_experts_per_tok", "expert_used_count"},
    {"top_k_experts", "expert_used_count"},
    {"n_group", "expert_group_count", false},
    {"topk_group", "expert_group_used_count", false},
    {"norm_topk_prob", "expert_weights_norm", false},
    {"routed_scaling_factor", "expert_weights_scale", false},
    {"expert_gating_func", "expert_gating_func", false},
    // Recurrent layers
    {"conv_L_cache", "shortconv.l_cache"},
    {"linear_conv_kernel_dim", "ssm.conv_kernel"},
    {"mamba_d_conv", "ssm.conv_kernel"},
    {"conv_kernel", "ssm.conv_kernel"},
    {"linear_key_head_dim", "ssm.state_size"},
    {"mamba_d_state", "ssm.state_size"},
    {"ssm_state_size", "ssm.state_size"},
    {"linear_num_key_heads", "ssm.group_count"},
    {"mamba_n_groups", "ssm.group_count"},
    {"n_groups", "ssm.group_count"},
    {"linear_num_value_heads", "ssm.time_step_rank"},
    {"mamba_n_heads", "ssm.time_step_rank"},
    {"mamba_num_heads", "ssm.time_step_rank"},
});

const KeyName* find_key(std::string_view key) {
  const auto* const found = std::ranges::find(kKeyNames, key, &KeyName::in_config);
  return found != kKeyNames.end() ? found : nullptr;
}

Json empty_config() { return Json::parse({"config.json", std::as_bytes(std::span(std::string_view("{}"))), nullptr}); }

class GgufSettings final : public Settings {
 public:
  GgufSettings(Metadata metadata, Checkpoint& checkpoint, bool has_permuted_heads)
      : Settings(empty_config()),
        metadata_(std::move(metadata)),
        checkpoint_(checkpoint),
        has_permuted_heads_(has_permuted_heads) {}

  int64_t size(std::string_view key, int64_t usual, int64_t most) const override {
    if (key == "vocab_size") return checkpoint_.rows("token_embd.weight");
    if (key == "max_position_embeddings" && is("gpt2")) return checkpoint_.rows("position_embd.weight");
    if (key == "linear_value_head_dim" || key == "mamba_d_head" || key == "mamba_head_dim")
      return head_size_of(metadata_.size("ssm.inner_size"), metadata_.size("ssm.time_step_rank"));
    if (key == "num_hidden_layers") return main_layers(most);
    if (key == "intermediate_size" && has_unlike_layers()) return usual;
    const KeyName* name = find_key(key);
    return name != nullptr ? metadata_.size(name->in_gguf, fallback(*name, usual), most) : usual;
  }

  int64_t count(std::string_view key, int64_t usual, int64_t most) const override {
    const KeyName* name = find_key(key);
    if (name == nullptr || !metadata_.has(name->in_gguf)) return usual;
    const bool is_off = !metadata_.is_array(name->in_gguf) && metadata_.get_or<int64_t>(name->in_gguf, 0) == 0;
    return is_off ? 0 : size(key, usual, most);
  }

  double positive(std::string_view key, double usual) const override {
    if (key == "query_pre_attn_scalar") return static_cast<double>(gemma_score_divisor());
    if (key.ends_with("_eps") && (metadata_.architecture().starts_with("nemotron_h") || is("modern-bert")))
      return metadata_.positive(metadata_.either("attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"));
    const KeyName* name = find_key(key);
    return name != nullptr ? metadata_.positive(name->in_gguf, fallback(*name, usual)) : usual;
  }

  double amount(std::string_view key, double usual) const override {
    const KeyName* name = find_key(key);
    return name == nullptr || name->is_required ? positive(key, usual) : metadata_.amount(name->in_gguf, usual);
  }

  // A file with no output layer is tied. Its tensors also say which biases there are.
  bool flag(std::string_view key, bool usual) const override {
    const KeyName* name = find_key(key);
    return name != nullptr ? metadata_.get_or(name->in_gguf, usual) : key == "tie_word_embeddings" || usual;
  }

  std::vector<bool> pattern(std::string_view list_key, std::string_view /*period_key*/, int64_t usual_period,
                            int64_t layers) const override {
    const KeyName* name = find_key(list_key);
    return stored_pattern(name != nullptr ? name->in_gguf : list_key, usual_period, layers);
  }

  bool is_bidirectional(bool /*may_be*/) const override {
    if (is("gemma-embedding")) return !metadata_.get_or("attention.causal", false);
    if (!metadata_.get_or("attention.causal", true))
      fail("its attention.causal is false, which is not supported for this architecture. {}", kGgufExportRemedy);
    return false;
  }

  Task task() const override {
    if (checkpoint_.has("cls.output.weight")) return Task::classify_texts;
    return metadata_.get_or<int64_t>("pooling_type", 0) != 0 ? Task::embed : Task::generate;
  }

  Elementwise stated_activation(std::string_view key, const char* usual) const override {
    return activation_named(metadata_.get_or<std::string>(key, usual), kGgufExportRemedy);
  }

  void require_encoder(bool /*has_position_table*/) const override {
    if (metadata_.get_or("attention.causal", false))
      fail("its attention.causal is true, which is not supported for this architecture. {}", kGgufExportRemedy);
  }

  int64_t key_heads(int64_t heads, int64_t /*usual*/) const override {
    return is("gemma4") ? 1 : metadata_.size("attention.head_count_kv", heads);
  }

  int64_t head_size(int64_t width, int64_t heads, int64_t /*usual*/) const override {
    if (is("deepseek2")) return metadata_.size("rope.dimension_count", {}, kLargestHead);
    if (is("gemma4")) return metadata_.size("attention.key_length_swa", {}, kLargestHead);
    const int64_t size = metadata_.has("attention.key_length")
                             ? metadata_.size("attention.key_length", {}, kLargestHead)
                             : head_size_of(width, heads);
    if (metadata_.size("attention.value_length", size) != size)
      fail("its attention.value_length differs from the keys' length, which is not supported. Choose another model.");
    return size;
  }

  float score_scale(float usual) const override {
    const double stated = metadata_.amount("attention.scale");
    return stated != 0 ? static_cast<float>(stated) : usual;
  }

  std::vector<int64_t> windows(int64_t layers, const WindowDefaults& usual) const override {
    std::vector<int64_t> windows(layers);
    const int64_t implied = is("gemma2") ? usual.window : 0;
    if (!usual.is_used || metadata_.get_or("attention.sliding_window", implied) == 0) return windows;
    const int64_t window = metadata_.size("attention.sliding_window", implied);
    const std::vector<bool> has_window = stored_pattern("attention.sliding_window_pattern", usual.period, layers);
    for (int64_t layer = 0; layer < layers; ++layer) windows[layer] = has_window[layer] ? window : 0;
    return windows;
  }

  // Where there are two names, the second is Ollama's.
  Ropes ropes(int64_t head_size, int64_t context, const RopeDefaults& usual) const override {
    const auto scaled = [&](double theta) {
      return rope_from_gguf(metadata_, checkpoint_, usual, theta, usual.full_head_size.value_or(head_size), context);
    };
    const double usual_theta = is("gemma3") || is("gemma-embedding") ? usual.theta : RopeDefaults().theta;
    Rope full = scaled(metadata_.positive("rope.freq_base", metadata_.positive("rope.global.freq_base", usual_theta)));
    if (lacks_ollama_scaling(context)) full.slow_down(8);
    Ropes ropes = {full, full, has_permuted_heads_ || usual.turns_neighbours};
    if (usual.window_theta != 0) {
      const double theta =
          metadata_.positive(metadata_.either("rope.freq_base_swa", "rope.local.freq_base"), usual.window_theta);
      ropes.window =
          Rope::plain(theta, usual.full_head_size ? metadata_.size("rope.dimension_count_swa", head_size, head_size)
                                                  : 2 * std::ssize(full.frequencies));
    } else if (metadata_.get_or("rope.freq_base_swa", 0.0) != 0) {
      ropes.window = scaled(metadata_.positive("rope.freq_base_swa"));
    }
    return ropes;
  }

  // Releases that saved a model without its head left the elements of its tensors out.
  std::optional<Classifier> classifier(const Classifier& /*of_texts*/) const override {
    const bool has_pooler = checkpoint_.has_elements("cls.weight");
    const bool has_output = checkpoint_.has_elements("cls.output.weight");
    if (has_pooler != has_output && !checkpoint_.is_saved()) {
      fail(
          "of its classifier it has only '{}', so its scores would not be the model's: the converter drops BERT's "
          "pooler. Use the model's Hugging Face folder.",
          has_pooler ? "cls.weight" : "cls.output.weight");
    }
    if (!has_pooler || !has_output) return std::nullopt;

    enum Pooling : int64_t { mean = 1, first_token = 2, last_token = 3 };
    if (metadata_.get_or<int64_t>("classifier.pooling_type", first_token) != first_token)
      fail("its classifier.pooling_type is not the first token, which is not supported. {}", kGgufExportRemedy);
    // DistilBERT is the one that has no token types.
    const char* usual = checkpoint_.has("token_types.weight") ? "tanh" : "relu";
    const auto pooling = metadata_.get_or<int64_t>("pooling_type", 0);
    return Classifier{.pooler = "cls",
                      .activation = activation_named(metadata_.get_or<std::string>("classifier.activation", usual),
                                                     kGgufExportRemedy),
                      .output = "cls.output",
                      .keeps_hidden_state = pooling >= mean && pooling <= last_token};
  }

 private:
  bool is(std::string_view architecture) const { return metadata_.architecture() == architecture; }

  // The layers that guess further tokens are counted among the blocks.
  int64_t main_layers(int64_t most) const {
    const int64_t blocks = metadata_.size("block_count", {}, most);
    return blocks - count("num_nextn_predict_layers", 0, blocks - 1);
  }

  // Their MLPs' widths are then taken from their tensors.
  bool has_unlike_layers() const {
    return is("gemma4") || metadata_.architecture().starts_with("nemotron_h") ||
           count("num_experts", 0, kLargestSize) > 0;
  }

  // Ollama's Gemma 3 has no epsilon.
  template <class Number>
  std::optional<Number> fallback(const KeyName& name, Number usual) const {
    const bool is_implied = !name.is_required || (is("gemma3") && name.in_config == "rms_norm_eps");
    return is_implied ? std::optional(usual) : std::nullopt;
  }

  std::vector<bool> stored_pattern(std::string_view key, int64_t usual_period, int64_t layers) const {
    if (metadata_.is_array(key)) {
      const auto listed = metadata_.get_or<std::vector<int64_t>>(key, {});
      if (std::ssize(listed) != layers) metadata_.refuse(key, "a list with an entry for each layer");
      return {listed.begin(), listed.end()};
    }
    const int64_t period = metadata_.get_or(key, usual_period);
    std::vector<bool> pattern(layers);
    for (int64_t layer = 0; layer < layers; ++layer) pattern[layer] = is_inside_period(layer, period);
    return pattern;
  }

  // The 27B models scale their scores differently, and only their number of layers tells them apart.
  int64_t gemma_score_divisor() const {
    const int64_t width = metadata_.size("embedding_length");
    const int64_t heads = metadata_.size("attention.head_count");
    const bool is_27b = metadata_.size("block_count") == (is("gemma2") ? 46 : 62);
    return is_27b ? head_size_of(width, heads) : head_size(width, heads, 0);
  }

  // Ollama's Gemma 3 files of 4B and more leave their linear scaling out, and it tells them from the 1B by their
  // context.
  bool lacks_ollama_scaling(int64_t context) const {
    const auto has = [&](const char* name) { return metadata_.has(name); };
    const bool is_ollama = !has("attention.layer_norm_rms_epsilon") || checkpoint_.has("v.patch_embedding.weight") ||
                           std::ranges::any_of(std::array{"mm.tokens_per_image", "vision.block_count",
                                                          "rope.global.freq_base", "rope.local.freq_base"},
                                               has);
    return is("gemma3") && is_ollama && context >= 131'072 && !has("rope.scaling.factor") && !has("rope.scaling.type");
  }

  Metadata metadata_;
  Checkpoint& checkpoint_;
  bool has_permuted_heads_;
};

}  // namespace

std::unique_ptr<Settings> gguf_settings(const Metadata& metadata, Checkpoint& checkpoint, bool has_permuted_heads) {
  return std::make_unique<GgufSettings>(metadata, checkpoint, has_permuted_heads);
}

}  // namespace nybble::families
