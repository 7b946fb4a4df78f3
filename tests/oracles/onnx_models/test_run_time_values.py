"""Branches and sizes that depend on the inputs' values."""

import numpy as np
import pytest
from command import refusal, run
from compare import check
from graphs import Graph, floats, ints, normal


def image():
    return normal(np.random.default_rng(0), 2, 3, 4, 5)


def branch(name, build):
    graph = Graph(prefix=name)
    return graph.output(build(graph), f"{name}_y").proto()


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_nested_ifs_with_results_of_different_sizes(outer, inner):
    graph, w = Graph(), normal(np.random.default_rng(1), 7, 3, 3, 3)
    x = graph.node("Relu", graph.input(image(), shape=["batch", 3, 4, 5]))
    graph.input(np.array(outer), "outer")
    graph.input(np.array(inner), "inner")
    leaves = {
        "then_branch": branch("convolve", lambda g: g.node("Conv", x, w)),
        "else_branch": branch("double", lambda g: g.node("Concat", x, "x", axis=1)),
    }
    nested = branch("nested", lambda g: g.node("If", "inner", **leaves))
    y = graph.node("If", "outer", then_branch=nested, else_branch=branch("keep", lambda g: g.node("Identity", x)))
    check(graph.output(graph.node("Tanh", y)))


@pytest.mark.parametrize("sign", [-1, 1])
def test_if_on_a_computed_condition(sign):
    graph = Graph()
    x = graph.input(sign * image())
    condition = graph.node("Greater", graph.node("ReduceSum", x, keepdims=0), 0)
    exp, negate = branch("a", lambda g: g.node("Exp", x)), branch("b", lambda g: g.node("Neg", x))
    check(graph.output(graph.node("Add", graph.node("If", condition, then_branch=exp, else_branch=negate), x)))


def reshape(sizes):
    graph = Graph()
    return graph.output(
        graph.node("Softmax", graph.node("Reshape", graph.input(image()), graph.input(ints(sizes), "to")))
    )


@pytest.mark.parametrize("sizes", [[6, 4, 5], [-1, 2, 10], [0, -1, 3], [0, 0, 20], [1, 1, -1]])
def test_reshape(sizes):
    check(reshape(sizes))


@pytest.mark.parametrize("sizes", [[7, 4, 5], [-1, -1, 5], [-1, 7, 1], [-2, 6, 10], [2**62, 4, 4]])
def test_impossible_reshape_names_the_node(sizes):
    graph = reshape(sizes)
    assert "reshape0" in refusal(run, graph.model(), graph.inputs)


def sliced(triple):
    graph = Graph()
    start, end, step = (graph.input(ints([v]), name) for v, name in zip(triple, ("start", "end", "step"), strict=True))
    return graph.output(graph.node("Exp", graph.node("Slice", graph.input(image()), start, end, ints([3]), step)))


@pytest.mark.parametrize("triple", [(1, 4, 1), (-1, -100, -2), (3, 1, 1), (-100, 2**63 - 1, 3), (100, -(2**63), -1)])
def test_slice(triple):
    check(sliced(triple))


def arange(triple, dtype):
    graph = Graph()
    names = [graph.input(np.array(v, dtype), name) for v, name in zip(triple, ("start", "end", "step"), strict=True)]
    return graph.output(graph.node("Range", *names), dtype=dtype)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32])
@pytest.mark.parametrize("triple", [(0, 7, 1), (10, -3, -4), (5, 5, 1), (5, 0, 2)])
def test_range(triple, dtype):
    check(arange(triple, dtype))


@pytest.mark.parametrize("graph", [arange((0, 7, 0), np.int64), arange((0, 7, 0), np.float32), sliced((0, 3, 0))])
def test_a_step_of_zero_names_the_node(graph):
    assert f"'{graph.model().graph.node[0].name}': its step" in refusal(run, graph.model(), graph.inputs)


@pytest.mark.parametrize("overrides", [False, True])
def test_an_input_overrides_its_initializer(overrides):
    graph, stored, given = Graph(), floats([[1, 2], [3, 4]]), floats([[0, 1], [1, 0]])
    graph.constant(stored, graph.input(given, "w"))
    graph.output(graph.node("MatMul", graph.input(floats([[1, 10]])), "w"))
    if not overrides:
        del graph.inputs["w"]
    check(graph, [[10, 1]] if overrides else [[31, 42]])
