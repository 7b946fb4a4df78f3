"""Products, windows, recurrences and transforms."""

import math
from functools import partial

import numpy as np

from bench.operators.cases import Case, Draw, Fixed, Makers


def convolution(draw: Draw) -> Case:
    shape, side, stride = draw.image(), draw.pick(1, 3, 3, 5), draw.pick(1, 1, 2)
    dilation, groups = draw.pick(1, 1, 1, 2, 36) if stride == 1 else 1, draw.pick(1, 1, shape[1])
    weights = draw.weights(shape[1] if groups > 1 else draw.pick(1, 3, 16, 64), shape[1] // groups, side, side)
    pads = [side // 2 * dilation] * 4
    return Case(draw.values(shape), weights, strides=[stride] * 2, dilations=[dilation] * 2, pads=pads, group=groups)


def convolution_of_a_signal(draw: Draw) -> Case:
    channels, taps = draw.pick(1, 1, 16, 80), draw.pick(3, 11, 65)
    x = draw.values([1, channels, taps + draw.about(draw.size / channels / 4)])
    return Case(x, draw.weights(draw.pick(1, 4, 32), channels, taps), strides=[draw.pick(1, 1, 5)])


def transposed_convolution(draw: Draw) -> Case:
    side, stride = draw.pick((2, 2), (3, 2), (4, 2), (3, 1), (8, 4))
    shape = draw.image(draw.pick(8, 21, 64))
    weights = draw.weights(shape[1], draw.pick(1, 3, 16), side, side)
    return Case(draw.values(shape), weights, strides=[stride] * 2, pads=[(side - stride) // 2] * 4)


def pool(draw: Draw) -> Case:
    side, stride = draw.pick((2, 2), (3, 2), (3, 1), (5, 1), (9, 1), (8, 8))
    pads = [side % 2 * (side // 2)] * 4
    return Case(draw.values(draw.image(least=side)), kernel_shape=[side] * 2, strides=[stride] * 2, pads=pads)


def matrix_sizes(draw: Draw) -> tuple[int, int, int]:
    side = math.sqrt(draw.size)
    return draw.pick(1, 5, draw.about(side / 4)), draw.about(side), draw.about(side)


def matmul(draw: Draw) -> Case:
    rows, depth, columns = matrix_sizes(draw)
    heads = draw.pick(1, 1, 8)
    if heads > 1:
        return Case(draw.values([heads, rows, 64]), draw.values([heads, 64, columns]))
    is_constant = draw.pick(True, False)
    return Case(
        draw.values([rows, depth]), draw.weights(depth, columns) if is_constant else draw.values([depth, columns])
    )


def gemm(draw: Draw) -> Case:
    rows, depth, columns = matrix_sizes(draw)
    return Case(draw.values([rows, depth]), draw.weights(columns, depth), draw.weights(columns), transB=1)


def integer_matmul(draw: Draw) -> Case:
    rows, depth, columns = matrix_sizes(draw)
    return Case(draw.values([rows, depth], "uint8"), Fixed(draw.values([depth, columns], "int8")))


def einsum(draw: Draw) -> Case:
    rows, _, columns = matrix_sizes(draw)
    return Case(draw.values([rows, 4, 32]), draw.values([columns, 4, 32]), equation="qhc,khc->hqk")


def attention(draw: Draw) -> Case:
    keys = draw.about(draw.size / 1024)
    queries = draw.pick(1, keys)
    operands = (draw.values([1, 4, length, 64]) for length in (queries, keys, keys))
    return Case(*operands, is_causal=int(queries > 1 and draw.pick(False, True)))


def recurrence(gates: int, draw: Draw) -> Case:
    width = draw.pick(16, 64, 256) if draw.size > 20_000 else 16
    x = draw.values([draw.about(draw.size / 4000 + 4), draw.pick(1, 1, 4), width])
    return Case(x, draw.weights(1, gates * width, width), draw.weights(1, gates * width, width), hidden_size=width)


def dft(draw: Draw) -> Case:
    length = draw.pick(64, 400, 512)
    return Case(draw.values([draw.about(draw.size / length / 8), length, draw.pick(1, 2)]))


def stft(draw: Draw) -> Case:
    length = draw.pick(64, 400, 512)
    x = draw.values([1, length + draw.about(draw.size / 16), 1])
    return Case(x, Fixed(np.array(length // 4)), Fixed(np.hanning(length).astype(np.float32)))


MAKERS: Makers = {
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), pool),
    **{f"Global{kind}Pool": lambda draw: Case(draw.values(draw.image())) for kind in ("Average", "Lp", "Max")},
    "Attention": attention,
    "Conv": lambda draw: draw.pick(convolution, convolution, convolution_of_a_signal)(draw),
    "ConvTranspose": transposed_convolution,
    "DFT": dft,
    "Einsum": einsum,
    "Gemm": gemm,
    "GRU": partial(recurrence, 3),
    "LSTM": partial(recurrence, 4),
    "MatMul": matmul,
    "MatMulInteger": integer_matmul,
    "RNN": partial(recurrence, 1),
    "STFT": stft,
}
