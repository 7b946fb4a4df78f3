#include <algorithm>
#include <array>
#include <map>

#include "formats/text.h"
#include "import/checkpoint/unread_keys.h"

namespace nybble {
namespace {

constexpr auto kArithmeticWords = std::to_array<std::string_view>(
    {"act",         "activation", "alibi",  "attention", "attn",     "bias",    "bidirectional", "causal",    "clamp",
     "eps",         "epsilon",    "expert", "experts",   "hadamard", "head",    "heads",         "layernorm", "logit",
     "logits",      "loop",       "loops",  "moe",       "mrope",    "mult",    "multiplier",    "mup",       "nope",
     "norm",        "ntk",        "qk",     "qkv",       "residual", "rmsnorm", "rope",          "rotary",    "rotated",
     "rotation",    "scalar",     "scale",  "scaled",    "scaling",  "shared",  "sharing",       "sliding",   "softcap",
     "softcapping", "softmax",    "swa",    "swiglu",    "theta",    "window",  "yarn"});
constexpr auto kArithmeticPhrases = std::to_array<const char*>(
    {"*layer_types", "per_layer_config", "position_embedding_type", "feed_forward_type", "mlp_type", "parallel_block"});

// These have such words, and yet leave the result alone.
constexpr auto kHarmlessConfigKeys = std::to_array<const char*>(
    {// Training and provenance
     "*drop*", "init*", "*_init", "*_init_*", "*loss*", "*checkpoint*", "*grad*", "adam*", "lr_*", "*_version",
     // How transformers computes the same thing, and what else it returns
     "*_implementation*", "*flash*", "*sdpa*", "*xformers*", "*memory_efficient*", "fuse*", "*_fused_*", "*upcast*",
     "*_in_fp32", "output_attentions", "output_*logits", "*logits_to_keep",
     // Generating, embedding and ranking, which read their own keys
     "renormalize_logits", "sequence_bias", "guidance_scale", "sbert_*",
     // Parts that are not built: other heads, towers, and the layers that guess further tokens
     "pooler_*", "summary_*", "classifier_*", "prediction_heads", "medusa_*", "mm_*", "vision_*", "image_*", "audio_*",
     "mtp_*",
     // They matter only together with sliding_window or num_local_experts, which are checked.
     "use_sliding_window", "max_window_layers", "num_experts_per_tok",
     // The tensors' shapes say the same.
     "head_dim", "head_size", "num_key_value_heads", "*intermediate_size", "qk_head_dim", "qk_nope_head_dim",
     "v_head_dim", "n_shared_experts", "moe_latent_size",
     // MPNet always uses 32, and the rest of its table lies idle.
     "relative_attention_num_buckets"});

// Each group is one setting under the names that different programs give it.
constexpr auto kSynonyms = std::to_array<std::array<const char*, 5>>({
    {"num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads"},
    {"num_key_value_heads", "n_kv_heads", "num_kv_heads", "n_head_kv", "kv_heads"},
    {"rms_norm_eps", "layer_norm_eps", "layer_norm_epsilon", "norm_eps", "norm_epsilon"},
    {"hidden_act", "hidden_activation", "activation", "activation_function", "act_fn"},
    {"rope_theta", "rope_base", "rotary_base", "rotary_emb_base", "rope_freq_base"},
    {"attention_bias", "bias", "use_bias", "qkv_bias", "use_qkv_bias"},
    {"sliding_window", "sliding_window_size", "window_size", "attention_window_size", "interleaved_sliding_window"},
});

constexpr auto kRopeKeys = std::to_array<const char*>(
    {// transformers passes over those that the type of RoPE has no use for,
     "type", "rope_type", "rope_theta", "partial_rotary_factor", "factor", "original_max_position_embeddings",
     "attention_factor", "beta_fast", "beta_slow", "truncate", "mscale", "mscale_all_dim", "low_freq_factor",
     "high_freq_factor", "short_factor", "long_factor",
     // and always over these.
     "attn_factor", "finetuned",
     // A text has one position for all the sections.
     "mrope_section", "mrope_interleaved"});

bool is_same_scalar(const Json& a, const Json& b) {
  if (a.is_number() && b.is_number()) return a.as<double>() == b.as<double>();
  if (a.is_string() && b.is_string()) return a.as<std::string>() == b.as<std::string>();
  return a.is_boolean() && b.is_boolean() && a.as<bool>() == b.as<bool>();
}

// Whether the value turns its setting off, or multiplies by 1.
bool does_nothing(std::string_view key, const Json& value) {
  // These replace 1 / sqrt(head size), or count tokens.
  constexpr auto kOneCounts = std::to_array<const char*>(
      {"att*_multiplier", "att*_scale", "softmax_scale", "*_scalar", "*window*", "*chunk*", "*cap*", "*clip*"});
  constexpr auto kPlainChoices = std::to_array<const char*>({"none", "default", "absolute", "rope", "original_full"});
  if (value.is_off()) return true;
  if (value.is_string()) return matches_any(lower_case(value.as<std::string>()), kPlainChoices);
  if (!value.is_number()) return false;
  return value.as<double>() == -1 || (value.as<double>() == 1 && !matches_any(key, kOneCounts));
}

// One object of config.json. It looks at values without counting them as read.
class ConfigKeys {
 public:
  explicit ConfigKeys(const Json& object) : object_(object) {
    for (auto& [key, value] : object.members()) values_.emplace(std::move(key), std::move(value));
    (void)object.unread([this](std::string_view key) { return unread_.emplace(key).second; });
  }

