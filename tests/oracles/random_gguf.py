"""The models of `random_checkpoints` as GGUF files with no vocabulary, laid out as llama.cpp's converter does.

write_gguf(path, tiny("llama", hidden_size=256, intermediate_size=512), "Q4_K")
"""

import functools
import math

import gguf
import numpy as np
from ml_dtypes import float8_e4m3fn
from random_checkpoints import ENCODERS, generator, head_size, is_gemma, random_tensor, tensor_shapes

Type = gguf.GGMLQuantizationType

# Where each block type keeps its fp16 scale, and its fp16 offset if it has one.
LEVEL_BYTES = {
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "IQ4_NL": [0],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "IQ4_XS": [0],
    "TQ2_0": [64],
}
# The kernels hold these in more bits than the file does. The last three have no plain fp16 scale.
WIDENED_LEVEL_BYTES = {kind: [0] for kind in ("IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S")} | {
    "TQ1_0": [52],
    "IQ1_M": [],
    "NVFP4": [],
    "MXFP4": [],
}
BLOCK_TYPES = LEVEL_BYTES | WIDENED_LEVEL_BYTES
ARCHITECTURES = {"mistral": "llama", "gemma3_text": "gemma3"} | dict.fromkeys(ENCODERS, "bert")


def blocks_with_levels(rng, kind, count, levels):
    blocks = rng.integers(0, 256, (count, gguf.GGML_QUANT_SIZES[Type[kind]][1]), np.uint8)
    for at, level in zip(BLOCK_TYPES[kind], levels, strict=False):
        blocks[:, at : at + 2] = np.full(count, level, np.float16).view(np.uint8).reshape(count, 2)
    scales = np.full(count, levels[0], np.float32)[:, None]
    if kind == "IQ1_M":
        nibbles = scales.astype(np.float16).view(np.uint16) >> np.arange(0, 16, 4) & 15
        blocks[:, 49::2] = blocks[:, 49::2] & 15 | nibbles << 4
    elif kind == "MXFP4":
        blocks[:, :1] = np.abs(scales).view(np.uint32) >> 23
    elif kind == "NVFP4":
        blocks[:, :4] = (np.abs(scales) * rng.uniform(0.7, 1.3, (count, 4))).astype(float8_e4m3fn).view(np.uint8)
    return blocks


@functools.cache
def unit_levels(kind):
    """The scale and offset that give random blocks a deviation of about 1 around 0."""
    scaled, shifted = (
        gguf.quants.dequantize(blocks_with_levels(generator(kind), kind, 256, levels), Type[kind])
        for levels in ([1, 0], [0, 1])
    )
    return 1 / scaled.std(), -scaled.mean() / (shifted.mean() or 1) / scaled.std()


def random_blocks(name, kind, shape):
    """Random bytes, so that every bit of every field matters, under scales of both signs."""
    rng, count = generator(name), math.prod(shape) // gguf.GGML_QUANT_SIZES[Type[kind]][0]
    sizes = rng.uniform(0.5, 1.5, count) * rng.choice([-1, 1], count) / math.sqrt(shape[1])
    return blocks_with_levels(rng, kind, count, [level * sizes for level in unit_levels(kind)]).reshape(shape[0], -1)


def setting(config, *keys):
    return next((config[key] for key in keys if config.get(key) is not None), None)


def sizes_of(config):
    width = setting(config, "hidden_size", "n_embd", "dim")
    return {
        "context_length": setting(config, "max_position_embeddings", "n_positions") - first_position(config),
        "embedding_length": width,
        "feed_forward_length": setting(config, "intermediate_size", "n_inner", "hidden_dim") or 4 * width,
        "block_count": setting(config, "num_hidden_layers", "n_layer", "n_layers"),
        "attention.head_count": setting(config, "num_attention_heads", "n_head", "n_heads"),
        "vocab_size": config["vocab_size"],
    }


def first_position(config):
    return 2 if "roberta" in config["model_type"] else 0


def decoder_settings(config):
    kind = config["model_type"]
    usual_theta = {"gemma3_text": 1e6, "smollm3": 2e6}.get(kind, 1e4)
    settings = {
        "attention.head_count_kv": config.get("num_key_value_heads"),
        "attention.layer_norm_rms_epsilon": config.get("rms_norm_eps", 1e-5 if kind == "phi3" else 1e-6),
        "rope.freq_base": float(config.get("rope_theta", usual_theta)),
        "rope.freq_base_swa": config.get("rope_local_base_freq"),
        "attention.key_length": head_size(config),
        "attention.value_length": head_size(config),
        "attention.sliding_window": config.get("sliding_window") if is_gemma(config) or kind == "phi3" else None,
        "attn_logit_softcapping": config.get("attn_logit_softcapping"),
        "final_logit_softcapping": config.get("final_logit_softcapping"),
    }
    if not is_gemma(config):
        settings["rope.dimension_count"] = int(head_size(config) * config.get("partial_rotary_factor", 1))
    return settings


