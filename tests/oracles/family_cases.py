"""Tiny models with experts, recurrent layers and other newer parts, as transformers itself lays them out.

transformers saves each case, and every parameter then gets seeded random values. llama.cpp's converter turns that
folder into GGUF. CI has neither, so it gets each config.json, the tensors' shapes, the GGUF file and a sample of
transformers' outputs from a stored archive. After changing a case, store them again:

    PYTHONPATH=LLAMA_CPP:LLAMA_CPP/gguf-py python family_cases.py [CASE...]
"""

import functools
import json
import sys
import tempfile
from pathlib import Path

import byte_models
import numpy as np
from architecture_cases import FULL, SLIDING, sample_of, without_padding
from command import run
from random_checkpoints import generator, write_folder

ARCHIVE = Path(__file__).with_name("family_samples.npz")
VOCABULARY = 67
LINEAR = "linear_attention"

SIZES = {"vocab_size": VOCABULARY, "hidden_size": 32, "intermediate_size": 64, "max_position_embeddings": 512}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
ENCODER = SIZES | TOKENS | {"num_hidden_layers": 2, "num_attention_heads": 4}
DECODER = ENCODER | {"num_key_value_heads": 2}
HEADS = DECODER | {"head_dim": 16}
EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
LOCAL_EXPERTS = {"num_local_experts": 5, "num_experts_per_tok": 2, "intermediate_size": 32}
GROUPED_EXPERTS = {
    "n_routed_experts": 6,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "n_group": 3,
    "topk_group": 2,
    "routed_scaling_factor": 1.7,
}
DELTA_NET = HEADS | {
    "num_hidden_layers": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "rope_parameters": {"rope_theta": 500.0, "partial_rotary_factor": 0.5, "mrope_section": [2, 1, 1]},
}
GEMMA4 = HEADS | {
    "num_hidden_layers": 4,
    "layer_types": [SLIDING, FULL] * 2,
    "sliding_window": 5,
    "global_head_dim": 32,
    "vocab_size_per_layer_input": VOCABULARY,
    "hidden_size_per_layer_input": 0,
}
GRANITE = {"embedding_multiplier": 3.0, "logits_scaling": 2.0, "residual_multiplier": 0.5, "attention_multiplier": 0.3}
GRANITE_MAMBA = {"mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8, "layer_types": ["mamba", "attention"]}
NEMOTRON = {key: value for key, value in HEADS.items() if key != "num_hidden_layers"} | {
    "ssm_state_size": 8,
    "mamba_num_heads": 4,
    "mamba_head_dim": 16,
    "n_groups": 2,
    "chunk_size": 8,
}
LATENT = {"kv_lora_rank": 32, "qk_rope_head_dim": 8, "qk_nope_head_dim": 16, "v_head_dim": 24, "num_key_value_heads": 4}
MINISTRAL_ROPE = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 8} | {
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
    "beta_fast": 32.0,
    "beta_slow": 1.0,
    "llama_4_scaling_beta": 0.3,
}
OLMO_ROPE = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 128}
MODERNBERT = ENCODER | {"num_hidden_layers": 4, "local_attention": 8, "cls_token_id": 1, "sep_token_id": 2}
# As its makers' config.json has them.
NOMIC = dict.fromkeys(["causal", "prenorm", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias"], False) | {
    "activation_function": "swiglu",
    "n_positions": 8192,
    "max_trained_positions": 2048,
    "rotary_emb_base": 1000,
    "rotary_emb_fraction": 1.0,
    "rotary_emb_interleaved": False,
    "rotary_emb_scale_base": None,
    "scale_attn_weights": True,
}
DEBERTA = ENCODER | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
DEBERTA3 = DEBERTA | {"position_buckets": 8, "max_relative_positions": 16, "position_biased_input": False}
VISION = {"hidden_size": 32, "intermediate_size": 32, "depth": 1, "num_heads": 2, "out_hidden_size": 32}
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 2}
LFM2 = DECODER | {"layer_types": ["conv", FULL], "block_multiple_of": 32}
SHARED_EXPERT = EXPERTS | {"shared_expert_intermediate_size": 32}
QWEN3_VL = HEADS | {"rope_parameters": {"rope_theta": 500.0, "mrope_section": [4, 2, 2], "mrope_interleaved": True}}
GEMMA4_UNIFIED = {key: value for key, value in GEMMA4.items() if "per_layer" not in key}

