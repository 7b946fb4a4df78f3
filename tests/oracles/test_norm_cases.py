"""Layer norm's statistics and gradient, against float64."""

import numpy as np
import pytest
from command import engines, run
from compare import FP16_TOLERANCE, check
from graphs import Graph, floats, normal, single

GRADIENTS = ["dx", "dscale", "dbias"]


def statistics(x):
    x = x.astype(np.float64)
    return x.mean(-1, keepdims=True), 1 / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def layer_norm(x):
    return single("LayerNormalization", x, np.ones(x.shape[-1], x.dtype))


def gradient(dy, x, scale):
    graph = Graph()
    operands = zip((dy, x, scale, *statistics(x)), ("dy", "x", "scale", "mean", "inv_std_dev"), strict=True)
    names = [graph.input(floats(value), name) for value, name in operands]
    for name in graph.node("com.microsoft::LayerNormalizationGrad", *names, outputs=GRADIENTS):
        graph.output(name, name)
    return graph


@pytest.mark.parametrize("repeats", [1, 11, 1000])
def test_n1_large_mean(repeats):
    check(layer_norm(floats([[50001, 50002, 50003] * repeats])), [[-1.2247, 0, 1.2247] * repeats])


@pytest.mark.parametrize("shape", [(1, 100), (4, 1), (3, 4099)])
def test_n2_constant_rows(shape):
    graph, bias, outputs = Graph(), normal(np.random.default_rng(0), shape[1]), ["y", "mean", "inv_std_dev"]
    x = graph.input(np.full(shape, 4321, "f"))
    for name in graph.node("LayerNormalization", x, np.ones_like(bias), bias, outputs=outputs):
        graph.output(name, name)
    column = np.ones((shape[0], 1))
    check(graph, {"y": column * bias, "mean": column * 4321, "inv_std_dev": column * 316.23})


@pytest.mark.parametrize("operator", ["LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"])
@pytest.mark.parametrize("repeats", [1, 37])
def test_n3_variance_beyond_fp16(operator, repeats):
    x = np.array([[-600, 600] * repeats], np.float16)
    check(single(operator, x, np.ones(2 * repeats, "e"), opset=23), [[-1, 1] * repeats], tolerance=FP16_TOLERANCE)


@pytest.mark.parametrize("shape", [(1, 300_007), (5, 4097), (3, 15)])
def test_n4_long_rows(shape):
    x = normal(np.random.default_rng(0), *shape) + 3
    mean, inverse = statistics(x)
    for engine in engines():
        assert np.abs(run(layer_norm(x).model(), {"x": x}, *engine)["y"] - (x - mean) * inverse).max() < 1e-5


def test_n5_gradient_by_hand():
    want = {"dx": [[0.2041, -0.4082, 0.2041]], "dscale": [-1.2247, 0, 0], "dbias": [1, 0, 0]}
    # The expected values have four decimals.
    check(gradient([[1, 0, 0]], floats([[0, 1, 2]]), [1, 1, 1]), want, tolerance=1e-4 / 0.4082)


@pytest.mark.parametrize("shape", [(2, 9, 130), (50021, 10), (1, 4099)])
def test_n6_gradient(shape):
    rng = np.random.default_rng(0)
    dy, x, scale = normal(rng, *shape).astype(np.float64), normal(rng, *shape) + 5, normal(rng, shape[-1])
    mean, inverse = statistics(x)
    unit, scaled, leading = (x - mean) * inverse, dy * scale, tuple(range(len(shape) - 1))
    dx = inverse * (scaled - scaled.mean(-1, keepdims=True) - unit * (scaled * unit).mean(-1, keepdims=True))
    check(gradient(dy, x, scale), {"dx": dx, "dscale": (dy * unit).sum(leading), "dbias": dy.sum(leading)})


@pytest.mark.parametrize("axis", [0, 1, -2, -1])
def test_norm_over_several_axes(axis):
    rng = np.random.default_rng(0)
    x = normal(rng, 2, 3, 5, 7)
    check(single("LayerNormalization", x, *normal(rng, 2, *x.shape[axis:]), axis=axis, epsilon=0.1))
