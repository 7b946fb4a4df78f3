"""Tiny models of every architecture, and what transformers computes for them.

CI has no torch, so it compares with a sample of those outputs. After changing a case, run this file to store them.
"""

import tempfile
from pathlib import Path

import numpy as np
from command import run
from random_checkpoints import ENCODERS, LABELS, generator, tiny, write_folder

SAMPLES = Path(__file__).with_name("architecture_samples.npz")
SAMPLE_SIZE = 48

ORIGINAL = "original_max_position_embeddings"
LINEAR = {"type": "linear", "factor": 4.0}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, ORIGINAL: 32}
YARN = {"rope_type": "yarn", "factor": 4.0, ORIGINAL: 32}
YARN_OPTIONS = YARN | {"beta_fast": 3.0, "beta_slow": 0.5, "truncate": False, "attention_factor": 1.3}
GEMMA = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 5}
CAPS = {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}
LONG = {"max_position_embeddings": 512, "tested_length": 300}
FULL, SLIDING = "full_attention", "sliding_attention"


def longrope(pairs, kind="longrope", **others):
    factors = {"short_factor": np.linspace(1, 2, pairs).tolist(), "long_factor": np.linspace(1.5, 9, pairs).tolist()}
    return {"type": kind, **factors, **others}


def task(model_type, architecture):
    return tiny(model_type, architectures=[architecture], id2label={str(i): f"label {i}" for i in range(LABELS)})


# These can also be written as GGUF files.
TWINS = {
    "llama": tiny("llama"),
    "llama_head_size": tiny("llama", hidden_size=96, head_dim=32),
    "llama_biases": tiny("llama", attention_bias=True, mlp_bias=True, num_key_value_heads=1, rms_norm_eps=0.01),
    "llama_tied": tiny("llama", tie_word_embeddings=True, num_key_value_heads=None, num_hidden_layers=1),
    "linear": tiny("llama", rope_theta=500.0, rope_scaling=LINEAR),
    "llama3": tiny("llama", rope_theta=500.0, rope_scaling=LLAMA3),
    "yarn": tiny("qwen2", rope_theta=500.0, rope_scaling=YARN),
    "yarn_options": tiny("qwen3", head_dim=16, rope_theta=500.0, rope_scaling=YARN_OPTIONS),
    "mistral": tiny("mistral", sliding_window=None, head_dim=24),
    "smollm3": tiny("smollm3", num_hidden_layers=5),
    "qwen2": tiny("qwen2", sliding_window=5, max_window_layers=0),
    "qwen3": tiny("qwen3"),
    "gemma": tiny("gemma", head_dim=32, hidden_act="gelu"),
    "gemma2": tiny("gemma2", num_hidden_layers=3, **GEMMA, **CAPS),
    "gemma2_defaults": tiny("gemma2"),
    "gemma2_27b": tiny("gemma2", num_hidden_layers=46, **GEMMA | {"query_pre_attn_scalar": 16}),
    "gemma3": tiny("gemma3_text", num_hidden_layers=7, rope_scaling={"rope_type": "linear", "factor": 4.0}, **GEMMA),
    "gemma3_thetas": tiny("gemma3_text", num_hidden_layers=6, rope_theta=900.0, rope_local_base_freq=50.0, **GEMMA),
    "phi3": tiny("phi3", sliding_window=7),
    "phi3_long": tiny("phi3", partial_rotary_factor=0.75, rope_scaling=longrope(6), **{ORIGINAL: 22}),
    "phi3_short": tiny("phi3", rope_scaling=longrope(8, "su"), **{ORIGINAL: 23}),
    "gpt2": tiny("gpt2"),
    "bert": tiny("bert"),
    "distilbert": tiny("distilbert"),
    "roberta": tiny("roberta", type_vocab_size=1, layer_norm_eps=0.01),
}

