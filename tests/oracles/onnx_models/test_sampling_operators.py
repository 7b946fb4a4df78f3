"""Operators of detectors and signal models, on other shapes and values than ONNX's node tests have."""

import os

import numpy as np
import pytest
from command import engines, refusal, run
from compare import check, relative_error
from graphs import Graph, floats, ints, normal, single


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligns", [0, 1])
def test_grid_sample(rng, mode, padding, aligns):
    graph = Graph()
    operands = (graph.input(normal(rng, 2, 3, 5, 7)), graph.input(normal(rng, 2, 4, 9, 2) * 2, "grid"))
    check(graph.output(graph.node("GridSample", *operands, mode=mode, padding_mode=padding, align_corners=aligns)))


@pytest.mark.parametrize(
    "attributes", [{}, {"sampling_ratio": 2, "mode": "max"}, {"coordinate_transformation_mode": "output_half_pixel"}]
)
@pytest.mark.parametrize("count", [0, 4])
def test_roi_align(rng, attributes, count):
    graph, boxes = Graph(), floats([[0, 0, 25, 17], [-6, 3, 9, 30], [4, 4, 4, 4], [3.5, 1.25, 8, 6]])[:count]
    operands = (
        graph.input(normal(rng, 2, 3, 9, 13)),
        graph.input(boxes, "boxes"),
        graph.input(ints([1, 0, 0, 1])[:count], "images"),
    )
    check(
        graph.output(
            graph.node("RoiAlign", *operands, output_height=2, output_width=3, spatial_scale=0.5, **attributes)
        )
    )


def test_deformable_convolution(rng):
    graph = Graph()
    operands = (
        graph.input(normal(rng, 2, 8, 7, 6)),
        normal(rng, 6, 4, 3, 2),
        graph.input(normal(rng, 2, 48, 4, 5), "offsets"),
    )
    more = (normal(rng, 6), graph.input(normal(rng, 2, 24, 4, 5), "mask"))
    check(
        graph.output(
            graph.node(
                "DeformConv",
                *operands,
                *more,
                group=2,
                offset_group=4,
                strides=[2, 1],
                dilations=[1, 2],
                pads=[1, 0, 1, 1],
            )
        )
    )


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("sizes", [[2, 3, 4, 3], [2, 3, 20, 5]])
def test_resize_with_antialias(rng, mode, sizes):
    check(
        single("Resize", normal(rng, 2, 3, 13, 17), None, None, ints(sizes), mode=mode, antialias=1, exclude_outside=1)
    )


def test_resize_rounds_blended_integers():
    check(
        single("Resize", np.uint8([[[0, 255]]]), None, None, ints([1, 1, 4]), mode="linear"),
        np.uint8([[[0, 64, 191, 255]]]),
        tolerance=0,
    )


@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [1, 0, 1, 1], "strides": [2, 1]},
        {"dilations": [2, 2], "ceil_mode": 1, "strides": [2, 3]},
        {"storage_order": 1},
    ],
)
def test_max_pool_indices(rng, attributes):
    graph = Graph()
    graph.node(
        "MaxPool",
        graph.input(floats(rng.integers(-9, -5, (2, 3, 8, 7)))),
        kernel_shape=[3, 2],
        outputs=["y", "at"],
        **attributes,
    )
    check(graph.output("y").output("at", "at", np.int64), tolerance=0)


