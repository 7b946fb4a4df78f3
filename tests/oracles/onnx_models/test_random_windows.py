"""Seeded random convolutions and pools against ONNX Runtime."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from command import inspect
from compare import FP16_TOLERANCE, check, onnx_runtime
from graphs import BFLOAT16, Graph, normal, single
from onnx import TensorProto


def seeds(quick, total):
    return [seed if seed < quick else pytest.param(seed, marks=pytest.mark.slow) for seed in range(total)]


def draw(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def same_pads(mode, sizes, extents, strides):
    totals = [max(0, (-(-n // s) - 1) * s + e - n) for n, e, s in zip(sizes, extents, strides, strict=True)]
    smaller, larger = [t // 2 for t in totals], [t - t // 2 for t in totals]
    return smaller + larger if mode == "SAME_UPPER" else larger + smaller


@dataclass
class Layer:
    operator: str
    x: np.ndarray
    parameters: list
    attributes: dict
    explicit_attributes: dict  # With pads for auto_pad, which ONNX Runtime refuses beside dilations.

    def oracle(self):
        x, *parameters = (array.astype(np.float32) for array in [self.x, *self.parameters])
        return onnx_runtime(single(self.operator, x, *parameters, **self.explicit_attributes).model(), {"x": x})

    def graph(self):
        return single(self.operator, self.x, *self.parameters, **self.attributes)


def random_channels(rng):
    """Groups, and each one's inputs and outputs."""
    kinds = [
        (1, *draw(rng, 1, 70, 2)),
        (1, *draw(rng, 1, 5, 1), *draw(rng, 1, 40, 1)),
        (*draw(rng, 2, 5, 1), *draw(rng, 2, 20, 2)),
        (*draw(rng, 2, 40, 1), 1, int(rng.choice([1, 1, 2, 3]))),
    ]
    return kinds[rng.integers(len(kinds))]


def random_convolution(seed, transposed=False):
    rng = np.random.default_rng(seed)
    rank = int(rng.choice([1, 2, 2, 2, 3]))
    groups, reads, writes = random_channels(rng)
    kernel, strides, dilations = draw(rng, 1, 7 - rank, rank), draw(rng, 1, 3, rank), draw(rng, 1, 4 - rank // 2, rank)
    if rng.random() < 0.4:  # The usual windows have kernels of their own.
        kernel, strides, dilations = [int(rng.choice([1, 3]))] * rank, [int(rng.choice([1, 1, 2]))] * rank, [1] * rank
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    sizes = [e + more for e, more in zip(extents, draw(rng, 0, [40, 14, 3][rank - 1], rank), strict=True)]
    common = {"strides": strides, "dilations": dilations, "group": groups}
    mode = str(rng.choice(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))

    if transposed:
        sizes = draw(rng, 3, [20, 7, 4][rank - 1], rank)
        common["output_padding"] = [int(rng.integers(s)) for s in strides]
        fills_same = all(e >= s for e, s in zip(extents, strides, strict=True))
        padding = {"auto_pad": mode} if mode != "NOTSET" and fills_same else {"pads": draw(rng, 0, 1, 2 * rank)}
        explicit = padding
    elif mode == "NOTSET":
        padding = explicit = {"pads": draw(rng, 0, 3, 2 * rank)}
    else:
        padding = {"auto_pad": mode}
        explicit = {} if mode == "VALID" else {"pads": same_pads(mode, sizes, extents, strides)}

    w = normal(rng, *((groups * reads, writes) if transposed else (groups * writes, reads)), *kernel)
    parameters = [w, normal(rng, groups * writes)] if rng.random() < 0.7 else [w]
    x = normal(rng, rng.integers(1, 4), groups * reads, *sizes)
    return Layer("ConvTranspose" if transposed else "Conv", x, parameters, common | padding, common | explicit)


def any_convolution(seed):
    return random_convolution(seed, transposed=seed % 4 == 3)


def open_sizes(x):
    return ["batch", x.shape[1], *(f"size{axis}" for axis in range(x.ndim - 2))]


@pytest.mark.parametrize("seed", seeds(80, 400))
def test_convolution(seed):
    layer = any_convolution(seed)
    check(layer.graph(), layer.oracle())


@pytest.mark.parametrize("seed", seeds(20, 80))
def test_weights_and_bias_as_inputs(seed):
    layer, graph = any_convolution(1000 + seed), Graph()
    parameters = [graph.input(value, f"parameter{i}") for i, value in enumerate(layer.parameters)]
    graph.output(graph.node(layer.operator, graph.input(layer.x), *parameters, **layer.attributes))
    check(graph, layer.oracle())


@pytest.mark.parametrize("seed", seeds(20, 80))
def test_dynamic_sizes(seed):
    layer, graph = any_convolution(2000 + seed), Graph()
    x = graph.input(layer.x, shape=open_sizes(layer.x))
    check(graph.output(graph.node(layer.operator, x, *layer.parameters, **layer.attributes)), layer.oracle())


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16], ids=["fp16", "bf16"])
@pytest.mark.parametrize("seed", seeds(8, 40))
def test_16_bit_weights_stay_16_bit(seed, dtype):
    layer, graph = any_convolution(3000 + seed), Graph()
    layer = replace(layer, parameters=[value.astype(dtype) for value in layer.parameters])
    widened = [graph.node("Cast", value, to=TensorProto.FLOAT) for value in layer.parameters]
    graph.output(graph.node(layer.operator, graph.input(layer.x), *widened, **layer.attributes))
    check(graph, layer.oracle())
    assert [step["bits"] for step in inspect(graph.model())["steps"] if step["bits"]] == [16]


