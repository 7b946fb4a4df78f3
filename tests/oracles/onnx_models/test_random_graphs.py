"""Seeded random graphs against ONNX Runtime, to catch rewrites and layout changes that go wrong together."""

import numpy as np
import pytest
from command import NO_REWRITES, operations, run
from compare import assert_close, check, onnx_runtime
from graphs import Graph, floats, ints, normal

# Each of these adds to the graph, given a value x with four axes and its shape.


def convolve(g, rng, x, shape):
    side, groups = int(rng.choice([1, 3])), int(rng.choice([1, 1, shape[1]]))
    filters = groups if groups > 1 else int(rng.choice([shape[1], rng.integers(1, 12)]))
    w = normal(rng, filters, shape[1] // groups, side, side) / (2 * side)
    return g.node("Conv", x, w, normal(rng, filters), group=groups, pads=[side // 2] * 4)


def multiply_by_matrix(g, rng, x, shape):
    return g.node("MatMul", x, normal(rng, shape[3], rng.choice([shape[3], 5])) / 2)


def multiply_by_itself(g, rng, x, _):
    transposed = g.node("Tanh", g.node("Transpose", x, perm=[0, 1, 3, 2]))
    return g.node("MatMul", *rng.permutation([x, transposed]).tolist())


def combine_with_constant(g, rng, x, shape):
    constant = normal(rng, *[size if rng.random() < 0.35 else 1 for size in shape][rng.integers(4) :])
    operands = [x, constant][:: rng.choice([1, -1])]
    return g.node(str(rng.choice(["Add", "Sub", "Mul", "Max"])), *operands)


def activate(g, rng, x, _):
    return g.node(str(rng.choice(["Relu", "Tanh", "Neg", "HardSwish", "Gelu"])), x)


def transpose(g, rng, x, _):
    orders = [[0, 2, 3, 1], [0, 3, 1, 2], rng.permutation(4).tolist()]
    return g.node("Transpose", x, perm=orders[rng.integers(3)])


def reshape(g, rng, x, _):
    return g.node("Reshape", x, ints([[0, 0, -1, 1], [0, -1, 1, 1], [0, 1, 0, -1], [1, -1, 0, 0]][rng.integers(4)]))


def reduce(g, rng, x, _):
    axes = rng.permutation(4)[: rng.integers(1, 3)]
    reduced = g.node(str(rng.choice(["ReduceMean", "ReduceMax"])), x, axes, keepdims=0)
    return g.node("Unsqueeze", reduced, axes if rng.random() < 0.7 else rng.permutation(4)[: len(axes)])


def normalise(g, rng, x, shape):
    if rng.random() < 0.5:
        return g.node("Softmax", x, axis=int(rng.integers(4)))
    return g.node("LayerNormalization", x, normal(rng, shape[3]), epsilon=0.1)


def batch_norm(g, rng, x, shape):
    return g.node("BatchNormalization", x, *normal(rng, 3, shape[1]), floats(rng.uniform(1, 2, shape[1])))


def pad(g, rng, x, _):
    amounts = rng.integers(2, size=8) * ([0, 0, 1, 1] * 2 if rng.random() < 0.7 else 1)
    return g.node("Pad", x, amounts, float(rng.choice([0, 0, 1])), mode=str(rng.choice(["constant", "edge"])))


def pick(g, rng, x, shape):
    axis = int(rng.integers(4))
    if rng.random() < 0.3:
        return g.node("Gather", x, rng.integers(-shape[axis], shape[axis], 3), axis=axis)
    step = int(rng.choice([1, 2, -1]))
    return g.node("Slice", x, ints([rng.integers(shape[axis])]), ints([999 * step]), ints([axis]), ints([step]))


def pool(g, rng, x, _):
    return g.node(str(rng.choice(["MaxPool", "AveragePool"])), x, kernel_shape=[3, 3], pads=[1] * 4)


STEPS = [
    *[convolve, combine_with_constant, activate, transpose] * 2,
    *[multiply_by_matrix, multiply_by_itself, reshape, reduce, normalise, batch_norm, pad, pick, pool],
]


def shape_of(graph, value):
    model = graph.model()
    model.graph.output.add(name=value)
    return onnx_runtime(model, graph.inputs)[value].shape


def random_graph(seed):
    rng, graph = np.random.default_rng(seed), Graph()
    # Equal sizes hide a mix-up of axes from shape checks.
    shape = (4, 4, 4, 4) if seed % 3 == 0 else tuple(rng.integers(1, 8, 4).tolist())
    x = graph.input(normal(rng, *shape), shape=["n", shape[1], "h", "w"] if seed % 2 else None)
    shapes = {x: shape}
    for _ in range(14):
        x = list(shapes)[-1] if rng.random() < 0.8 else str(rng.choice(list(shapes)))
        partners = [name for name in shapes if name != x and shapes[name] == shapes[x]]
        if partners and rng.random() < 0.3:
            partner = str(rng.choice(partners))
            joins = rng.random() < 0.3
            y = graph.node("Concat", x, partner, axis=int(rng.integers(4))) if joins else graph.node("Add", x, partner)
        else:
            y = STEPS[rng.integers(len(STEPS))](graph, rng, x, shapes[x])
        if max(shape := shape_of(graph, y)) <= 200:
            shapes[y] = shape
    for index, name in enumerate([list(shapes)[-1], *rng.choice(list(shapes), 2).tolist()]):
        graph.output(name, f"y{index}")
    return graph


@pytest.mark.parametrize("seed", [s if s < 60 else pytest.param(s, marks=pytest.mark.slow) for s in range(500)])
def test_random_graph(seed):
    graph = random_graph(seed)
    want = onnx_runtime(graph.model(), graph.inputs)
    check(graph, want)
    assert_close(run(graph.model(), graph.inputs, env=NO_REWRITES), want)


def test_rewrites_can_be_turned_off(monkeypatch):
    graph = Graph()
    model = graph.output(graph.node("Relu", graph.node("MatMul", graph.input(floats([[1]])), [[2]]))).model()
    assert len(operations(model)) == 1
    monkeypatch.setenv("NYBBLE_REWRITES", "off")
    assert len(operations(model)) == 2
