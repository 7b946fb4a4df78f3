"""Keyword options, and how they are spelled for the native module. `make option-docs` writes the fields."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from nybble import _checks, _native

Settings: TypeAlias = list[tuple[str, bytes]]
StrPath: TypeAlias = str | os.PathLike[str]

_KINDS = {row.key: row.kind for row in _native.option_rows()}


class KernelOptions(TypedDict, total=False):
    """The command line's options of the same names."""

    # options: kernel
    isa: str | None
    threads: int | Literal["auto"] | None
    # options: kernel


class MatrixOptions(KernelOptions, total=False):
    """The command line's options of the same names."""

    # options: matrix
    bits: int | None
    group: int | Literal["channel"] | None
    symmetric: bool | None
    precision: Literal["normal", "high", "low"] | None
    # options: matrix


class ModelOptions(MatrixOptions, total=False):
    """The command line's model options, with _ for -. None leaves one at its default."""

    # options: model
    uniform: bool | None
    requantize: bool | None
    keep: str | Sequence[str] | None
    calibrate: StrPath | None
    lora: StrPath | None
    backend: str | None
    device: int | None
    no_fallback: bool | None
    context: int | None
    chunk: int | None
    kv_bits: int | None
    draft: StrPath | None
    memory: Literal["normal", "low", "high"] | None
    memory_limit: int | str | None
    tune: Literal["cached", "off", "quick", "full"] | None
    tune_budget: float | None
    cache: Literal["auto", "read-only", "off"] | None
    cache_dir: StrPath | None
    # options: model


class GenerateOptions(TypedDict, total=False):
    """The options of `nybble generate`. Those that are left out follow the model's generation_config.json."""

    # options: generation
    max_tokens: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    seed: int | None
    logprobs: int | None
    json_schema: str | Mapping[str, Any] | None
    regex: str | None
    reasoning_budget: int | None
    beams: int | None
    # options: generation


class ChatOptions(GenerateOptions, total=False):
    """`tool_choice` is "auto", "none", "required" or a tool's name."""

    tool_choice: str | None
    allowed_tools: Sequence[str] | None
    parallel_tool_calls: bool | None
    image_tokens: int | None
    continue_final_message: bool | None


class ClassifyOptions(TypedDict, total=False):
    """The options of `nybble classify`."""

    # options: classifying
    top: int | None
    hypothesis: str | None
    aggregation: Literal["first", "simple"] | None
    # options: classifying


class ImageOptions(TypedDict, total=False):
    """How an image becomes a model's input. `resize` is (width, height)."""

    # options: images
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    channel_order: Literal["rgb", "bgr"] | None
    resize: int | tuple[int, int] | None
    fit: Literal["stretch", "crop", "letterbox"] | None
    padding: int | None
    antialias: bool | None
    # options: images


class TranscribeOptions(TypedDict, total=False):
    """The options of `nybble transcribe`."""

    # options: transcribing
    language: str | None
    translate: bool | None
    no_timestamps: bool | None
    initial_prompt: str | None
    # options: transcribing


class ServerOptions(ModelOptions, total=False):
    """The options of `nybble serve`."""

    # options: server
    host: str | None
    port: int | None
    api_key: str | None
    allow_unauthenticated: bool | None
    allow_host: str | Sequence[str] | None
    parallel: int | None
    queue: int | None
    timeout: float | None
    log_requests: bool | None
    # options: server


def _spelled(key: str, value: object) -> bytes:
    if _KINDS.get(key) == "path":
        return _checks.path(value, key)
    if _KINDS.get(key) == "repeated":
        return _checks.text(value, key).encode()
    if _KINDS.get(key) == "document" and not isinstance(value, str):
        return json.dumps(value).encode()
    if key in ("mean", "std", "resize") and isinstance(value, list | tuple | np.ndarray):
        return ("x" if key == "resize" else ",").join(map(str, value)).encode()
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    return str(value).encode()


def settings_of(options: Mapping[str, object]) -> Settings:
    settings: Settings = []
    for key, value in options.items():
        if key == "logit_bias" and isinstance(value, Mapping):
            value = [f"{token}={bias}" for token, bias in value.items()]
        values = value if _KINDS.get(key) == "repeated" and isinstance(value, list | tuple) else [value]
        settings += [(key, _spelled(key, item)) for item in values if item is not None]
    return settings
