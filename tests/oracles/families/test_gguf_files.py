"""GGUF's tensor types against the gguf package, and split, damaged and unusual files."""

import functools
import struct

import gguf
import numpy as np
import pytest
from architecture_cases import CASES, output_for
from command import REFERENCE, inspect, instruction_sets, output_of, refusal, run
from compare import FP32_TOLERANCE, relative_error, rms_error
from ml_dtypes import float8_e4m3fn
from random_checkpoints import generator, random_tensors, tiny
from random_gguf import BLOCK_TYPES, WIDENED_LEVEL_BYTES, Type, write_gguf
from test_quantized_checkpoints import words_of

TYPES = ["F32", "F16", "BF16", *BLOCK_TYPES]
EXACT = ("--precision", "high")
WIDTH, ROWS = 256, 261
# Rows of whole blocks of every type.
WIDE = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1}


def stored_matrix(path, name):
    tensor = next(tensor for tensor in gguf.GGUFReader(path).tensors if tensor.name == name)
    return gguf.quants.dequantize(tensor.data, tensor.tensor_type)


def write_revealing_model(path, kind, edit=None):
    """Token k reaches the output layer as the k-th unit vector, so its logits are that layer's k-th column."""
    config = tiny("llama", hidden_size=WIDTH, head_dim=2, intermediate_size=8, num_hidden_layers=1, vocab_size=ROWS)
    tensors = {
        "token_embd.weight": np.eye(ROWS, WIDTH),
        "blk.0.attn_output.weight": np.zeros((WIDTH, 8)),
        "blk.0.ffn_down.weight": np.zeros((WIDTH, 8)),
        "output_norm.weight": np.ones(WIDTH),
    } | ({"output.weight": None} if edit else {})
    # With this epsilon, the norm divides a unit vector by exactly 1.
    metadata = {"attention.layer_norm_rms_epsilon": 1 - 1 / WIDTH}
    return write_gguf(
        path,
        config,
        lambda name: kind if name == "output.weight" else "F32",
        tensors=tensors,
        metadata=metadata,
        edit=edit,
    )


def assert_reveals(path, want):
    def weights(*options):
        return run(path, {"input_ids": np.arange(WIDTH).reshape(-1, 8)}, *options)["logits"].reshape(WIDTH, -1).T

    np.testing.assert_array_equal(weights(*REFERENCE, *EXACT), want)
    # A kernel may round a group's scaled code and its offset apart.
    for isa in instruction_sets():
        assert relative_error(weights(*isa, *EXACT), want) <= 4 * np.finfo(np.float32).eps, isa


@pytest.mark.parametrize("kind", TYPES)
def test_every_weight_is_exact(tmp_path, kind):
    path = write_revealing_model(tmp_path / "m.gguf", kind)
    assert_reveals(path, stored_matrix(path, "output.weight"))


@pytest.mark.parametrize("kind", ["IQ1_S", "IQ2_XS", "IQ3_S"])
def test_high_memory_widens_codebooks_and_keeps_the_bits(tmp_path, kind):
    config = tiny("llama", **WIDE)
    path, high = write_gguf(tmp_path / "m.gguf", config, kind), ("--memory", "high")
    np.testing.assert_array_equal(output_for(path, config, *high), output_for(path, config))
    for options, has_codebook in [((), True), (high, False)]:
        formats = [step["weights"] for step in inspect(path, *options)["steps"] if step.get("weights")]
        assert {"codebook" in name for name in formats} == {has_codebook}