@pytest.mark.parametrize("seed", seeds(8, 40))
def test_fp16_graph(seed):
    layer = any_convolution(4000 + seed)
    layer = replace(layer, x=layer.x.astype("e"), parameters=[value.astype("e") for value in layer.parameters])
    check(layer.graph(), layer.oracle(), tolerance=FP16_TOLERANCE)


@pytest.mark.parametrize("seed", seeds(8, 40))
def test_bf16_graph(seed):
    layer, graph = any_convolution(5000 + seed), Graph(opset=22)
    x = graph.node("Cast", graph.input(layer.x), to=TensorProto.BFLOAT16)
    layer = replace(layer, x=layer.x.astype(BFLOAT16), parameters=[v.astype(BFLOAT16) for v in layer.parameters])
    y = graph.node(layer.operator, x, *layer.parameters, **layer.attributes)
    check(graph.output(graph.node("Cast", y, to=TensorProto.FLOAT)), layer.oracle(), tolerance=2.0**-7)


@pytest.mark.parametrize("seed", seeds(50, 250))
def test_pool(seed):
    rng = np.random.default_rng(seed)
    rank = int(rng.choice([1, 2, 2, 3]))
    kernel, strides = draw(rng, 1, 4, rank), draw(rng, 1, 3, rank)
    dilations = draw(rng, 1, 2, rank) if rng.random() < 0.3 else [1] * rank
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    x = normal(rng, rng.integers(1, 3), rng.integers(1, 40), *(e + rng.integers(9) for e in extents))
    operator = str(rng.choice(["MaxPool", "AveragePool"]))
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    if operator == "AveragePool":
        attributes["count_include_pad"] = int(rng.integers(2))
    if rng.random() < 0.3 and max(dilations) == 1:
        mode = str(rng.choice(["SAME_UPPER", "SAME_LOWER"]))
        padding, explicit = {"auto_pad": mode}, {"pads": same_pads(mode, x.shape[2:], extents, strides)}
    else:
        padding = explicit = {"pads": [int(rng.integers(k)) for k in kernel * 2], "ceil_mode": int(rng.integers(2))}

    graph = Graph(opset=22)
    given = graph.input(x, shape=open_sizes(x) if seed % 3 == 0 else None)
    graph.output(graph.node(operator, given, **attributes, **padding))
    check(graph, onnx_runtime(single(operator, x, opset=22, **attributes, **explicit).model(), {"x": x}))


@pytest.mark.parametrize("operator", ["GlobalAveragePool", "GlobalMaxPool"])
@pytest.mark.parametrize("shape", [(2, 5, 9), (1, 67, 7, 7), (3, 8, 1, 1), (2, 17, 2, 3, 4)])
def test_global_pool(operator, shape):
    check(single(operator, normal(np.random.default_rng(0), *shape)))
