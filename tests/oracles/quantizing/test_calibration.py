"""nybble quantize with --size and --calibrate: it fits the budget, beats plain rounding, and names unsuitable data."""

import re
import shutil

import numpy as np
import onnx
import pytest
from command import REFERENCE, inspect, json_of, nybble, output_of, refusal, run
from compare import assert_close, onnx_runtime, rms_error
from graphs import Graph, ints, normal, single
from nyb_reader import SavedModel
from PIL import Image
from random_checkpoints import tiny, write_folder
from test_random_graphs import random_graph
from test_random_windows import any_convolution, seeds
from test_saved_models import layers

HIGH = ("--precision", "high")
THREE_BITS = ("--bits", 3, "--uniform")
WIDTH = 96


def save(folder, graph):
    onnx.save(graph.model(), folder / "model.onnx")
    return folder / "model.onnx"


def calibrated(model, folder, *options, **samples):
    if samples:
        np.savez(folder / "samples.npz", **samples)
        options = (*options, "--calibrate", folder / "samples.npz")
    output_of("quantize", model, *options, "-o", folder / "model.nyb")
    return folder / "model.nyb"


def correlated(count, seed):
    """Inputs that vary in only a few directions, as real ones do."""
    directions = normal(np.random.default_rng(0), WIDTH, WIDTH) * 0.9 ** np.arange(WIDTH, dtype="f")[:, None]
    return normal(np.random.default_rng(seed), count, WIDTH) @ directions


def linear(weights):
    graph = Graph()
    x = graph.input(correlated(1, 0), shape=["n", WIDTH])
    return graph.output(graph.node("MatMul", x, graph.constant(weights, "w")))


def perceptron(rng):
    graph = Graph()
    x = graph.input(correlated(1, 0), shape=["n", WIDTH])
    for _ in range(3):
        x = graph.node("Relu", graph.node("Gemm", x, normal(rng, WIDTH, WIDTH) / 7, normal(rng, WIDTH)))
    return graph.output(graph.node("MatMul", x, normal(rng, WIDTH, 40)))


def error_of(model, original, inputs, *options):
    (want,) = onnx_runtime(original, inputs).values()
    (got,) = run(model, inputs, *options, *HIGH).values()
    return rms_error(got, want)


def least_size(model, folder, *options):
    message = refusal(output_of, "quantize", model, "--size", 1, *options, "-o", folder / "refused.nyb")
    assert str(model) in message
    assert not (folder / "refused.nyb").exists()
    return int(re.search(r"the least that would do is (\d+)", message)[1])


def test_a_result_that_is_not_finite_names_its_layer_and_saves_nothing(tmp_path):
    """The logarithm is of a sum that the tiny weights keep positive, and they round to zero."""
    weights = np.full((WIDTH, 32), 1e-3, np.float32)
    weights[::16] = -1
    graph = Graph()
    x = graph.input(np.ones((1, WIDTH), np.float32))
    unused = graph.node("Mul", graph.node("Abs", x), (np.arange(WIDTH) % 16 != 0).astype(np.float32))
    model = save(tmp_path, graph.output(graph.node("Log", graph.node("MatMul", unused, graph.constant(weights, "w")))))
    options = ("--bits", 2, "--uniform", "--symmetric", "-o", tmp_path / "m.nyb")
    (layer,) = (step["name"] for step in inspect(model, "--bits", 8)["steps"] if step["bits"])
    assert f"not finite, from '{layer}' on" in refusal(output_of, "quantize", model, *options)
    assert not (tmp_path / "m.nyb").exists()
    assert 0 < json_of("quantize", model, "--bits", 8, "-o", tmp_path / "m.nyb")["output_error"] < 1


def gptq(weights, moments, bits):
    """The paper's algorithm, with one range for each row, the strongest inputs first, and 1% damping."""
    order = np.argsort(-np.diag(moments))
    moments = moments[np.ix_(order, order)] + 0.01 * np.diag(moments).mean() * np.eye(len(moments))
    upper = np.linalg.cholesky(np.linalg.inv(moments)).T
    rows = weights[:, order].astype(np.float64)
    low, step = rows.min(1), np.ptp(rows, axis=1) / (2**bits - 1)
    for column in range(len(order)):
        rounded = low + step * np.clip(np.round((rows[:, column] - low) / step), 0, 2**bits - 1)
        rows[:, column:] -= np.outer((rows[:, column] - rounded) / upper[column, column], upper[column, column:])
    return rows[:, np.argsort(order)]


