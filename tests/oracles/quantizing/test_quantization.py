"""--bits on every kind of layer."""

import itertools
import math

import numpy as np
import pytest
from command import REFERENCE, WIDTHS, engines, inspect, instruction_sets, run
from compare import assert_close, onnx_runtime, rms_error
from graphs import normal, single

# The operator, the shapes of x and of the weights, and the attributes.
LAYERS = {
    "linear": ("Gemm", (9, 200), (45, 200), {"transB": 1}),
    "one row": ("Gemm", (1, 333), (150, 333), {"transB": 1}),
    "pointwise": ("Conv", (2, 96, 5, 5), (40, 96, 1, 1), {}),
    "3x3": ("Conv", (1, 40, 9, 10), (35, 40, 3, 3), {"pads": [1, 0, 2, 1]}),
    "strided": ("Conv", (2, 67, 9, 9), (17, 67, 3, 2), {"strides": [2, 3], "dilations": [2, 1], "pads": [1] * 4}),
    "few channels": ("Conv", (1, 3, 15, 15), (24, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
    "grouped": ("Conv", (1, 63, 6, 6), (33, 21, 3, 3), {"group": 3, "pads": [1] * 4}),
    "depthwise": ("Conv", (1, 37, 8, 8), (37, 1, 5, 5), {"group": 37, "pads": [2] * 4}),
    "multiplier": ("Conv", (1, 13, 8, 8), (39, 1, 3, 3), {"group": 13}),
    "1-D": ("Conv", (2, 33, 30), (20, 33, 5), {"pads": [2, 2]}),
    "3-D": ("Conv", (1, 18, 4, 4, 4), (19, 18, 2, 3, 2), {"pads": [1] * 6}),
    "transposed": ("ConvTranspose", (1, 48, 4, 5), (48, 48, 4, 4), {"strides": [2, 2], "pads": [1] * 4}),
}
SCHEMES = {
    "default": (),
    "symmetric": ("--symmetric",),
    "group 16": ("--group", 16),
    "group 48": ("--group", 48),
    "group 128 symmetric": ("--group", 128, "--symmetric"),
    "per channel": ("--group", "channel"),
}
# Twice the noise of rounding normal activations to int8.
INT8_TOLERANCE = 0.014


def layer(kind):
    operator, x_shape, w_shape, attributes = LAYERS[kind]
    rng = np.random.default_rng(0)
    return single(operator, normal(rng, *x_shape), normal(rng, *w_shape), **attributes)


def layers_and_schemes():
    for i, kind in enumerate(LAYERS):
        for j, scheme in enumerate(SCHEMES):
            is_quick = j in (0, 1 + i % (len(SCHEMES) - 1))
            yield pytest.param(kind, scheme, marks=[] if is_quick else [pytest.mark.slow])


@pytest.mark.parametrize(("kind", "scheme"), list(layers_and_schemes()))
def test_every_width(kind, scheme):
    graph, errors = layer(kind), []
    model = graph.model()
    exact = onnx_runtime(model, graph.inputs)["y"]
    for bits in WIDTHS:
        options = ("--bits", bits, "--uniform", *SCHEMES[scheme])
        want = run(model, graph.inputs, *options, *REFERENCE)
        errors.append(rms_error(want["y"], exact))
        # Even steps over four deviations each way leave an error of step / sqrt(12).
        assert errors[-1] < 8 / 2**bits / math.sqrt(12), bits
        for isa in instruction_sets():
            assert_close(run(model, graph.inputs, *options, *isa, "--precision", "high"), want, context=(bits, isa))
            assert rms_error(run(model, graph.inputs, *options, *isa)["y"], want["y"]) < INT8_TOLERANCE, (bits, isa)
    assert all(fewer > 1.4 * more > 0 for fewer, more in itertools.pairwise(errors)), errors


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("symmetric", [False, True])
def test_weight_bytes(kind, symmetric):
    model, (rows, channels, *kernel) = layer(kind).model(), LAYERS[kind][2]
    count = rows * channels * math.prod(kernel)
    groups = rows if channels < 16 else rows * math.prod(kernel) * math.ceil(channels / 32)
    assert inspect(model)["weight_bytes"] == 4 * count
    for bits in WIDTHS:
        report = inspect(model, "--bits", bits, "--uniform", "--group", 32, *["--symmetric"] * symmetric)
        assert [step["bits"] for step in report["steps"] if step["bits"]] == [bits]
        # A group has an fp16 scale, and an fp16 offset unless it is symmetric. A row may have an fp32 factor.
        least = math.ceil(count * bits / 8) + groups * (2 if symmetric else 4)
        # A transposed layer has its rows once for each position within a stride.
        factors = rows * (4 if kind == "transposed" else 1)
        assert report["weight_bytes"] in (least, least + 4 * factors)


def test_small_layers_get_more_bits():
    assert inspect(layer("linear").model(), "--bits", 2)["steps"][0]["bits"] == 8


@pytest.mark.parametrize("bits", WIDTHS)
@pytest.mark.parametrize("scheme", ["default", "symmetric"])
def test_extreme_groups(bits, scheme):
    noisy = 1 + normal(np.random.default_rng(0), 64) / 100
    half_zero = np.repeat([0, 1], 32)
    w = np.array(
        [0 * noisy, [0.37] * 64, [-5] * 64, 1e-9 * noisy, 1e6 * noisy, -1e6 * half_zero, 1e-9 * half_zero], "f"
    )
    graph = single("Gemm", np.eye(64, dtype="f"), w, transB=1)
    for engine in engines():
        options = ("--bits", bits, "--uniform", "--group", 32, *SCHEMES[scheme], *engine)
        np.testing.assert_allclose(run(graph.model(), graph.inputs, *options)["y"].T, w, rtol=0.05, atol=0)
