"""Language models with seeded random weights, as Hugging Face folders. They need no torch, and have no tokenizer.

    write_folder(path, tiny("llama", hidden_size=96, head_dim=32), dtype="bfloat16", shards=3)

`random_gguf.write_gguf` writes the same model as a GGUF file.
"""

import json
import zlib

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

ENCODERS = ("bert", "roberta", "xlm-roberta", "camembert", "distilbert", "mpnet", "modernbert")
LABELS = 3


def tiny(model_type, **changes):
    """A small config.json. Keys that it leaves out take the architecture's defaults."""
    if model_type == "gpt2":
        sizes = {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 64}
    elif model_type == "distilbert":
        sizes = {"dim": 64, "hidden_dim": 96, "n_layers": 2, "n_heads": 4, "max_position_embeddings": 64}
    else:
        sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
        sizes["max_position_embeddings"] = 64
        if model_type not in ENCODERS:
            sizes |= {"num_key_value_heads": 2, "pad_token_id": None}
    return {"model_type": model_type, "vocab_size": 101, **sizes, **changes}


def is_gemma(config):
    return config["model_type"].startswith("gemma")


def is_tied(config):
    return config.get("tie_word_embeddings", is_gemma(config) or config["model_type"] in ("gpt2", "smollm3"))


def head_size(config):
    usual = 256 if is_gemma(config) else 128 if config["model_type"] == "qwen3" else None
    return config.get("head_dim") or usual or config["hidden_size"] // config["num_attention_heads"]


def module(name, *shape, bias=False):
    return {f"{name}.weight": shape, **({f"{name}.bias": shape[:1]} if bias else {})}


def llama_shapes(config):
    kind, width, inner = config["model_type"], config["hidden_size"], config["intermediate_size"]
    queries = config["num_attention_heads"] * head_size(config)
    keys = (config.get("num_key_value_heads") or config["num_attention_heads"]) * head_size(config)
    attention_bias, mlp_bias = config.get("attention_bias", False), config.get("mlp_bias", False)

    layer = module("input_layernorm", width) | module("post_attention_layernorm", width)
    if kind == "phi3":
        layer |= module("self_attn.qkv_proj", queries + 2 * keys, width) | module("mlp.gate_up_proj", 2 * inner, width)
    else:
        for name, rows in (("q", queries), ("k", keys), ("v", keys)):
            layer |= module(f"self_attn.{name}_proj", rows, width, bias=attention_bias or kind == "qwen2")
        for name in ("gate", "up"):
            layer |= module(f"mlp.{name}_proj", inner, width, bias=mlp_bias)
    layer |= module("self_attn.o_proj", width, queries, bias=attention_bias)
    layer |= module("mlp.down_proj", width, inner, bias=mlp_bias)
    if kind in ("qwen3", "gemma3_text"):
        layer |= module("self_attn.q_norm", head_size(config)) | module("self_attn.k_norm", head_size(config))
    if kind in ("gemma2", "gemma3_text"):
        layer |= module("pre_feedforward_layernorm", width) | module("post_feedforward_layernorm", width)

    shapes = module("model.embed_tokens", config["vocab_size"], width) | module("model.norm", width)
    return shapes | repeated("model.layers", config["num_hidden_layers"], layer)


def repeated(prefix, count, layer):
    return {f"{prefix}.{index}.{name}": shape for index in range(count) for name, shape in layer.items()}


def gpt2_shapes(config):
    width = config["n_embd"]
    inner = config.get("n_inner") or 4 * width
    layer = module("ln_1", width, bias=True) | module("ln_2", width, bias=True)
    linears = {
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "mlp.c_fc": (width, inner),
        "mlp.c_proj": (inner, width),
    }
    for name, shape in linears.items():
        layer |= {f"{name}.weight": shape, f"{name}.bias": shape[1:]}
    shapes = module("transformer.wte", config["vocab_size"], width) | module("transformer.ln_f", width, bias=True)
    shapes |= module("transformer.wpe", config["n_positions"], width)
    return shapes | repeated("transformer.h", config["n_layer"], layer)


