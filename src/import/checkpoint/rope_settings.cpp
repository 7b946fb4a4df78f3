#include "import/checkpoint/rope_settings.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/error.h"

namespace nybble::families {
namespace {

[[noreturn]] void refuse_rope_type(std::string_view type, std::string_view known) {
  fail("the RoPE type '{}' is not supported, only {}. Choose another model.", printable(type), known);
}

std::optional<Json> for_layer_type(const std::optional<Json>& settings, bool has_window, bool window_is_apart) {
  if (!settings || settings->members().empty()) return std::nullopt;
  if (settings->has("full_attention") || settings->has("sliding_attention"))
    return settings->find(has_window ? "sliding_attention" : "full_attention");
  return has_window && window_is_apart ? std::nullopt : settings;
}

std::vector<float> pair_factors(const Json& list, const Rope& rope) {
  const auto factors = list.as<std::vector<double>>();
  if (factors.size() != rope.frequencies.size() || !std::ranges::all_of(factors, [](double x) { return x > 0; }))
    list.refuse(fmt::format("{} positive numbers", rope.frequencies.size()));
  return to_vector<float>(Tensor::from(factors, {std::ssize(factors)}));
}

void apply_yarn_settings(Rope& rope, const Json& scaling, double original_context, double factor) {
  const auto or_default = [&](const char* key, double usual) {
    const double value = amount_in(scaling, key, 0);
    return value == 0 ? usual : value;
  };
  const Yarn yarn = {factor, original_context, or_default("beta_fast", Yarn().fast_turns),
                     or_default("beta_slow", Yarn().slow_turns), scaling.get_or("truncate", true)};
  rope.apply_yarn(yarn);
  const double above = amount_in(scaling, "mscale", 0);
  const double below = amount_in(scaling, "mscale_all_dim", 0);
  if (above != 0 && below != 0) rope.attention_factor = yarn.attention_factor(above) / yarn.attention_factor(below);
}

void apply_scaling(Rope& rope, const Json& scaling, int64_t context, int64_t original_context) {
  const auto type = scaling.get_or("rope_type", scaling.get_or<std::string>("type", "default"));
  const auto required = [&](const char* key) { return positive_in(scaling, key, 0); };
  const auto original = static_cast<double>(original_context);
  // The first Phi-3 models call longrope "su" or "yarn".
  const bool is_longrope = type == "longrope" || type == "su" || (type == "yarn" && scaling.find("long_factor"));
  if (is_longrope || type == "yarn") {
    const double factor = positive_in(scaling, "factor", static_cast<double>(context) / original);
    if (is_longrope) {
      rope.apply_longrope(pair_factors(scaling.at("short_factor"), rope), pair_factors(scaling.at("long_factor"), rope),
                          original_context);
      if (factor > 1) rope.attention_factor = std::sqrt(1 + std::log(factor) / std::log(original));
    } else {
      apply_yarn_settings(rope, scaling, original, factor);
    }
    rope.attention_factor = positive_in(scaling, "attention_factor", rope.attention_factor);
  } else if (type == "linear") {
    rope.slow_down(required("factor"));
  } else if (type == "dynamic") {
    rope.dynamic_factor = required("factor");
    rope.short_length = context;
    rope.reach = static_cast<int64_t>(std::min<double>(context * required("factor"), kLargestSize));
  } else if (type == "llama3") {
    if (required("high_freq_factor") < required("low_freq_factor"))
      scaling.at("high_freq_factor").refuse("at least low_freq_factor");
    rope.apply_llama3(required("factor"), original, required("low_freq_factor"), required("high_freq_factor"));
  } else if (type != "default") {
    refuse_rope_type(type, "default, linear, dynamic, yarn, longrope, llama3 and proportional");
  }
}

// The pairs are those of a whole head, and only the first of them turn.
Rope proportional_rope(double theta, int64_t head_size, double share, double factor) {
  Rope rope = Rope::plain(theta, head_size);
  const auto turning = static_cast<ptrdiff_t>(share * static_cast<double>(head_size) / 2);
  std::fill(rope.frequencies.begin() + turning, rope.frequencies.end(), 0.0f);
  rope.slow_down(factor);
  return rope;
}

// The shorter names are Ollama's.
void apply_gguf_yarn(Rope& rope, const Metadata& metadata, double factor, int64_t original_context, bool truncates) {
  const Yarn yarn = {
      factor, static_cast<double>(original_context),
      metadata.positive(metadata.either("rope.scaling.yarn_beta_fast", "rope.scaling.beta_fast"), Yarn().fast_turns),
      metadata.positive(metadata.either("rope.scaling.yarn_beta_slow", "rope.scaling.beta_slow"), Yarn().slow_turns),
      metadata.get_or("rope.scaling.yarn_truncate", truncates)};
  rope.apply_yarn(yarn);
  rope.attention_factor /= yarn.attention_factor(metadata.amount("rope.scaling.yarn_log_multiplier"));
  // The converter puts two things here: transformers' attention_factor, and DeepSeek's attn_factor, which is below 1
  // and which both transformers and llama.cpp ignore.
  if (const double stated = metadata.amount("rope.scaling.yarn_attn_factor"); stated >= 1)
    rope.attention_factor = stated;
}

}  // namespace

Rope rope_from_config(const Json& config, const RopeDefaults& defaults, bool has_window, int64_t head_size,
                      int64_t context) {
  const bool window_is_apart = defaults.window_theta != 0;
  std::optional<Json> of_all_layers = config.find("rope_parameters");
  if (!of_all_layers && !config.find("rope_scaling") && defaults.parameters != nullptr)
    of_all_layers = Json::parse({config.file_name(), std::as_bytes(std::span(std::string_view(defaults.parameters)))});
  const std::optional<Json> parameters = for_layer_type(of_all_layers, has_window, window_is_apart);
  std::optional<Json> scaling = for_layer_type(config.find("rope_scaling"), has_window, window_is_apart);
  if (!scaling) scaling = parameters;
  const auto setting = [&](const char* key, const char* outer_key, double value) {
    if (parameters) value = positive_in(*parameters, key, value);
    value = positive_in(config, outer_key, value);
    return scaling ? positive_in(*scaling, key, value) : value;
  };

  const double theta = has_window && window_is_apart
                           ? setting("rope_theta", defaults.window_theta_key, defaults.window_theta)
                           : setting("rope_theta", defaults.theta_key, defaults.theta);
  const double share = setting("partial_rotary_factor", "partial_rotary_factor", defaults.partial_share);
  if (scaling && share <= 1 && scaling->get_or<std::string>("rope_type", "") == "proportional")
    return proportional_rope(theta, head_size, share, positive_in(*scaling, "factor", 1));
  if (share > 1 || (share < 1 && !defaults.may_be_partial))
    fail("a partial_rotary_factor of {} is not supported for this architecture. {}", share, kDecoderRemedy);
  Rope rope = Rope::plain(theta, static_cast<int64_t>(static_cast<double>(head_size) * share));
  if (!scaling) return rope;

  constexpr std::string_view kOriginalKey = "original_max_position_embeddings";
  const int64_t original =
      defaults.original_context != 0 ? defaults.original_context : size_in(*scaling, kOriginalKey, context);
  apply_scaling(rope, *scaling, context, size_in(config, kOriginalKey, original));
  if (defaults.may_scale_queries) {
    pass_over(*scaling, {"max_position_embeddings"});
    rope.query_growth = {amount_in(*scaling, "llama_4_scaling_beta", 0), original};
  }
  return rope;
}

Rope rope_from_gguf(const Metadata& metadata, Checkpoint& checkpoint, const RopeDefaults& defaults, double theta,
                    int64_t head_size, int64_t context) {
  Rope rope = Rope::plain(theta, metadata.size("rope.dimension_count", head_size, head_size));
  const auto type = metadata.get_or<std::string>("rope.scaling.type", "linear");
  if (type != "none" && type != "linear" && type != "yarn" && type != "longrope")
    refuse_rope_type(type, "none, linear, yarn and longrope");
  const auto original_context = [&] { return metadata.size("rope.scaling.original_context_length", context); };
  const double factor = metadata.amount("rope.scaling.factor", metadata.amount("rope.scale_linear"));
  if (factor != 0 && type == "yarn")
    apply_gguf_yarn(rope, metadata, factor, original_context(), defaults.truncates_yarn);
  if (factor != 0 && type == "linear") rope.slow_down(factor);

  const auto factors = [&](const char* name) {
    return to_vector<float>(checkpoint.floats(name, {std::ssize(rope.frequencies)}));
  };
  if (checkpoint.has("rope_freqs.weight")) rope.slow_down(factors("rope_freqs.weight"));
  if (type == "longrope" || checkpoint.has("rope_factors_long.weight"))
    rope.apply_longrope(factors("rope_factors_short.weight"), factors("rope_factors_long.weight"), original_context());
  if (defaults.may_scale_queries)
    rope.query_growth = {metadata.amount("attention.temperature_scale"), original_context()};
  rope.attention_factor *= metadata.positive("rope.scaling.attn_factor", 1);
  return rope;
}

}  // namespace nybble::families