  void add_refused(std::vector<std::string>& refused) const {
    append(refused, object_.unread([this](std::string_view key) { return is_harmless(key); }));
    for (const char* key : {"rope_scaling", "rope_parameters"}) {
      if (const Json* group = read_object(key)) ConfigKeys(*group).add_refused_of_rope(refused);
    }
    if (const Json* text = read_object("text_config")) ConfigKeys(*text).add_refused(refused);
  }

 private:
  static void append(std::vector<std::string>& all, const std::vector<std::string>& more) {
    all.insert(all.end(), more.begin(), more.end());
  }

  const Json* find(std::string_view key) const {
    const auto found = values_.find(key);
    return found == values_.end() || found->second.is_null() ? nullptr : &found->second;
  }

  const Json* read_object(std::string_view key) const {
    const Json* value = find(key);
    return value != nullptr && value->is_object() && !unread_.contains(key) ? value : nullptr;
  }

  void add_refused_of_rope(std::vector<std::string>& refused) const {
    append(refused, object_.unread([this](std::string_view key) {
      return matches_any(key, kRopeKeys) || does_nothing(key, *find(key));
    }));
    for (const char* type : {"full_attention", "sliding_attention"}) {
      if (const Json* group = read_object(type)) ConfigKeys(*group).add_refused_of_rope(refused);
    }
  }

  bool is_harmless(std::string_view key) const {
    if (!speaks_of_arithmetic(key) || matches_any(key, kHarmlessConfigKeys)) return true;
    if (does_nothing(key, *find(key)) || repeats_read_key(key)) return true;
    if (key == "mlp_layer_types") return all_are(key, "dense");
    if (key == "layer_types") return has_harmless_layer_types();
    if (key == "sliding_window_pattern" || key == "_sliding_window_pattern")
      return find("layer_types") != nullptr || is_idle_window("sliding_window");
    return contains(key, "window") && is_idle_window(key);
  }

  bool repeats_read_key(std::string_view key) const {
    const auto is_read_alike = [&](const char* other) {
      return find(other) != nullptr && !unread_.contains(other) && is_same_scalar(*find(key), *find(other));
    };
    return std::ranges::any_of(kSynonyms, [&](const auto& names) {
      return matches_any(key, names) && std::ranges::any_of(names, is_read_alike);
    });
  }

  bool all_are(std::string_view key, std::string_view wanted) const {
    const Json* list = find(key);
    return list != nullptr && list->is_array() && std::ranges::all_of(list->items(), [&](const Json& item) {
             return item.is_string() && item.as<std::string>() == wanted;
           });
  }

  // The architecture treats all its layers alike. With a window that it reads, they all have one.
  bool has_harmless_layer_types() const {
    const bool has_windows = !unread_.contains("sliding_window") && !is_idle_window("sliding_window", false);
    return all_are("layer_types", has_windows ? "sliding_attention" : "full_attention") ||
           (all_are("layer_types", "sliding_attention") && is_idle_window("sliding_window", false));
  }

  // It is turned off, or covers the whole context.
  bool is_idle_window(std::string_view key, bool heeds_layer_types = true) const {
    const Json* window = find(key);
    const Json* is_used = find("use_sliding_window");
    if (window == nullptr || window->is_off() || (is_used != nullptr && is_used->is_off())) return true;
    if (heeds_layer_types && all_are("layer_types", "full_attention")) return true;
    const Json* context = find("max_position_embeddings");
    return window->is_number() && context != nullptr && context->is_number() &&
           window->as<double>() >= context->as<double>();
  }

  Json object_;
  std::map<std::string, Json, std::less<>> values_;
  std::set<std::string, std::less<>> unread_;
};

}  // namespace

bool speaks_of_arithmetic(std::string_view key) {
  const std::string name = lower_case(key);
  for (std::string_view rest = name; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
    if (std::ranges::count(kArithmeticWords, word) != 0) return true;
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return matches_any(name, kArithmeticPhrases);
}

void refuse_unread_config(const Json& config) {
  std::vector<std::string> refused;
  ConfigKeys(config).add_refused(refused);
  refuse_settings(refused, "config.json key",
                  "If the model is known to run right without it, take it out of a copy of the folder.");
}

}  // namespace nybble
