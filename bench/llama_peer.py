"""llama.cpp through its C interface, driven as llama-bench drives it."""

import ctypes
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np

from bench.models import Array

IGNORE_LOGS = llama_cpp.llama_log_callback(lambda *_: None)
llama_cpp.llama_log_set(IGNORE_LOGS, None)
llama_cpp.llama_backend_init()


def description() -> str:
    """Refuses a build that leaves the CPU's vector units idle."""
    features = llama_cpp.llama_print_system_info().decode()
    used = [
        name for name in ("AVX2", "AVX512", "AVX512_VNNI", "NEON", "LLAMAFILE", "REPACK") if f"{name} = 1" in features
    ]
    if not {"AVX2", "NEON"} & set(used):
        raise SystemExit("llama-cpp-python was not compiled for this CPU. Install it from source.")
    return f"llama-cpp-python {llama_cpp.__version__} ({', '.join(used)})"


def quantize(source: Path, target: Path, kind: str) -> None:
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(settings)) != 0:
        raise SystemExit(f"llama.cpp could not quantise {source} to {kind}.")


def quantize_values(values: Array, kind: str) -> Array:
    """As [blocks, bytes]. Every weight counts as equally important."""
    ggml = ctypes.CDLL(str(next(Path(llama_cpp.__file__).parent.glob("lib/libggml-base.*"))))
    number = gguf.GGMLQuantizationType[kind]
    weights, size = gguf.GGML_QUANT_SIZES[number]
    blocks, importance = np.empty((values.size // weights, size), np.uint8), np.ones_like(values)
    counts = map(ctypes.c_int64, (0, 1, values.size))
    ggml.ggml_quantize_chunk(int(number), values.ctypes, blocks.ctypes, *counts, importance.ctypes)
    return blocks


@dataclass(frozen=True)
class Context:
    handle: Any
    vocabulary: int

    def read(self, tokens: Array) -> Array:
        """Appends to the sequence, and gives a view of the last token's logits."""
        batch = llama_cpp.llama_batch_get_one(tokens.ctypes.data_as(llama_cpp.llama_token_p), len(tokens))
        if llama_cpp.llama_decode(self.handle, batch) != 0:
            raise SystemExit("llama_decode failed.")
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self.handle, -1), (self.vocabulary,))

    def tokens_per_second(self, depth: int, count: int, at_once: int) -> float:
        """After the first `depth` tokens of the sequence."""
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self.handle), 0, depth, -1)
        parts = self.random_tokens(count).reshape(-1, at_once)
        start = time.perf_counter()
        for part in parts:
            self.read(part)
        return count / (time.perf_counter() - start)

    def random_tokens(self, count: int) -> Array:
        return np.random.default_rng(count).integers(0, self.vocabulary, count, np.int32)


@contextmanager
def loaded(path: Path, length: int, threads: int, *, flash_attention: bool) -> Iterator[Context]:
    model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
    if not model:
        raise SystemExit(f"llama.cpp could not load {path}.")
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx = settings.n_batch = length
    settings.n_threads = settings.n_threads_batch = threads
    settings.flash_attn_type = int(flash_attention)
    handle = llama_cpp.llama_init_from_model(model, settings)
    try:
        yield Context(handle, llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model)))
    finally:
        llama_cpp.llama_free(handle)
        llama_cpp.llama_model_free(model)
