"""Each architecture against transformers, and the ways in which a folder can hold the same model."""

import json

import ml_dtypes
import numpy as np
import pytest
from architecture_cases import (
    CASES,
    LINEAR,
    LLAMA3,
    SAMPLES,
    TWINS,
    YARN,
    inputs_of,
    longrope,
    output_for,
    sample_of,
    transformers_output,
    without_padding,
)
from command import REFERENCE, engines, inspect, run
from compare import FP32_TOLERANCE, relative_error, rms_error
from random_checkpoints import random_tensors, tiny, write_folder
from random_gguf import write_gguf


@pytest.fixture(scope="module")
def samples():
    with np.load(SAMPLES) as stored:
        return dict(stored)


def assert_same_model(folder, config, other_config, other_tensors=None):
    """`other_config` and `other_tensors` are another way to write the model of `config`."""
    want = output_for(write_folder(folder / "first", config), config)
    other = write_folder(folder / "other", other_config, other_tensors or random_tensors(config))
    np.testing.assert_array_equal(output_for(other, config), want)


def renamed(config, old, new):
    return {name.replace(old, new, 1): tensor for name, tensor in random_tensors(config).items()}


@pytest.mark.parametrize("name", CASES)
def test_folder_gives_stored_outputs_of_transformers(tmp_path, samples, name):
    write_folder(tmp_path, CASES[name])
    for engine in (REFERENCE, ()):
        assert relative_error(sample_of(output_for(tmp_path, CASES[name], *engine)), samples[name]) <= FP32_TOLERANCE


@pytest.mark.parametrize("name", TWINS)
def test_gguf_gives_stored_outputs_of_transformers(tmp_path, samples, name):
    output = output_for(write_gguf(tmp_path / "m.gguf", TWINS[name]), TWINS[name])
    assert relative_error(sample_of(output), samples[name]) <= FP32_TOLERANCE


@pytest.mark.torch
@pytest.mark.parametrize("name", CASES)
def test_folder_gives_all_outputs_of_transformers(tmp_path, samples, name):
    config, inputs = CASES[name], inputs_of(CASES[name])
    want = without_padding(transformers_output(write_folder(tmp_path, config), config, inputs), inputs)
    assert relative_error(samples[name], sample_of(want)) <= FP32_TOLERANCE, "the stored sample is out of date"
    for engine in engines():
        assert relative_error(output_for(tmp_path, config, *engine), want) <= FP32_TOLERANCE, engine


@pytest.mark.torch
@pytest.mark.parametrize("name", CASES)
def test_folder_that_transformers_saved_again(tmp_path, name):
    """It writes every default out, and the RoPE keys in their newest spelling."""
    config = CASES[name]
    transformers_output(write_folder(tmp_path / "ours", config), config, inputs_of(config), save_to=tmp_path / "saved")
    assert relative_error(output_for(tmp_path / "saved", config), output_for(tmp_path / "ours", config)) == 0


SCALINGS = {
    "default": {"rope_type": "default"},
    "linear": LINEAR,
    "dynamic": {"rope_type": "dynamic", "factor": 3.0},
    "yarn": YARN,
    "llama3": LLAMA3,
    "longrope": longrope(8, factor=4.0),
}


@pytest.mark.parametrize("kind", SCALINGS)
def test_both_spellings_of_rope(tmp_path, kind):
    plain = tiny("llama", rope_theta=300.0, max_position_embeddings=16 if kind == "dynamic" else 64)
    old = plain | {"rope_scaling": SCALINGS[kind]}
    new = {key: value for key, value in plain.items() if key != "rope_theta"}
    assert_same_model(tmp_path, old, new | {"rope_parameters": SCALINGS[kind] | {"rope_theta": 300.0}})
    unscaled = output_for(write_folder(tmp_path / "plain", plain | {"max_position_embeddings": 64}), plain)
    assert np.array_equal(output_for(tmp_path / "first", plain), unscaled) == (kind == "default")


def test_head_size_of_its_own(tmp_path):
    """The stored outputs of this case check the scale of its scores."""
    config = CASES["llama_head_size"]
    assert random_tensors(config)["model.layers.0.self_attn.q_proj.weight"].shape == (128, 96)
    shapes = {step["name"]: step["output_shape"] for step in inspect(write_folder(tmp_path, config))["steps"]}
    assert shapes["model.layers.0.attention"].endswith("128]")


