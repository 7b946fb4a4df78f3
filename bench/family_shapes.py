"""Newer families in their real shapes, some cut to a few layers, with weights from a pool of random blocks."""

import functools
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from bench import llama_peer
from bench.models import Array, kept

Shapes = dict[str, tuple[int, ...]]
POOL_WEIGHTS = 1 << 16
FLOAT_MATRICES = ("ffn_gate_inp", "ssm_conv1d", ".bias")


@functools.cache
def block_pool(kind: str, depth: int) -> Array:
    values = np.random.default_rng(depth).standard_normal(POOL_WEIGHTS, np.float32) * np.float32(depth**-0.5)
    return llama_peer.quantize_values(values, kind)


def random_values(rng: np.random.Generator, name: str, shape: tuple[int, ...]) -> Array:
    if "ssm_conv1d" in name:
        return rng.uniform(0, 0.5, shape).astype(np.float32)
    if name.endswith("ssm_a"):
        return -rng.uniform(0.01, 1, shape).astype(np.float32)
    if name.endswith(".weight") and len(shape) == 1:
        # Sharp attention would make the engines' roundings grow until their logits could not be compared.
        return np.full(shape, 0.25 if "q_norm" in name or "k_norm" in name else 1, np.float32)
    return rng.standard_normal(shape, np.float32) * np.float32(shape[-1] ** -0.5)


