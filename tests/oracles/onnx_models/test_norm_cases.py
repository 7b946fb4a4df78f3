"""The norms' statistics and gradients, against float64 and PyTorch."""

import numpy as np
import pytest
from command import engines, inspect, instruction_sets, operations, refusal, run
from compare import FP16_TOLERANCE, FP32_TOLERANCE, assert_close, check
from graphs import BFLOAT16, Graph, floats, normal, single

GRADIENTS = ["dx", "dscale", "dbias"]
# A result is wrong by at most one step of its type.
TYPES = {
    "float32": (np.float32, FP32_TOLERANCE),
    "float16": (np.float16, FP16_TOLERANCE),
    "bfloat16": (BFLOAT16, 2.0**-7),
}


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


def in_float64(dy, x, scale, bias=0, *, rms=False):
    """Normalises over the scale's axes."""
    dy, x, scale, bias = (np.asarray(value).astype(np.float64) for value in (dy, x, scale, bias))
    leading, inner = tuple(range(x.ndim - scale.ndim)), tuple(range(-scale.ndim, 0))

    def mean(values):
        return values.mean(inner, keepdims=True)

    centred = x if rms else x - mean(x)
    inverse = 1 / np.sqrt(mean(centred**2) + 1e-5)
    unit, scaled = centred * inverse, dy * scale
    dx = inverse * (scaled - (0 if rms else mean(scaled)) - unit * mean(scaled * unit))
    return {"y": unit * scale + bias, "dx": dx, "dscale": (dy * unit).sum(leading), "dbias": dy.sum(leading)}


def training_values(shape, axis, dtype, *, rms):
    rng = np.random.default_rng(0)
    values = {"dy": normal(rng, *shape), "x": normal(rng, *shape) + 5, "scale": normal(rng, *shape[axis:])}
    if not rms:
        values["bias"] = normal(rng, *shape[axis:])
    return {name: value.astype(dtype) for name, value in values.items()}


def training(values, axis, gradients):
    """A forward pass, then a backward one from its statistics. Without a bias it is an RMS norm."""
    graph, dtype = Graph(), values["x"].dtype
    dy, x, *parameters = (graph.input(value, name) for name, value in values.items())
    norm, saved = ("", ["mean", "inverse"]) if "bias" in values else ("Simplified", ["inverse"])
    graph.node(f"{norm}LayerNormalization", x, *parameters, outputs=["y", *saved], axis=axis)
    graph.node(f"com.microsoft::{norm}LayerNormalizationGrad", dy, x, "scale", *saved, outputs=gradients, axis=axis)
    for name in filter(None, ["y", *gradients]):
        graph.output(name, name, dtype)
    if dtype == BFLOAT16:  # An npz file cannot hold it.
        graph.inputs = {name: floats(value) for name, value in values.items()}
    return graph


@pytest.mark.parametrize("repeats", [1, 11, 1000])
def test_large_mean(repeats):
    check(layer_norm(floats([[50001, 50002, 50003] * repeats])), [[-1.2247, 0, 1.2247] * repeats])


@pytest.mark.parametrize("shape", [(1, 100), (4, 1), (3, 4099)])
def test_constant_rows(shape):
    graph, bias, outputs = Graph(), normal(np.random.default_rng(0), shape[1]), ["y", "mean", "inv_std_dev"]
    x = graph.input(np.full(shape, 4321, "f"))
    for name in graph.node("LayerNormalization", x, np.ones_like(bias), bias, outputs=outputs):
        graph.output(name, name)
    column = np.ones((shape[0], 1))
    check(graph, {"y": column * bias, "mean": column * 4321, "inv_std_dev": column * 316.23})


@pytest.mark.parametrize("operator", ["LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"])
@pytest.mark.parametrize("repeats", [1, 37])
def test_variance_beyond_fp16(operator, repeats):
    x = np.array([[-600, 600] * repeats], np.float16)
    check(single(operator, x, np.ones(2 * repeats, "e"), opset=23), [[-1, 1] * repeats], tolerance=FP16_TOLERANCE)


@pytest.mark.parametrize("shape", [(1, 300_007), (5, 4097), (3, 15)])
def test_long_rows(shape):
    x = normal(np.random.default_rng(0), *shape) + 3
    mean, inverse = statistics(x)
    for engine in engines():
        assert np.abs(run(layer_norm(x).model(), {"x": x}, *engine)["y"] - (x - mean) * inverse).max() < 1e-5


def test_gradient_by_hand():
    want = {"dx": [[0.2041, -0.4082, 0.2041]], "dscale": [-1.2247, 0, 0], "dbias": [1, 0, 0]}
    # The expected values have four decimals.
    check(gradient([[1, 0, 0]], floats([[0, 1, 2]]), [1, 1, 1]), want, tolerance=1e-4 / 0.4082)


