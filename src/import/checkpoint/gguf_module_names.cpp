#include "import/checkpoint/gguf_module_names.h"

#include <array>

namespace nybble::families {
namespace {

struct ModuleName {
  std::string_view in_transformers;
  std::string_view in_gguf;
};

// A * stands for any parent, or none. Of several rows for one module, the first whose weights are in the file counts,
// or else the last.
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
    {"norm", "attn_norm"},
    {"norm", "output_norm"},
    {"self_attn.sinks", "attn_sinks.weight"},
    // Experts
    {"mlp.gate", "ffn_gate_inp"},
    {"block_sparse_moe.gate", "ffn_gate_inp"},
    {"feed_forward.gate", "ffn_gate_inp"},
    {"mixer.gate", "ffn_gate_inp"},
    {"*.router", "ffn_gate_inp"},
    {"*.e_score_correction_bias", "exp_probs_b.bias"},
    {"*.expert_bias", "exp_probs_b.bias"},
    {"*.shared_expert_gate", "ffn_gate_inp_shexp"},
    {"*.shared_expert.gate_proj", "ffn_gate_shexp"},
    {"*.shared_expert.up_proj", "ffn_up_shexp"},
    {"*.shared_expert.down_proj", "ffn_down_shexp"},
    {"*.experts.gate_proj", "ffn_gate_exps"},
    {"*.experts.up_proj", "ffn_up_exps"},
    {"*.experts.gate_up_proj", "ffn_gate_up_exps"},
    {"*.experts.down_proj", "ffn_down_exps"},
    {"*.shared_experts.gate_proj", "ffn_gate_shexp"},
    {"*.shared_experts.up_proj", "ffn_up_shexp"},
    {"*.shared_experts.down_proj", "ffn_down_shexp"},
    {"shared_mlp.gate_proj", "ffn_gate_shexp"},
    {"shared_mlp.up_proj", "ffn_up_shexp"},
    {"shared_mlp.output_linear", "ffn_down_shexp"},
    // Recurrent layers
    {"*.in_proj_qkv", "attn_qkv"},
    {"*.in_proj_z", "attn_gate"},
    {"*.in_proj_qkv_z", "attn_qkv_gate"},
    {"*.in_proj_b", "ssm_beta"},
    {"*.in_proj_a", "ssm_alpha"},
    {"*.in_proj_b_a", "ssm_beta_alpha"},
    {"*.conv1d", "ssm_conv1d"},
    {"*.A_log", "ssm_a"},
    {"*.dt_bias", "ssm_dt.bias"},
    {"*.D", "ssm_d"},
    {"linear_attn.norm", "ssm_norm"},
    {"linear_attn.out_proj", "ssm_out"},
    {"mamba.in_proj", "ssm_in"},
    {"mamba.norm", "ssm_norm"},
    {"mamba.out_proj", "ssm_out"},
    // Latent attention
    {"self_attn.q_a_proj", "attn_q_a"},
    {"self_attn.q_a_layernorm", "attn_q_a_norm"},
    {"self_attn.q_b_proj", "attn_q_b"},
    {"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
    {"self_attn.kv_a_layernorm", "attn_kv_a_norm"},
    {"self_attn.kv_b_proj", "attn_kv_b"},
    {"self_attn.k_b_proj", "attn_k_b"},
    {"self_attn.v_b_proj", "attn_v_b"},
    // Prediction heads
    {"enorm", "nextn.enorm"},
    {"hnorm", "nextn.hnorm"},
    {"eh_proj", "nextn.eh_proj"},
    {"shared_head.norm", "nextn.shared_head_norm"},
    // Gemma 4
    {"embed_tokens_per_layer", "per_layer_token_embd"},
    {"per_layer_model_projection", "per_layer_model_proj"},
    {"per_layer_projection_norm", "per_layer_proj_norm"},
    {"per_layer_input_gate", "inp_gate"},
    {"per_layer_projection", "proj"},
    {"post_per_layer_input_norm", "post_norm"},
    {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
    {"post_feedforward_layernorm_1", "post_ffw_norm_1"},
    {"post_feedforward_layernorm_2", "post_ffw_norm_2"},
    {"router.proj", "ffn_gate_inp"},
    {"router.scale", "ffn_gate_inp.scale"},
    {"layer_scalar", "layer_output_scale.weight"},
    // LFM2
    {"operator_norm", "attn_norm"},
    {"self_attn.q_layernorm", "attn_q_norm"},
    {"self_attn.k_layernorm", "attn_k_norm"},
    {"self_attn.out_proj", "attn_output"},
    {"conv.in_proj", "shortconv.in_proj"},
    {"conv.conv", "shortconv.conv"},
    {"conv.out_proj", "shortconv.out_proj"},
    {"feed_forward.w1", "ffn_gate"},
    {"feed_forward.w3", "ffn_up"},
    {"feed_forward.w2", "ffn_down"},
    {"embedding_norm", "output_norm"},
    {"embedding_norm", "token_embd_norm"},
    // Nemotron-H
    {"embeddings", "token_embd"},
    {"mixer.in_proj", "ssm_in"},
    {"mixer.norm", "ssm_norm"},
    {"mixer.out_proj", "ssm_out"},
    {"mixer.q_proj", "attn_q"},
    {"mixer.k_proj", "attn_k"},
    {"mixer.v_proj", "attn_v"},
    {"mixer.qkv_proj", "attn_qkv"},
    {"mixer.o_proj", "attn_output"},
    {"mixer.up_proj", "ffn_up"},
    {"mixer.down_proj", "ffn_down"},
    {"mixer.fc1_latent_proj", "ffn_latent_down"},
    {"mixer.fc2_latent_proj", "ffn_latent_up"},
    {"norm_f", "output_norm"},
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
    // ModernBERT and Nomic BERT
    {"embeddings.tok_embeddings", "token_embd"},
    {"embeddings.norm", "token_embd_norm"},
    {"emb_ln", "token_embd_norm"},
    {"attn.Wqkv", "attn_qkv"},
    {"attn.Wo", "attn_output"},
    {"attn.out_proj", "attn_output"},
    {"mlp_norm", "ffn_norm"},
    {"mlp.Wi", "ffn_up"},
    {"mlp.Wo", "ffn_down"},
    {"mlp.fc11", "ffn_up"},
    {"mlp.fc12", "ffn_gate"},
    {"mlp.fc2", "ffn_down"},
    {"norm1", "attn_output_norm"},
    {"norm2", "layer_output_norm"},
    {"final_norm", "output_norm"},
});

bool names_module(std::string_view pattern, std::string_view path) {
  if (!pattern.starts_with("*.")) return pattern == path;
  return path == pattern.substr(2) || path.ends_with(pattern.substr(1));
}

}  // namespace

std::string gguf_module_name(std::string_view path, const Checkpoint& checkpoint) {
  std::string layer;
  for (const std::string_view layers : {"layers.", "h.", "encoder.layer.", "encoder.layers."}) {
    if (!path.starts_with(layers)) continue;
    path.remove_prefix(layers.size());
    const std::string_view number = path.substr(0, path.find('.'));
    layer = "blk." + std::string(number) + ".";
    path.remove_prefix(std::min(number.size() + 1, path.size()));
    break;
  }
  std::string name = layer + std::string(path);
  for (const auto& [in_transformers, in_gguf] : kModuleNames) {
    if (!names_module(in_transformers, path)) continue;
    name = layer + std::string(in_gguf);
    if (checkpoint.has(name + ".weight")) break;
  }
  return name;
}

}  // namespace nybble::families
