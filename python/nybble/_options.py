"""Keyword options, and how they are spelled for the native module."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict

import numpy as np

from nybble import _checks

Settings: TypeAlias = list[tuple[str, bytes]]
StrPath: TypeAlias = str | os.PathLike[str]


class KernelOptions(TypedDict, total=False):
    """The command line's options of the same names."""

    threads: int | Literal["auto"] | None
    isa: str | None


class MatrixOptions(KernelOptions, total=False):
    """The command line's options of the same names."""

    bits: int | None
    group: int | Literal["channel"] | None
    symmetric: bool | None
    precision: Literal["normal", "high", "low"] | None


class ModelOptions(MatrixOptions, total=False):
    """The command line's model options, with _ for -. None leaves one at its default."""

    uniform: bool | None
    requantize: bool | None
    keep: str | Sequence[str] | None
    backend: str | None
    device: int | None
    no_fallback: bool | None
    context: int | None
    chunk: int | None
    memory: Literal["normal", "low", "high"] | None
    memory_limit: int | str | None
    tune: Literal["cached", "off", "quick", "full"] | None
    tune_budget: float | None
    cache: Literal["auto", "read-only", "off"] | None
    cache_dir: StrPath | None


class GenerateOptions(TypedDict, total=False):
    """The options of `nybble generate`. Those that are left out follow the model's generation_config.json."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None


def _spelled(key: str, value: object) -> bytes:
    if key in ("cache_dir", "calibrate"):
        return _checks.path(value, key)
    if key in ("stop", "keep"):
        return _checks.text(value, key).encode()
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    return str(value).encode()


def settings_of(options: Mapping[str, object]) -> Settings:
    settings: Settings = []
    for key, value in options.items():
        values = value if key in ("stop", "keep") and isinstance(value, list | tuple) else [value]
        settings += [(key, _spelled(key, item)) for item in values if item is not None]
    return settings
