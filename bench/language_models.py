"""Llamas of well-known shapes with random weights, quantised by llama.cpp as the files that people download are."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

from bench.llama_programs import finish_gguf
from bench.models import kept


def _add_no_vocabulary(writer: gguf.GGUFWriter) -> None:
    writer.add_tokenizer_model("no_vocab")


@dataclass(frozen=True)
class LlamaShape:
    """The embedding is tied."""

    name: str
    vocabulary: int
    width: int
    inner: int
    layers: int
    heads: int
    key_heads: int

    @property
    def layer_weights(self) -> int:
        """Those that every token of a prompt is multiplied by."""
        return sum(math.prod(shape) for name, shape in self._tensor_shapes().items() if name.startswith("blk."))

    def file(self, folder: Path, kind: str) -> Path:
        def write(path: Path) -> None:
            from bench import llama_peer  # The race of servers does without its package.

            llama_peer.quantize(kept(folder / f"{self.name}-F16.gguf", self.write_halves), path, kind)

        return kept(folder / f"{self.name}-{kind}.gguf", write)

    def _tensor_shapes(self) -> dict[str, tuple[int, ...]]:
        keys = self.width // self.heads * self.key_heads
        layer: dict[str, tuple[int, ...]] = {
            "attn_norm": (self.width,),
            "attn_q": (self.width, self.width),
            "attn_k": (keys, self.width),
            "attn_v": (keys, self.width),
            "attn_output": (self.width, self.width),
            "ffn_norm": (self.width,),
            "ffn_gate": (self.inner, self.width),
            "ffn_up": (self.inner, self.width),
            "ffn_down": (self.width, self.inner),
        }
        layers = {f"blk.{index}.{name}": shape for index in range(self.layers) for name, shape in layer.items()}
        return {"token_embd": (self.vocabulary, self.width), **layers, "output_norm": (self.width,)}

    def write_halves(self, path: Path, add_vocabulary: Callable[[gguf.GGUFWriter], None] = _add_no_vocabulary) -> None:
        writer = gguf.GGUFWriter(path, "llama")
        add_vocabulary(writer)
        writer.add_vocab_size(self.vocabulary)
        writer.add_context_length(8192)
        writer.add_embedding_length(self.width)
        writer.add_feed_forward_length(self.inner)
        writer.add_block_count(self.layers)
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.key_heads)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_rope_freq_base(1e5)
        random = np.random.default_rng(0)
        for name, shape in self._tensor_shapes().items():
            if len(shape) == 1:
                writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
            else:
                values = random.standard_normal(shape, np.float32) * shape[1] ** -0.5
                writer.add_tensor(f"{name}.weight", values.astype(np.float16))
        finish_gguf(writer)


SMOLLM2_135M = LlamaShape("SmolLM2-135M", vocabulary=49152, width=576, inner=1536, layers=30, heads=9, key_heads=3)
LLAMA_1B = LlamaShape("Llama-3.2-1B", vocabulary=128256, width=2048, inner=8192, layers=16, heads=32, key_heads=8)
