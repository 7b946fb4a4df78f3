"""What --bits alone does to a language model, and calibration as a model loads."""

import signal
import subprocess
import time

import numpy as np
import pytest
from command import NYBBLE, REFERENCE, inspect, json_of, nybble, output_of, refusal, run
from compare import assert_close
from family_cases import layout_of, write_text_model
from head_cases import with_head
from nyb_reader import SavedModel
from random_checkpoints import random_tensors, tiny, write_folder

HIGH = ("--precision", "high")
IDS = {"input_ids": np.random.default_rng(0).integers(4, 60, (1, 40))}
WIDE = {"hidden_size": 256, "intermediate_size": 576, "num_hidden_layers": 2}


def wide_llama(folder, **settings):
    """As in a trained model, a few channels reach the layers far larger than the rest."""
    config = tiny("llama", **WIDE | settings)
    tensors = random_tensors(config)
    for name, tensor in tensors.items():
        if name.endswith("layernorm.weight"):
            tensor *= np.where(np.arange(len(tensor)) % 32 == 7, 6, 0.3).astype(np.float32)
    return write_folder(folder, config, tensors)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return wide_llama(tmp_path_factory.mktemp("llama"))


def logits(model, *options):
    return run(model, IDS, *options)["logits"]


def error_of(model, exact, *options):
    return np.linalg.norm(logits(model, *options) - exact) / np.linalg.norm(exact)


def calibrated_files(cache):
    return list(cache.glob("*.nyb"))


def test_four_bits_take_under_4_7_and_save_as_they_load(llama, tmp_path):
    report = json_of("quantize", llama, "--bits", 4, "-o", tmp_path / "m.nyb")
    saved = SavedModel(tmp_path / "m.nyb")
    name = "model.layers.1.mlp.down_proj.weight"
    stored = sum(saved.arrays[f"{name}|0|{role}"].nbytes for role in ("codes", "scales", "offsets", "multiples"))
    assert 8 * stored / (256 * 576) < 4.7
    assert report["weight_bytes"] == inspect(llama, "--bits", 4)["weight_bytes"]
    np.testing.assert_array_equal(logits(tmp_path / "m.nyb"), logits(llama, "--bits", 4, "--threads", 1))

    decoded = {name: saved.tensor(name) for name in random_tensors(tiny("llama", **WIDE))}
    as_floats = write_folder(tmp_path / "floats", tiny("llama", **WIDE), decoded)
    assert_close(run(llama, IDS, "--bits", 4, *HIGH), run(as_floats, IDS, *HIGH))
    assert_close(run(llama, IDS, "--bits", 4, *REFERENCE, *HIGH), run(as_floats, IDS, *HIGH))


def test_the_large_channels_are_rounded_best(llama, tmp_path):
    output_of("quantize", llama, "--bits", 4, "-o", tmp_path / "m.nyb")
    name = "model.layers.1.mlp.up_proj.weight"
    squares = (SavedModel(tmp_path / "m.nyb").tensor(name) - random_tensors(tiny("llama", **WIDE))[name]) ** 2
    assert squares[:, 7::32].mean() < squares.mean() / 10


def test_below_four_bits_it_calibrates_once(llama, tmp_path):
    cache, options = tmp_path / "cache", ("--bits", 3, "--cache-dir", tmp_path / "cache")
    exact = logits(llama)
    logits(llama, *options, "--uniform")
    plain = error_of(llama, exact, *options, "--calibrate", "none")
    assert not calibrated_files(cache)
    first = logits(llama, *options)
    assert np.linalg.norm(first - exact) / np.linalg.norm(exact) < plain
    (kept,) = calibrated_files(cache)
    assert kept.stat().st_mode & 0o077 == 0
    written = kept.stat().st_ino
    np.testing.assert_array_equal(logits(llama, *options), first)
    assert kept.stat().st_ino == written

    kept.write_bytes(kept.read_bytes()[:-100] + bytes(100))
    np.testing.assert_array_equal(logits(llama, *options), first)
    np.testing.assert_array_equal(logits(llama, "--bits", 3, "--cache", "off"), first)
    output_of("quantize", llama, "--bits", 3, "-o", tmp_path / "m.nyb")
    np.testing.assert_array_equal(logits(tmp_path / "m.nyb"), first)
    output_of("cache", "clear", "--cache-dir", cache)
    assert not calibrated_files(cache)


