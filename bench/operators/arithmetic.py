"""Element-wise operators, reductions and norms."""

from functools import partial

import numpy as np
from onnx import TensorProto

from bench.operators.cases import NUMBERS, Case, Draw, Fixed, Makers, ints

OF_ANY_FLOAT = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu
Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tanh ThresholdedRelu com.microsoft::FastGelu
com.microsoft::QuickGelu"""
OF_FRACTIONS = "Acos Asin Atanh Log Reciprocal Sqrt Tan"
OF_TWO_NUMBERS = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Sub"
FLOAT_REDUCTIONS = "L1 L2 LogSum LogSumExp Mean Prod SumSquare"


def binary(types: tuple[str, ...], draw: Draw, **attributes: object) -> Case:
    x = draw.tensor(*types)
    return Case(x, draw.values(draw.broadcast(x.shape), x.dtype.name), outputs=1, **attributes)


def power(draw: Draw) -> Case:
    return Case(draw.between(draw.shape(), 0.1, 3), Fixed(np.array(draw.pick(2, 3, 0.5, 1.7), np.float32)))


def shift(draw: Draw) -> Case:
    x = draw.tensor("uint8", "uint32")
    return Case(x, Fixed(np.array(3, x.dtype)), direction=draw.pick("LEFT", "RIGHT"))


def where(draw: Draw) -> Case:
    x = draw.tensor(*NUMBERS)
    return Case(draw.values(x.shape, "bool"), x, draw.values(draw.broadcast(x.shape), x.dtype.name))


def cast(draw: Draw) -> Case:
    source, to = draw.pick(
        ("uint8", TensorProto.FLOAT),
        ("float16", TensorProto.FLOAT),
        ("int64", TensorProto.FLOAT),
        ("bool", TensorProto.FLOAT),
        ("int64", TensorProto.INT32),
        ("float32", TensorProto.UINT8),
        ("float32", TensorProto.FLOAT16),
        ("float32", TensorProto.INT64),
    )
    return Case(draw.between(draw.shape(), 0, 255).astype(source), to=to)


def prelu(draw: Draw) -> Case:
    shape = draw.image()
    return Case(draw.values(shape), draw.weights(shape[1], 1, 1))


def reduction(types: tuple[str, ...], draw: Draw) -> Case:
    shape = draw.shape()
    x = draw.values(shape, *types) if types else draw.between(shape, 0.99, 1.01)
    axes = draw.pick([draw.axis(shape)], [draw.axis(shape)], [-1], [-2, -1])
    return Case(x, ints(*axes), keepdims=draw.below(2))


def along_an_axis(draw: Draw) -> Case:
    x = draw.tensor()
    return Case(x, axis=draw.pick(-1, draw.axis(x.shape)))


def cumulative_sum(draw: Draw) -> Case:
    x = draw.tensor(*NUMBERS)
    return Case(x, Fixed(np.array(draw.axis(x.shape))))


def top_k(draw: Draw) -> Case:
    shape = draw.shape()
    axis = draw.pick(len(shape) - 1, draw.axis(shape))
    distinct = draw.rng.permutation(np.prod(shape)).reshape(shape).astype(np.float32)
    return Case(distinct, ints(min(shape[axis], draw.pick(1, 5, 100))), outputs=2, axis=axis)


def norm_of_rows(parameters: int, draw: Draw) -> Case:
    width = draw.pick(32, 96, 768) if draw.size > 20_000 else 32
    return Case(draw.values([draw.about(draw.size / width), width]), *(draw.weights(width) for _ in range(parameters)))


def norm_of_channels(parameters: int, draw: Draw) -> Case:
    shape = draw.image()
    return Case(draw.values(shape), *(Fixed(draw.between(shape[1:2], 0.5, 2)) for _ in range(parameters)))


def group_norm(draw: Draw) -> Case:
    channels = draw.pick(8, 32, 128)
    return Case(draw.values(draw.image(channels)), draw.weights(channels), draw.weights(channels), num_groups=4)


def quantize(source: str, draw: Draw) -> Case:
    return Case(draw.tensor(source), Fixed(np.array(0.03125, np.float32)), Fixed(np.array(120, np.uint8)))


MAKERS: Makers = {
    **{name: lambda draw: Case(draw.tensor()) for name in OF_ANY_FLOAT.split()},
    **{name: lambda draw: Case(draw.between(draw.shape(), 0.01, 0.99)) for name in OF_FRACTIONS.split()},
    **{name: partial(binary, NUMBERS) for name in OF_TWO_NUMBERS.split()},
    **{name: partial(binary, ("float32",)) for name in ("Mean", "Sum")},
    **{name: partial(binary, ("bool",)) for name in ("And", "Or", "Xor")},
    **{f"Bitwise{name}": partial(binary, ("uint8", "int32", "int64")) for name in ("And", "Or", "Xor")},
    **{f"Reduce{name}": partial(reduction, ()) for name in FLOAT_REDUCTIONS.split()},
    **{f"Reduce{name}": partial(reduction, NUMBERS) for name in ("Max", "Min", "Sum")},
    **dict.fromkeys(("ArgMax", "ArgMin", "Hardmax", "LogSoftmax", "LpNormalization", "Softmax"), along_an_axis),
    "Acosh": lambda draw: Case(draw.between(draw.shape(), 1, 9)),
    "BatchNormalization": partial(norm_of_channels, 4),
    "BitShift": shift,
    "BitwiseNot": lambda draw: Case(draw.tensor("uint8", "int32", "int64")),
    "Cast": cast,
    "Clip": lambda draw: Case(draw.tensor(), Fixed(np.array(0, np.float32)), Fixed(np.array(1, np.float32))),
    "CumSum": cumulative_sum,
    "DequantizeLinear": partial(quantize, "uint8"),
    "DynamicQuantizeLinear": lambda draw: Case(draw.tensor(), outputs=3),
    "GroupNormalization": group_norm,
    "InstanceNormalization": partial(norm_of_channels, 2),
    "LayerNormalization": partial(norm_of_rows, 2),
    "LRN": lambda draw: Case(draw.values(draw.image()), size=5),
    "MeanVarianceNormalization": partial(norm_of_channels, 0),
    "Mod": partial(binary, ("int32", "int64")),
    "Not": lambda draw: Case(draw.tensor("bool")),
    "Pow": power,
    "PRelu": prelu,
    "QuantizeLinear": partial(quantize, "float32"),
    "RMSNormalization": partial(norm_of_rows, 1),
    "TopK": top_k,
    "Where": where,
}
