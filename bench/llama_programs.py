"""llama.cpp's own quantiser, with and without an importance matrix, on a Llama with a byte-level tokenizer."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - safetensors needs its bfloat16.
import numpy as np
from safetensors.numpy import load_file

from bench.models import Array, kept

# Of 512 tokens: as many as nybble calibrates on.
IMPORTANCE_CHUNKS = 48


def interleaved(weights: Array, heads: int) -> Array:
    """GGUF puts side by side the two channels that rotate together."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int = 0) -> None:
    """Made-up words fill it up to `size`."""
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    tokens += [f"Ġword{index}" for index in range(len(tokens), size)]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def finish_gguf(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_vocabulary(writer, folder)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, stored in load_file(folder / "model.safetensors").items():
        heads, tensor = rotated.get(name.split(".")[-2]), stored.astype(np.float32)
        writer.add_tensor(str(names.get_name(name, [".weight"])), interleaved(tensor, heads) if heads else tensor)
    finish_gguf(writer)


@dataclass(frozen=True)
class LlamaQuantizer:
    programs: Path
    checkpoint: Path
    text: Path
    folder: Path
    threads: int

    def file(self, kind: str, *, with_importance: bool) -> Path:
        def write(path: Path) -> None:
            importance = ("--imatrix", self._importance()) if with_importance else ()
            self._call("llama-quantize", *importance, self._floats(), path, kind, str(self.threads))

        return kept(self.folder / f"{kind}{'-importance' if with_importance else ''}.gguf", write)

    def _floats(self) -> Path:
        return kept(self.folder / "F32.gguf", lambda path: write_gguf(self.checkpoint, path))

    def _importance(self) -> Path:
        def write(path: Path) -> None:
            counts = ("--chunks", str(IMPORTANCE_CHUNKS), "--ctx-size", "512", "--threads", str(self.threads))
            self._call("llama-imatrix", "-m", self._floats(), "-f", self.text, "-o", path, "--no-ppl", *counts)

        return kept(self.folder / "importance.gguf", write)

    def _call(self, program: str, *arguments: str | Path) -> None:
        result = subprocess.run(
            [self.programs / program, *arguments], capture_output=True, text=True, errors="replace", check=False
        )
        if result.returncode != 0:
            raise SystemExit(f"{program} failed:\n{result.stderr[-2000:]}")
