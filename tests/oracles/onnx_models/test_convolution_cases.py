"""Convolutions that engines often get wrong, each also at other sizes."""

import numpy as np
import pytest
from command import engines, refusal, run
from compare import check, onnx_runtime
from graphs import Graph, floats, normal, single


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def oracle(graph, shape):
    y = onnx_runtime(graph.model(), graph.inputs)["y"]
    assert y.shape == shape
    return y


@pytest.mark.parametrize(
    ("size", "mode", "pads", "output"),
    [
        ((11, 12), "SAME_LOWER", [2, 1, 1, 1], (6, 4)),
        ((11, 12), "SAME_UPPER", [1, 1, 2, 1], (6, 4)),
        ((8, 14), "SAME_LOWER", [1, 2, 1, 1], (4, 5)),
    ],
)
def test_dilated_same_padding(rng, size, mode, pads, output):
    x, w = normal(rng, 1, 2, *size), normal(rng, 3, 2, 2, 3)
    window = {"strides": [2, 3], "dilations": [3, 2]}
    want = oracle(single("Conv", x, w, pads=pads, **window), (1, 3, *output))
    check(single("Conv", x, w, auto_pad=mode, **window), want)


@pytest.mark.parametrize(("channels", "filters"), [(4, 5), (35, 67)])
def test_lopsided_pads(rng, channels, filters):
    x, w = normal(rng, 1, channels, 6, 10), normal(rng, filters, channels, 3, 2)
    graph = single("Conv", x, w, strides=[2, 1], pads=[3, 0, 1, 2])
    check(graph, oracle(graph, (1, filters, 4, 11)))


@pytest.mark.parametrize(("groups", "reads", "writes"), [(5, 7, 3), (2, 33, 17)])
def test_groups(rng, groups, reads, writes):
    x, w = normal(rng, 1, groups * reads, 3, 3), normal(rng, groups * writes, reads, 3, 3)
    want = [np.sum(w[o] * x[0, reads * (o // writes) :][:reads], dtype=np.float64) for o in range(len(w))]
    check(single("Conv", x, w, group=groups), np.reshape(want, (1, -1, 1, 1)))


@pytest.mark.parametrize(("channels", "multiplier"), [(6, 5), (19, 2), (33, 1)])
def test_depthwise_with_a_multiplier(rng, channels, multiplier):
    x, w = normal(rng, 1, channels, 7, 9), normal(rng, channels * multiplier, 1, 3, 3)
    want = [[np.sum(w[o, 0] * x[0, o // multiplier, ::3, at::3]) for at in (0, 2)] for o in range(len(w))]
    check(single("Conv", x, w, group=channels, strides=[2, 2], dilations=[3, 3]), np.reshape(want, (1, -1, 1, 2)))


@pytest.mark.parametrize(("channels", "kernel"), [(10, 5), (33, 7)])
def test_kernel_larger_than_the_image(rng, channels, kernel):
    x, w = normal(rng, 1, channels, 1, 4), normal(rng, 3, channels, kernel, kernel)
    padded = single("Conv", x, w, pads=[kernel // 2] * 4)
    check(padded, oracle(padded, (1, 3, 1, 4)))
    for engine in engines():
        assert "'conv0'" in refusal(run, single("Conv", x, w).model(), {"x": x}, *engine)


@pytest.mark.parametrize(("channels", "filters"), [(13, 4), (64, 35)])
def test_pointwise_windows_in_the_padding(rng, channels, filters):
    x, w, bias = normal(rng, 2, channels, 4, 4), normal(rng, filters, channels, 1, 1), normal(rng, filters)
    want = np.tile(bias[:, None, None].astype(np.float64), (2, 1, 3, 3))
    want[:, :, 1, 1] += x[:, :, 1, 1] @ w[:, :, 0, 0].T
    check(single("Conv", x, w, bias, strides=[3, 3], pads=[2] * 4), want)


@pytest.mark.parametrize(
    ("channels", "filters", "height", "width"), [(40, 50, 13, 22), (65, 33, 30, 19), (64, 64, 8, 7)]
)
def test_partial_winograd_tiles(rng, channels, filters, height, width):
    x, w = normal(rng, 1, channels, height, width), normal(rng, filters, channels, 3, 3)
    graph = single("Conv", x, w, pads=[0, 1, 1, 0])
    check(graph, oracle(graph, (1, filters, height - 1, width - 1)))


@pytest.mark.parametrize("repeats", [1, 13])
def test_prelu_slopes_by_channel(repeats):
    graph = Graph()
    minus_one = graph.node("Conv", graph.input(np.ones((1, 1, 3, 3), "f")), -np.ones((3 * repeats, 1, 1, 1), "f"))
    graph.output(graph.node("PRelu", minus_one, floats([-2, 0.1, 3] * repeats).reshape(-1, 1, 1)))
    check(graph, np.tile(floats([2, -0.1, -3] * repeats).reshape(1, -1, 1, 1), (3, 3)))


@pytest.mark.parametrize(("channels", "filters"), [(2, 3), (19, 34)])
def test_transposed_with_output_padding(rng, channels, filters):
    x, w, bias = normal(rng, 1, channels, 4, 5), normal(rng, channels, filters, 2, 3), normal(rng, filters)
    window = {"strides": [2, 4], "dilations": [2, 1], "pads": [0, 1, 1, 2], "output_padding": [1, 3]}
    graph = single("ConvTranspose", x, w, bias, **window)
    check(graph, oracle(graph, (1, filters, 9, 19)))