@pytest.mark.parametrize("bits", [3, 4, 6])
def test_one_layer_is_as_good_as_gptq(tmp_path, bits):
    weights, seen, unseen = normal(np.random.default_rng(1), WIDTH, 200), correlated(1500, 1), correlated(500, 2)
    model, options = save(tmp_path, linear(weights)), ("--bits", bits, "--uniform", "--group", "channel")
    ours = error_of(calibrated(model, tmp_path, *options, x=seen), model, {"x": unseen})
    theirs = rms_error(unseen @ gptq(weights.T, seen.T @ seen / len(seen), bits).T, unseen @ weights)
    assert ours < 1.1 * theirs
    assert ours < 0.6 * error_of(model, model, {"x": unseen}, *options)


def test_a_larger_budget_is_filled_and_loses_less(tmp_path):
    model = save(tmp_path, perceptron(np.random.default_rng(1)))
    least, errors = least_size(model, tmp_path), []
    assert "the least" in refusal(calibrated, model, tmp_path, "--size", least - 1)
    for size in (least, 2 * least, 3 * least):
        saved = calibrated(model, tmp_path, "--size", size, x=correlated(400, 1))
        report = inspect(saved)
        assert 0.95 * size < report["weight_bytes"] <= size
        assert [step["backend"] for step in report["steps"]] == ["cpu"] * 4
        errors.append(error_of(saved, model, {"x": correlated(200, 2)}))
    assert errors[0] > 2 * errors[1] > 4 * errors[2]


def test_an_ample_budget_loses_nothing(tmp_path):
    model, inputs = save(tmp_path, perceptron(np.random.default_rng(1))), {"x": correlated(9, 2)}
    saved = calibrated(model, tmp_path, "--size", "1M", x=correlated(50, 1))
    assert np.array_equal(run(saved, inputs)["y"], run(model, inputs)["y"])


