import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self, Unpack

from nybble import _checks, _native
from nybble._options import ServerOptions, StrPath, settings_of
from nybble._source import located


def _named(name: str | None, model: StrPath) -> bytes:
    location = located(model, bare_hub_names=True)
    if name is None and Path(model).exists():
        return location
    return _checks.text(os.fspath(model) if name is None else name, "a model's name").encode() + b"=" + location


class Server:
    """What `nybble serve` runs, on threads of its own. Use it in a `with` block, or call `close`."""

    def __init__(
        self, models: StrPath | Sequence[StrPath] | Mapping[str, StrPath], **options: Unpack[ServerOptions]
    ) -> None:
        """Serves one model, a list of them, or a dict of them by name. It returns once the first is loaded."""
        if isinstance(models, Mapping):
            named = [_named(name, model) for name, model in models.items()]
        else:
            named = [_named(None, model) for model in ([models] if isinstance(models, str | os.PathLike) else models)]
        self._open = [_native.Server.start(named, settings_of(options))]
        self.port: int = self._open[0].port()
        self.url: str = self._open[0].url()

    def close(self) -> None:
        """Takes no new request, and waits for those that are open."""
        while self._open:
            self._open.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
