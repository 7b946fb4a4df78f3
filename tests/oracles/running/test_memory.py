"""Memory modes, the limit, and the forecast against what the process takes."""

import re
import resource
import subprocess

import numpy as np
import pytest
from command import NYBBLE, json_of, refusal, run, workspace
from graphs import Graph, normal, single
from random_checkpoints import tiny, write_folder

MEBIBYTE = 1 << 20
MODES = ("low", "normal", "high")


def convolutions(channels, layers=3):
    rng = np.random.default_rng(0)
    graph = Graph()
    x = graph.input(normal(rng, 1, channels, 12, 12), shape=["batch", channels, "height", "width"])
    for _ in range(layers):
        x = graph.node("Relu", graph.node("Conv", x, normal(rng, channels, channels, 3, 3) / channels, pads=[1] * 4))
    return graph.output(x)


@pytest.fixture(scope="module")
def wide():
    """36 MiB of weights."""
    with workspace(convolutions(512, layers=4).model()) as (_, path):
        yield path


@pytest.fixture(scope="module")
def program_mib():
    """What the command takes with next to no model."""
    with workspace(convolutions(2).model()) as (_, path):
        return json_of("bench", path, "--shape", "x=1x2x2x2", "--runs", 1, "--cache", "off")["peak_rss_mib"]


def least_in(message):
    return int(re.search(r"at least (\d+) bytes", message)[1])


@pytest.mark.parametrize("precision", ["normal", "high"])
def test_modes_give_a_quantized_model_the_same_bits(precision):
    graph = convolutions(70)
    low, *others = (
        run(graph.model(), graph.inputs, "--bits", 3, "--precision", precision, "--memory", m) for m in MODES
    )
    assert np.abs(low["y"]).max() > 0
    for outputs in others:
        np.testing.assert_array_equal(outputs["y"], low["y"])


def test_low_holds_no_transformed_weights(wide):
    low, normal_ = (json_of("inspect", wide, "--shape", "x=1x512x8x8", "--memory", mode) for mode in MODES[:2])
    assert low["peak_bytes"] < 1.05 * low["weight_bytes"] < normal_["peak_bytes"]


@pytest.mark.parametrize("options", [("--memory", "low"), ("--bits", 4), ("--bits", 4, "--memory", "high")])
def test_the_forecast_is_within_a_tenth_of_the_measurement(wide, program_mib, options):
    options = ("--shape", "x=1x512x64x64", *options)
    forecast = json_of("inspect", wide, *options)
    measured = json_of("bench", wide, "--runs", 1, *options)["peak_rss_mib"]
    assert forecast["peak_bytes"] / MEBIBYTE == pytest.approx(measured - program_mib, rel=0.1)
    assert forecast["process_bytes"] / MEBIBYTE == pytest.approx(measured, rel=0.1)


def test_a_cold_load_does_not_keep_the_file_resident(program_mib):
    """A file written in one piece may lie in large folios, each of which a single read maps whole."""
    rng = np.random.default_rng(0)
    graph = Graph()
    x = graph.input(normal(rng, 1, 512))
    for _ in range(48):
        x = graph.node("Gemm", x, normal(rng, 512, 512), normal(rng, 512))
    with workspace(graph.output(x).model()) as (_, path):
        report = json_of("bench", path, "--bits", 2, "--runs", 1, "--cache", "off")
    assert report["peak_rss_mib"] - program_mib < 24


@pytest.mark.parametrize("mode", MODES)
def test_a_limit_is_refused_with_the_least_that_does(mode):
    graph = convolutions(70)

    def limited(limit):
        return run(graph.model(), graph.inputs, "--bits", 4, "--memory", mode, "--memory-limit", limit)

    least = least_in(refusal(limited, "1Ki"))
    assert least_in(refusal(limited, least - 1)) == least
    np.testing.assert_array_equal(limited(least)["y"], run(graph.model(), graph.inputs, "--bits", 4)["y"])


def test_a_limit_below_the_weights_still_gives_the_exact_need(wide):
    message = refusal(json_of, "inspect", wide, "--memory-limit", "1M")
    assert least_in(message) == json_of("inspect", wide)["peak_bytes"]


def test_a_language_models_limit_counts_its_cache(tmp_path):
    write_folder(tmp_path, tiny("llama", max_position_embeddings=4096))
    short, whole = (json_of("inspect", tmp_path, "--context", context)["peak_bytes"] for context in (256, 4096))
    message = refusal(json_of, "bench", tmp_path, "--runs", 1, "--memory-limit", short)
    assert least_in(message) == whole
    assert "--context" in message
    json_of("bench", tmp_path, "--runs", 1, "--memory-limit", short, "--context", 256)

    ids = {"input_ids": np.arange(14).reshape(2, 7)}
    least = least_in(refusal(run, tmp_path, ids, "--memory-limit", 1))
    assert least == json_of("inspect", tmp_path, "--shape", "input_ids=2x7")["peak_bytes"]
    np.testing.assert_array_equal(run(tmp_path, ids, "--memory-limit", least)["logits"], run(tmp_path, ids)["logits"])


def test_a_transposed_matrix_is_packed_right_and_never_held_twice(program_mib):
    rng = np.random.default_rng(0)
    x, weights = normal(rng, 1, 2051), normal(rng, 2051, 5003)
    with workspace(single("MatMul", x, weights).model()) as (_, path):
        np.testing.assert_allclose(run(path, {"x": x}, "--cache", "off")["y"], x.astype(float) @ weights, atol=2e-3)
        report = json_of("bench", path, "--runs", 1, "--cache", "off")
    assert report["peak_rss_mib"] - program_mib < 1.3 * weights.nbytes / MEBIBYTE


def test_tuning_keeps_within_the_limit():
    rng = np.random.default_rng(0)
    with workspace(single("MatMul", normal(rng, 512, 16), normal(rng, 16, 4096)).model()) as (_, path):
        least = json_of("inspect", path)["peak_bytes"]
        tight, roomy = (
            json_of("inspect", path, "--tune", "quick", "--cache", "off", "--memory-limit", limit)["tuning"]
            for limit in (least, "1G")
        )
    assert (tight["measured"], tight["left_out"], roomy["measured"]) == (0, 1, 1)


def test_high_runs_wherever_normal_has_room(tmp_path):
    write_folder(tmp_path, tiny("llama", hidden_size=512, intermediate_size=2048, max_position_embeddings=2048))
    command = [
        NYBBLE,
        "bench",
        tmp_path,
        "--bits=4",
        "--precision=high",
        "--threads=1",
        "--runs=1",
        "--prompt-tokens=8",
    ]

    def runs(mode, mebibytes):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MEBIBYTE,) * 2)

        options = ["--new-tokens=1", "--memory", mode]
        return subprocess.run([*command, *options], preexec_fn=limit, capture_output=True, check=False).returncode == 0

    least = next(size for size in range(32, 512, 8) if runs("normal", size))
    assert all(runs("high", least + more) for more in range(2, 72, 9))