def test_bits_go_to_the_layer_that_matters(tmp_path):
    rng, graph = np.random.default_rng(0), Graph()
    x = graph.input(correlated(1, 0), shape=["n", WIDTH])
    loud, quiet = (graph.node("Softsign", graph.node("MatMul", x, normal(rng, WIDTH, 128) / 30)) for _ in range(2))
    model = save(tmp_path, graph.output(graph.node("Add", loud, graph.node("Mul", quiet, 0.01))))
    saved = calibrated(model, tmp_path, "--size", 2 * WIDTH * 128 * 5 // 8, x=correlated(200, 1))
    loud_bits, quiet_bits = (step["bits"] for step in inspect(saved)["steps"] if step["bits"])
    assert loud_bits >= 5
    assert quiet_bits <= 3


def test_the_same_inputs_give_the_same_file(tmp_path):
    model = save(tmp_path, perceptron(np.random.default_rng(1)))
    files = {
        calibrated(model, tmp_path, "--size", "20k", "--threads", threads, x=correlated(300, 1)).read_bytes()
        for threads in (1, 2, 3)
    }
    assert len(files) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.nyb", "model.onnx", "samples.npz"]


def test_corrections_mean_what_the_format_says(tmp_path):
    """A few strong channels call for input scales, and inputs with a mean call for shifts."""
    rng, graph = np.random.default_rng(0), Graph()
    gains, bias = np.where(np.arange(WIDTH) % 16 == 0, 40, 1).astype("f"), normal(rng, 64)
    x = graph.input(normal(rng, 1, WIDTH), shape=["n", WIDTH])
    x = graph.node("LayerNormalization", x, gains, np.ones(WIDTH, "f"))
    model = save(tmp_path, graph.output(graph.node("Gemm", x, graph.constant(normal(rng, WIDTH, 64), "w"), bias)))
    saved = calibrated(model, tmp_path, *THREE_BITS, x=normal(rng, 800, WIDTH))
    assert len(inspect(saved)["steps"]) == len(inspect(model)["steps"])

    file, x = SavedModel(saved), normal(rng, 50, WIDTH)
    assert file.metadata["version"] == "2"
    assert np.ptp(np.log(file.arrays["w|0|input_scales"])) > 0.5
    normalised = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gains + 1
    want = normalised @ file.tensor("w") + bias + file.arrays["w|0|shifts"]
    for options, env in ((HIGH, None), (REFERENCE, None), (HIGH, {"NYBBLE_REWRITES": "off"})):
        assert_close(run(saved, {"x": x}, *options, env=env), {"y": np.float32(want)})
    assert error_of(saved, model, {"x": x}) < 0.5 * error_of(model, model, {"x": x}, *THREE_BITS)

    output_of("quantize", saved, "--bits", 8, "--requantize", "-o", tmp_path / "again.nyb")
    assert rms_error(run(tmp_path / "again.nyb", {"x": x}, *HIGH)["y"], want) < 0.01


def check_nearly_exact(folder, graph):
    """At 8 bits, whatever calibration does to a graph must leave its answers nearly as they were."""
    rng, model = np.random.default_rng(5), save(folder, graph)
    samples = {name: normal(rng, 24, *value.shape) for name, value in graph.inputs.items()}
    want = run(model, graph.inputs)
    plain = run(model, graph.inputs, "--bits", 8, *HIGH)
    got = run(calibrated(model, folder, "--bits", 8, **samples), graph.inputs, *HIGH)
    for name in want:
        allowed = 0.01 * np.linalg.norm(want[name]) + 3 * np.linalg.norm(plain[name] - want[name])
        assert np.linalg.norm(got[name] - want[name]) <= allowed, name
    shapes = [f"--shape={name}={'x'.join(map(str, value.shape))}" for name, value in graph.inputs.items()]
    size = least_size(model, folder) * 3 // 2 if inspect(model, *shapes)["weight_bytes"] > 1 else 1
    assert inspect(calibrated(model, folder, "--size", size, **samples), *shapes)["weight_bytes"] <= size


def test_layers_of_every_kind(tmp_path):
    check_nearly_exact(tmp_path, layers(np.random.default_rng(0)))


@pytest.mark.parametrize("seed", seeds(12, 150))
def test_random_graphs(tmp_path, seed):
    check_nearly_exact(tmp_path, random_graph(seed))


@pytest.mark.parametrize("seed", seeds(12, 100))
def test_random_convolutions(tmp_path, seed):
    check_nearly_exact(tmp_path, any_convolution(seed).graph())


def test_convolutions_gain_from_a_folder_of_images(tmp_path):
    rng, graph = np.random.default_rng(0), Graph()
    x = graph.input(normal(rng, 1, 3, 24, 24))
    for channels in (3, 32, 32):
        x = graph.node("Relu", graph.node("Conv", x, normal(rng, 32, channels, 3, 3) / 9, pads=[1] * 4))
    model = save(tmp_path, graph.output(x))
    images = [Image.fromarray(rng.integers(0, 256, (5, 5, 3), np.uint8)).resize((40, 40)) for _ in range(7)]
    (tmp_path / "photos/more").mkdir(parents=True)
    (tmp_path / "photos/notes.txt").write_text("Not an image.")
    for index, image in enumerate(images[1:]):
        image.save(tmp_path / "photos" / (f"{index}.png" if index % 2 else f"more/{index}.JPG"))
    saved = calibrated(model, tmp_path, *THREE_BITS, "--calibrate", tmp_path / "photos")
    unseen = {"x": np.float32(images[0].resize((24, 24))).transpose(2, 0, 1)[None] / 255}
    assert error_of(saved, model, unseen) < 0.4 * error_of(model, model, unseen, *THREE_BITS)


def test_a_budget_covers_an_onnx_table(tmp_path):
    rng, graph, inputs = np.random.default_rng(0), Graph(), {"x": ints([[3, 999, -1, 0]])}
    rows = graph.node("Gather", normal(rng, 1000, 64), graph.input(inputs["x"]))
    model = save(tmp_path, graph.output(graph.node("MatMul", rows, normal(rng, 64, 32))))
    saved = calibrated(model, tmp_path, "--size", "60k", x=rng.integers(0, 1000, (100, 4)))
    assert inspect(saved)["weight_bytes"] <= 60_000
    assert error_of(saved, model, inputs) < 0.05


@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3", "gemma2", "phi3", "gpt2"])
def test_language_models_write_their_own_text(tmp_path, kind):
    model = write_folder(tmp_path / kind, tiny(kind))
    size = inspect(model, "--bits", 4, "--uniform")["weight_bytes"]
    saved = calibrated(model, tmp_path, "--size", size)
    ours, plain = json_of("compare", saved, "--against", model), json_of("compare", model, "--bits", 4, "--uniform")
    assert ours["weight_bytes"] <= size
    assert ours["kl_divergence"] < 0.8 * plain["kl_divergence"]


@pytest.mark.parametrize("name", ["stories260K", "stories260K.gguf"])
def test_stories_halves_the_divergence_of_plain_rounding(tmp_path, data, name):
    model, text = data / "models" / name, ("-f", data / "models/stories260K-greedy-200.txt")
    plain = json_of("compare", model, *THREE_BITS, *text)
    saved = calibrated(model, tmp_path, "--size", plain["weight_bytes"], "--calibrate", data / "text/alice29.txt")
    assert json_of("compare", saved, "--against", model, *text)["kl_divergence"] < plain["kl_divergence"] / 2
    assert output_of("generate", saved, "-p", "Once upon a time", "-n", 5).strip()


def test_a_model_with_branches(tmp_path, data):
    model, rng = data / "models/silero-vad/silero_vad.onnx", np.random.default_rng(0)
    inputs = {"input": normal(rng, 8, 576) / 9, "state": np.zeros((2, 8, 128), "f"), "sr": ints(16000)}
    size = inspect(model, "--bits", 8)["weight_bytes"]
    saved = calibrated(model, tmp_path, "--size", size, **{name: value[None] for name, value in inputs.items()})
    assert inspect(saved)["weight_bytes"] <= size
    assert np.abs(run(saved, inputs)["output"] - run(model, inputs)["output"]).max() < 0.05


def test_without_data_it_says_so(tmp_path):
    model = save(tmp_path, perceptron(np.random.default_rng(1)))
    result = nybble("quantize", model, "--size", "24k", "-o", tmp_path / "model.nyb")
    assert result.returncode == 0
    assert "weights' own error alone" in result.stderr
    assert error_of(tmp_path / "model.nyb", model, {"x": correlated(99, 2)}) < 0.1


@pytest.mark.parametrize(
    ("samples", "notice"),
    [
        (np.zeros((30, WIDTH), "f"), "zero or not finite"),
        (np.full((30, WIDTH), np.inf, "f"), "zero or not finite"),
        (np.ones((30, WIDTH), "f"), ""),
        (correlated(1, 1), ""),
        (correlated(300, 1) * 1e15, ""),
        (correlated(300, 1) * 1e-15, ""),
    ],
    ids=["zeros", "infinite", "constant", "one", "huge", "tiny"],
)
def test_singular_statistics_do_no_harm(tmp_path, samples, notice):
    model, inputs = save(tmp_path, linear(normal(np.random.default_rng(1), WIDTH, 64))), {"x": correlated(99, 2)}
    np.save(tmp_path / "x.npy", samples)
    for goal in (THREE_BITS, ("--size", inspect(model, *THREE_BITS)["weight_bytes"])):
        result = nybble("quantize", model, *goal, "--calibrate", tmp_path / "x.npy", "-o", tmp_path / "model.nyb")
        assert result.returncode == 0, result.stderr
        assert notice in result.stderr
        assert error_of(tmp_path / "model.nyb", model, inputs) < 1.5 * error_of(model, model, inputs, *THREE_BITS)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("absent.txt", lambda path: None, "no such file"),
        ("empty.txt", lambda path: path.touch(), "empty"),
        ("folder", lambda path: path.mkdir(), "holds no"),
        ("words.txt", lambda path: path.write_text("Some words."), "cannot be made from a text"),
        ("none.npz", lambda path: np.savez(path, x=np.zeros((0, WIDTH), "f")), "empty"),
        ("nan.npz", lambda path: np.savez(path, x=np.full((2, WIDTH), np.nan, "f")), "NaN"),
        ("narrow.npz", lambda path: np.savez(path, x=np.ones((2, 5), "f")), str(WIDTH)),
        ("other.npz", lambda path: np.savez(path, a=correlated(2, 0), b=correlated(2, 0)), "'x'"),
    ],
)
def test_unsuitable_data_is_named(tmp_path, name, write, cause):
    model = save(tmp_path, perceptron(np.random.default_rng(1)))
    write(tmp_path / name)
    (tmp_path / "model.nyb").write_text("kept")
    message = refusal(calibrated, model, tmp_path, "--size", "20k", "--calibrate", tmp_path / name)
    assert name in message
    assert cause in message
    assert (tmp_path / "model.nyb").read_text() == "kept"