@pytest.mark.parametrize("bits", [(), ("--bits", 3, "--uniform"), ("--bits", 8)])
@pytest.mark.parametrize("kind", ["llama", "gemma2", "gpt2"])
def test_tied_embedding_is_stored_once(tmp_path, kind, bits):
    reports = {}
    for is_tied in (True, False):
        config = tiny(kind, vocab_size=5000, tie_word_embeddings=is_tied, head_dim=16)
        reports[is_tied] = inspect(write_folder(tmp_path / str(is_tied), config), *bits)
    least_matrix_bytes = 5000 * 64 * (bits[1] if bits else 32) // 8
    for size in ("weight_bytes", "peak_bytes"):
        assert reports[False][size] - reports[True][size] >= least_matrix_bytes


@pytest.mark.parametrize("kept", ["the embedding", "the output layer", "both"])
def test_tied_matrix_under_either_name(tmp_path, kept):
    config = tiny("llama", tie_word_embeddings=True)
    tensors = random_tensors(config)
    if kept != "the embedding":
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"]
    if kept == "the output layer":
        del tensors["model.embed_tokens.weight"]
    assert_same_model(tmp_path, config, config, tensors)
    assert inspect(tmp_path / "other")["weight_bytes"] == inspect(tmp_path / "first")["weight_bytes"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", ["qwen2", "gemma3", "phi3", "gpt2", "bert"])
def test_shards_of_each_float_type(tmp_path, name, dtype):
    config = CASES[name]
    rounded = {key: tensor.astype(dtype) for key, tensor in random_tensors(config).items()}
    whole = write_folder(tmp_path / "whole", config, rounded)
    sharded = write_folder(tmp_path / "sharded", config, rounded, dtype, shards=3)
    assert relative_error(output_for(sharded, config), output_for(whole, config)) <= FP32_TOLERANCE
    share = inspect(sharded)["weight_bytes"] / inspect(whole)["weight_bytes"]
    assert share == pytest.approx(np.dtype(dtype).itemsize / 4, abs=0.05)


@pytest.mark.parametrize("name", ["llama_biases", "qwen3", "gemma2", "phi3", "gpt2", "bert"])
def test_eight_bits_stay_near_fp32(tmp_path, name):
    """Each rounding to 8 bits costs about 0.5%, and the sharp attention of these models multiplies it."""
    exact = output_for(write_folder(tmp_path, CASES[name]), CASES[name])
    assert 0 < rms_error(output_for(tmp_path, CASES[name], "--bits", 8, "--uniform"), exact) < 0.1


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("llama_tied", "model.", ""),
        ("gpt2", "transformer.", ""),
        ("bert", "", "bert."),
        ("distilbert", "", "distilbert."),
    ],
)
def test_names_with_or_without_a_head(tmp_path, name, old, new):
    assert_same_model(tmp_path, CASES[name], CASES[name], renamed(CASES[name], old, new))


def test_norms_with_tensorflow_names(tmp_path):
    tensors = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta"): tensor
        for name, tensor in random_tensors(CASES["bert"]).items()
    }
    assert_same_model(tmp_path, CASES["bert"], CASES["bert"], tensors)


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_text_part_of_gemma3_with_vision(tmp_path, prefix):
    text = CASES["gemma3"]
    tensors = renamed(text, "model.", prefix) | {"vision_tower.head.weight": np.ones(3)}
    assert_same_model(tmp_path, text, {"model_type": "gemma3", "text_config": text}, tensors)


@pytest.mark.parametrize(
    ("name", "buffer"),
    [
        ("llama", "model.layers.0.self_attn.rotary_emb.inv_freq"),
        ("gpt2", "transformer.h.1.attn.bias"),
        ("bert", "embeddings.position_ids"),
        ("bert", "cls.predictions.bias"),
    ],
)
def test_saved_buffers_are_ignored(tmp_path, name, buffer):
    assert_same_model(tmp_path, CASES[name], CASES[name], random_tensors(CASES[name]) | {buffer: np.ones(8)})


def test_json_with_a_byte_order_mark_and_crlf(tmp_path):
    config = CASES["llama3"]
    want = output_for(write_folder(tmp_path, config, shards=2), config)
    for file in tmp_path.glob("*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()), indent=2), "utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(output_for(tmp_path, config), want)


@pytest.mark.parametrize("name", ["bert", "roberta", "mpnet"])
def test_encoder_needs_only_ids(tmp_path, name):
    ids = inputs_of(CASES[name])["input_ids"][:1]
    spelt_out = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    if name != "mpnet":
        spelt_out["token_type_ids"] = np.zeros_like(ids)
    write_folder(tmp_path, CASES[name])
    got, want = (run(tmp_path, inputs)["last_hidden_state"] for inputs in ({"input_ids": ids}, spelt_out))
    assert relative_error(got, want) <= FP32_TOLERANCE
