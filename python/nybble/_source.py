"""Where a model comes from, in a form that another process can load."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np

from nybble import _checks, _native
from nybble._options import StrPath, settings_of

Bytes: TypeAlias = bytes | bytearray | memoryview


def located(model: StrPath, bare_hub_names: bool) -> bytes:
    """A hub name with its hf:, or a path that holds in any working folder."""
    spec = _checks.path(model, "model")
    if isinstance(model, str) and bare_hub_names and _native.is_bare_hub_name(spec):
        return b"hf:" + spec
    if spec and os.path.lexists(spec):
        return os.fsencode(Path(model).absolute())
    return spec


def _file_bytes(data: Bytes, name: str) -> bytes:
    try:
        return data if isinstance(data, bytes) else bytes(memoryview(data))
    except TypeError:
        raise _checks.wrong_type(data, f"files[{name!r}]", "bytes") from None


@dataclass(frozen=True)
class Source:
    """A model's path or bytes, with its options."""

    path: bytes | None
    data: bytes = field(repr=False)
    files: Mapping[str, bytes] = field(repr=False)
    options: Mapping[str, object]
    is_quiet: bool = False

    @classmethod
    def of(
        cls,
        model: StrPath | Bytes,
        files: Mapping[str, Bytes] | None,
        options: Mapping[str, object],
        *,
        bare_hub_names: bool,
        is_quiet: bool = False,
    ) -> "Source":
        # A mutable buffer is copied, since the model reads its weights from it for as long as it lives.
        if isinstance(model, bytes | bytearray | memoryview):
            companions = {name: _file_bytes(data, name) for name, data in _checks.named(files or {}, "files")}
            return cls(None, bytes(model), companions, dict(options), is_quiet)
        if not isinstance(model, str | os.PathLike):
            raise TypeError(f"the model is a {type(model).__name__}. Give a path, a hub name or a file's bytes.")
        if files:
            raise ValueError("`files` goes only with a model's bytes. Put them beside the model's file instead.")
        return cls(located(model, bare_hub_names), b"", {}, dict(options), is_quiet)

    def load(self) -> _native.Model:
        settings = settings_of(self.options)
        if self.path is not None:
            return _native.Model.load_path(self.path, settings, self.is_quiet)
        files = {name: np.frombuffer(data, np.uint8) for name, data in self.files.items()}
        return _native.Model.load_bytes(np.frombuffer(self.data, np.uint8), files, settings, self.is_quiet)