def test_unsuitable_text_is_named(tmp_path, data):
    shutil.copyfile(data / "photos/cat.jpg", tmp_path / "photo.txt")
    (tmp_path / "blank.txt").write_text(" \r\n\n")
    (tmp_path / "short.txt").write_text("Hello there.")
    for name, cause in {"photo.txt": "images", "blank.txt": "no text", "short.txt": "too few"}.items():
        options = ("--size", "200k", "--calibrate", tmp_path / name)
        message = refusal(calibrated, data / "models/stories260K.gguf", tmp_path, *options)
        assert name in message
        assert cause in message


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_is_named(tmp_path, value):
    weights = normal(np.random.default_rng(1), WIDTH, 64)
    weights[5, 17] = value
    message = refusal(calibrated, save(tmp_path, linear(weights)), tmp_path, "--size", "4k", x=correlated(9, 1))
    assert all(words in message for words in ("model.onnx", "'w'", "channel 17"))


@pytest.mark.parametrize(
    "options", [(), ("--size", "1M", "--bits", 4), ("--size", "1M", "--uniform"), ("--size", 0), ("--size", "big")]
)
def test_wrong_usage(tmp_path, options):
    model = save(tmp_path, single("Relu", correlated(1, 0)))
    assert nybble("quantize", model, *options, "-o", tmp_path / "model.nyb").returncode == 2