def encoder_shapes(config):
    kind = config["model_type"]
    if kind == "distilbert":
        width, inner, count = config["dim"], config["hidden_dim"], config["n_layers"]
        layers, up, down = "transformer.layer", "ffn.lin1", "ffn.lin2"
        squares = [f"attention.{name}_lin" for name in ("q", "k", "v", "out")]
        norms = ["sa_layer_norm", "output_layer_norm"]
    else:
        width, inner, count = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
        layers, up, down = "encoder.layer", "intermediate.dense", "output.dense"
        squares = [f"attention.{name}" for name in ("self.query", "self.key", "self.value", "output.dense")]
        norms = ["attention.output.LayerNorm", "output.LayerNorm"]
    if kind == "mpnet":
        squares, norms = [f"attention.attn.{name}" for name in "qkvo"], ["attention.LayerNorm", "output.LayerNorm"]

    layer = module(up, inner, width, bias=True) | module(down, width, inner, bias=True)
    for name in squares + norms:
        layer |= module(name, *[width] * (2 if name in squares else 1), bias=True)
    shapes = repeated(layers, count, layer) | module("embeddings.LayerNorm", width, bias=True)
    shapes |= module("embeddings.word_embeddings", config["vocab_size"], width)
    shapes |= module("embeddings.position_embeddings", config["max_position_embeddings"], width)
    if kind == "mpnet":
        shapes |= module("encoder.relative_attention_bias", 32, config["num_attention_heads"])
    elif kind != "distilbert":
        shapes |= module("embeddings.token_type_embeddings", config.get("type_vocab_size", 2), width)
    return with_classifier(config, shapes, width)


def with_classifier(config, shapes, width):
    kind, task = config["model_type"], config.get("architectures", [""])[0]
    if not task.endswith("Classification"):
        return shapes
    prefix = "roberta" if kind in ("xlm-roberta", "camembert") else kind
    shapes = {f"{prefix}.{name}": shape for name, shape in shapes.items()}
    output = "classifier"
    if task.endswith("SequenceClassification"):
        pooler = {"bert": "bert.pooler.dense", "distilbert": "pre_classifier"}.get(kind, "classifier.dense")
        shapes |= module(pooler, width, width, bias=True)
        output += ".out_proj" if pooler == "classifier.dense" else ""
    return shapes | module(output, LABELS, width, bias=True)


def tensor_shapes(config):
    """By the names that transformers saves."""
    if config["model_type"] in ENCODERS:
        return encoder_shapes(config)
    shapes = gpt2_shapes(config) if config["model_type"] == "gpt2" else llama_shapes(config)
    embedding = next(iter(shapes.values()))
    return shapes if is_tied(config) else shapes | {"lm_head.weight": embedding}


def generator(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def random_tensor(config, name, shape):
    """Large enough that attention is sharp, so that positions, windows and caps change the logits."""
    values = generator(name).standard_normal(shape, np.float32)
    if len(shape) == 2:
        return values * np.float32(1.5 / np.sqrt(shape[0 if ".c_" in name else 1]))
    is_scale = name.endswith(".weight") and not is_gemma(config)
    return values * np.float32(0.2) + np.float32(is_scale)


def random_tensors(config):
    return {name: random_tensor(config, name, shape) for name, shape in tensor_shapes(config).items()}


def write_folder(folder, config, tensors=None, dtype="float32", shards=1):
    dtype = ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype
    tensors = {name: tensor.astype(dtype) for name, tensor in (tensors or random_tensors(config)).items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    files = [f"model-{index + 1:05}-of-{shards:05}.safetensors" for index in range(shards)]
    if shards == 1:
        files = ["model.safetensors"]
    places = {name: files[index % shards] for index, name in enumerate(tensors)}
    for file in files:
        save_file({name: tensors[name] for name in tensors if places[name] == file}, folder / file, {"format": "pt"})
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    return folder
