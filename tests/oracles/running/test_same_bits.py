"""Neither the thread count nor the batch changes a result."""

import numpy as np
import pytest
from command import instruction_sets, run
from graphs import Graph, ints, normal


def network():
    """One layer of each kernel family."""
    rng, graph = np.random.default_rng(0), Graph()
    x = graph.input(normal(rng, 5, 3, 29, 31), shape=["batch", 3, 29, 31])
    x = graph.node("Conv", x, normal(rng, 48, 3, 5, 5) / 8, strides=[2, 2], pads=[2] * 4)
    x = graph.node("Gelu", graph.node("Conv", x, normal(rng, 48, 48, 3, 3) / 20, pads=[1] * 4))
    x = graph.node("Conv", x, normal(rng, 48, 1, 3, 3), group=48)
    x = graph.node("AveragePool", graph.node("Conv", x, normal(rng, 70, 48, 1, 1) / 7), kernel_shape=[2, 2])
    x = graph.node("LayerNormalization", graph.node("Reshape", x, ints([0, 70, -1])), normal(rng, 156))
    scores = graph.node(
        "Softmax", graph.node("Div", graph.node("MatMul", x, graph.node("Transpose", x, perm=[0, 2, 1])), 99)
    )
    x = graph.node("ReduceMean", graph.node("MatMul", scores, x), ints([1]), keepdims=0)
    return graph.output(graph.node("MatMul", x, normal(rng, 156, 301)))


@pytest.mark.parametrize(
    "options", ["", "--bits 4 --uniform", "--bits 3 --uniform --precision high", "--bits 8 --symmetric"]
)
def test_same_bits(options):
    graph = network()
    for isa in instruction_sets():

        def bits(items, threads, isa=isa):
            inputs = {"x": graph.inputs["x"][items]}
            y = run(graph.model(), inputs, "--threads", threads, *isa, *options.split())["y"]
            assert np.isfinite(y).all()
            return y.view(np.uint32)

        want = bits(slice(5), 1)
        for items, threads in [(slice(5), 2), (slice(5), 7), (slice(3, 4), 1), (slice(4, 5), 4), (slice(1, 3), 3)]:
            np.testing.assert_array_equal(bits(items, threads), want[items], err_msg=f"{isa} {items} {threads}")
