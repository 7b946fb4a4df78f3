"""The command among the user's files, pipes and closed streams."""

import json
import os
import socket
import subprocess

import numpy as np
import onnx
import pytest
from command import NYBBLE, json_of, nybble, output_of, refusal
from graphs import Graph, normal
from random_checkpoints import tiny, write_folder
from test_embedding import LINES, encoder

X = normal(np.random.default_rng(0), 4, 32)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = Graph()
    product = graph.node("MatMul", graph.input(X, shape=["n", 32]), normal(np.random.default_rng(1), 32, 32))
    onnx.save(graph.output(product).model(), "m.onnx", save_as_external_data=True, location="m.data")
    write_folder(tmp_path / "sharded", tiny("llama"), shards=2)
    (tmp_path / "sharded/generation_config.json").write_text("{}")
    for folder in ("encoder", "samples"):
        (tmp_path / folder).mkdir()
    encoder(tmp_path / "encoder")
    np.save("x.npy", X)
    np.save("samples/x.npy", X)
    np.save("ids.npy", np.arange(3)[None])
    (tmp_path / "lines").write_text(f"{LINES[0]}\n")
    (tmp_path / "labels").write_text("".join(f"label {index}\n" for index in range(32)))
    (tmp_path / "link").symlink_to("m.data")
    (tmp_path / "twin").hardlink_to("x.npy")


def call(arguments, **options):
    return subprocess.run([NYBBLE, *arguments.split()], capture_output=True, check=False, timeout=600, **options)


@pytest.mark.parametrize(
    ("command", "inputs"),
    [
        ("run m.onnx -i x.npy --labels labels", "m.onnx m.data link x.npy twin labels"),
        ("run sharded -i ids.npy", "sharded/model-00002-of-00002.safetensors sharded/generation_config.json"),
        ("embed encoder -f lines", "lines encoder/model.onnx encoder/tokenizer.json encoder/Pooling/config.json"),
        ("quantize m.onnx --bits 4 --calibrate samples", "m.data samples/x.npy"),
        ("quantize sharded --bits 4", "sharded/config.json sharded/model-00001-of-00002.safetensors"),
    ],
)
def test_an_output_never_replaces_an_input(tmp_path, command, inputs):
    for _ in range(2):
        output_of(*command.split(), "-o", "result")
    for name in inputs.split():
        before = (tmp_path / name).read_bytes()
        assert "would replace it" in refusal(output_of, *command.split(), "-o", name)
        assert (tmp_path / name).read_bytes() == before


def test_an_output_never_replaces_standard_input(tmp_path):
    with (tmp_path / "lines").open() as lines:
        assert b"would replace it" in call("embed encoder -f - -o lines", stdin=lines).stderr


@pytest.mark.parametrize(
    ("arguments", "file"),
    [
        ("embed encoder -f {}", "lines"),
        ("tokenize encoder -f {}", "lines"),
        ("run m.onnx -i {}", "x.npy"),
        ("run -i x={} m.onnx", "x.npy"),
        ("run m.onnx -i x.npy --labels {}", "labels"),
        ("compare m.onnx --bits 4 -i {}", "x.npy"),
        ("compare sharded --bits 4 -i input_ids={}", "ids.npy"),
        ("quantize m.onnx --bits 4 --calibrate {} -o out.nyb", "x.npy"),
    ],
)
def test_a_dash_reads_a_socket_or_the_rest_of_a_file(tmp_path, arguments, file):
    wanted, content = output_of(*arguments.format(file).split()).encode(), (tmp_path / file).read_bytes()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(content)
        ours.shutdown(socket.SHUT_WR)
        assert call(arguments.format("-"), stdin=theirs).stdout == wanted
    (tmp_path / "longer").write_bytes(b"head" + content)
    with (tmp_path / "longer").open("rb", 0) as rest:
        rest.read(4)
        assert call(arguments.format("-"), stdin=rest).stdout == wanted


def test_standard_input_is_read_only_once():
    assert nybble("run", "m.onnx", "-i", "-", "--labels", "-").returncode == 2


def test_closed_streams(tmp_path):
    (tmp_path / "lines").write_text(" ".join([LINES[0]] * 99))
    wanted = json_of("embed", "encoder", "-f", "lines")
    assert wanted["truncated"] == 1, "so there is a notice"
    assert call("embed encoder -f lines -o out.npy", preexec_fn=lambda: os.closerange(0, 3)).returncode == 0
    np.testing.assert_array_equal(np.load("out.npy"), np.float32(wanted["vectors"]))
    assert b"standard output" in call("embed encoder -f lines", preexec_fn=lambda: os.close(1)).stderr
    assert b"closed" in call("embed encoder -f -", preexec_fn=lambda: os.close(0)).stderr


def classify(tmp_path, logits, **config):
    graph = Graph()
    onnx.save(graph.output(graph.input(logits), "logits").model(), "classifier.onnx")
    labels = {index: f"label {index}" for index in range(logits.shape[1])}
    (tmp_path / "config.json").write_text(json.dumps({"id2label": labels, **config}))
    np.save("logits.npy", logits)
    return "run", "classifier.onnx", "-i", "logits.npy"


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("problem_type", "classes", "function"),
    [
        (None, 3, lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        (None, 1, sigmoid),
        ("multi_label_classification", 3, sigmoid),
        ("regression", 3, lambda x: x),
        ("regression", 1, lambda x: x),
    ],
)
def test_every_item_is_scored_as_in_transformers(tmp_path, problem_type, classes, function):
    logits = normal(np.random.default_rng(2), 12, classes)
    logits[0] = 1 / classes
    arguments = classify(tmp_path, logits, problem_type=problem_type)
    top = json_of(*arguments)["top"]
    assert [row["index"] for row in top] == list(np.argsort(-logits, kind="stable").ravel())
    assert [row["probability"] for row in top] == pytest.approx(-np.sort(-function(logits)).ravel(), rel=1e-5)
    assert output_of(*arguments).count("label") == logits.size


def test_nan_is_reported(tmp_path):
    arguments = classify(tmp_path, np.float32([[1, 2], [np.nan, 0], [2, 1]]))
    report = json_of(*arguments)
    assert (report["nan_items"], [row["item"] for row in report["top"]]) == ([1], [0, 0, 2, 2])
    assert "NaN" in output_of(*arguments)
    assert "'logits' is NaN in 1 of" in nybble(*arguments, "-o", "out.npz").stderr
