"""Graphs that look like a fusion but are not one."""

import numpy as np
import pytest
from compare import check
from graphs import Graph, floats, ints, line, normal

pytestmark = pytest.mark.parametrize("channels", [1, 19])


def signal(values, channels):
    return np.tile(line(values), (1, channels, 1))


def copying_conv(graph, x):
    return graph.node(
        "Conv", graph.input(x), np.eye(x.shape[1], dtype="f").reshape(x.shape[1], -1, *[1] * (x.ndim - 2))
    )


@pytest.mark.parametrize(
    ("pool", "x", "y"), [("AveragePool", [4, 8], [2, 6]), ("MaxPool", [-5, -7], [0, -5])], ids=["r1", "r2"]
)
def test_pad_before_a_pool_counts(channels, pool, x, y):
    graph = Graph()
    padded = graph.node("Pad", graph.input(signal(x, channels)), ints([0, 0, 1, 0, 0, 0]))
    check(graph.output(graph.node(pool, padded, kernel_shape=[2])), signal(y, channels))


@pytest.mark.parametrize(
    ("mode", "fill", "y"),
    [
        ("reflect", None, [11, 10, 9]),
        ("edge", None, [8, 10, 12]),
        ("constant", 1, [8, 8, 8]),
        ("constant", 0, [6, 6, 6]),
    ],
)
def test_pad_before_a_convolution(channels, mode, fill, y):
    graph = Graph()
    padded = graph.node("Pad", graph.input(signal([1, 2, 3], channels)), ints([0, 0, 2, 0, 0, 2]), fill, mode=mode)
    check(graph.output(graph.node("Conv", padded, np.ones((channels, 1, 5), "f"), group=channels)), signal(y, channels))


def test_an_output_is_not_fused_away(channels):
    graph = Graph()
    c = copying_conv(graph, signal([-3, 2], channels))
    graph.output(c, "c").output(graph.node("Relu", c))
    check(graph, {"c": signal([-3, 2], channels), "y": signal([0, 2], channels)})


def test_a_value_with_two_uses(channels):
    graph = Graph()
    c = copying_conv(graph, signal([-3, 2], channels))
    check(graph.output(graph.node("Add", c, graph.node("Relu", c))), signal([-3, 4], channels))


@pytest.mark.parametrize(("operator", "function"), [("Add", np.add), ("Mul", np.multiply), ("Sub", np.subtract)])
@pytest.mark.parametrize("trailing_ones", [0, 1, 2, 3])
def test_only_a_channel_constant_is_a_bias(channels, operator, function, trailing_ones):
    rng, graph, side = np.random.default_rng(0), Graph(), channels + 4
    x, constant = normal(rng, 1, side, side, side), normal(rng, side, *[1] * trailing_ones)
    check(graph.output(graph.node(operator, constant, copying_conv(graph, x))), function(constant, x))


def test_batch_norm_scales_the_bias(channels):
    graph = Graph()
    c = graph.node("Conv", graph.input(signal([0, 0], channels)), np.ones((channels, channels, 1), "f"), [2] * channels)
    statistics = [floats([value] * channels) for value in (3, 1, 0, 1)]
    check(graph.output(graph.node("BatchNormalization", c, *statistics, epsilon=0.0)), signal([7, 7], channels))
