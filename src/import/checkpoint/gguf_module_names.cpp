#include "import/checkpoint/gguf_module_names.h"

#include <array>

namespace nybble::families {
namespace {

struct ModuleName {
  std::string_view in_transformers;
  std::string_view in_gguf;
};

// Of several rows for one module, the first whose weights are in the file counts, or else the last.
constexpr auto kModuleNames = std::to_array<ModuleName>({
    // Llama and its kin
    {"embed_tokens", "token_embd"},
    {"input_layernorm", "attn_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.qkv_proj", "attn_qkv"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"self_attn.o_proj", "attn_output"},
    {"post_attention_layernorm", "post_attention_norm"},
    {"post_attention_layernorm", "ffn_norm"},
    {"pre_feedforward_layernorm", "ffn_norm"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.gate_up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"post_feedforward_layernorm", "post_ffw_norm"},
    {"norm", "output_norm"},
    // GPT-2
    {"wte", "token_embd"},
    {"wpe", "position_embd"},
    {"ln_1", "attn_norm"},
    {"attn.q_proj", "attn_q"},
    {"attn.k_proj", "attn_k"},
    {"attn.v_proj", "attn_v"},
    {"attn.c_attn", "attn_qkv"},
    {"attn.c_proj", "attn_output"},
    {"ln_2", "ffn_norm"},
    {"mlp.c_fc", "ffn_up"},
    {"mlp.c_proj", "ffn_down"},
    {"ln_f", "output_norm"},
    // BERT
    {"embeddings.word_embeddings", "token_embd"},
    {"embeddings.token_type_embeddings", "token_types"},
    {"embeddings.position_embeddings", "position_embd"},
    {"embeddings.LayerNorm", "token_embd_norm"},
    {"attention.self.query", "attn_q"},
    {"attention.self.key", "attn_k"},
    {"attention.self.value", "attn_v"},
    {"attention.self.qkv_proj", "attn_qkv"},
    {"attention.output.dense", "attn_output"},
    {"attention.output.LayerNorm", "attn_output_norm"},
    {"intermediate.dense", "ffn_up"},
    {"output.dense", "ffn_down"},
    {"output.LayerNorm", "layer_output_norm"},
});

}  // namespace

std::string gguf_module_name(std::string_view path, const Checkpoint& checkpoint) {
  std::string layer;
  for (const std::string_view layers : {"layers.", "h.", "encoder.layer."}) {
    if (!path.starts_with(layers)) continue;
    path.remove_prefix(layers.size());
    const std::string_view number = path.substr(0, path.find('.'));
    layer = "blk." + std::string(number) + ".";
    path.remove_prefix(std::min(number.size() + 1, path.size()));
    break;
  }
  std::string name = layer + std::string(path);
  for (const auto& [in_transformers, in_gguf] : kModuleNames) {
    if (in_transformers != path) continue;
    name = layer + std::string(in_gguf);
    if (checkpoint.has(name + ".weight")) break;
  }
  return name;
}

}  // namespace nybble::families
