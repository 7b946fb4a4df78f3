"""The CPU kernels alone, on arrays from NumPy or any library with DLPack.

Activations are float32, float16 or bfloat16. A result is a new NumPy array, unless `out` is an array to fill and
return. Every function may be called from many threads, and gives the same bits for any thread count.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from nybble import _checks, _native
from nybble._arrays import Array, NativeArray, TensorLike, empty_like, readable, storage, to_numpy, writable
from nybble._options import KernelOptions, MatrixOptions, settings_of

__all__ = [
    "KernelOptions",
    "LayerNorm",
    "MatrixOptions",
    "NormGradients",
    "QuantizedMatrix",
    "RmsNorm",
    "conv2d",
    "gather",
    "layer_norm",
    "layer_norm_backward",
    "linear",
    "rms_norm",
    "rms_norm_backward",
]


def _floats(value: TensorLike, name: str) -> NativeArray:
    return readable(value, name, np.float32)


def _floats_if_given(value: TensorLike | None, name: str) -> NativeArray | None:
    return None if value is None else _floats(value, name)


def _target(out: TensorLike | None) -> NativeArray | None:
    return None if out is None else writable(out, "out")


def _returned(result: NativeArray, out: TensorLike | None) -> Any:
    return to_numpy(result) if out is None else out


class QuantizedMatrix:
    """Packed weights in 2 to 8 bits: a matrix [outputs, inputs], or a filter [outputs, inputs / groups, h, w].

    By default they have 4 bits, in groups of 32. A filter's groups start afresh at each tap.
    """

    def __init__(self, matrix: _native.Matrix) -> None:
        if not isinstance(matrix, _native.Matrix):
            raise TypeError("call QuantizedMatrix.from_floats or QuantizedMatrix.from_codes.")
        self._matrix = matrix

    @classmethod
    def from_floats(cls, weights: TensorLike, **options: Unpack[MatrixOptions]) -> "QuantizedMatrix":
        """Searches for each group's best scale and offset."""
        return cls(_native.Matrix.from_floats(_floats(weights, "weights"), settings_of(options)))

    @classmethod
    def from_codes(
        cls, codes: TensorLike, scales: TensorLike, zeros: TensorLike | None = None, **options: Unpack[MatrixOptions]
    ) -> "QuantizedMatrix":
        """weight = scale * (code - zero), with one uint8 code for each weight.

        `scales` and `zeros` are [outputs, groups in a row]. Without zeros, each is 2 ** (bits - 1).
        """
        parts = readable(codes, "codes", np.uint8), _floats(scales, "scales"), _floats_if_given(zeros, "zeros")
        return cls(_native.Matrix.from_codes(*parts, settings_of(options)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the weights that it was made from."""
        return tuple(self._matrix.shape())

    @property
    def bits(self) -> int:
        """The width of each code."""
        return self._matrix.bits()

    @property
    def weight_bytes(self) -> int:
        """The size of the codes and scales."""
        return self._matrix.weight_bytes()

    def dequantize(self) -> Array:
        """The weights as float32."""
        return self._matrix.dequantize()


def _packed(weights: QuantizedMatrix) -> _native.Matrix:
    return _checks.instance(weights, QuantizedMatrix, "weights")._matrix


def linear(
    x: TensorLike,
    weights: QuantizedMatrix,
    bias: TensorLike | None = None,
    *,
    out: TensorLike | None = None,
    **options: Unpack[KernelOptions],
) -> Any:
    """x @ weights.T + bias, for x of shape [..., inputs]."""
    operands = _floats(x, "x"), _packed(weights), _floats_if_given(bias, "bias"), _target(out)
    return _returned(_native.linear(*operands, settings_of(options)), out)


def _per_axis(value: int | Sequence[int], name: str, count: int) -> list[int]:
    sizes = _checks.integers(np.ravel(value), name)
    if len(sizes) not in (1, 2, count):
        raise ValueError(f"{name} has {len(sizes)} numbers. Give one, or {count}.")
    return sizes * (count // len(sizes))


def conv2d(
    x: TensorLike,
    weights: QuantizedMatrix,
    bias: TensorLike | None = None,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    channels_last: bool = False,
    out: TensorLike | None = None,
    **options: Unpack[KernelOptions],
) -> Any:
    """Convolves x [batch, channels, height, width], or [batch, height, width, channels] with `channels_last`.

    `padding` is one number, (height, width), or (top, left, bottom, right).
    """
    operands = _floats(x, "x"), _packed(weights), _floats_if_given(bias, "bias"), _target(out)
    window = _per_axis(stride, "stride", 2), _per_axis(padding, "padding", 4), _per_axis(dilation, "dilation", 2)
    layout = _checks.integer(groups, "groups"), _checks.flag(channels_last, "channels_last")
    return _returned(_native.conv2d(*operands, *window, *layout, settings_of(options)), out)


def gather(
    weights: QuantizedMatrix, indices: TensorLike, *, out: TensorLike | None = None, **options: Unpack[KernelOptions]
) -> Any:
    """The rows of a matrix that the integers in `indices` name, as float32 [*indices.shape, inputs]."""
    rows = _native.gather(_packed(weights), readable(indices, "indices", np.int64), _target(out), settings_of(options))
    return _returned(rows, out)


class LayerNorm(NamedTuple):
    """The result, and what the backward pass needs: one float32 of each for each row."""

    y: Any
    mean: Array
    inverse_deviation: Array


class RmsNorm(NamedTuple):
    """The result, and what the backward pass needs: one float32 for each row."""

    y: Any
    inverse_deviation: Array


class NormGradients(NamedTuple):
    """`dx` has the type and shape of x. The others are float32, in the shape of a row."""

    dx: Any
    dscale: Array
    dbias: Array


def _forward(
    x: TensorLike,
    affine: tuple[TensorLike | None, TensorLike | None],
    out: TensorLike | None,
    axis: int,
    epsilon: float,
    options: KernelOptions,
    has_mean: bool,
) -> LayerNorm:
    axis, epsilon = _checks.integer(axis, "axis"), _checks.real(epsilon, "epsilon")
    source = _floats(x, "x")
    scale, bias = _floats_if_given(affine[0], "scale"), _floats_if_given(affine[1], "bias")
    y = empty_like(source) if out is None else writable(out, "out")
    mean, inverse = (np.empty(storage(source).shape[:axis], np.float32) for _ in range(2))
    _native.norm_forward(
        source, scale, bias, y, mean if has_mean else None, inverse, axis, epsilon, settings_of(options)
    )
    return LayerNorm(_returned(y, out), mean, inverse)


def _backward(
    dy: TensorLike,
    x: TensorLike,
    scale: TensorLike | None,
    statistics: tuple[NativeArray | None, NativeArray],
    out: TensorLike | None,
    axis: int,
    options: KernelOptions,
) -> NormGradients:
    axis = _checks.integer(axis, "axis")
    source = _floats(x, "x")
    dx = empty_like(source) if out is None else writable(out, "out")
    dscale, dbias = (np.empty(storage(source).shape[axis:], np.float32) for _ in range(2))
    given = _floats(dy, "dy"), source, _floats_if_given(scale, "scale")
    _native.norm_backward(*given, *statistics, dx, dscale, dbias, axis, settings_of(options))
    return NormGradients(_returned(dx, out), dscale, dbias)


def layer_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    out: TensorLike | None = None,
    **options: Unpack[KernelOptions],
) -> LayerNorm:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, over the axes from `axis` on. `out` may be x."""
    return _forward(x, (scale, bias), out, axis, epsilon, options, has_mean=True)


def rms_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    out: TensorLike | None = None,
    **options: Unpack[KernelOptions],
) -> RmsNorm:
    """`layer_norm` with the mean taken as 0."""
    y, _, inverse_deviation = _forward(x, (scale, bias), out, axis, epsilon, options, has_mean=False)
    return RmsNorm(y, inverse_deviation)


def layer_norm_backward(
    dy: TensorLike,
    x: TensorLike,
    scale: TensorLike | None,
    mean: TensorLike,
    inverse_deviation: TensorLike,
    *,
    axis: int = -1,
    out: TensorLike | None = None,
    **options: Unpack[KernelOptions],
) -> NormGradients:
    """The gradients of x, scale and bias, from that of y and the saved statistics. `out` is dx, and may be dy."""
    statistics = _floats(mean, "mean"), _floats(inverse_deviation, "inverse_deviation")
    return _backward(dy, x, scale, statistics, out, axis, options)


def rms_norm_backward(
    dy: TensorLike,
    x: TensorLike,
    scale: TensorLike | None,
    inverse_deviation: TensorLike,
    *,
    axis: int = -1,
    out: TensorLike | None = None,
    **options: Unpack[KernelOptions],
) -> NormGradients:
    """`layer_norm_backward` for an RMS norm."""
    return _backward(dy, x, scale, (None, _floats(inverse_deviation, "inverse_deviation")), out, axis, options)
