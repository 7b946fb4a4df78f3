"""ONNX Runtime's MatMulNBits, against the float64 product of the dequantised weights."""

import itertools

import numpy as np
import pytest
from command import inspect, instruction_sets, run
from compare import FP16_TOLERANCE, FP32_TOLERANCE, assert_close, check, onnx_runtime, rms_error
from graphs import floats, normal, single

HIGH = ("--precision", "high")
# Rounding normal activations to int8 adds noise of (3 / 127) / sqrt(12) = 0.7% of their size.
INT8_NOISE = 0.007
FEWEST_DRAWS = 20


def nbits(a, codes, scales, *others, bits, block, level=4):
    sizes = {"K": a.shape[-1], "N": len(codes), "bits": bits, "block_size": block}
    sizes |= {} if level is None else {"accuracy_level": level}
    return single("com.microsoft::MatMulNBits", a, codes, scales, *others, **sizes)


def pack(values, bits):
    """Along the last axis, lowest bits first, filled up to a byte."""
    planes = np.unpackbits(values.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(planes.reshape(*values.shape[:-1], -1), axis=-1, bitorder="little")


def random_product(bits, block, rows, n, k, *, zeros=None, bias=False, dtype="f", flat=False, shuffled=False, level=4):
    rng, blocks = np.random.default_rng(0), -(-k // block)
    a = normal(rng, *rows, k).astype(dtype)
    codes = rng.integers(2**bits, size=(n, blocks, block))
    scales = (normal(rng, n, blocks) / 2**bits).astype(dtype)
    if zeros == "packed":
        zero_values = rng.integers(2**bits, size=(n, blocks))
        stored_zeros = pack(zero_values, bits)
    elif zeros == "float":
        zero_values = stored_zeros = rng.uniform(0, 2**bits - 1, (n, blocks)).astype(dtype)
    else:
        zero_values, stored_zeros = np.full((n, blocks), 2 ** (bits - 1)), None
    group = (rng.permutation(k) if shuffled else np.arange(k)) // block
    weights = (codes.reshape(n, -1)[:, :k] - zero_values[:, group].astype(np.float64)) * scales[:, group]
    offsets = normal(rng, n).astype(dtype) if bias else None

    if flat:
        scales, stored_zeros = scales.ravel(), stored_zeros.ravel()
    group_index = group.astype(np.int32) if shuffled else None
    graph = nbits(a, pack(codes, bits), scales, stored_zeros, group_index, offsets, bits=bits, block=block, level=level)
    return graph, a @ weights.T + (offsets if bias else 0)


def check_both_precisions(graph, want, tolerance=FP32_TOLERANCE):
    # Errors follow the size of the terms, but a lone sum can cancel to nearly nothing. The weights' deviation is at
    # least 1 / sqrt(12).
    usual_sum = np.sqrt(graph.inputs["x"].shape[-1] / 12)
    check(graph, want, *HIGH, tolerance=tolerance * max(1, usual_sum / np.abs(want).max()))
    # The size of noise cannot be told from a few outputs, so those are joined by the outputs for shifted inputs.
    inputs = [{"x": np.roll(graph.inputs["x"], shift)} for shift in range(-(-FEWEST_DRAWS // want.size))]
    wanted = np.array([want, *(run(graph.model(), shifted, *HIGH)["y"] for shifted in inputs[1:])])
    for isa in instruction_sets():
        error = rms_error(np.array([run(graph.model(), given, *isa)["y"] for given in inputs]), wanted)
        assert error < 2 * INT8_NOISE * max(1, usual_sum / np.sqrt(np.mean(wanted**2))), isa


@pytest.mark.parametrize("options", [(), HIGH])
@pytest.mark.parametrize(("k", "block"), [(40, 32), (18, 16), (1000, 128)])
def test_low_nibble_first_and_a_short_last_block(k, block, options):
    blocks = -(-k // block)
    a = floats([[1] * k, [1, 0] * (k // 2)])
    graph = nbits(a, np.full((1, blocks, block // 2), 0x9B, np.uint8), [0.5] * blocks, bits=4, block=block)
    check(graph, [[k], [1.5 * k / 2]], *options)


@pytest.mark.parametrize("options", [(), HIGH])
def test_each_row_of_zeros_fills_whole_bytes(options):
    one_per_block, zeros = np.eye(48, dtype="f")[::16], np.array([0x21, 0x03, 0x54, 0x06], np.uint8)
    graph = nbits(one_per_block, np.zeros((2, 3, 8), np.uint8), [1] * 6, zeros, bits=4, block=16)
    check(graph, [[-1, -4], [-2, -5], [-3, -6]], *options)


def q3_sizes():
    sizes = itertools.product((2, 4, 8), (16, 32, 64, 128, 256, 512), (1, 6, 45), (1, 23, 301), (72, 1111))
    rng = np.random.default_rng(0)
    for size in sizes:
        extras = [None, "packed"][rng.integers(2)], bool(rng.integers(2))
        yield pytest.param(*size, *extras, marks=[] if rng.random() < 0.15 else [pytest.mark.slow])


@pytest.mark.parametrize(("bits", "block", "m", "n", "k", "zeros", "bias"), list(q3_sizes()))
def test_sizes(bits, block, m, n, k, zeros, bias):
    check_both_precisions(*random_product(bits, block, [m], n, k, zeros=zeros, bias=bias))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("block", "m"), [(32, 1), (128, 6), (512, 45)])
@pytest.mark.parametrize("sign", [1, -1])
def test_no_saturation(bits, block, m, sign):
    k, n = 4096, 17
    codes, scales = np.full((n, k // block, block * bits // 8), 0xFF, np.uint8), np.ones((n, k // block), "f")
    graph = nbits(np.full((m, k), sign, "f"), codes, scales, pack(0 * scales, bits), bits=bits, block=block)
    check(graph, np.full((m, n), sign * k * (2**bits - 1)))


FORMS = {
    "no zeros": {},
    "packed zeros": {"zeros": "packed", "bias": True},
    "float zeros": {"zeros": "float"},
    "flat packed": {"zeros": "packed", "flat": True},
    "flat float": {"zeros": "float", "flat": True, "bias": True},
    "g_idx": {"shuffled": True},
    "g_idx, float zeros": {"zeros": "float", "shuffled": True},
    "g_idx, packed zeros": {"zeros": "packed", "shuffled": True},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f", FP32_TOLERANCE), ("e", FP16_TOLERANCE)], ids=["fp32", "fp16"])
def test_forms(form, bits, dtype, tolerance):
    check_both_precisions(*random_product(bits, 32, [2, 3], 23, 160, dtype=dtype, **FORMS[form]), tolerance)


# ONNX Runtime 1.32 gives other answers for g_idx with packed zeros than with the same zeros as floats.
@pytest.mark.parametrize("form", [form for form in FORMS if form != "g_idx, packed zeros"])
def test_onnx_runtime_reads_the_forms_the_same_way(form):
    graph, want = random_product(4, 32, [2, 3], 23, 160, level=None, **FORMS[form])
    assert_close(onnx_runtime(graph.model(), graph.inputs), {"y": want})


@pytest.mark.parametrize("level", [None, 0, 1, 2, 3])
@pytest.mark.parametrize("rows", [1, 9])
def test_only_accuracy_level_4_quantises_the_activations(level, rows):
    check(*random_product(4, 32, [rows], 70, 160, zeros="packed", level=level))


def test_low_precision_outranks_the_accuracy_level():
    def kernel(level, *options):
        return inspect(random_product(4, 32, [1], 32, 64, level=level)[0].model(), *options)["steps"][0]["kernel"]

    assert ".int8." in kernel(4) == kernel(1, "--precision", "low") != kernel(1)


def test_bits_change_only_on_request():
    model = random_product(8, 32, [1], 32, 64)[0].model()
    assert inspect(model, "--bits", 3, "--uniform")["steps"][0]["bits"] == 8
    assert inspect(model, "--bits", 3, "--uniform", "--requantize")["steps"][0]["bits"] == 3
