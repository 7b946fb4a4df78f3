"""Operators that are made of simpler ones, on other shapes and attributes than those of ONNX's node tests."""

import numpy as np
import pytest
from command import inspect, operations, refusal, run
from compare import assert_close, check, onnx_runtime
from graphs import Graph, floats, ints, normal, single


def any_sizes(array):
    """Integers keep their last, which may count axes or coordinates."""
    return [size if array.dtype == np.int64 and i == array.ndim - 1 else None for i, size in enumerate(array.shape)]


def graph_of(operator, arrays, outputs=1, opset=23, **attributes):
    """Every array is an input whose sizes are only known at run time."""
    graph = Graph(opset)
    names = [None if a is None else graph.input(a, f"x{i}", any_sizes(a)) for i, a in enumerate(arrays)]
    wanted = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    for name in filter(None, graph.node(operator, *names, outputs=wanted, **attributes)):
        graph.output(name, name)
    return graph


def assert_as_onnx_runtime(graph):
    assert_close(run(graph.model(), graph.inputs), onnx_runtime(graph.model(), graph.inputs))


def randoms(*shapes):
    rng = np.random.default_rng(0)
    return [np.asarray(normal(rng, *shape)) for shape in shapes]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 5, 4), (2, 3, 7, 4)]),
        ("bqc,bchw->bqhw", [(2, 5, 3), (2, 3, 4, 6)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("ab,ab,ab->a", [(2, 3), (2, 3), (2, 3)]),
        ("...ij, ...jk", [(5, 1, 2, 3), (4, 3, 6)]),
        ("i...j,j->...i", [(2, 3, 4, 5), (5,)]),
        ("iji,jk->ki", [(3, 2, 3), (2, 4)]),
        ("iii", [(3, 3, 3)]),
        ("bA", [(2, 3)]),
        ("ij,kj->k", [(2, 1), (4, 3)]),
        (",i->i", [(), (3,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum_is_numpys(equation, shapes):
    arrays = randoms(*shapes)
    graph = graph_of("Einsum", arrays, equation=equation)
    assert_close(run(graph.model(), graph.inputs), {"y0": floats(np.einsum(equation, *arrays))})


def test_an_einsum_with_a_constant_is_a_layer_that_can_be_quantised():
    x, weights = randoms((2, 5, 64), (4, 16, 64))
    steps = inspect(single("Einsum", x, weights, equation="btd,nhd->btnh").model(), "--bits", 4, "--uniform")["steps"]
    assert [step["bits"] for step in steps if step["op"] == "linear"] == [4]


@pytest.mark.parametrize(
    ("equation", "cause"),
    [("ijk", "does not suit"), ("i1", "letters"), ("ij,jk", "missing"), ("ij->ii", "repeats"), ("ii", "differ")],
)
def test_a_wrong_equation_is_explained(equation, cause):
    assert cause in refusal(inspect, single("Einsum", *randoms((2, 3)), equation=equation).model())


@pytest.mark.parametrize("is_causal", [0, 1])
def test_attention_with_shared_heads_a_past_and_a_mask(is_causal):
    q, k, v, mask, past_k, past_v = randoms(
        (2, 3, 48), (2, 3, 16), (2, 3, 10), (2, 1, 3, 7), (2, 2, 4, 8), (2, 2, 4, 5)
    )
    heads = {"q_num_heads": 6, "kv_num_heads": 2}
    assert_as_onnx_runtime(graph_of("Attention", [q, k, v, mask, past_k, past_v], 3, is_causal=is_causal, **heads))


@pytest.mark.parametrize("cache", ["none", "past", "lengths"])
@pytest.mark.parametrize(
    "attributes",
    [
        {"is_causal": 1},
        {"is_causal": 1, "left_window_size": 1},
        {"left_window_size": 0},
        {"right_window_size": 0},
        {"left_window_size": 2, "right_window_size": 1},
    ],
)
def test_attention_within_windows_and_lengths(cache, attributes):
    """The first rows of the sequence with two keys see none."""
    q, k, v, *past = randoms((2, 2, 4, 8), (2, 2, 7, 8), (2, 2, 7, 8), (2, 2, 3, 8), (2, 2, 3, 8))
    more = {"none": [], "past": [None, *past], "lengths": [None, None, None, ints([6, 2])]}[cache]
    check(graph_of("Attention", [q, k, v, *more], 3 if cache == "past" else 1, opset=25, **attributes))


def test_attention_with_a_window_is_still_one_step():
    q, k, v = randoms((1, 2, 4, 8), (1, 2, 5, 8), (1, 2, 5, 8))
    graph = Graph(25)
    graph.output(graph.node("Attention", *map(graph.input, (q, k, v), "qkv"), left_window_size=1))
    assert "attention" in operations(graph.model())


def test_a_row_that_sees_no_key_gives_zeros():
    mask = np.tril(np.ones((4, 5), bool), -1)
    arrays = [*randoms((1, 2, 4, 8), (1, 2, 5, 8), (1, 2, 5, 8)), mask]
    check(graph_of("Attention", arrays, ["y", "", "", "shares"], qk_matmul_output_mode=3))


@pytest.mark.parametrize(("across", "scales"), [(0, 0), (1, 0), (1, 1)])
def test_mean_variance_norm_before_opset_9(across, scales):
    (x,) = randoms((2, 3, 4, 5))
    check(single("MeanVarianceNormalization", x, opset=8, across_channels=across, normalize_variance=scales))


@pytest.mark.parametrize("interleaved", [0, 1])
def test_a_partial_rotary_embedding(interleaved):
    arrays = [*randoms((2, 3, 24), (9, 3), (9, 3)), ints([[0, 8, 2], [5, 5, 1]])]
    attributes = {"num_heads": 3, "rotary_embedding_dim": 6, "interleaved": interleaved}
    assert_as_onnx_runtime(graph_of("RotaryEmbedding", arrays, **attributes))


@pytest.mark.parametrize(
    ("operator", "shapes", "attributes"),
    [
        ("com.microsoft::BiasGelu", [(2, 3, 8), (8,)], {}),
        ("com.microsoft::FastGelu", [(2, 3, 8), (8,)], {}),
        ("com.microsoft::FastGelu", [(2, 3, 8)], {}),
        ("com.microsoft::QuickGelu", [(2, 3, 8)], {}),
        ("LpPool", [(2, 3, 8, 9)], {"kernel_shape": [3, 2], "strides": [2, 2], "p": 3, "ceil_mode": 1}),
        ("GlobalLpPool", [(2, 3, 4, 5)], {"p": 1}),
        ("LRN", [(2, 7, 3, 4)], {"size": 5, "alpha": 0.5}),
        ("Celu", [(9,)], {"alpha": 0.3}),
        ("Shrink", [(30,)], {"lambd": 0.4, "bias": 1.5}),
        ("Hardmax", [(3, 4, 5)], {"opset": 11}),
    ],
)
def test_with_other_attributes(operator, shapes, attributes):
    assert_as_onnx_runtime(graph_of(operator, randoms(*shapes), **{"opset": 21, **attributes}))


@pytest.mark.parametrize(
    ("kind", "vectors"), [("Layer", 1), ("Layer", 3), ("SimplifiedLayer", 1), ("SimplifiedLayer", 2)]
)
def test_skip_norms_give_their_sums_too(kind, vectors):
    arrays = randoms((2, 3, 16), (2, 3, 16), *[(16,)] * vectors)
    assert_as_onnx_runtime(graph_of(f"com.microsoft::Skip{kind}Normalization", arrays, ["y", "", "", "sum"]))


@pytest.mark.parametrize(("operator", "function"), [("Sinh", np.sinh), ("Cosh", np.cosh), ("Tan", np.tan)])
def test_curves_keep_their_digits_at_both_ends(operator, function):
    x = floats([0, 1e-20, -1e-4, 0.3, -1.5, 20, -89])
    graph = single(operator, x)
    np.testing.assert_allclose(run(graph.model(), graph.inputs)["y"], function(x.astype(np.float64)), rtol=2e-6)


def test_a_label_outside_the_classes_is_an_error():
    graph = graph_of("NegativeLogLikelihoodLoss", [*randoms((2, 3)), ints([1, 3])])
    assert "index 3" in refusal(run, graph.model(), graph.inputs)


def assert_gives(operator, arrays, want, **attributes):
    graph = graph_of(operator, arrays, len(want), **attributes)
    got = list(run(graph.model(), graph.inputs, "--no-fallback").values())
    for mine, wanted in zip(got, want, strict=True):
        assert mine.shape == wanted.shape
        np.testing.assert_allclose(mine, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("axes", [(0,), (-1, 1), (4, 0, 2)])
def test_axes_that_arrive_at_run_time(axes):
    (x,) = randoms((2, 3, 4, 1, 5))
    assert_gives("ReduceSum", [x, ints(axes)], [x.sum(axes)], keepdims=0)
    assert_gives("ReduceMax", [x, ints(axes)], [x.max(axes, keepdims=True)])
    assert_gives("Unsqueeze", [x, ints(axes)], [np.expand_dims(x, axes)])
    assert_gives("Squeeze", [np.expand_dims(x, axes), ints(axes)], [x])
    assert_gives("CumSum", [x, ints(axes[0])], [x.cumsum(axes[0])])


@pytest.mark.parametrize(("axes", "cause"), [((0, 3), "outside"), ((-4, 0), "outside"), ((1, -2), "repeat")])
def test_wrong_axes_are_refused_at_run_time(axes, cause):
    graph = graph_of("ReduceSum", [*randoms((2, 3, 4)), ints(axes)])
    assert cause in refusal(run, graph.model(), graph.inputs)


@pytest.mark.parametrize("count", [0, 1, 40])
def test_top_k_along_a_middle_axis_keeps_the_order_of_equals(count):
    x = floats(np.random.default_rng(0).integers(0, 5, (3, 40, 2)))
    order = np.argsort(-x, 1, kind="stable")[:, :count]
    assert_gives("TopK", [x, ints([count])], [np.take_along_axis(x, order, 1), order], axis=1)


def test_top_k_of_too_many_is_explained():
    graph = graph_of("TopK", [*randoms((2, 3)), ints([4])], 2)
    assert "cannot take" in refusal(run, graph.model(), graph.inputs)


@pytest.mark.parametrize("share", [0, 0.3, 1])
@pytest.mark.parametrize("shape", [(7,), (3, 1, 50), (2, 0)])
def test_non_zero_and_compress(shape, share):
    holds = np.random.default_rng(0).random(shape) < share
    (x,) = randoms((holds.size, 2))
    assert_gives("NonZero", [holds], [np.array(np.nonzero(holds))])
    assert_gives("Compress", [x, holds.ravel()], [x[holds.ravel()]], axis=0)


def test_a_scatter_adds_repeated_rows_and_refuses_one_outside():
    table, updates = randoms((4, 3, 5), (2, 3, 5))
    indices = ints([[[0, 1], [-1, 2], [0, 1]], [[3, -1], [2, 0], [0, 1]]])
    want = table.copy()
    np.add.at(want, (indices[..., 0], indices[..., 1]), updates)
    assert_gives("ScatterND", [table, indices, updates], [want], reduction="add")
    graph = graph_of("ScatterND", [table, indices + 1, updates])
    assert "index 4" in refusal(run, graph.model(), graph.inputs)