# Each is a class of transformers, and its settings.
GENERATORS = {
    "qwen3_moe": ("Qwen3MoeForCausalLM", HEADS | EXPERTS | {"norm_topk_prob": True}),
    "qwen3_moe_mixed": ("Qwen3MoeForCausalLM", HEADS | EXPERTS | {"mlp_only_layers": [0]}),
    "qwen3_5": ("Qwen3_5ForCausalLM", DELTA_NET),
    "qwen3_5_moe": ("Qwen3_5MoeForCausalLM", DELTA_NET | SHARED_EXPERT),
    "qwen3_5_multimodal": ("Qwen3_5ForConditionalGeneration", {"text_config": DELTA_NET, "vision_config": VISION}),
    "qwen3_5_moe_multimodal": (
        "Qwen3_5MoeForConditionalGeneration",
        {"text_config": DELTA_NET | SHARED_EXPERT, "vision_config": VISION},
    ),
    "qwen3_vl": (
        "Qwen3VLForConditionalGeneration",
        {
            "text_config": QWEN3_VL,
            "vision_config": VISION | {"deepstack_visual_indexes": [0], "patch_size": 2, "num_position_embeddings": 4},
        },
    ),
    "gemma4_multimodal": (
        "Gemma4ForConditionalGeneration",
        {
            "text_config": GEMMA4 | {"hidden_size_per_layer_input": 8},
            "vision_config": TOWER | {"num_key_value_heads": 2, "position_embedding_size": 4},
        },
    ),
    "gemma4_unified": (
        "Gemma4UnifiedForConditionalGeneration",
        {
            "text_config": GEMMA4_UNIFIED,
            "vision_config": {"patch_size": 2, "mm_embed_dim": 8, "mm_posemb_size": 4, "output_proj_dims": 8},
        },
    ),
    "gemma4_unified_text": ("Gemma4UnifiedForCausalLM", GEMMA4_UNIFIED),
    "gemma4": ("Gemma4ForCausalLM", GEMMA4 | {"final_logit_softcapping": 3.0}),
    "gemma4_per_layer": (
        "Gemma4ForCausalLM",
        GEMMA4 | {"hidden_size_per_layer_input": 8, "num_kv_shared_layers": 2, "use_double_wide_mlp": True},
    ),
    "gemma4_experts": (
        "Gemma4ForCausalLM",
        GEMMA4
        | {"enable_moe_block": True, "num_experts": 5, "top_k_experts": 2, "moe_intermediate_size": 32}
        | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
    ),
    "gpt_oss": ("GptOssForCausalLM", HEADS | LOCAL_EXPERTS | {"sliding_window": 5}),
    "lfm2": ("Lfm2ForCausalLM", LFM2),
    "lfm2_vl": (
        "Lfm2VlForConditionalGeneration",
        {"text_config": LFM2, "vision_config": TOWER, "projector_hidden_size": 8},
    ),
    "lfm2_moe": (
        "Lfm2MoeForCausalLM",
        DECODER | EXPERTS | {"num_hidden_layers": 3, "layer_types": ["conv", FULL, "conv"], "num_dense_layers": 1},
    ),
    "ministral3": ("Ministral3ForCausalLM", HEADS | {"rope_parameters": MINISTRAL_ROPE, "max_position_embeddings": 32}),
    "mistral3": (
        "Mistral3ForConditionalGeneration",
        {"text_config": HEADS | {"model_type": "mistral"}, "vision_config": TOWER | {"head_dim": 16, "image_size": 4}},
    ),
    "mixtral": ("MixtralForCausalLM", DECODER | LOCAL_EXPERTS),
    "granite": ("GraniteForCausalLM", DECODER | GRANITE),
    "granitemoe": ("GraniteMoeForCausalLM", DECODER | GRANITE | LOCAL_EXPERTS),
    "granitemoeshared": (
        "GraniteMoeSharedForCausalLM",
        DECODER | GRANITE | LOCAL_EXPERTS | {"shared_intermediate_size": 32},
    ),
    "granite_hybrid": (
        "GraniteMoeHybridForCausalLM",
        DECODER | GRANITE | GRANITE_MAMBA | LOCAL_EXPERTS | {"shared_intermediate_size": 32},
    ),
    "granite_hybrid_dense": (
        "GraniteMoeHybridForCausalLM",
        DECODER | GRANITE | GRANITE_MAMBA | {"num_local_experts": 0, "shared_intermediate_size": 64},
    ),
    "nemotron_h": ("NemotronHForCausalLM", NEMOTRON | {"hybrid_override_pattern": "M-*M"}),
    "nemotron_h_moe": (
        "NemotronHForCausalLM",
        NEMOTRON | GROUPED_EXPERTS | {"hybrid_override_pattern": "ME*E", "moe_shared_expert_intermediate_size": 32},
    ),
    "glm4_moe_lite": ("Glm4MoeLiteForCausalLM", DECODER | LATENT | GROUPED_EXPERTS | {"q_lora_rank": 32}),
    "olmo2": ("Olmo2ForCausalLM", DECODER),
    "olmo3": ("Olmo3ForCausalLM", DECODER | {"num_hidden_layers": 4, "sliding_window": 5, "rope_scaling": OLMO_ROPE}),
}