def rope_scaling(config):
    """Metadata and tensors."""
    scaling = config.get("rope_scaling") or {}
    kind = setting(scaling, "rope_type", "type")
    original = setting(config | scaling, "original_max_position_embeddings")
    if kind == "llama3":
        frequencies = config["rope_theta"] ** -np.linspace(0, 1, head_size(config) // 2, endpoint=False)
        bounds = [scaling["low_freq_factor"], scaling["high_freq_factor"]]
        kept = np.interp(original * frequencies / (2 * np.pi), bounds, [1 / scaling["factor"], 1])
        return {}, {"rope_freqs.weight": 1 / kept}
    if kind in ("longrope", "su"):
        gain = math.sqrt(1 + math.log(config["max_position_embeddings"] / original, original))
        tensors = {f"rope_factors_{name}.weight": scaling[f"{name}_factor"] for name in ("long", "short")}
        return {"original_context_length": original, "attn_factor": gain}, tensors
    keys = {"type": kind, "factor": scaling.get("factor"), "original_context_length": original}
    keys |= {f"yarn_{name}": scaling.get(name) for name in ("beta_fast", "beta_slow", "truncate")}
    return keys | {"yarn_attn_factor": scaling.get("attention_factor")}, {}


def converted(config, architecture, name, tensor):
    if is_gemma(config) and name.endswith("norm.weight"):
        return tensor + 1
    if architecture in ("llama", "smollm3") and (".q_proj." in name or ".k_proj." in name):
        return tensor.reshape(-1, 2, head_size(config) // 2, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)
    if "position_embeddings" in name:
        return tensor[first_position(config) :]
    return np.ascontiguousarray(tensor.T) if ".c_" in name else tensor


def gguf_tensors(config, architecture, kind):
    """Each name with its stored array and its type's name."""
    model = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(model, sizes_of(config)["block_count"])
    for source, shape in tensor_shapes(config).items():
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        is_exact = len(shape) == 1 or name.startswith(("position_embd", "token_types"))
        chosen = "F32" if is_exact else kind if isinstance(kind, str) else kind(name)
        if chosen in BLOCK_TYPES:
            yield name, random_blocks(name, chosen, shape[::-1] if ".c_" in source else shape), chosen
        else:
            tensor = converted(config, architecture, source, random_tensor(config, source, shape))
            yield name, gguf.quants.quantize(tensor, Type[chosen]), chosen


def write_gguf(path, config, kind="F32", *, dequantize=False, split_every=0, metadata=None, tensors=None, edit=None):
    """Gives the first file.

    `kind` is the matrices' type, or a function from a tensor's name to its type. Block types get weights of their own;
    `dequantize` stores those same weights as F32. `metadata` adds or replaces keys of the architecture, and `tensors`
    F32 tensors; None drops one. `edit` gets the writer, to add anything else.
    """
    architecture = ARCHITECTURES.get(config["model_type"], config["model_type"])
    scaling, rope_tensors = rope_scaling(config)
    settings = sizes_of(config) | {f"rope.scaling.{key}": value for key, value in scaling.items()}
    if architecture == "bert":
        settings |= {"attention.layer_norm_epsilon": config.get("layer_norm_eps", 1e-12), "attention.causal": False}
    elif architecture == "gpt2":
        settings["attention.layer_norm_epsilon"] = config.get("layer_norm_epsilon", 1e-5)
    else:
        settings |= decoder_settings(config)

    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=split_every)
    writer.add_tokenizer_model("no_vocab")
    adders = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32, str: writer.add_string}
    for key, value in (settings | (metadata or {})).items():
        if value is not None:
            adders.get(type(value), writer.add_array)(f"{architecture}.{key}", value)
    given = rope_tensors | (tensors or {})
    for name, values in given.items():
        if values is not None:
            writer.add_tensor(name, np.asarray(values, np.float32))
    for name, stored, chosen in gguf_tensors(config, architecture, kind):
        if name in given:
            continue
        if dequantize:
            writer.add_tensor(name, gguf.quants.dequantize(stored, Type[chosen]))
        else:
            writer.add_tensor(name, stored, raw_dtype=Type[chosen])
    if edit:
        edit(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[0]
