// The decoders of Hugging Face folders. An absent key has the value that transformers gives it.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "import/blocks.h"
#include "import/language/decoder.h"
#include "import/language/rope_settings.h"

namespace nybble::language {
namespace {

// Llama's, unless an architecture says otherwise.
struct DecoderDefaults {
  int64_t vocabulary = 32'000;
  int64_t context = 2048;
  int64_t width = 4096;
  int64_t mlp_width = 11'008;
  int64_t layers = 32;
  int64_t heads = 32;
  int64_t key_heads = 0;  // 0 for as many as heads.
  int64_t head_size = 0;  // 0 for width / heads.
  double epsilon = 1e-6;
  bool is_tied = false;
};

DecoderNames llama_names(const Checkpoint& checkpoint) {
  const std::string prefix = checkpoint.find_prefix(
      "norm.weight", {"model.", "language_model.model.", "model.language_model.", "language_model."});
  return {.embedding = prefix + "embed_tokens",
          .layers = prefix + "layers.",
          .attention_norm = "input_layernorm",
          .qkv = QkvNames{"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
          .attention_output = "self_attn.o_proj",
          .mlp_norm = "post_attention_layernorm",
          .gate = "mlp.gate_proj",
          .up = "mlp.up_proj",
          .down = "mlp.down_proj",
          .final_norm = prefix + "norm",
          .output = prefix == "language_model.model." ? "language_model.lm_head" : "lm_head"};
}

float inverse_root(double value) { return static_cast<float>(1 / std::sqrt(value)); }

// Such a model makes vectors and not text, so an export can serve.
void require_causal(const Json& config) {
  for (const char* key : {"is_causal", "causal"}) {
    if (!config.get_or(key, true)) fail("config.json turns {} off, which is not supported. {}", key, kExportRemedy);
  }
}

Elementwise decoder_activation(const Json& config, std::string_view key, const char* usual) {
  return activation_named(config.get_or<std::string>(key, usual), kDecoderRemedy);
}

// Everything but windows and RoPE.
DecoderSpec llama_like(const Json& config, const Checkpoint& checkpoint, const DecoderDefaults& usual) {
  refuse_flag(config, "use_bidirectional_attention", kExportRemedy);
  refuse_flag(config, "rope_interleaved", kDecoderRemedy);
  require_causal(config);
  if (!config.get_or("use_rope", true))
    fail("config.json turns use_rope off, which is not supported. Choose another model.");
  for (const char* key : {"num_local_experts", "num_experts"}) {
    if (config.get_or<int64_t>(key, 0) > 1)
      fail("config.json sets {}, and a mixture of experts is not supported. Use a dense model.", key);
  }
  DecoderSpec spec = {.names = llama_names(checkpoint)};
  spec.style.norm = {.rms = true, .epsilon = static_cast<float>(amount_in(config, "rms_norm_eps", usual.epsilon))};
  spec.vocabulary = size_in(config, "vocab_size", usual.vocabulary);
  spec.context = size_in(config, "max_position_embeddings", usual.context);
  spec.width = size_in(config, "hidden_size", usual.width);
  spec.mlp_width = size_in(config, "intermediate_size", usual.mlp_width);
  spec.heads = size_in(config, "num_attention_heads", usual.heads);
  const bool has_usual_key_heads = usual.key_heads != 0 && !config.has("num_key_value_heads");
  spec.key_heads = size_in(config, "num_key_value_heads", has_usual_key_heads ? usual.key_heads : spec.heads);
  const bool shares_width = usual.head_size == 0 && !config.find("head_dim");
  spec.head_size =
      shares_width ? head_size_of(spec.width, spec.heads) : size_in(config, "head_dim", usual.head_size, kLargestHead);
  spec.layers.resize(size_in(config, "num_hidden_layers", usual.layers, kMostLayers), {inverse_root(spec.head_size)});
  spec.activation = decoder_activation(config, "hidden_act", "silu");
  spec.has_qkv_bias = spec.has_attention_output_bias = config.get_or("attention_bias", false);
  spec.has_mlp_bias = config.get_or("mlp_bias", false);
  spec.is_tied = config.get_or("tie_word_embeddings", usual.is_tied);
  return spec;
}

int64_t window_in(const Json& config, int64_t usual) {
  const bool is_off = amount_in(config, "sliding_window", static_cast<double>(usual)) == 0;
  return is_off ? 0 : size_in(config, "sliding_window", usual);
}

// `has_window` says which layers have one where layer_types does not.
void read_windows(DecoderSpec& spec, const Json& config, int64_t usual_window, FunctionRef<bool(int64_t)> has_window) {
  const int64_t window = window_in(config, usual_window);
  const auto types = config.get_or<std::vector<std::string>>("layer_types", {});
  if (!types.empty() && types.size() != spec.layers.size())
    config.at("layer_types").refuse(fmt::format("a list of {} types, one for each layer", spec.layers.size()));
  for (const std::string& type : types) {
    if (type != "full_attention" && type != "attention" && type != "sliding_attention")
      fail("config.json's layer_types has '{}', which is not supported. {}", printable(type), kDecoderRemedy);
  }
  for (int64_t index = 0; index < std::ssize(spec.layers); ++index) {
    if (types.empty() ? has_window(index) : types[index] == "sliding_attention") spec.layers[index].window = window;
  }
}

DecoderSpec with_rope(DecoderSpec spec, const Json& config, const RopeDefaults& usual = {}) {
  spec.rope = rope_from_config(config, usual, false, spec.head_size, spec.context);
  spec.window_rope = rope_from_config(config, usual, true, spec.head_size, spec.context);
  return spec;
}

void add_head_norms(DecoderSpec& spec, const Json& config) {
  pass_over(config, {"qk_norm", "use_qk_norm", "qk_layernorm"});
  spec.names.query_norm = "self_attn.q_norm";
  spec.names.key_norm = "self_attn.k_norm";
}

DecoderSpec llama(const Json& config, Checkpoint& checkpoint) {
  return with_rope(llama_like(config, checkpoint, {}), config);
}

DecoderSpec mistral(const Json& config, Checkpoint& checkpoint) {
  DecoderSpec spec = llama_like(config, checkpoint, {.context = 131'072, .mlp_width = 14'336, .key_heads = 8});
  read_windows(spec, config, 4096, [](int64_t) { return true; });
  return with_rope(std::move(spec), config);
}

DecoderSpec smollm3(const Json& config, Checkpoint& checkpoint) {
  DecoderSpec spec = llama_like(config, checkpoint,
                                {.vocabulary = 128'256,
                                 .context = 32'768,
                                 .width = 2048,
                                 .layers = 36,
                                 .heads = 16,
                                 .key_heads = 4,
                                 .is_tied = true});
  // Despite its name, the list has a 1 for each layer that has RoPE.
  const auto listed = config.get_or<std::vector<int64_t>>("no_rope_layers", {});
  if (!listed.empty() && listed.size() < spec.layers.size())
    config.at("no_rope_layers").refuse("a 0 or 1 for each layer");
  const int64_t interval = size_in(config, "no_rope_layer_interval", 4);
  for (int64_t index = 0; index < std::ssize(spec.layers); ++index)
    spec.layers[index].has_rope = listed.empty() ? (index + 1) % interval != 0 : listed[index] != 0;
  const bool uses_windows = config.get_or("use_sliding_window", false);
  read_windows(spec, config, 0, [&](int64_t index) { return uses_windows && !spec.layers[index].has_rope; });
  return with_rope(std::move(spec), config, {.theta = 2'000'000});
}

DecoderSpec qwen_like(const Json& config, const Checkpoint& checkpoint, int64_t head_size) {
  DecoderSpec spec = llama_like(
      config, checkpoint,
      {.vocabulary = 151'936, .context = 32'768, .mlp_width = 22'016, .key_heads = 32, .head_size = head_size});
  const auto first_with_window = config.get_or<int64_t>("max_window_layers", 28);
  read_windows(spec, config, 4096, [&](int64_t index) { return index >= first_with_window; });
  if (!config.get_or("use_sliding_window", false)) {
    for (DecoderLayer& layer : spec.layers) layer.window = 0;
  }
  return with_rope(std::move(spec), config);
}

DecoderSpec qwen2(const Json& config, Checkpoint& checkpoint) {
  DecoderSpec spec = qwen_like(config, checkpoint, 0);
  pass_over(config, {"qkv_bias", "use_qkv_bias"});
  spec.has_qkv_bias = true;
  spec.has_attention_output_bias = false;
  return spec;
}

DecoderSpec qwen3(const Json& config, Checkpoint& checkpoint) {
  DecoderSpec spec = qwen_like(config, checkpoint, 128);
  add_head_norms(spec, config);
  return spec;
}

DecoderSpec gemma_like(const Json& config, const Checkpoint& checkpoint, DecoderDefaults usual) {
  usual.head_size = 256;
  usual.is_tied = true;
  DecoderSpec spec = llama_like(config, checkpoint, usual);
  spec.style.norm_offset = 1;
  spec.embedding_scale = static_cast<float>(std::sqrt(spec.width));
  return spec;
}

DecoderSpec gemma(const Json& config, Checkpoint& checkpoint) {
  DecoderSpec spec = gemma_like(config, checkpoint,
                                {.vocabulary = 256'000,
                                 .context = 8192,
                                 .width = 3072,
                                 .mlp_width = 24'576,
                                 .layers = 28,
                                 .heads = 16,
                                 .key_heads = 16});
  // The first releases say "gelu" for the approximation that they were trained with.
  if (config.get_or<std::string>("hidden_act", "gelu") == "gelu") spec.activation = {Function::gelu_tanh};
  pass_over(config, {"hidden_activation"});  // Later ones say so here, which transformers no longer reads.
  return with_rope(std::move(spec), config);
}

// The last of every `period` layers has no window.
DecoderSpec gemma2_like(const Json& config, const Checkpoint& checkpoint, int64_t vocabulary, int64_t context,
                        int64_t period) {
  DecoderSpec spec = gemma_like(config, checkpoint,
                                {.vocabulary = vocabulary,
                                 .context = context,
                                 .width = 2304,
                                 .mlp_width = 9216,
                                 .layers = 26,
                                 .heads = 8,
                                 .key_heads = 4});
  spec.names.post_attention_norm = "post_attention_layernorm";
  spec.names.mlp_norm = "pre_feedforward_layernorm";
  spec.names.post_mlp_norm = "post_feedforward_layernorm";
  spec.activation = decoder_activation(config, "hidden_activation", "gelu_pytorch_tanh");
  for (DecoderLayer& layer : spec.layers) layer.scale = inverse_root(positive_in(config, "query_pre_attn_scalar", 256));
  read_windows(spec, config, 4096, [&](int64_t index) { return (index + 1) % period != 0; });
  return spec;
}

DecoderSpec gemma2(const Json& config, Checkpoint& checkpoint) {
  DecoderSpec spec = gemma2_like(config, checkpoint, 256'000, 8192, 2);
  spec.attention_softcap = amount_in(config, "attn_logit_softcapping", 50);
  spec.logit_softcap = amount_in(config, "final_logit_softcapping", 30);
  return with_rope(std::move(spec), config);
}

// It has no cap on its scores: transformers reads attn_logit_softcapping, but never applies it.
DecoderSpec gemma3_text(const Json& config, Checkpoint& checkpoint) {
  DecoderSpec spec = gemma2_like(config, checkpoint, 262'208, 131'072, size_in(config, "sliding_window_pattern", 6));
  add_head_norms(spec, config);
  pass_over(config, {"attn_logit_softcapping"});
  spec.logit_softcap = amount_in(config, "final_logit_softcapping", 0);
  return with_rope(std::move(spec), config, {.theta = 1'000'000, .window_theta = 10'000});
}

DecoderSpec gemma3(const Json& config, Checkpoint& checkpoint) {
  return gemma3_text(config.at("text_config"), checkpoint);
}

DecoderSpec phi3(const Json& config, Checkpoint& checkpoint) {
  DecoderSpec spec = llama_like(
      config, checkpoint, {.vocabulary = 32'064, .context = 4096, .width = 3072, .mlp_width = 8192, .epsilon = 1e-5});
  spec.names.qkv = QkvNames{.fused = "self_attn.qkv_proj"};
  spec.names.gate = spec.names.up = "mlp.gate_up_proj";
  for (DecoderLayer& layer : spec.layers) layer.window = window_in(config, 0);
  return with_rope(std::move(spec), config, {.original_context = 4096, .may_be_partial = true});
}

DecoderSpec gpt2(const Json& config, Checkpoint& checkpoint) {
  refuse_flag(config, "add_cross_attention", kDecoderRemedy);
  require_causal(config);
  const std::string prefix = checkpoint.find_prefix("ln_f.weight", {"transformer."});
  DecoderSpec spec = {.names = DecoderNames{.embedding = prefix + "wte",
                                            .positions = prefix + "wpe",
                                            .layers = prefix + "h.",
                                            .attention_norm = "ln_1",
                                            .qkv = QkvNames{.fused = "attn.c_attn"},
                                            .attention_output = "attn.c_proj",
                                            .mlp_norm = "ln_2",
                                            .up = "mlp.c_fc",
                                            .down = "mlp.c_proj",
                                            .final_norm = prefix + "ln_f",
                                            .output = "lm_head"},
                      .style = {.is_transposed = true}};
  spec.style.norm.epsilon = amount_in(config, "layer_norm_epsilon", 1e-5);
  spec.vocabulary = size_in(config, "vocab_size", 50'257);
  spec.context = size_in(config, "max_position_embeddings", size_in(config, "n_positions", 1024));
  spec.width = size_in(config, "hidden_size", size_in(config, "n_embd", 768));
  spec.mlp_width = size_in(config, "n_inner", 4 * spec.width);
  spec.heads = spec.key_heads = size_in(config, "num_attention_heads", size_in(config, "n_head", 12));
  spec.head_size = head_size_of(spec.width, spec.heads);
  spec.layers.resize(
      size_in(config, "num_hidden_layers", size_in(config, "n_layer", 12, kMostLayers), kMostLayers),
      {.scale = config.get_or("scale_attn_weights", true) ? inverse_root(spec.head_size) : 1, .has_rope = false});
  if (config.get_or("scale_attn_by_inverse_layer_idx", false)) {
    for (size_t index = 0; index < spec.layers.size(); ++index)
      spec.layers[index].scale /= static_cast<float>(index + 1);
  }
  spec.activation = decoder_activation(config, "activation_function", "gelu_new");
  spec.has_qkv_bias = spec.has_attention_output_bias = spec.has_mlp_bias = true;
  spec.is_tied = config.get_or("tie_word_embeddings", true);
  return spec;
}

constexpr auto kFolderDecoders = std::to_array<Architecture<Json, DecoderSpec>>({
    {"gemma", gemma},
    {"gemma2", gemma2},
    {"gemma3", gemma3},
    {"gemma3_text", gemma3_text},
    {"gpt2", gpt2},
    {"llama", llama},
    {"ministral", mistral},
    {"mistral", mistral},
    {"phi3", phi3},
    {"qwen2", qwen2},
    {"qwen3", qwen3},
    {"smollm3", smollm3},
});

}  // namespace

std::span<const Architecture<Json, DecoderSpec>> folder_decoders() { return kFolderDecoders; }

}  // namespace nybble::language