@pytest.mark.parametrize("shape", [(2, 9, 130), (50021, 10), (1, 4099)])
def test_gradient(shape):
    rng = np.random.default_rng(0)
    dy, x, scale = normal(rng, *shape).astype(np.float64), normal(rng, *shape) + 5, normal(rng, shape[-1])
    want = in_float64(dy, x, scale)
    check(gradient(dy, x, scale), {name: want[name] for name in GRADIENTS})


@pytest.mark.parametrize("axis", [0, 1, -2, -1])
def test_norm_over_several_axes(axis):
    rng = np.random.default_rng(0)
    x = normal(rng, 2, 3, 5, 7)
    check(single("LayerNormalization", x, *normal(rng, 2, *x.shape[axis:]), axis=axis, epsilon=0.1))


@pytest.mark.parametrize("rms", [False, True])
@pytest.mark.parametrize(
    ("kind", "axis"), [("float32", 0), ("float32", -2), ("float16", 1), ("float16", -1), ("bfloat16", 2)]
)
def test_forward_then_backward(kind, axis, rms):
    dtype, tolerance = TYPES[kind]
    values, gradients = training_values((2, 67, 5, 7), axis, dtype, rms=rms), GRADIENTS[: 2 if rms else 3]
    want = in_float64(**values, rms=rms)
    check(training(values, axis, gradients), {name: want[name] for name in ["y", *gradients]}, tolerance=tolerance)


@pytest.mark.parametrize("gradients", [["dx"], ["dx", "", "dbias"], ["", "dscale"], ["", "", "dbias"]])
def test_gradients_may_be_left_out(gradients):
    values = training_values((150, 33), -1, np.float32, rms=False)
    want = in_float64(**values)
    check(training(values, -1, gradients), {name: want[name] for name in ["y", *gradients] if name})


@pytest.mark.parametrize("shape", [(0, 5), (3, 0, 5), (4, 0)])
def test_gradient_of_an_empty_input(shape):
    want = {"y": np.zeros(shape), "dx": np.zeros(shape), "dscale": np.zeros(shape[-1]), "dbias": np.zeros(shape[-1])}
    check(training(training_values(shape, -1, np.float32, rms=False), -1, GRADIENTS), want)


def test_sixteen_bit_rows_are_not_widened_apart():
    model = training(training_values((512, 64), -1, np.float16, rms=False), -1, GRADIENTS).model()
    assert [op for op in operations(model) if op != "cast"] == ["layer norm", "layer norm gradient"]
    assert inspect(model)["arena_bytes"] < 512 * 64


def test_fp16_rows_with_an_fp32_scale_give_fp32():
    values = training_values((9, 40), -1, np.float32, rms=True)
    values["x"] = values["x"].astype(np.float16)
    graph, want = Graph(23), in_float64(**values, rms=True)
    dy, x, scale = (graph.input(value, name) for name, value in values.items())
    graph.node("SimplifiedLayerNormalization", x, scale, outputs=["y", "inverse"])
    graph.node("com.microsoft::SimplifiedLayerNormalizationGrad", dy, x, scale, "inverse", outputs=["", "dscale"])
    check(graph.output("y").output("dscale", "dscale"), {"y": want["y"], "dscale": want["dscale"]})


@pytest.mark.parametrize(("dy", "scale"), [((6, 4), (6,)), ((24,), (6,)), ((4, 6), (5,))])
def test_gradient_of_mismatched_shapes_is_refused(dy, scale):
    graph = gradient(np.ones(dy), np.ones((4, 6)), np.ones(scale))
    assert "LayerNormalizationGrad" in refusal(run, graph.model(), graph.inputs)


@pytest.mark.torch
@pytest.mark.parametrize("rms", [False, True])
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("shape", "axis"), [((512, 4096), -1), ((20000, 64), -1), ((3, 50, 9, 11), 2)])
def test_gradients_match_autograd_at_any_thread_count(shape, axis, kind, rms):
    import torch

    dtype, tolerance = TYPES[kind]
    values, gradients = training_values(shape, axis, dtype, rms=rms), GRADIENTS[: 2 if rms else 3]
    # In fp32, since PyTorch's 16-bit kernels round their statistics and partial sums.
    dy, x, *parameters = (torch.tensor(floats(value), requires_grad=True) for value in values.values())
    norm = torch.nn.functional.rms_norm if rms else torch.nn.functional.layer_norm
    y = norm(x, shape[axis:], *parameters, eps=1e-5)
    results = [y, *torch.autograd.grad(y, [x, *parameters], dy)]
    want = {name: result.detach().numpy() for name, result in zip(["y", *gradients], results, strict=True)}
    graph = training(values, axis, gradients)
    for isa in instruction_sets():
        alone, shared = (run(graph.model(), graph.inputs, *isa, "--threads", threads) for threads in (1, 3))
        assert_close(alone, want, tolerance, isa)
        assert all(alone[name].tobytes() == shared[name].tobytes() for name in want)