def test_a_load_calibrates_again_when_its_data_changes(llama, tmp_path):
    data, results = tmp_path / "data.npz", []
    for seed in (1, 2):
        np.savez(data, input_ids=np.random.default_rng(seed).integers(4, 60, (4, 32)))
        results.append(logits(llama, "--bits", 4, "--calibrate", data, "--cache-dir", tmp_path / "cache"))
    assert len(calibrated_files(tmp_path / "cache")) == 2
    assert not np.array_equal(*results)
    assert "--bits" in refusal(logits, llama, "--calibrate", data)
    assert "absent.txt" in refusal(logits, llama, "--bits", 4, "--calibrate", tmp_path / "absent.txt")


def test_an_interrupted_calibration_goes_on_to_the_same_file(tmp_path):
    model = wide_llama(tmp_path / "model", num_hidden_layers=4)
    np.savez(tmp_path / "data.npz", input_ids=np.random.default_rng(1).integers(4, 60, (64, 32)))
    cache = tmp_path / "cache"
    command = ["quantize", model, "--bits", 3, "--calibrate", tmp_path / "data.npz", "--cache-dir", cache, "-o"]

    def matrices():
        return [record for record in cache.glob("*.record") if record.stat().st_size > 10_000]

    with subprocess.Popen([NYBBLE, *map(str, command), tmp_path / "resumed.nyb"]) as process:
        while process.poll() is None and len(matrices()) < 3:
            time.sleep(0.002)
        process.send_signal(signal.SIGKILL)
    assert matrices()
    assert not (tmp_path / "resumed.nyb").exists()
    output_of(*command, tmp_path / "resumed.nyb")
    assert not matrices()
    output_of(*command, tmp_path / "whole.nyb", "--cache", "off")
    assert (tmp_path / "resumed.nyb").read_bytes() == (tmp_path / "whole.nyb").read_bytes()


@pytest.mark.parametrize(
    "family", ["qwen3_moe", "qwen3_5_moe", "gemma4_per_layer", "gpt_oss", "nemotron_h_moe", "glm4_moe_lite", "lfm2"]
)
def test_experts_recurrences_and_shared_keys_are_calibrated(tmp_path, family):
    model = write_text_model(tmp_path / "model", family)
    text = np.random.default_rng(1).integers(4, 10, (80, 40))
    np.savez(tmp_path / "data.npz", input_ids=text[40:])
    np.savez(tmp_path / "test.npz", input_ids=text[:40])

    def divergence(*options):
        saved = tmp_path / "m.nyb"
        output_of("quantize", model, *options, "-o", saved)
        return json_of("compare", saved, "--against", model, "-i", tmp_path / "test.npz")["kl_divergence"]

    plain = divergence("--bits", 5, "--uniform")
    size = inspect(tmp_path / "m.nyb")["weight_bytes"]
    assert divergence("--bits", 5, "--uniform", "--calibrate", tmp_path / "data.npz") < plain
    assert divergence("--size", size, "--calibrate", tmp_path / "data.npz") < plain
    assert inspect(tmp_path / "m.nyb")["weight_bytes"] <= size


def test_a_calibrated_model_keeps_its_prediction_head(tmp_path):
    model = write_text_model(tmp_path / "model", "qwen3_5", layout=with_head(layout_of("qwen3_5")))
    np.savez(tmp_path / "data.npz", input_ids=np.random.default_rng(1).integers(4, 60, (4, 32)))
    options = ("--bits", 4, "--uniform", "--calibrate", tmp_path / "data.npz", "--logit-bias", "65=100", "-n", 3)
    answer = json_of("generate", model, "-p", "abc", *options, env={"NYBBLE_GUESSING": "always"})
    assert answer["drafted_tokens"] == 1


def test_saving_reports_what_was_lost(llama, tmp_path):
    def check(*options):
        return json_of("quantize", llama, *options, "-o", tmp_path / "m.nyb")["kl_divergence"]

    # Two bits fewer make four times the error, and more than that in divergence.
    assert 0 < check("--bits", 8) < check("--bits", 4) / 4 < check("--bits", 2, "--uniform") / 16


def test_gibberish_gets_a_notice(tmp_path):
    config = tiny("llama", **WIDE)
    tensors = random_tensors(config)
    tensors["model.norm.weight"] *= 30
    model = write_folder(tmp_path / "model", config, tensors)
    assert "gibberish" in nybble("quantize", model, "--bits", 2, "--uniform", "-o", tmp_path / "m.nyb").stderr
    assert "gibberish" not in nybble("quantize", model, "--bits", 8, "-o", tmp_path / "m.nyb").stderr