TEXT_READERS = {
    "qwen3_embedding": ("Qwen3Model", HEADS),
    "granite_embedding": ("GraniteModel", DECODER | GRANITE),
    "qwen3_reranker": ("Qwen3ForSequenceClassification", HEADS | {"num_labels": 3}),
    "mistral_tokens": ("MistralForTokenClassification", HEADS | {"num_labels": 3, "sliding_window": 5}),
    "embedding_gemma": (
        "Gemma3TextModel",
        HEADS
        | {"num_hidden_layers": 6, "use_bidirectional_attention": True, "sliding_window": 16}
        | {"query_pre_attn_scalar": 16},
    ),
    "modernbert": ("ModernBertModel", MODERNBERT),
    "modernbert_silu": ("ModernBertModel", MODERNBERT | {"hidden_activation": "silu"}),
    "modernbert_texts": ("ModernBertForSequenceClassification", MODERNBERT | {"classifier_pooling": "mean"}),
    "modernbert_tokens": ("ModernBertForTokenClassification", MODERNBERT | {"norm_bias": True, "mlp_bias": True}),
    "nomic_bert": ("NomicBertModel", ENCODER | NOMIC),
    "deberta_v2": ("DebertaV2Model", DEBERTA | {"max_relative_positions": 6, "type_vocab_size": 2}),
    "deberta_v3": (
        "DebertaV2ForSequenceClassification",
        DEBERTA3 | {"share_att_key": True, "norm_rel_ebd": "layer_norm"},
    ),
}

