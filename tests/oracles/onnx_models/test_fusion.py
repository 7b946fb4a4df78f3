"""Patterns, as exporters write them, become one step and keep their values."""

import math

import numpy as np
import pytest
from command import operations
from compare import check
from graphs import Graph, floats, ints, normal

CHANNELS = 36


def gelu_gate(g, x):
    return g.node("Add", g.node("Erf", g.node("Div", x, math.sqrt(2))), 1)


def tanh_gate(g, x, cube):
    inner = g.node("Add", x, g.node("Mul", cube, 0.044715))
    return g.node("Add", 1, g.node("Tanh", g.node("Mul", math.sqrt(2 / math.pi), inner)))


def relu6_gate(g, x):
    return g.node("Clip", g.node("Add", x, 3), 0, 6)


ACTIVATIONS = {
    "relu": lambda g, x: g.node("Relu", x),
    "relu6": lambda g, x: g.node("Clip", x, 0, 6),
    "leaky relu": lambda g, x: g.node("LeakyRelu", x, alpha=0.2),
    "prelu with one slope": lambda g, x: g.node("PRelu", x, [0.3]),
    "sigmoid": lambda g, x: g.node("Sigmoid", x),
    "tanh": lambda g, x: g.node("Tanh", x),
    "gelu": lambda g, x: g.node("Gelu", x),
    "gelu, halved last": lambda g, x: g.node("Mul", g.node("Mul", x, gelu_gate(g, x)), 0.5),
    "gelu, x halved": lambda g, x: g.node("Mul", g.node("Mul", x, 0.5), gelu_gate(g, x)),
    "gelu, gate halved": lambda g, x: g.node("Mul", x, g.node("Mul", 0.5, gelu_gate(g, x))),
    "tanh gelu": lambda g, x: g.node("Gelu", x, approximate="tanh"),
    "tanh gelu by Pow": lambda g, x: g.node("Mul", g.node("Mul", x, 0.5), tanh_gate(g, x, g.node("Pow", x, 3))),
    "tanh gelu by Mul": lambda g, x: g.node(
        "Mul", 0.5, g.node("Mul", x, tanh_gate(g, x, g.node("Mul", x, g.node("Mul", x, x))))
    ),
    "silu": lambda g, x: g.node("Mul", x, g.node("Sigmoid", x)),
    "hard swish": lambda g, x: g.node("HardSwish", x),
    "hard swish by HardSigmoid": lambda g, x: g.node("Mul", x, g.node("HardSigmoid", x, alpha=1 / 6)),
    "hard swish by Clip": lambda g, x: g.node("Div", g.node("Mul", x, relu6_gate(g, x)), 6),
    "hard swish, gate divided": lambda g, x: g.node("Mul", x, g.node("Div", relu6_gate(g, x), 6)),
}

# Each kernel family has its own epilogue: the operator, the kernel's side and the groups.
CONVOLUTIONS = {
    "pointwise": ("Conv", 1, 1),
    "3x3": ("Conv", 3, 1),
    "grouped": ("Conv", 5, 3),
    "depthwise": ("Conv", 3, CHANNELS),
    "transposed": ("ConvTranspose", 3, 1),
}


def residual_block(kind):
    """x + batch_norm(conv(x))"""
    rng, graph = np.random.default_rng(0), Graph()
    operator, side, groups = CONVOLUTIONS[kind]
    x = graph.input(normal(rng, 2, CHANNELS, 13, 14))
    w = normal(rng, CHANNELS, CHANNELS // groups, side, side)
    y = graph.node(operator, x, w / math.sqrt(w[0].size), normal(rng, CHANNELS), group=groups, pads=[side // 2] * 4)
    y = graph.node("BatchNormalization", y, *normal(rng, 3, CHANNELS), floats(rng.uniform(0.5, 2, CHANNELS)))
    return graph, graph.node("Add", x, y)


def check_one_step(graph, y):
    check(graph.output(y))
    steps = operations(graph.model())
    assert len(steps) == 1, steps
    return steps[0]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_convolution_takes_batch_norm_residual_and_activation(kind, activation):
    graph, y = residual_block(kind)
    assert "+ residual +" in check_one_step(graph, ACTIVATIONS[activation](graph, y))


@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_convolution_takes_prelu(kind):
    graph, y = residual_block(kind)
    slopes = normal(np.random.default_rng(1), CHANNELS, 1, 1)
    assert check_one_step(graph, graph.node("PRelu", y, slopes)).endswith("prelu")


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_linear_takes_bias_and_activation(activation):
    rng, graph = np.random.default_rng(0), Graph()
    product = graph.node("MatMul", graph.input(normal(rng, 2, 7, 33)), normal(rng, 33, 21) / 4)
    y = ACTIVATIONS[activation](graph, graph.node("Add", normal(rng, 21), product))
    assert check_one_step(graph, y).startswith("linear +")


@pytest.mark.parametrize("shape", [(33,), (33, 5), (2, 3, 33, 5)])
def test_weights_on_the_left_are_a_linear_layer(shape):
    rng, graph = np.random.default_rng(0), Graph()
    check(graph.output(graph.node("MatMul", normal(rng, 21, 33) / 4, graph.input(normal(rng, *shape)))))
    assert operations(graph.model()) == ["linear"]


def test_weights_in_a_batch_of_one_are_a_linear_layer():
    rng, graph = np.random.default_rng(0), Graph()
    check_one_step(graph, graph.node("MatMul", graph.input(normal(rng, 2, 5, 33)), normal(rng, 1, 33, 21) / 4))
    assert operations(graph.model()) == ["linear"]


def test_transposed_weights_that_are_an_input_are_a_linear_layer():
    rng, graph = np.random.default_rng(0), Graph()
    x, w = graph.input(normal(rng, 3, 301)), graph.input(normal(rng, 70, 301) / 16, "w")
    assert check_one_step(graph, graph.node("Gemm", x, w, normal(rng, 70), transB=1)) == "linear"


def root_mean_square(g, x):
    return g.node("Sqrt", g.node("Add", g.node("ReduceMean", g.node("Pow", x, 2), ints([-1])), 1e-5))


DIVISIONS = {
    "Div": lambda g, x, divisor: g.node("Div", x, divisor),
    "Reciprocal": lambda g, x, divisor: g.node("Mul", x, g.node("Reciprocal", divisor)),
    "one over": lambda g, x, divisor: g.node("Mul", x, g.node("Div", 1, divisor)),
}


@pytest.mark.parametrize("division", DIVISIONS)
@pytest.mark.parametrize("norm", ["layer norm", "rms norm"])
def test_norm_taken_apart(norm, division):
    rng, graph = np.random.default_rng(0), Graph()
    x = graph.input(normal(rng, 2, 5, 37) + 1, shape=["batch", "length", 37])
    if norm == "layer norm":
        x = graph.node("Sub", x, graph.node("ReduceMean", x, ints([-1])))
    y = graph.node("Mul", normal(rng, 37), DIVISIONS[division](graph, x, root_mean_square(graph, x)))
    if norm == "layer norm":
        y = graph.node("Add", y, normal(rng, 37))
    assert check_one_step(graph, y) == norm