def test_unpooling_restores_places(rng):
    graph, window = Graph(), {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled = graph.node("MaxPool", graph.input(normal(rng, 2, 3, 5, 7)), outputs=["largest", "at"], **window)
    check(graph.output(graph.node("MaxUnpool", *pooled, ints([2, 3, 5, 7]), **window)))


def test_col2im(rng):
    check(
        single(
            "Col2Im",
            normal(rng, 2, 18, 20),
            ints([7, 6]),
            ints([3, 2]),
            strides=[2, 1],
            dilations=[1, 2],
            pads=[1, 0, 1, 1],
        )
    )


@pytest.mark.parametrize(("most", "least_score"), [(3, 0.2), (2**62, 0.0), (5, 2.0), (0, 0.0)])
@pytest.mark.parametrize("is_centred", [0, 1])
def test_non_max_suppression(rng, most, least_score, is_centred):
    graph = Graph()
    given = (graph.input(floats(rng.random((2, 60, 4)))), graph.input(floats(rng.random((2, 3, 60))), "scores"))
    kept = graph.node(
        "NonMaxSuppression", *given, ints([most]), floats([0.3]), floats([least_score]), center_point_box=is_centred
    )
    check(graph.output(kept, dtype=np.int64), tolerance=0)


@pytest.mark.parametrize("attributes", [{}, {"sorted": 0}, {"axis": 1}, {"axis": -2, "sorted": 0}])
def test_unique(rng, attributes):
    graph = Graph()
    for name in graph.node(
        "Unique", graph.input(rng.integers(-1, 1, (2, 30, 2))), outputs=["y", "first", "kind", "count"], **attributes
    ):
        graph.output(name, name, np.int64)
    check(graph, tolerance=0)


def test_determinants(rng):
    x = normal(rng, 2, 3, 6, 6)
    x[0, 0], x[0, 1, 2], x[1, 0] = np.eye(6)[::-1], 0, np.eye(6)[[1, 2, 0, 3, 4, 5]]
    check(single("Det", x), np.linalg.det(x))


@pytest.mark.parametrize("length", [1, 7, 20, 64, 331, 1202])
def test_fourier_transforms(rng, length):
    x = normal(rng, 2, 24, 3, 2)
    for inverse, transform in enumerate([np.fft.fft, np.fft.ifft]):
        want = transform(x[..., 0] + 1j * x[..., 1].astype(np.float64), length, axis=1)
        check(single("DFT", x, ints(length), ints(1), inverse=inverse), np.stack([want.real, want.imag], -1))
    real = np.fft.irfft(x[..., 0] + 1j * x[..., 1], length, axis=1)[..., None]
    check(single("DFT", x, ints(length), ints(1), inverse=1, onesided=1), real)


@pytest.mark.parametrize("is_constant", [False, True])
def test_a_long_transform_of_prime_length_is_exact_and_quick(rng, is_constant):
    """Quadratic time would be minutes here."""
    x, graph = rng.standard_normal((1, 200003, 1)), Graph()
    graph.output(graph.node("DFT", x if is_constant else graph.input(x)), dtype=np.float64)
    start, want = children_seconds(), np.fft.fft(x[..., 0])
    y = run(graph.model(), graph.inputs, "--threads", 1)["y"]
    assert children_seconds() - start < 10
    assert relative_error(y, np.stack([want.real, want.imag], -1)) < 100 * np.finfo(np.float64).eps


def children_seconds():
    return os.times().children_user


def test_short_time_transform(rng):
    check(single("STFT", normal(rng, 2, 203, 1), ints(5), normal(rng, 20), ints(20)))


@pytest.mark.parametrize("length", [4, 502])
def test_negative_real_bins_have_the_angle_pi(length):
    """As in PyTorch, whose exported angle() asks whether the imaginary part is above 0."""
    graph = single("STFT", np.tile(floats([[[-3], [0]]]), (1, length // 2, 1)), ints(1), None, ints(length))
    bins = run(graph.model(), graph.inputs)["y"][0, 0, [0, -1]]
    np.testing.assert_allclose(bins, [[-1.5 * length, 0]] * 2, atol=1e-15)
    assert all(bins[:, 1] > 0)


SLOPES = {
    "quotient": lambda graph, y, x: graph.node("Div", y, x),
    "reciprocal": lambda graph, y, x: graph.node("Mul", y, graph.node("Reciprocal", x)),
    "cast": lambda graph, y, x: graph.node("Cast", graph.node("Cast", graph.node("Div", y, x), to=10), to=1),
}


@pytest.mark.parametrize("form", SLOPES)
def test_an_exported_atan2_is_zero_at_the_origin(form):
    graph = Graph()
    y, x = graph.input(floats([0, 0, 1, -1, 1, -2, np.nan]), "up"), graph.input(floats([0, 2, 0, 0, -1, -1, 0]))
    slope = SLOPES[form](graph, y, x)
    angle, pi = graph.node("Atan", slope), floats(np.pi)
    turned = graph.node(
        "Where", graph.node("Greater", y, 0), graph.node("Add", angle, pi), graph.node("Sub", angle, pi)
    )
    graph.output(graph.node("Where", graph.node("Less", x, 0), turned, angle)).output(slope, "slope")
    for engine in engines():
        got = run(graph.model(), graph.inputs, *engine)
        np.testing.assert_allclose(got["y"], np.arctan2(graph.inputs[y], graph.inputs[x]), rtol=1e-6)
        np.testing.assert_array_equal(got["slope"], [np.nan, 0, np.inf, -np.inf, -1, 2, np.nan])


def test_an_empty_bin_has_a_phase():
    graph = Graph()
    signal = graph.input(floats([[3, 3, -7, -7, 1, 1]])[..., None])  # Its last bin cancels exactly.
    bins = graph.node("STFT", signal, ints(1), None, ints(6))
    real, imaginary = graph.node("Split", bins, outputs=["real", "imaginary"], axis=3, num_outputs=2)
    graph.output(graph.node("Atan", graph.node("Div", imaginary, real)))
    for engine in engines():
        assert run(graph.model(), graph.inputs, *engine)["y"][0, 0, -1] == 0


@pytest.mark.parametrize("name", ["Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"])
def test_inverse_functions_keep_their_digits(name):
    sizes = floats([0, 1e-30, 1e-7, 3e-4, 0.3, 0.9999999, 1, 1.0000001, 1.5, 1e4, 1e30, np.inf, np.nan])
    graph = single(name, np.concatenate([sizes, -sizes]))
    with np.errstate(all="ignore"):
        want = getattr(np, "arc" + name[1:])(graph.inputs["x"].astype(np.float64))
    for engine in engines():
        np.testing.assert_allclose(run(graph.model(), graph.inputs, *engine)["y"], want, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.int64, np.uint64])
def test_bits_of_large_integers(rng, dtype):
    limits = np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, 40), dtype, endpoint=True)
    places = np.append(
        rng.integers(0, limits.bits, 37, dtype), np.arange(limits.bits - 1, limits.bits + 2, dtype=dtype)
    )
    cases = [
        ("BitwiseAnd", [b], {}, a & b),
        ("BitwiseOr", [b], {}, a | b),
        ("BitwiseXor", [b], {}, a ^ b),
        ("BitwiseNot", [], {}, ~a),
        ("BitShift", [places], {"direction": "LEFT"}, a << places),
        ("BitShift", [places], {"direction": "RIGHT"}, a >> places),
    ]
    for operator, operands, attributes, want in cases:
        graph = single(operator, a, *operands, opset=28, **attributes)
        np.testing.assert_array_equal(run(graph.model(), graph.inputs)["y"], want, operator)


def drawn(operator, x, *operands, **attributes):
    graph = single(operator, x, *operands, **attributes)
    return run(graph.model(), graph.inputs)["y"]


def test_random_numbers_have_their_distributions():
    x = np.full(100_000, 0.3, np.float32)
    uniform = drawn("RandomUniformLike", x, low=-1.0, high=3.0, seed=1.0)
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 0.5, 1]), [-1, 0, 1, 3], atol=0.03)
    bell = drawn("RandomNormalLike", x, mean=2.0, scale=3.0, seed=1.0)
    np.testing.assert_allclose(np.quantile(bell, [0.0228, 0.1587, 0.5, 0.9772]), [-4, -1, 2, 8], atol=0.1)
    assert abs(np.corrcoef(bell[1:], bell[:-1])[0, 1]) < 0.02
    assert drawn("Bernoulli", x, seed=1.0).mean() == pytest.approx(0.3, abs=0.01)
    dropped = drawn("Dropout", x, floats(0.25), np.array(True), seed=1)
    assert (dropped.max(), np.mean(dropped == 0)) == pytest.approx((0.4, 0.25), abs=0.01)
    classes = drawn("Multinomial", np.log(floats([[1, 3, 6]])), sample_size=100_000, seed=1.0)
    np.testing.assert_allclose(np.bincount(classes[0]) / 100_000, [0.1, 0.3, 0.6], atol=0.01)


def test_only_a_seed_repeats_random_numbers():
    x = np.zeros(16, np.float32)
    assert list(drawn("RandomNormalLike", x, seed=5.0)) == list(drawn("RandomNormalLike", x, seed=5.0))
    assert list(drawn("RandomNormalLike", x)) != list(drawn("RandomNormalLike", x))


def test_region_of_an_absent_image_is_refused(rng):
    graph = single("RoiAlign", normal(rng, 2, 1, 4, 4), floats([[0, 0, 2, 2]]), ints([2]))
    assert "index 2" in refusal(run, graph.model(), graph.inputs)
