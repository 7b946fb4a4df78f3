"""Edge cases of resizing, pooling, empty products and slicing."""

import numpy as np
import pytest
from command import engines, run
from compare import assert_close, check
from graphs import Graph, floats, ints, line, normal, single

INT64 = np.iinfo(np.int64)


def resize(values, size, mode, coordinates, **attributes):
    x, sizes = line(values)[None], ints([1, 1, 1, size])
    return single("Resize", x, None, None, sizes, mode=mode, coordinate_transformation_mode=coordinates, **attributes)


@pytest.mark.parametrize(
    ("x", "mode", "coordinates", "attributes", "y"),
    [
        pytest.param([10, 20], "linear", "half_pixel", {}, [10, 12.5, 17.5, 20], id="o1 half_pixel"),
        pytest.param([10, 20], "linear", "align_corners", {}, [10, 40 / 3, 50 / 3, 20], id="o1 align_corners"),
        pytest.param([10, 20], "linear", "asymmetric", {}, [10, 15, 20, 20], id="o1 asymmetric"),
        pytest.param([0, 10, 20, 30], "linear", "half_pixel", {}, [15], id="o2 half_pixel"),
        pytest.param([0, 10, 20, 30], "linear", "pytorch_half_pixel", {}, [0], id="o2 pytorch_half_pixel"),
        pytest.param([1, 2, 3], "nearest", "asymmetric", {}, [1, 2, 2, 3], id="o3"),
        pytest.param([1, 2, 3], "nearest", "asymmetric", {"nearest_mode": "floor"}, [1, 1, 2, 3], id="o3 floor"),
    ],
)
def test_resize(x, mode, coordinates, attributes, y):
    check(resize(x, len(y), mode, coordinates, **attributes), line(y)[None])


def test_cubic_overshoots():
    graph = resize([0, 0, 8, 8], 8, "cubic", "half_pixel")
    for engine in engines():
        assert run(graph.model(), graph.inputs, *engine)["y"].flat[2] == pytest.approx(-0.84375)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("target", [(None, floats([1, 1, 2, 0.6])), (None, None, ints([2, 5, 3, 17]))])
def test_resize_images(mode, coordinates, target):
    graph = Graph()
    x = graph.input(normal(np.random.default_rng(0), 2, 5, 7, 9), shape=[2, 5, "height", "width"])
    check(graph.output(graph.node("Resize", x, *target, mode=mode, coordinate_transformation_mode=coordinates)))


def test_a_crop_that_keeps_the_size_is_not_ignored():
    x, region = line([1, 2, 3, 4]), floats([0, 0, 0.5, 1, 1, 1])
    options = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    graph = single("Resize", x, region, None, ints(x.shape), **options)
    assert_close(run(graph.model(), graph.inputs), {"y": line([2.5, 3, 3.5, 4])})


@pytest.mark.parametrize("channels", [1, 19])
def test_ceil_mode(channels):
    def signal(values):
        return np.tile(line(values), (1, channels, 1))

    window = {"kernel_shape": [3], "ceil_mode": 1}
    check(single("MaxPool", signal([1, 2, 3, 4, 5]), strides=[3], pads=[1, 1], **window), signal([2, 5]))
    check(single("AveragePool", signal([1, 2, 3, 4]), strides=[2], **window), signal([2, 3.5]))


def test_einsum():
    rng, graph = np.random.default_rng(0), Graph()
    a, b = rng.standard_normal((2, 3, 4), "f"), rng.standard_normal((2, 6, 4), "f")
    graph.output(graph.node("Einsum", graph.input(a), graph.input(b, "b"), equation="nqc,nkc->knq"))
    check(graph, np.einsum("nqc,nkc->knq", a, b))


def test_no_rows():
    graph = Graph()
    product = graph.node("MatMul", graph.input(np.ones((0, 7), "f"), shape=["n", 7]), np.ones((7, 3), "f"))
    check(graph.output(graph.node("Softmax", product)), np.zeros((0, 3)))


@pytest.mark.parametrize("is_constant", [True, False])
def test_no_depth(is_constant):
    graph, b = Graph(), np.ones((0, 2), "f")
    product = graph.node("MatMul", graph.input(np.ones((3, 0), "f")), b if is_constant else graph.input(b, "b"))
    check(graph.output(product), np.zeros((3, 2)))


def test_nothing_is_found():
    graph = Graph()
    places = graph.node("NonZero", graph.input(np.zeros((4, 5), bool)))
    rows = graph.node("Transpose", places)
    graph.output(places, "places", np.int64).output(rows, "rows", np.int64)
    graph.output(graph.node("GatherND", np.ones((4, 5), "f"), rows))
    check(graph, {"places": np.zeros((2, 0)), "rows": np.zeros((0, 2)), "y": np.zeros(0)})


@pytest.mark.parametrize("shape", [None, ["n"]])
@pytest.mark.parametrize(("triple", "y"), [((-1, INT64.min, -2), [5, 3, 1]), ((2, INT64.max, 3), [2, 5])])
def test_open_ends(shape, triple, y):
    graph, (start, end, step) = Graph(), triple
    x = graph.input(floats(range(6)), shape=shape)
    check(graph.output(graph.node("Slice", x, ints([start]), ints([end]), ints([0]), ints([step]))), y)


def test_axes_out_of_order():
    x = normal(np.random.default_rng(0), 5, 6, 7)
    check(single("Slice", x, ints([6, 1]), ints([0, 4]), ints([2, 0]), ints([-2, 1])), x[1:4, :, 6:0:-2])
