"""Models that ONNX Runtime's quantisers wrote: the same answers, from weights that stay packed."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from command import NO_REWRITES, engines, inspect, refusal, run
from compare import check, onnx_runtime, rms_error
from graphs import Graph, floats, ints, normal
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from test_saved_models import check_saved

HIGH = ("--precision", "high")
AS_THEY_ARE = ("--bits", 8)
# Where a sum falls all but half-way between two codes, engines may round it either way, and later layers spread that.
ROUNDED_TOLERANCE = 0.01


def layer_formats(model):
    return [step["weights"] for step in inspect(model)["steps"] if step.get("weights")]


def small_network(rng):
    graph = Graph()
    x = graph.input(normal(rng, 2, 16, 12, 12))
    first = graph.node(
        "Relu", graph.node("Conv", x, normal(rng, 32, 16, 3, 3) / 12, normal(rng, 32), pads=[1, 0, 1, 2])
    )
    pooled = graph.node("MaxPool", first, kernel_shape=[2, 2], strides=[2, 2])
    each = graph.node("Conv", pooled, normal(rng, 32, 1, 3, 3) / 3, group=32, pads=[1] * 4)
    mixed = graph.node("Add", graph.node("Conv", each, normal(rng, 32, 32, 1, 1) / 6), pooled)
    gated = graph.node("Mul", graph.node("LeakyRelu", mixed), graph.node("Sigmoid", mixed))
    # The mean of an even number of codes often lies exactly half-way, where the order of a float sum decides.
    both = graph.node("AveragePool", graph.node("Concat", gated, pooled, axis=1), kernel_shape=[3, 3])
    features = graph.node("Flatten", graph.node("GlobalAveragePool", both))
    hidden = graph.node("Gemm", features, normal(rng, 48, 64) / 8, normal(rng, 48), transB=1)
    return graph.output(graph.node("MatMul", hidden, normal(rng, 48, 40) / 7))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


def check_quantised(path, inputs, layers):
    want = onnx_runtime(path, inputs)["y"]
    assert rms_error(run(path, inputs, env=NO_REWRITES)["y"], want) <= ROUNDED_TOLERANCE
    for engine in engines():
        assert rms_error(run(path, inputs, *engine)["y"], want) <= ROUNDED_TOLERANCE, engine
    formats = layer_formats(path)
    assert len(formats) == layers
    assert all(name.startswith("q") for name in formats), formats
    check_saved(path, path.with_suffix(".nyb"), inputs, *AS_THEY_ARE)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations", "weights"),
    [
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QUInt16, QuantType.QInt4),
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QUInt4),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8),
        (QuantFormat.QOperator, QuantType.QInt8, QuantType.QInt8),
    ],
)
def test_static_quantisation(tmp_path, form, activations, weights, per_channel):
    graph = small_network(np.random.default_rng(0))
    # Without VNNI, ONNX Runtime's sums saturate unless the weights leave a bit spare.
    types = {"activation_type": activations, "weight_type": weights, "reduce_range": form == QuantFormat.QOperator}
    quantization.quantize_static(
        graph.model(), tmp_path / "m.onnx", Calibration(graph.inputs), form, per_channel=per_channel, **types
    )
    check_quantised(tmp_path / "m.onnx", graph.inputs, 5)


def detector_network(rng):
    graph = Graph()

    def conv(x, outputs, inputs, side, **attributes):
        weights = normal(rng, outputs, inputs, side, side) / np.float32(np.sqrt(inputs) * side)
        return graph.node("Conv", x, weights, normal(rng, outputs), pads=[side // 2] * 4, **attributes)

    def silu(x):
        return graph.node("Mul", x, graph.node("Sigmoid", x))

    stem = silu(conv(graph.input(normal(rng, 2, 3, 23, 27)), 20, 3, 3, strides=[2, 2]))
    summed = graph.node("Add", silu(conv(stem, 20, 20, 3)), stem)
    block = graph.node("Add", conv(graph.node("Relu", conv(summed, 70, 20, 1)), 20, 70, 1), summed)
    pooled = graph.node("MaxPool", block, kernel_shape=[2, 2], strides=[2, 2])
    coarse = graph.node("Resize", pooled, None, floats([1, 1, 2, 2]), mode="nearest")
    return graph.output(conv(graph.node("Concat", coarse, stem, summed, axis=1), 7, 60, 1))


@pytest.mark.parametrize("symmetric", [False, True])
def test_codes_pass_from_layer_to_layer(tmp_path, symmetric):
    graph, path = detector_network(np.random.default_rng(0)), tmp_path / "m.onnx"
    settings = {"per_channel": True, "reduce_range": True, "extra_options": {"ActivationSymmetric": symmetric}}
    quantization.quantize_static(graph.model(), path, Calibration(graph.inputs), **settings)
    steps = [step["op"] for step in inspect(path)["steps"]]
    assert {"translate", "add + quantize", "conv 1x1 + residual + quantize"} <= set(steps)
    assert not {"dequantize", "sigmoid", "snap"} & set(steps), steps
    check_quantised(path, graph.inputs, 5)


def test_layers_that_share_weights_may_differ_in_dilation():
    graph, rng = Graph(), np.random.default_rng(0)
    x, weights = graph.input(normal(rng, 1, 18, 9, 9)), graph.constant(normal(rng, 8, 18, 3, 3))
    branches = [graph.node("Conv", x, weights, dilations=[step, step], pads=[step] * 4) for step in (1, 2)]
    graph.output(graph.node("Concat", *branches, axis=1))
    want = onnx_runtime(graph.model(), graph.inputs)["y"]
    assert rms_error(run(graph.model(), graph.inputs, "--bits", 8)["y"], want) <= 0.02


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_quantisation(tmp_path, per_channel):
    graph = small_network(np.random.default_rng(0))
    quantization.quantize_dynamic(
        graph.model(), tmp_path / "m.onnx", per_channel=per_channel, weight_type=QuantType.QUInt8
    )
    check_quantised(tmp_path / "m.onnx", graph.inputs, 5)


@pytest.mark.parametrize(
    "x", [np.zeros((2, 32), np.float32), np.full((2, 32), -3, np.float32), np.zeros((0, 32), np.float32)]
)
def test_dynamic_quantisation_of_a_tensor_with_no_spread(x):
    graph, weights = Graph(), np.arange(64, dtype=np.int8).reshape(32, 2)
    graph.output(graph.node("com.microsoft::DynamicQuantizeMatMul", graph.input(x), weights, floats(0.5)))
    check(graph, x @ weights / 2)


def test_integer_sums_are_exact_beyond_float32():
    graph, x, weights = Graph(), np.full((2, 4099), 255, np.uint8), np.full((4099, 3), -127, np.int8)
    graph.output(graph.node("MatMulInteger", graph.input(x), weights), dtype=np.int32)
    check(graph, np.full((2, 3), -4099 * 255 * 127), tolerance=0)


def random_codes(rng, dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def blocked_product(rng, dtype, block, axis=0, has_zeros=True, depth=80):
    graph, levels = Graph(25), [depth, 24]
    levels[axis] = -(-levels[axis] // block)
    zeros = random_codes(rng, dtype, *levels) if has_zeros else None
    weights = graph.node(
        "DequantizeLinear",
        random_codes(rng, dtype, depth, 24),
        normal(rng, *levels),
        zeros,
        axis=axis,
        block_size=block,
    )
    return graph.output(graph.node("MatMul", graph.input(normal(rng, 5, depth)), weights))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2, np.int8, np.uint8])
@pytest.mark.parametrize(("block", "has_zeros"), [(16, True), (32, False)])
def test_blocked_weights_stay_packed(dtype, block, has_zeros):
    graph = blocked_product(np.random.default_rng(0), dtype, block, has_zeros=has_zeros)
    check(graph, None, *HIGH)
    assert layer_formats(graph.model())[0].startswith(f"q{ml_dtypes.iinfo(dtype).bits}/{block}")


@pytest.mark.parametrize(("block", "axis"), [(3, 0), (8, 1)])
def test_blocks_that_no_kernel_takes_give_the_same_answer(block, axis):
    check(blocked_product(np.random.default_rng(0), ml_dtypes.int4, block, axis, depth=77), None, *HIGH)


@pytest.mark.parametrize("options", [AS_THEY_ARE, ("--bits", 2, "--uniform", "--requantize")])
def test_packed_weights_are_saved_and_saved_again(tmp_path, options):
    graph = blocked_product(np.random.default_rng(0), ml_dtypes.int4, 32, depth=1024)
    onnx.save(graph.model(), tmp_path / "m.onnx", save_as_external_data=True, location="data")
    check_saved(tmp_path / "m.onnx", tmp_path / "a.nyb", graph.inputs, *options)
    check_saved(tmp_path / "a.nyb", tmp_path / "b.nyb", graph.inputs, *AS_THEY_ARE)


def test_levels_must_suit_their_codes():
    graph = Graph()
    weights = graph.node(
        "DequantizeLinear", np.zeros((64, 8), np.int8), np.ones((3, 8), np.float32), axis=0, block_size=32
    )
    graph.output(graph.node("MatMul", graph.input(np.ones((1, 64), np.float32)), weights))
    assert "[3, 8] do not suit [64, 8]" in refusal(run, graph.model(), graph.inputs)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("dtype", "bits"), [(ml_dtypes.int4, 4), (ml_dtypes.uint4, 4), (np.uint8, 4), (np.uint8, 8)])
def test_gather_block_quantized(tmp_path, dtype, bits, has_zeros):
    rng, graph, packed = np.random.default_rng(0), Graph(), 8 // bits if dtype == np.uint8 else 1
    zeros = random_codes(rng, dtype, 300, -(-3 // packed)) if has_zeros else None
    operands = (
        random_codes(rng, dtype, 300, 96 // packed),
        graph.input(ints([[0, 299, -2]])),
        normal(rng, 300, 3),
        zeros,
    )
    graph.output(graph.node("com.microsoft::GatherBlockQuantized", *operands, block_size=32, bits=bits))
    check(graph, None, *HIGH)
    assert layer_formats(graph.model())[0].startswith(f"q{bits}/32")
    assert "300" in refusal(run, graph.model(), {"x": ints([[0, 300, 1]])})
    onnx.save(graph.model(), tmp_path / "m.onnx")
    check_saved(tmp_path / "m.onnx", tmp_path / "m.nyb", graph.inputs, *AS_THEY_ARE)


@pytest.mark.parametrize("kind", [0, 1])
def test_bitsandbytes_product(kind):
    rng, graph = np.random.default_rng(0), Graph()
    operands = (graph.input(normal(rng, 3, 51)), random_codes(rng, np.uint8, 179), normal(rng, 12))
    check(graph.output(graph.node("com.microsoft::MatMulBnb4", *operands, K=51, N=7, block_size=32, quant_type=kind)))


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantised_lstm(per_channel):
    rng, graph, levels = np.random.default_rng(0), Graph(), (2, 64) if per_channel else (2,)
    scale, zero = floats(rng.uniform(0.002, 0.004, levels)), np.zeros(levels, np.int8)
    weights = [rng.integers(-63, 64, (2, depth, 64), np.int8) for depth in (32, 16)]
    operands = (
        graph.input(normal(rng, 5, 2, 32)),
        *weights,
        normal(rng, 2, 128),
        *[None] * 4,
        scale,
        zero,
        scale,
        zero,
    )
    graph.output(graph.node("com.microsoft::DynamicQuantizeLSTM", *operands, hidden_size=16, direction="bidirectional"))
    check(graph, tolerance=ROUNDED_TOLERANCE)
    assert all(name.startswith("q8") for name in layer_formats(graph.model()))


def test_integer_product_to_float():
    rng, graph = np.random.default_rng(0), Graph()
    operands = (
        graph.input(random_codes(rng, np.uint8, 2, 3, 40)),
        random_codes(rng, np.uint8, 40, 9),
        floats([0.1]),
        normal(rng, 9),
    )
    zeros = (np.uint8([100]), random_codes(rng, np.uint8, 9))
    check(graph.output(graph.node("com.microsoft::MatMulIntegerToFloat", *operands, *zeros, normal(rng, 9))))


@pytest.mark.parametrize("opset", [11, 13])
def test_quantised_softmax(opset):
    graph, x = Graph(), random_codes(np.random.default_rng(0), np.uint8, 2, 3, 4)
    y = graph.node(
        "com.microsoft::QLinearSoftmax",
        graph.input(x),
        floats(0.02),
        np.array(7, np.uint8),
        floats(1 / 256),
        np.array(0, np.uint8),
        axis=1,
        opset=opset,
    )
    want = onnx_runtime(graph.output(y, dtype=np.uint8).model(), graph.inputs)["y"]
    assert np.abs(run(graph.model(), graph.inputs)["y"].astype(int) - want).max() <= 1


@pytest.mark.parametrize("options", [(), ("--precision", "low"), ("--bits", 4)])
@pytest.mark.parametrize("depth", [7, 256, 700])
@pytest.mark.parametrize("types", [(np.uint8, np.int8), (np.int8, np.uint8), (np.uint8, np.uint8)])
def test_integer_sums_are_exact_with_any_zero_points(types, depth, options):
    rng = np.random.default_rng(depth)
    graph, x, weights = Graph(), random_codes(rng, types[0], 2, 9, depth), random_codes(rng, types[1], depth, 21)
    x[0, 0], weights[:, 0] = np.iinfo(types[0]).max, np.iinfo(types[1]).max
    zero, zeros = np.array(np.iinfo(types[0]).min + 1, types[0]), random_codes(rng, types[1], 21)
    zeros[0] = np.iinfo(types[1]).min
    graph.output(graph.node("MatMulInteger", graph.input(x), weights, zero, zeros), dtype=np.int32)
    check(graph, (x.astype(np.int32) - zero) @ (weights.astype(np.int32) - zeros), *options, tolerance=0)
