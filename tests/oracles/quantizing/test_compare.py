"""nybble compare gives the figures that NumPy does, and finds the layer at fault."""

import numpy as np
import onnx
import pytest
from command import json_of, nybble, output_of, refusal, run
from graphs import Graph, ints, normal, single
from random_checkpoints import random_tensors, tiny, write_folder

HIGH = ("--precision", "high")
TWO_BITS = ("--bits", 2, "--uniform")
WEIGHTS = normal(np.random.default_rng(0), 4, 48, 48) / 7
X = normal(np.random.default_rng(1), 40, 48)


def chain(path, weights):
    graph = Graph()
    x = graph.input(X, shape=["n", 48])
    for matrix in weights:
        x = graph.node("MatMul", x, matrix)
    onnx.save(graph.output(x).model(), path)
    return path


def relative(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.fixture
def inputs(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return "-i", tmp_path / "x.npy"


def test_outputs(tmp_path, inputs):
    model = chain(tmp_path / "model.onnx", WEIGHTS)
    got, want = (run(model, {"x": X}, *options)["y"] for options in (TWO_BITS, HIGH))
    report = json_of("compare", model, *TWO_BITS, *inputs)
    (output,) = report["outputs"]
    assert output["error"] == pytest.approx(relative(got, want), rel=1e-4)
    assert output["cosine"] == pytest.approx(np.vdot(got, want) / np.linalg.norm(got) / np.linalg.norm(want), rel=1e-4)
    assert report["top1_agreement"] == np.mean(got.argmax(1) == want.argmax(1)) < 1
    assert report["weight_bytes"] < report["baseline_weight_bytes"] / 4


def test_a_model_is_the_same_as_itself(tmp_path, inputs):
    model = chain(tmp_path / "model.onnx", WEIGHTS)
    report = json_of("compare", model, *TWO_BITS, "--against-options", "--bits 2 --uniform", *inputs)
    assert [layer["error"] for layer in report["layers"]] == [0] * 4
    assert report["first_jump"] is None
    assert json_of("compare", model, "--backend", "reference", *inputs)["first_jump"] is None


def test_the_layer_at_fault_is_found(tmp_path, inputs):
    changed = WEIGHTS.copy()
    changed[2] *= 1.25
    arguments = ("compare", chain(tmp_path / "a.onnx", changed), "--against", chain(tmp_path / "b.onnx", WEIGHTS))
    report = json_of(*arguments, *inputs)
    assert [layer["error"] for layer in report["layers"]] == pytest.approx([0, 0, 0.25, 0.25], abs=1e-5)
    assert report["first_jump"] == "matmul2"
    lines = output_of(*arguments, *inputs).splitlines()
    assert ["#" * 40 in line for line in lines[1:5]] == [False, False, True, True]
    assert "It first jumps at matmul2." in lines


def test_an_overflow_is_found(tmp_path, inputs):
    changed = WEIGHTS.copy()
    changed[:2] *= 1e25
    arguments = ("compare", chain(tmp_path / "a.onnx", changed), "--against", chain(tmp_path / "b.onnx", WEIGHTS))
    report = json_of(*arguments, *inputs)
    assert [layer["overflows"] > 0 for layer in report["layers"]] == [False, True, True, True]
    assert report["outputs"][0]["error"] is None
    assert "It first overflows at matmul1." in output_of(*arguments, *inputs)


def outputs_of(path, **operators):
    graph = Graph()
    x = graph.input(X, shape=["n", 48])
    for name, (operator, *operands) in operators.items():
        graph.output(graph.node(operator, x, *operands), name)
    onnx.save(graph.model(), path)
    return path


SAME, NAN = ("Identity",), ("Mul", np.float32([np.nan]))
EMPTY = ("Slice", ints([0]), ints([0]))


@pytest.mark.parametrize(
    ("own", "baseline", "agreement", "reason"),
    [
        (("Transpose",), SAME, None, "the shapes differ"),
        (NAN, SAME, 0, "overflow"),
        (SAME, NAN, None, "the baseline is not finite"),
        (NAN, NAN, None, "the baseline is not finite"),
        (EMPTY, EMPTY, None, "empty"),
    ],
)
def test_what_was_not_compared_has_no_figures(tmp_path, inputs, own, baseline, agreement, reason):
    models = outputs_of(tmp_path / "a.onnx", y=own), "--against", outputs_of(tmp_path / "b.onnx", y=baseline)
    (output,) = json_of("compare", *models, *inputs)["outputs"]
    assert (output["error"], output["cosine"], output["top1_agreement"]) == (None, None, agreement)
    assert reason in output_of("compare", *models, *inputs)


def test_outputs_that_one_model_lacks_are_listed(tmp_path, inputs):
    own = outputs_of(tmp_path / "a.onnx", ours=SAME, shared=("Relu",))
    baseline = outputs_of(tmp_path / "b.onnx", shared=("Relu",), theirs=SAME)
    outputs = json_of("compare", own, "--against", baseline, *inputs)["outputs"]
    assert [(output["name"], output["error"], output["missing_from"]) for output in outputs] == [
        ("shared", 0, None),
        ("ours", None, "baseline"),
        ("theirs", None, "model"),
    ]


def test_a_language_model_that_gives_nan_has_no_figures(tmp_path):
    tensors = random_tensors(tiny("llama"))
    tensors["model.norm.weight"][0] = np.nan
    np.save(tmp_path / "ids.npy", np.arange(8)[None])
    report = json_of("compare", write_folder(tmp_path / "m", tiny("llama"), tensors), "-i", tmp_path / "ids.npy")
    figures = report["kl_divergence"], report["perplexity"], report["top1_agreement"], report["layers"][-1]["error"]
    assert figures == (None,) * 4


def log_softmax(logits):
    return logits - np.log(np.exp(logits.astype(np.float64)).sum(-1, keepdims=True))


def test_divergence_and_perplexity(tmp_path):
    model, ids = write_folder(tmp_path / "m", tiny("llama")), np.random.default_rng(0).integers(0, 101, (3, 20))
    np.savez(tmp_path / "ids.npz", input_ids=ids)
    report = json_of("compare", model, *TWO_BITS, "-i", tmp_path / "ids.npz")
    got, want = (log_softmax(run(model, {"input_ids": ids}, *options)["logits"]) for options in (TWO_BITS, HIGH))
    assert report["tokens"] == ids.size
    assert report["kl_divergence"] == pytest.approx((np.exp(want) * (want - got)).sum(-1).mean(), rel=1e-3)
    for key, logs in {"perplexity": got, "baseline_perplexity": want}.items():
        assert report[key] == pytest.approx(np.exp(-np.take_along_axis(logs[:, :-1], ids[:, 1:, None], 2).mean()), 1e-3)
    assert report["top1_agreement"] == np.mean(got.argmax(-1) == want.argmax(-1))
    assert len(report["layers"]) == 2 + 2 * 7


def test_a_gguf_file_against_its_folder(data):
    models = data / "models"
    report = json_of("compare", models / "stories260K.gguf", "--against", models / "stories260K", "-p", "A day out")
    assert report["kl_divergence"] < 1e-6
    assert len(report["layers"]) > 20
    assert report["first_jump"] is None


def test_made_up_inputs_are_noted(tmp_path):
    result = nybble("compare", chain(tmp_path / "model.onnx", WEIGHTS), *TWO_BITS)
    assert result.returncode == 0
    assert "made up" in result.stderr


def test_unlike_models_are_refused(tmp_path, inputs):
    onnx.save(single("Relu", X[:, :5]).model(), tmp_path / "other.onnx")
    model = chain(tmp_path / "model.onnx", WEIGHTS)
    assert "other.onnx" in refusal(output_of, "compare", model, "--against", tmp_path / "other.onnx", *inputs)
    assert nybble("compare", model, "--against-options", "--bits 7").returncode == 2