CASES = TWINS | {
    "llama3_parameters": tiny("llama", rope_parameters=LLAMA3 | {"rope_theta": 500.0}),
    "default_parameters": tiny("llama", rope_parameters={"rope_type": "default", "rope_theta": 50.0}),
    "dynamic": tiny("llama", max_position_embeddings=12, rope_scaling={"type": "dynamic", "factor": 3.0}),
    "dynamic_short": tiny("llama", rope_scaling={"rope_type": "dynamic", "factor": 3.0}),
    "yarn_mscale": tiny("llama", rope_scaling=YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}),
    "yarn_implied_factor": tiny("llama", rope_parameters=YARN | {"factor": None, "rope_theta": 500.0}),
    "yarn_past_context": tiny("llama", max_position_embeddings=16, rope_scaling={"type": "yarn", "factor": 2.0}),
    "longrope_factor": tiny("llama", rope_scaling=longrope(8, factor=7.0, **{ORIGINAL: 16})),
    "phi3_yarn": tiny("phi3", rope_scaling=longrope(8, "yarn", attention_factor=1.2), **{ORIGINAL: 16}),
    "window_across_chunks": tiny("gemma2", **GEMMA | {"sliding_window": 270}, **LONG),
    "longrope_across_chunks": tiny("phi3", rope_scaling=longrope(8), **{ORIGINAL: 280}, **LONG),
    "llama_relu": tiny("llama", hidden_act="relu"),
    "mistral_window": tiny("mistral", sliding_window=5),
    "mistral_layer_types": tiny("mistral", head_dim=16, sliding_window=5, layer_types=[FULL, SLIDING]),
    "smollm3_listed": tiny("smollm3", no_rope_layers=[0, 1], use_sliding_window=True, sliding_window=4),
    "qwen2_window": tiny("qwen2", use_sliding_window=True, sliding_window=5, max_window_layers=1),
    "qwen3_layer_types": tiny(
        "qwen3", head_dim=8, attention_bias=True, use_sliding_window=True, sliding_window=1, layer_types=[SLIDING, FULL]
    ),
    "gemma2_uncapped": tiny("gemma2", **GEMMA | {"query_pre_attn_scalar": 7}, **dict.fromkeys(CAPS)),
    "gemma3_pattern": tiny("gemma3_text", sliding_window_pattern=2, tie_word_embeddings=False, **GEMMA, **CAPS),
    "gemma3_parameters": tiny(
        "gemma3_text",
        layer_types=[FULL, SLIDING],
        rope_parameters={FULL: YARN | {"rope_theta": 900.0}, SLIDING: LINEAR | {"rope_theta": 50.0}},
        **GEMMA,
    ),
    "gpt2_options": tiny(
        "gpt2", n_inner=80, activation_function="gelu", scale_attn_by_inverse_layer_idx=True, tie_word_embeddings=False
    ),
    "gpt2_unscaled": tiny("gpt2", scale_attn_weights=False, layer_norm_epsilon=0.01),
    "xlm_roberta": tiny("xlm-roberta", pad_token_id=3, hidden_act="gelu_new"),
    "camembert": tiny("camembert"),
    "mpnet": tiny("mpnet", max_position_embeddings=152, tested_length=150),
    "bert_texts": task("bert", "BertForSequenceClassification"),
    "bert_tokens": task("bert", "BertForTokenClassification"),
    "distilbert_texts": task("distilbert", "DistilBertForSequenceClassification"),
    "mpnet_texts": task("mpnet", "MPNetForSequenceClassification"),
    "roberta_texts": task("xlm-roberta", "XLMRobertaForSequenceClassification"),
}


def inputs_of(config):
    """Encoders get a padded second text. The key `tested_length` means nothing to nybble or transformers."""
    kind = config["model_type"]
    ids = generator("ids").integers(4, config["vocab_size"], (2, config.get("tested_length", 23)))
    if kind not in ENCODERS:
        return {"input_ids": ids}
    mask = np.ones_like(ids)
    mask[1, 17:] = 0
    if kind == "xlm-roberta":
        mask[0, :3] = 0
    ids[mask == 0] = config.get("pad_token_id", 0 if kind in ("bert", "distilbert") else 1)
    types = {"token_type_ids": generator("types").integers(0, 2, ids.shape)} if kind == "bert" else {}
    return {"input_ids": ids, "attention_mask": mask, **types}


def without_padding(output, inputs):
    return output[inputs["attention_mask"] == 1] if output.ndim == 3 and "attention_mask" in inputs else output


def output_for(model, config, *options):
    """What nybble computes for the inputs of `config`."""
    inputs = inputs_of(config)
    (output,) = run(model, inputs, *options).values()
    return without_padding(output, inputs)


def sample_of(output):
    return output.ravel()[generator("sample").permutation(output.size)[:SAMPLE_SIZE]]


def transformers_output(folder, config, inputs, save_to=None):
    import torch
    import transformers

    if config["model_type"] not in ENCODERS:
        loader = transformers.AutoModelForCausalLM
    elif "Classification" in config.get("architectures", [""])[0]:
        loader = getattr(transformers, config["architectures"][0])
    else:
        loader = transformers.AutoModel
    # Only the eager attention applies Gemma 2's cap.
    model, report = loader.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert all(name.startswith("pooler.") for name in report["missing_keys"]), report
    if save_to:
        model.save_pretrained(save_to)
    with torch.no_grad():
        return model.eval()(**{name: torch.from_numpy(value) for name, value in inputs.items()})[0].numpy()


def store_samples():
    samples = {}
    for name, config in CASES.items():
        inputs = inputs_of(config)
        with tempfile.TemporaryDirectory() as folder:
            output = transformers_output(write_folder(Path(folder), config), config, inputs)
        samples[name] = sample_of(without_padding(output, inputs))
    np.savez(SAMPLES, **samples)


if __name__ == "__main__":
    store_samples()