CASES = GENERATORS | TEXT_READERS
# The converter has no class for these, or leaves out what they are about.
FOLDERS_ONLY = {"qwen3_moe_mixed", "qwen3_reranker", "mistral_tokens", "deberta_v2", "deberta_v3"} | {
    "modernbert_texts",
    "modernbert_tokens",
    "granite_embedding",
    "gemma4_unified_text",
    "lfm2_vl",
}
POOLING = {"modules.json": [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]} | {
    "1_Pooling/config.json": {"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}
    | {"pooling_mode_cls_token": False}
}


def inputs_of(name):
    ids = generator("ids").integers(4, VOCABULARY, (2, 23))
    if name in GENERATORS:
        return {"input_ids": ids}
    mask = np.ones_like(ids)
    mask[1, 17:] = 0
    return {"input_ids": ids * mask, "attention_mask": mask}


def random_tensor(name, shape):
    """A matrix has only four values, so that a stored file is small."""
    draw = generator(name)
    if len(shape) >= 2 and "bias" not in name:
        depth = shape[-1] if "conv" in name or len(shape) == 2 else 32
        return draw.choice(np.float32([-1.5, -0.5, 0.75, 1.25]), shape) * np.float32(1.2 / np.sqrt(depth))
    is_gain = name.endswith((".weight", "scale", "scalar"))
    return draw.standard_normal(shape, np.float32) * np.float32(0.2 if is_gain else 0.5) + np.float32(is_gain)


@functools.cache
def archive():
    with np.load(ARCHIVE) as stored:
        return dict(stored)


def layout_of(name):
    """A case's config.json, and the shape of each tensor."""
    return json.loads(archive()[f"{name}.layout"].tobytes())


def tensors_of(layout):
    return {tensor: random_tensor(tensor, shape) for tensor, shape in layout["shapes"].items()}


def write_case(folder, name, layout=None, tensors=None):
    layout = layout or layout_of(name)
    write_folder(folder, layout["config"], tensors or tensors_of(layout))
    if name.endswith("_embedding"):
        (folder / "1_Pooling").mkdir(exist_ok=True)
        for path, content in POOLING.items():
            (folder / path).write_text(json.dumps(content))
    return folder


def write_text_model(folder, name, template=None, layout=None, **settings):
    """The case with a vocabulary of bytes."""
    layout = layout or layout_of(name)
    layout["config"] |= {"vocab_size": len(byte_models.TOKENS), "max_position_embeddings": 4096} | settings
    layout["config"]["eos_token_id"] = byte_models.TOKENS.index(byte_models.END)
    for shape in layout["shapes"].values():
        shape[0] = len(byte_models.TOKENS) if shape[0] == VOCABULARY else shape[0]
    return byte_models.add_tokenizer(write_case(folder, name, layout), template)


def write_converted(path, name):
    path.write_bytes(archive()[f"{name}.gguf"].tobytes())
    return path


def output_of_case(model, name, *options):
    inputs = inputs_of(name)
    (output,) = run(model, inputs, *options).values()
    return without_padding(output, inputs)


def saved_layout(name):
    import transformers
    from safetensors.numpy import load_file

    class_name, settings = CASES[name]
    kind = getattr(transformers, class_name)
    with tempfile.TemporaryDirectory() as folder:
        kind(kind.config_class(**json.loads(json.dumps(settings)))).save_pretrained(folder)
        shapes = {name: tensor.shape for name, tensor in load_file(f"{folder}/model.safetensors").items()}
        return {"config": json.loads(Path(folder, "config.json").read_text()), "shapes": shapes}


def transformers_output(folder, name):
    import torch
    import transformers

    model, report = getattr(transformers, CASES[name][0]).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"], report
    inputs = inputs_of(name)
    with torch.no_grad():
        output = model.eval()(**{key: torch.from_numpy(value) for key, value in inputs.items()})[0].numpy()
    return without_padding(output, inputs)


def convert(folder, *, with_head=False):
    """Parts of the converter count a tokenizer's tokens, but the file gets none."""
    import conversion
    import gguf
    import tokenizers

    words = tokenizers.models.WordPiece({str(token): token for token in range(VOCABULARY)}, unk_token="0")
    tokenizers.Tokenizer(words).save(str(folder / "tokenizer.json"))
    config = json.loads((folder / "config.json").read_text())
    if config["model_type"] == "granitemoehybrid":  # The converter knows only the names that IBM's files have.
        (folder / "config.json").write_text(json.dumps(config | {"layer_types": GRANITE_MAMBA["layer_types"]}))
    kind = conversion.get_model_class(config["architectures"][0])
    kind.set_vocab = lambda self: self.gguf_writer.add_tokenizer_model("none")
    conversion.TextModel.get_vocab_base_pre = lambda *_: "default"
    kind.no_mtp = not with_head
    kind(folder, gguf.LlamaFileType.ALL_F32, folder / "m.gguf", eager=True, model_name="tiny").write()
    return (folder / "m.gguf").read_bytes()


def store(names):
    stored = archive() if names else {}
    for name in names or CASES:
        layout = saved_layout(name)
        stored[f"{name}.layout"] = np.frombuffer(json.dumps(layout).encode(), np.uint8)
        with tempfile.TemporaryDirectory() as temporary:
            folder = write_case(Path(temporary), name, layout)
            stored[f"{name}.sample"] = sample_of(transformers_output(folder, name))
            if name not in FOLDERS_ONLY:
                stored[f"{name}.gguf"] = np.frombuffer(convert(folder), np.uint8)
    np.savez_compressed(ARCHIVE, **stored)


if __name__ == "__main__":
    store(sys.argv[1:])
