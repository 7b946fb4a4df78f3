"""Whole models through the CUDA and Metal text, against the CPU, and `nybble devices --check`."""

import json

import numpy as np
import pytest
from architecture_cases import CASES, TWINS, output_for
from command import WIDTHS, inspect, json_of, nybble, output_of, run, workspace
from compare import FP32_TOLERANCE, relative_error, rms_error
from graphs import Graph, normal
from random_checkpoints import tiny, write_folder
from random_gguf import write_gguf

EXACT = ("--precision", "high")
slow = pytest.mark.slow
on_both = pytest.mark.parametrize("backend", ["cuda-emulated", "metal-emulated"])

# Each way that a device multiplies many rows: its backend, its limits, and how those kernels' names start.
PATHS = [
    ("cuda-emulated", "", "mma."),
    pytest.param("cuda-emulated", "capability=75", "mma.", marks=slow),
    pytest.param("metal-emulated", "", "tensor.", marks=slow),
    ("metal-emulated", "tensor_operations=0", "simd."),
    pytest.param("metal-emulated", "subgroups=0", "gemm.", marks=slow),
]


def wholly_on(backend):
    return ("--backend", backend, "--no-fallback")


def small_network():
    rng, graph = np.random.default_rng(0), Graph()
    x = graph.node("Conv", graph.input(normal(rng, 1, 32, 9, 9)), normal(rng, 64, 32, 3, 3) / 17, strides=[2, 2])
    return graph.output(graph.node("Conv", graph.node("Relu", x), normal(rng, 32, 64, 1, 1) / 8))


@on_both
@pytest.mark.parametrize("options", [(), pytest.param(("--bits", 4, "--uniform"), marks=slow)])
def test_stories_260k_tells_its_story(data, backend, options):
    story = ("generate", data / "models/stories260K.gguf", "-p", "Once upon a time", "-n", 12, "--temperature", 0)
    assert output_of(*story, *options, *wholly_on(backend)) == output_of(*story, *options, *EXACT)


@pytest.mark.parametrize(("backend", "limits", "prefix"), PATHS)
def test_a_wide_layer_takes_the_matrix_units(monkeypatch, backend, limits, prefix):
    monkeypatch.setenv("NYBBLE_GPU_LIMITS", limits)
    rng, graph = np.random.default_rng(0), Graph()
    graph.output(graph.node("MatMul", graph.input(normal(rng, 512, 1024)), normal(rng, 1024, 1024)))
    (step,) = inspect(graph.model(), "--bits", 4, "--uniform", *wholly_on(backend))["steps"]
    assert prefix in step["kernel"]


@slow
@pytest.mark.parametrize("bits", WIDTHS)
@pytest.mark.parametrize(("backend", "limits", "prefix"), PATHS)
def test_a_tied_llama_at_every_width(tmp_path, monkeypatch, backend, limits, prefix, bits):
    monkeypatch.setenv("NYBBLE_GPU_LIMITS", limits)
    config = CASES["llama_tied"]
    options = (write_folder(tmp_path, config), config, "--bits", bits, "--uniform")
    assert rms_error(output_for(*options, *wholly_on(backend)), output_for(*options, *EXACT)) < 0.005


@slow
@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize(("backend", "chunk"), [("cuda-emulated", 3), ("metal-emulated", 1)])
def test_every_architecture_through_joined_layers(tmp_path, name, backend, chunk):
    options = (write_folder(tmp_path, TWINS[name]), TWINS[name], "--bits", 8)
    joined = output_for(*options, *wholly_on(backend), "--chunk", chunk)
    # Roundings to fp16 add up over the layers as a random walk does, and one model has 46.
    depth = max(TWINS[name].get("num_hidden_layers", 1) / 8, 1)
    assert rms_error(joined, output_for(*options, *EXACT)) < 0.005 * depth**0.5


@slow
@on_both
@pytest.mark.parametrize("kind", ["BF16", "Q4_K", "Q6_K", "IQ4_NL"])
def test_gguf_types_at_each_precision(tmp_path, backend, kind):
    config = tiny("llama", tie_word_embeddings=True, hidden_size=256, intermediate_size=256, num_hidden_layers=1)
    path = write_gguf(tmp_path / "m.gguf", config, kind)
    want = output_for(path, config, *EXACT)
    assert relative_error(output_for(path, config, *wholly_on(backend), *EXACT), want) <= FP32_TOLERANCE
    assert rms_error(output_for(path, config, *wholly_on(backend), "--precision", "low"), want) < 0.01


@slow
@on_both
@pytest.mark.parametrize("memory", ["low", "normal", "high"])
def test_the_tuner_accepts_every_kernel_in_each_memory_mode(backend, memory):
    graph = small_network()
    options = ("--bits", 4, "--uniform", "--memory", memory)
    with workspace(graph.model()) as (_, path):
        tuning = json_of("inspect", path, *options, *wholly_on(backend), "--tune", "full", "--tune-budget", 500)[
            "tuning"
        ]
        assert tuning["measured"] >= 2
        assert tuning["wrong_answers"] == tuning["left_out"] == 0
        got = run(path, graph.inputs, *options, *wholly_on(backend))
        assert rms_error(got["y"], run(path, graph.inputs, *options, *EXACT)["y"]) < 0.01


def test_the_check_passes_on_the_cpu():
    report = json_of("devices", "--check", "--backend", "cpu")
    (device,) = report["devices"]
    assert report["passed"]
    assert len(device["suites"]) > 20
    assert all(suite["failures"] == 0 for suite in device["suites"])
    assert sum(suite["runs"] for suite in device["suites"]) > 1000


def test_the_check_reports_each_failure_and_goes_on():
    # Without a compiler, no kernel builds.
    result = nybble("devices", "--check", "--backend", "metal-emulated", "--json", env={"PATH": "/no/such/folder"})
    assert result.returncode == 1
    assert "send us this report" in result.stderr
    (device,) = json.loads(result.stdout)["devices"]
    assert not device["passed"]
    assert sum("needs g++" in "".join(suite["first_failures"]) for suite in device["suites"]) > 30


@slow
@on_both
def test_the_check_passes_on_an_emulator(backend):
    assert "0 of" in output_of("devices", "--check", "--backend", backend).splitlines()[-3]


def test_the_check_explains_a_missing_device():
    result = nybble("devices", "--check", "--backend", "cuda", env={"NYBBLE_CUDA_LIBRARY": "/no/such/library.so"})
    assert result.returncode == 1
    assert "cannot check cuda" in result.stderr
    assert nybble("devices", "--full").returncode == 2
