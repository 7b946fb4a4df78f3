from collections.abc import Callable
from dataclasses import dataclass
from typing import Unpack

from nybble import _checks, _native
from nybble._options import ModelOptions, StrPath, settings_of
from nybble._source import located


@dataclass(frozen=True)
class QuantizeResult:
    """The sizes of a saved model, the files from beside its source that it holds, and what a user should be told."""

    weight_bytes: int
    file_bytes: int
    files: list[str]
    notices: list[str]
    kl_divergence: float | None
    """From a quick check of a language model against its source, on made-up tokens."""
    output_error: float | None
    """From the same check of another model, where its inputs can be made up."""


def quantize(  # type: ignore[misc]  # `calibrate` is a model option too.
    model: StrPath,
    output: StrPath,
    *,
    size: int | str | None = None,
    calibrate: StrPath | None = None,
    progress: Callable[[int, int], object] | None = None,
    **options: Unpack[ModelOptions],
) -> QuantizeResult:
    """Saves a model, given by path or hub name, as one .nyb file: quantize("model.onnx", "model.nyb", bits=4).

    In place of `bits`, `size` is a budget for the weights, in bytes or like "80M". `calibrate` is a text file, a folder
    of images or an npz of inputs, on which the result should be good.

    `progress` is told how much is done, and how much there is. Whatever was at `output` stays until the file is whole.
    """
    if progress is not None and not callable(progress):
        raise _checks.wrong_type(progress, "progress", "a function")
    source = located(model, bare_hub_names=True)
    settings = settings_of({**options, "size": size, "calibrate": calibrate})
    return QuantizeResult(*_native.quantize(source, _checks.path(output, "output"), settings, progress))