@dataclass(frozen=True)
class FamilyShape:
    name: str
    architecture: str
    layers: int
    settings: dict[str, Any]
    tensors: Shapes
    """Without a suffix, a name is that of weights."""
    kinds: dict[str, str] = field(default_factory=lambda: {"token_embd": "Q6_K", "output": "Q6_K"})
    """The types of the matrices whose names start so."""

    @property
    def layer_weights(self) -> int:
        """Those that every token of a prompt is multiplied by."""
        share = self.settings.get("expert_used_count", 1) / self.settings.get("expert_count", 1)
        sizes = {name: math.prod(shape) for name, shape in self.tensors.items() if name.startswith("blk.")}
        return int(sum(size * (share if "_exps" in name else 1) for name, size in sizes.items()))

    def file(self, folder: Path, kind: str) -> Path:
        return kept(folder / f"{self.name}-{kind}-blocks.gguf", lambda path: self._write(path, kind))

    def _variance_divisor(self, module: str) -> int:
        """A rounding must not grow through the layers, nor another choice of experts change everything."""
        if module == "token_embd" and self.architecture != "gemma4":  # Which scales its rows itself.
            return 1
        return self.tensors[module][-1] * (16 if module.endswith(("down_exps", "ssm_out")) else 1)

    def _write(self, path: Path, usual_kind: str) -> None:
        writer = gguf.GGUFWriter(path, self.architecture, use_temp_file=True)
        writer.add_tokenizer_model("no_vocab")
        common = {"vocab_size": self.tensors["token_embd"][0], "block_count": self.layers, "context_length": 8192}
        common |= {"embedding_length": self.tensors["token_embd"][1]}
        adders = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32, str: writer.add_string}
        for key, value in (common | {"attention.layer_norm_rms_epsilon": 1e-6} | self.settings).items():
            adders.get(type(value), writer.add_array)(f"{self.architecture}.{key}", value)  # type: ignore[operator]
        rng = np.random.default_rng(0)
        for module, shape in self.tensors.items():
            name = module if module.endswith((".bias", "ssm_a")) else f"{module}.weight"
            if len(shape) == 1 or any(word in name for word in FLOAT_MATRICES):
                writer.add_tensor(name, random_values(rng, name, shape))
                continue
            kind = next(
                (kind for word, kind in self.kinds.items() if module.split(".")[-1].startswith(word)), usual_kind
            )
            pool = block_pool(kind, self._variance_divisor(module))
            blocks = pool[rng.integers(len(pool), size=math.prod(shape) * len(pool) // POOL_WEIGHTS)]
            writer.add_tensor(name, blocks.reshape(*shape[:-1], -1), raw_dtype=gguf.GGMLQuantizationType[kind])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def stack(layers: list[Shapes], vocabulary: int, width: int, *, is_tied: bool = True) -> Shapes:
    blocks = {f"blk.{index}.{name}": shape for index, layer in enumerate(layers) for name, shape in layer.items()}
    output: Shapes = {} if is_tied else {"output": (vocabulary, width)}
    return {"token_embd": (vocabulary, width), **blocks, "output_norm": (width,), **output}


def mlp(width: int, inner: int, experts: int = 0) -> Shapes:
    shapes: Shapes = {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    if not experts:
        return shapes
    return {f"{name}_exps": (experts, *shape) for name, shape in shapes.items()} | {"ffn_gate_inp": (experts, width)}


def attention(width: int, queries: int, keys: int, normed_size: int = 0) -> Shapes:
    shapes: Shapes = {"attn_q": (queries, width), "attn_k": (keys, width), "attn_v": (keys, width)}
    norms: Shapes = {"attn_q_norm": (normed_size,), "attn_k_norm": (normed_size,)} if normed_size else {}
    return shapes | norms | {"attn_norm": (width,), "attn_output": (width, queries)}


def heads(count: int, key_count: int, size: int) -> dict[str, Any]:
    sizes = {"head_count": count, "head_count_kv": key_count, "key_length": size, "value_length": size}
    return {f"attention.{key}": value for key, value in sizes.items()} | {"rope.freq_base": 1e6}


def llama_1b() -> FamilyShape:
    layer = attention(2048, 2048, 512) | mlp(2048, 8192) | {"ffn_norm": (2048,)}
    settings = heads(32, 8, 64) | {"feed_forward_length": 8192}
    return FamilyShape("Llama-3.2-1B", "llama", 16, settings, stack([layer] * 16, 128256, 2048))


def qwen3_5() -> FamilyShape:
    width, inner = 1024, 2048
    rest = mlp(width, 3584) | {"attn_norm": (width,), "post_attention_norm": (width,)}
    full = attention(width, 2048, 512, 256) | {"attn_q": (4096, width)} | rest
    recurrent: Shapes = {"attn_qkv": (3 * inner, width), "attn_gate": (inner, width), "ssm_out": (width, inner)}
    recurrent |= {"ssm_alpha": (16, width), "ssm_beta": (16, width), "ssm_conv1d": (3 * inner, 4)}
    recurrent |= {"ssm_a": (16,), "ssm_dt.bias": (16,), "ssm_norm": (128,)} | rest
    state = {"conv_kernel": 4, "state_size": 128, "group_count": 16, "time_step_rank": 16, "inner_size": inner}
    settings = heads(8, 2, 256) | {f"ssm.{key}": value for key, value in state.items()} | {"feed_forward_length": 3584}
    settings |= {"rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0], "full_attention_interval": 4}
    layers = [recurrent, recurrent, recurrent, full] * 6
    return FamilyShape("Qwen3.5-0.8B", "qwen35", 24, settings, stack(layers, 248320, width))


def gemma4() -> FamilyShape:
    width, count, sharing, own = 1536, 35, 20, 256
    has_window = [index % 5 != 4 for index in range(count)]
    inner = [6144 if index < count - sharing else 12288 for index in range(count)]
    layers = []
    for index in range(count):
        size = 256 if has_window[index] else 512
        layer = attention(width, 8 * size, size, size) | mlp(width, inner[index])
        layer |= dict.fromkeys(["post_attention_norm", "ffn_norm", "post_ffw_norm", "post_norm"], (width,))
        layer |= {"inp_gate": (own, width), "proj": (width, own), "layer_output_scale": (1,)}
        unused = ("attn_k", "attn_v", "attn_k_norm") if index >= count - sharing else ()
        layers.append({name: shape for name, shape in layer.items() if name not in unused})
    tensors = stack(layers, 262144, width) | {"rope_freqs": (256,), "per_layer_proj_norm": (own,)}
    tensors |= {"per_layer_token_embd": (262144, count * own), "per_layer_model_proj": (count * own, width)}
    windows = {"sliding_window": 512, "sliding_window_pattern": has_window, "shared_kv_layers": sharing}
    windows |= {"key_length_swa": 256, "value_length_swa": 256}
    settings = heads(8, 1, 512) | {f"attention.{key}": value for key, value in windows.items()}
    settings |= {"feed_forward_length": inner, "embedding_length_per_layer_input": own, "rope.freq_base_swa": 1e4}
    settings |= {"rope.dimension_count": 512, "rope.dimension_count_swa": 256}
    return FamilyShape("Gemma-4-E2B", "gemma4", count, settings, tensors)


def qwen3_moe(layers: int) -> FamilyShape:
    layer = attention(2048, 4096, 512, 128) | mlp(2048, 768, 128) | {"ffn_norm": (2048,)}
    settings = heads(32, 4, 128) | {"feed_forward_length": 6144, "expert_feed_forward_length": 768}
    settings |= {"expert_count": 128, "expert_used_count": 8}
    tensors = stack([layer] * layers, 151936, 2048, is_tied=False)
    return FamilyShape(f"Qwen3-30B-A3B, {layers} layers", "qwen3moe", layers, settings, tensors)


def gpt_oss(layers: int) -> FamilyShape:
    width = 2880
    layer = attention(width, 4096, 512) | mlp(width, width, 32)
    layer |= {f"{name}.bias": shape[:-1] for name, shape in layer.items() if len(shape) > 1}
    layer |= {"post_attention_norm": (width,), "attn_sinks": (64,)}
    settings = heads(64, 8, 64) | {"feed_forward_length": width, "expert_feed_forward_length": width}
    settings |= {"expert_count": 32, "expert_used_count": 4, "attention.sliding_window": 128}
    tensors = stack([layer] * layers, 201088, width, is_tied=False)
    kinds = dict.fromkeys(["token_embd", "output", "attn"], "Q8_0")
    return FamilyShape(f"gpt-oss-20b, {layers} layers", "gpt-oss", layers, settings, tensors, kinds)
