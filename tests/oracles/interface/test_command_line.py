"""Arguments, exit statuses, messages and JSON fields that scripts depend on."""

import numpy as np
import onnx
import pytest
from command import json_of, load_outputs, nybble, output_of, refusal
from graphs import Graph, ints

A = np.arange(6, dtype="f").reshape(2, 3)
INPUTS = ("-i", "a=a.npy", "b=b.npy")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    """m.onnx computes y = 2 (a - b)."""
    monkeypatch.chdir(tmp_path)
    graph = Graph()
    difference = graph.node("Sub", graph.input(A, "a", ["batch", 3]), graph.input(A, "b", ["batch", 3]))
    onnx.save(graph.output(graph.node("MatMul", difference, 2 * np.eye(3, dtype="f"))).model(), "m.onnx")
    np.save("a.npy", 3 * A)
    np.save("b.npy", A)
    np.savez("both.npz", b=A, a=3 * A)


@pytest.mark.parametrize(
    "arguments",
    [
        "m.onnx -i a=a.npy b=b.npy -o out.npz",
        "m.onnx -i b=b.npy -i a=a.npy -o out.npz",
        "m.onnx -i a.npy b.npy -o out.npz",
        "m.onnx -o out.npz --input both.npz",
        "-i both.npz m.onnx -o out.npz",
        "-o out.npz -i a=a.npy b=b.npy m.onnx",
        "-i a=a.npy b=b.npy m.onnx -o out.npz",
        "-i a=a.npy m.onnx -i b=b.npy -o out.npz",
        "-i a=a.npy -i b=b.npy -o out.npz m.onnx",
        "-i a=a.npy b=b.npy -o out.npz m.onnx",
        "--mean 1,2,3 m.onnx -i both.npz -o out.npz",
    ],
)
def test_order_of_arguments(arguments):
    assert output_of("run", *arguments.split()) == ""
    np.testing.assert_array_equal(load_outputs("out.npz")["y"], 4 * A, strict=True)


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "walk",
        "run",
        "run -i a.npy",
        "run m.onnx other.onnx",
        "run m.onnx --wibble",
        "run m.onnx --bits 7",
        "run m.onnx --threads many",
        "run m.onnx --group 3",
        "run m.onnx --isa mmx",
        "run m.onnx --backend abacus",
        "run m.onnx --precision exact",
        "bench m.onnx --runs 0",
        "bench m.onnx --shape a=2xx3",
        "inspect m.onnx --shape 2x3",
    ],
)
def test_wrong_usage_is_status_2(arguments):
    result = nybble(*arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr


@pytest.mark.parametrize("arguments", ["--help", "--version", "run --help"])
def test_help_goes_to_stdout(arguments):
    assert "nybble" in output_of(*arguments.split())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run absent.onnx", ["absent.onnx", "Check"]),
        ("run m.onnx -i a=absent.npy b=b.npy", ["absent.npy", "Check"]),
        ("run m.onnx -i a=a.npy", ["m.onnx", "'b'"]),
        ("run m.onnx -i a=a.npy b=b.npy c=b.npy", ["'c'"]),
        ("run m.onnx -i a=wide.npy b=b.npy", ["'a'", "[2, 4]", "[batch, 3]"]),
        ("run m.onnx -i a=flat.npy b=b.npy", ["'a'", "[6]", "[batch, 3]"]),
        ("run m.onnx -i a=a.npy b=tall.npy", ["'b'", "[5, 3]", "batch"]),
        ("run m.onnx -i both.npz -o absent/out.npz", ["absent/out.npz"]),
        ("run m.onnx -i both.npz --backend metal", ["metal"]),
        ("inspect m.onnx --shape a=2x4", ["'a'", "[2, 4]"]),
        ("bench m.onnx --shape c=2x3", ["'c'"]),
    ],
)
@pytest.mark.parametrize("as_json", [[], ["--json"]], ids=["text", "json"])
def test_bad_input_is_status_1(arguments, words, as_json):
    for name, shape in {"wide": (2, 4), "flat": 6, "tall": (5, 3)}.items():
        np.save(name, np.zeros(shape, "f"))
    message = refusal(output_of, *arguments.split(), *as_json)
    assert all(word in message for word in words), message


def test_run_summarises():
    assert "[2, 3]" in output_of("run", "m.onnx", *INPUTS)
    (output,) = json_of("run", "m.onnx", *INPUTS)["outputs"]
    assert output == {"name": "y", "dtype": "float32", "shape": [2, 3], "min": 0, "mean": 10, "max": 20, "nans": 0}


def test_bench():
    report = json_of("bench", "--shape", "a=5x3", "m.onnx", "--runs", 7, "--profile", "--threads", 1)
    assert (report["runs"], report["threads"], report["shapes"]) == (7, 1, {"a": [5, 3], "b": [5, 3]})
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["max_ms"]
    assert report["load_ms"] > 0
    assert report["peak_rss_mib"] > 1
    times = [step["median_ms"] for step in report["profile"]]
    assert len(times) == 2
    assert times[0] >= times[1]


def test_inspect():
    report = json_of("inspect", "m.onnx")
    assert report["inputs"] == [{"name": name, "dtype": "float32", "shape": ["batch", 3]} for name in "ab"]
    assert report["outputs"] == [{"name": "y", "dtype": "float32", "shape": ["batch", 3]}]
    assert [(step["backend"], step["bits"]) for step in report["steps"]] == [("cpu", None), ("cpu", 32)]
    assert all(step["kernel"] for step in report["steps"])
    assert report["weight_bytes"] == 9 * 4
    assert json_of("inspect", "m.onnx", "--shape", "a=10000x3")["peak_bytes"] >= 3 * 10000 * 3 * 4


@pytest.mark.parametrize(
    ("shape", "size", "guess"),
    [(["n", 5], 35, [7, 5]), ([1, "length"], 512, [1, 512]), ([1, 3, "height", "width"], 3 * 17 * 17, [1, 3, 17, 17])],
)
def test_open_sizes_are_guessed_as_the_model_needs_them(shape, size, guess):
    graph = Graph()
    onnx.save(graph.output(graph.node("Reshape", graph.input(A, shape=shape), ints([size]))).model(), "sized.onnx")
    assert json_of("inspect", "sized.onnx")["shapes"] == {"x": guess}
    assert nybble("bench", "sized.onnx", "--runs", 1).returncode == 0


def test_devices_says_what_runs_and_why_the_rest_does_not():
    report = json_of("devices")
    for option, choices in [("--backend", report["backends"]), ("--isa", report["instruction_sets"])]:
        assert any(choice["available"] for choice in choices)
        for choice in choices:
            status = nybble("run", "m.onnx", *INPUTS, option, choice["name"]).returncode
            assert (status, "reason" in choice) == ((0, False) if choice["available"] else (1, True))


def test_offline_with_an_empty_cache(tmp_path):
    settings = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache")}
    message = refusal(output_of, "inspect", "microsoft/resnet-50", env=settings)
    assert "microsoft/resnet-50" in message
    assert "HF_HUB_OFFLINE" in message