def plain_codes(rng, bits, size):
    """Blocks of an fp16 scale and a stream of codes, the codes, and each one's scale."""
    codes = rng.integers(2**bits, size=(ROWS * WIDTH // size, size))
    scales = rng.standard_normal((len(codes), 1)).astype(np.float16)
    return np.hstack([scales.view(np.uint8), words_of(codes, bits).view(np.uint8)]), codes, scales.astype(np.float32)


@pytest.mark.parametrize("kind", ["Q1_0", "Q2_0", "F8_E4M3"])
def test_every_weight_is_exact_in_types_that_the_gguf_package_lacks(tmp_path, kind):
    rng = np.random.default_rng(0)
    if kind == "F8_E4M3":
        number, stored = (
            43,
            rng.choice([code for code in range(256) if code % 128 != 127], ROWS * WIDTH).astype(np.uint8),
        )
        want = stored.view(float8_e4m3fn).astype(np.float32)
    elif kind == "Q1_0":
        number, (stored, codes, scales) = 41, plain_codes(rng, 1, 128)
        want = (2 * codes - 1) * scales
    else:
        number, (stored, codes, scales) = 42, plain_codes(rng, 2, 64)
        want = (codes - 1) * scales

    def add(writer):
        writer.add_tensor("output.weight", stored.view(np.int8))
        writer.tensors[-1]["output.weight"].dtype, writer.tensors[-1]["output.weight"].shape = number, (ROWS, WIDTH)

    assert_reveals(write_revealing_model(tmp_path / "m.gguf", "F32", add), want.reshape(ROWS, WIDTH))


@pytest.mark.parametrize("block", [2, 32])
def test_hadamard_rotated_file_gives_what_the_plain_one_does(tmp_path, block):
    config = tiny("llama")
    plain = write_gguf(tmp_path / "plain.gguf", config)
    signs = {width: generator(str(width)).choice([-1, 1], width) for width in (64, 96)}
    hadamard = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]]) / np.sqrt(2)] * int(np.log2(block)))
    rotated = {
        tensor.name: (tensor.data * signs[tensor.data.shape[1]])
        @ np.kron(np.eye(tensor.data.shape[1] // block), hadamard)
        for tensor in gguf.GGUFReader(plain).tensors
        if tensor.data.ndim == 2
    }

    def describe(writer):
        writer.add_uint32("prism.hadamard.version", 1)
        writer.add_uint32("prism.hadamard.block_size", block)
        writer.add_string("prism.hadamard.transform", "normalized-sylvester-walsh-hadamard")
        writer.add_string("prism.hadamard.axis", "input-last-dimension")
        writer.add_string("prism.hadamard.sign_mode", "explicit")
        writer.add_array("prism.hadamard.sign_widths", list(signs))
        writer.add_array("prism.hadamard.sign_values", np.concatenate(list(signs.values())).tolist())
        writer.add_array("prism.hadamard.weight_names", sorted(set(rotated) - {"token_embd.weight"}))
        writer.add_array("prism.hadamard.inverse_weight_names", ["token_embd.weight"])

    got = output_for(write_gguf(tmp_path / "m.gguf", config, tensors=rotated, edit=describe), config)
    assert relative_error(got, output_for(plain, config)) <= FP32_TOLERANCE


@pytest.mark.parametrize("kind", TYPES)
def test_whole_model_runs_at_its_stored_size(tmp_path, kind):
    config = tiny("llama", tie_word_embeddings=True, **WIDE)
    path = write_gguf(tmp_path / "m.gguf", config, kind)
    want = output_for(write_gguf(tmp_path / "floats.gguf", config, kind, dequantize=True), config)
    assert relative_error(output_for(path, config, *EXACT), want) <= FP32_TOLERANCE
    # Activations of 8 bits cost about 0.5% in each of the layers.
    assert rms_error(output_for(path, config), want) < 0.03

    report = inspect(path)
    assert {step["backend"] for step in report["steps"]} == {"cpu"}
    if kind not in WIDENED_LEVEL_BYTES:  # tests/cpu bounds the others.
        assert report["weight_bytes"] == pytest.approx(path.stat().st_size, rel=0.01)


@pytest.mark.parametrize(
    "config",
    [tiny("phi3", **WIDE), tiny("gemma3_text", **WIDE), tiny("gpt2", n_embd=256, n_layer=1), tiny("bert", **WIDE)],
    ids=lambda config: config["model_type"],
)
def test_types_may_be_mixed(tmp_path, config):
    def kind(name):
        return TYPES[sum(name.encode()) % len(TYPES)]

    want = output_for(write_gguf(tmp_path / "floats.gguf", config, kind, dequantize=True), config)
    got = output_for(write_gguf(tmp_path / "m.gguf", config, kind), config, *EXACT)
    assert relative_error(got, want) <= FP32_TOLERANCE


@pytest.mark.parametrize("kind", sorted({kind.name for kind in Type} - {*TYPES, "Q1_0", "Q2_0", "F8_E4M3"}))
def test_other_types_are_refused_by_name(tmp_path, kind):
    def add(writer):
        size = gguf.GGML_QUANT_SIZES[Type[kind]][1]
        writer.add_tensor("output.weight", np.zeros((101, size), np.uint8), raw_dtype=Type[kind])

    message = refusal(inspect, write_gguf(tmp_path / "m.gguf", CASES["llama_tied"], edit=add))
    assert f"m.gguf: it has tensors of type {kind}," in message
    assert "Q4_K" in message


def test_split_file_opens_by_any_part_or_its_folder(tmp_path):
    config = CASES["llama3"]
    want = output_for(write_gguf(tmp_path / "whole.gguf", config, "Q8_0"), config)
    folder = tmp_path / "模型 é"
    folder.mkdir()
    write_gguf(folder / "my model.gguf", config, "Q8_0", split_every=8)
    parts = sorted(folder.iterdir())
    assert len(parts) == 3
    for model in (*parts, folder):
        np.testing.assert_array_equal(output_for(model, config), want)


@pytest.mark.parametrize("absent", range(3))
def test_part_is_absent(tmp_path, absent):
    write_gguf(tmp_path / "m.gguf", CASES["llama"], split_every=8)
    parts = sorted(tmp_path.iterdir())
    parts[absent].unlink()
    for model in (parts[absent - 1], tmp_path):
        assert f"'{parts[absent].name}' is missing" in refusal(inspect, model)


def test_alignment_of_its_own(tmp_path):
    config = CASES["qwen2"]
    want = output_for(write_gguf(tmp_path / "m.gguf", config, "Q5_0"), config)
    for alignment in (1, 4096):
        path = write_gguf(tmp_path / "m.gguf", config, "Q5_0", edit=lambda w, a=alignment: w.add_custom_alignment(a))
        np.testing.assert_array_equal(output_for(path, config), want)


def test_one_token_type_may_be_stored_as_a_vector(tmp_path):
    config = CASES["roberta"]
    (row,) = random_tensors(config)["embeddings.token_type_embeddings.weight"]
    want = output_for(write_gguf(tmp_path / "matrix.gguf", config), config)
    path = write_gguf(tmp_path / "vector.gguf", config, tensors={"token_types.weight": row})
    np.testing.assert_array_equal(output_for(path, config), want)


HUGE = struct.pack("<Q", 2**45)
DAMAGE = {
    "f1 pointer": (lambda _: b"version https://git-lfs.github.com/spec/v1\nsize 5\n", "git lfs pull"),
    "f2 web page": (lambda _: b"<!DOCTYPE html>\n<html>Sign in</html>", "HTML"),
    "f3 empty": (lambda _: b"", "empty"),
    "f3 half": (lambda whole: whole[: len(whole) // 2], "truncated"),
    "f3 one byte short": (lambda whole: whole[:-1], "truncated"),
    "f4 tensor count": (lambda whole: whole[:8] + HUGE + whole[16:], "too small"),
    "f4 key count": (lambda whole: whole[:16] + HUGE + whole[24:], "too small"),
    "f4 string length": (lambda whole: whole[:24] + HUGE + whole[32:], "too small"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_file(tmp_path, damage):
    change, cause = DAMAGE[damage]
    path = write_gguf(tmp_path / "m.gguf", CASES["llama_tied"], "Q4_0")
    path.write_bytes(change(path.read_bytes()))
    for command in ("run", "inspect", "bench"):
        message = refusal(output_of, command, path).replace(str(tmp_path), "")
        assert "m.gguf" in message
        assert cause in message
