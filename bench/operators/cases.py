"""A model of one operator, and the random draws that such models are made of."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.models import Array, Inputs

T = TypeVar("T")
OPSET = 23
# ONNX Runtime has no kernel for these in the newer opset.
OLDER_OPSETS = {"GlobalLpPool": 21, "RoiAlign": 21}
NUMBERS = ("float32", "float32", "float32", "int32", "int64")
ANY_TYPE = ("float32", "float32", "float32", "uint8", "int64")


@dataclass(frozen=True)
class Fixed:
    """An operand that the model holds. The others are its inputs."""

    value: Array


def ints(*values: int) -> Fixed:
    return Fixed(np.array(values, np.int64))


class Case:
    def __init__(self, *operands: Array | Fixed | None, outputs: int = 1, **attributes: Any) -> None:
        self.operands, self.outputs, self.attributes = operands, outputs, attributes

    def inputs(self) -> Inputs:
        return {f"x{i}": value for i, value in enumerate(self.operands) if isinstance(value, np.ndarray)}

    def model(self, operator: str) -> bytes:
        domain, _, name = operator.rpartition("::")
        operands = ["" if value is None else f"x{i}" for i, value in enumerate(self.operands)]
        results = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(name, operands, results, domain=domain, **self.attributes)],
            name,
            [declaration(name, value) for name, value in self.inputs().items()],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [numpy_helper.from_array(v.value, f"x{i}") for i, v in enumerate(self.operands) if isinstance(v, Fixed)],
        )
        opsets = [helper.make_opsetid("", OLDER_OPSETS.get(name, OPSET)), helper.make_opsetid("com.microsoft", 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())

    def text(self) -> str:
        operands = (operand_text(value) for value in self.operands if value is not None)
        return " ".join([*operands, *(f"{key}={value}".replace(" ", "") for key, value in self.attributes.items())])


def declaration(name: str, value: Array) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def operand_text(operand: Array | Fixed) -> str:
    value = operand.value if isinstance(operand, Fixed) else operand
    if isinstance(operand, Fixed) and value.size <= 8 and value.ndim <= 1:
        return ",".join(f"{number:.6g}" for number in value.ravel())
    return f"{'' if value.dtype == np.float32 else value.dtype}[{'x'.join(map(str, value.shape))}]"


class Draw:
    """Random shapes of about `size` elements, and values for them."""

    def __init__(self, seed: Sequence[int], size: int) -> None:
        self.rng, self.size = np.random.default_rng(seed), size

    def pick(self, *choices: T) -> T:
        return choices[self.below(len(choices))]

    def below(self, end: int) -> int:
        return int(self.rng.integers(end))

    def about(self, length: float) -> int:
        return max(2, round(length * self.rng.uniform(0.7, 1.4)))

    def channels(self) -> int:
        return self.pick(1, 3, 8, 21, 64, 96, 256) if self.size > 20_000 else self.pick(1, 3, 8, 21)

    def image(self, channels: int | None = None, least: int = 4) -> list[int]:
        """Channels first."""
        channels = channels or self.channels()
        side = math.sqrt(self.size / channels)
        return [1, channels, max(least, self.about(side)), max(least, self.about(side))]

    def shape(self) -> list[int]:
        """An image in either layout, rows of tokens, or a matrix."""
        frame, width = self.image(self.pick(2, 3, 4)), self.pick(10, 64, 384, 1000) if self.size > 20_000 else 20
        tokens = [self.pick(1, 2), self.about(self.size / width / 1.5), width]
        side = math.sqrt(self.size)
        return self.pick(self.image(), [1, *frame[2:], frame[1]], tokens, [self.about(side), self.about(side)])

    def axis(self, shape: Sequence[int]) -> int:
        return self.pick(*(axis for axis, length in enumerate(shape) if length > 2))

    def values(self, shape: Sequence[int], *types: str) -> Array:
        dtype = np.dtype(self.pick(*types) if types else "float32")
        if dtype.kind == "f":
            return self.rng.standard_normal(shape, np.float32).astype(dtype)
        return self.rng.integers(0 if dtype.kind == "b" else 1, 2 if dtype.kind == "b" else 100, shape).astype(dtype)

    def between(self, shape: Sequence[int], low: float, high: float) -> Array:
        return self.rng.uniform(low, high, shape).astype(np.float32)

    def tensor(self, *types: str) -> Array:
        return self.values(self.shape(), *types)

    def weights(self, *shape: int) -> Fixed:
        return Fixed(self.values(shape) / np.float32(math.sqrt(math.prod(shape[1:]))))

    def broadcast(self, shape: Sequence[int]) -> list[int]:
        """The same shape, a scalar's, or that of one of its axes."""
        kept = self.axis(shape)
        along = [length if axis == kept else 1 for axis, length in enumerate(shape)]
        return self.pick(list(shape), list(shape), [], along, list(shape[-1:]))


Makers = dict[str, Callable[[Draw], Case]]
