"""Models of well-known shapes with random weights. They are written in seconds, with nothing to download."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

# A prime, so that no two rows of a matrix are alike.
DISTINCT_BLOCKS = 100_003


def random_blocks(kind: Type, shape: tuple[int, ...], seed: int) -> NDArray[np.uint8]:
    """Weights with a mean near zero, which keep a vector's size."""
    weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    count = math.prod(shape) // weights
    blocks = np.random.default_rng(seed).integers(0, 256, (min(count, DISTINCT_BLOCKS), block_bytes), np.uint8)
    deviation = shape[-1] ** -0.5
    if kind == Type.Q4_K:
        blocks[:, :4] = np.array([deviation / 260, 7.5 * deviation / 260], np.float16).view(np.uint8)
    else:
        blocks[:, -2:] = np.array([deviation / 1370], np.float16).view(np.uint8)
    return np.resize(blocks, (count, block_bytes)).reshape(*shape[:-1], -1)


@dataclass(frozen=True)
class Decoder:
    """With the types that llama.cpp's Q4_K_M gives each tensor. One with experts is a Qwen 3."""

    name: str
    vocabulary: int
    width: int
    inner: int
    layers: int
    heads: int
    key_heads: int
    head_size: int = 128
    experts: int = 0
    chosen: int = 0

    def file(self, folder: Path) -> Path:
        path = folder / f"{self.name}.gguf"
        if not path.exists():
            self._write(path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)
        return path

    def _tensors(self) -> Iterator[tuple[str, Type, tuple[int, ...]]]:
        queries, keys = self.heads * self.head_size, self.key_heads * self.head_size
        stack, suffix = ((self.experts,), "_exps") if self.experts else ((), "")
        eighth = self.layers // 8
        yield "token_embd", Type.Q4_K, (self.vocabulary, self.width)
        for index in range(self.layers):
            is_finer = index < eighth or index >= 7 * self.layers // 8 or (index - eighth) % 3 == 2
            sensitive = Type.Q6_K if is_finer else Type.Q4_K
            layer = f"blk.{index}."
            yield layer + "attn_norm", Type.F32, (self.width,)
            yield layer + "attn_q", Type.Q4_K, (queries, self.width)
            yield layer + "attn_k", Type.Q4_K, (keys, self.width)
            yield layer + "attn_v", sensitive, (keys, self.width)
            yield layer + "attn_output", Type.Q4_K, (self.width, queries)
            yield layer + "ffn_norm", Type.F32, (self.width,)
            yield layer + "ffn_gate" + suffix, Type.Q4_K, (*stack, self.inner, self.width)
            yield layer + "ffn_up" + suffix, Type.Q4_K, (*stack, self.inner, self.width)
            yield layer + "ffn_down" + suffix, sensitive, (*stack, self.width, self.inner)
            if self.experts:
                yield layer + "attn_q_norm", Type.F32, (self.head_size,)
                yield layer + "attn_k_norm", Type.F32, (self.head_size,)
                yield layer + "ffn_gate_inp", Type.F32, (self.experts, self.width)
        yield "output_norm", Type.F32, (self.width,)
        yield "output", Type.Q6_K, (self.vocabulary, self.width)

    def _write(self, path: Path) -> None:
        writer = gguf.GGUFWriter(path, "qwen3moe" if self.experts else "llama")
        writer.add_tokenizer_model("no_vocab")
        writer.add_vocab_size(self.vocabulary)
        writer.add_context_length(131_072)
        writer.add_embedding_length(self.width)
        writer.add_feed_forward_length(self.inner)
        writer.add_block_count(self.layers)
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.key_heads)
        writer.add_key_length(self.head_size)
        writer.add_value_length(self.head_size)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_rope_freq_base(5e5)
        if self.experts:
            writer.add_expert_count(self.experts)
            writer.add_expert_used_count(self.chosen)
            writer.add_expert_feed_forward_length(self.inner)
        # Layers share their blocks in memory, but not in the file.
        blocks: dict[tuple[str, Type], NDArray[np.uint8]] = {}
        for seed, (name, kind, shape) in enumerate(self._tensors()):
            if kind == Type.F32:
                floats = np.random.default_rng(seed).standard_normal(shape, np.float32)
                writer.add_tensor(f"{name}.weight", 1 + floats / 10 if len(shape) == 1 else floats / shape[-1] ** 0.5)
                continue
            role = (name.rpartition(".")[2], kind)
            if role not in blocks:
                blocks[role] = random_blocks(kind, shape, seed)
            writer.add_tensor(f"{name}.weight", blocks[role], raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


SMALL = Decoder("small", vocabulary=1000, width=512, inner=768, layers=2, heads=4, key_heads=2)
LLAMA_1B = Decoder("Llama-1B", 128_256, width=2048, inner=8192, layers=16, heads=32, key_heads=8, head_size=64)
LLAMA_8B = Decoder("Llama-8B", 128_256, width=4096, inner=14336, layers=32, heads=32, key_heads=8)
# A quarter of Qwen3-30B-A3B's layers.
EXPERTS = Decoder("experts", 151_936, width=2048, inner=768, layers=12, heads=32, key_heads=4, experts=128, chosen=8)


def write_resnet(folder: Path) -> None:
    """ResNet-50 as timm saves it, with batch norms that have seen noise."""
    import torch
    import torchvision
    from safetensors.torch import save_file

    torch.manual_seed(0)
    network = torchvision.models.resnet50().cuda()
    for name, module in network.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.constant_(module.weight, 0.2 if name.endswith("bn3") else 1)
    with torch.no_grad():
        network(torch.randn(16, 3, 224, 224, device="cuda"))
    folder.mkdir(parents=True, exist_ok=True)
    save_file(network.cpu().state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": "resnet50", "num_classes": 1000}))
