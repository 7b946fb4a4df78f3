"""What quantising must not spoil: outlier activations, fixed transforms and kept layers; and --precision high."""

import ml_dtypes
import numpy as np
import pytest
from command import inspect, instruction_sets, json_of, nybble, output_of, refusal, run, workspace
from compare import assert_close, onnx_runtime, rms_error
from graphs import Graph, floats, normal, single

slow = pytest.mark.slow
TOKENS = 512
# The KL divergence of llama.cpp's Q8_0 from fp32, on the same tokens, through the integer kernels of its build 9222.
Q8_0_DIVERGENCE = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": 0.0038,
    "HuggingFaceTB/SmolLM2-360M-Instruct": 0.0040,
    "distilbert/distilgpt2": 0.0219,
    "openai-community/gpt2": 0.0584,
}


def log_probabilities(model, ids, *options):
    logits = run(model, {"input_ids": np.array([ids])}, "--cache", "off", *options)["logits"][0]
    logits -= logits.max(1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


@pytest.mark.parametrize("model", [pytest.param(m, marks=[] if "135M" in m else [slow]) for m in Q8_0_DIVERGENCE])
def test_eight_bits_are_as_exact_as_q8_0(data, model):
    text = " ".join((data / "text/alice29.txt").read_text().split()[20:620])
    ids = json_of("tokenize", f"hf:{model}", "-p", text)["ids"][:TOKENS]
    want, got = log_probabilities(f"hf:{model}", ids), log_probabilities(f"hf:{model}", ids, "--bits", 8)
    assert (np.exp(want) * (want - got)).sum(1).mean() <= Q8_0_DIVERGENCE[model]


@pytest.mark.parametrize("rows", [1, 40])
def test_huge_channels_do_not_drown_the_others(rows):
    rng = np.random.default_rng(0)
    x, w = normal(rng, rows, 768), normal(rng, 768, 96)
    x[:, [5, 6, 400]] *= 300
    graph = single("MatMul", x, w)
    want = run(graph.model(), graph.inputs, "--bits", 8, "--precision", "high")["y"]
    ordinary = np.delete(x, [5, 6, 400], 1) @ np.delete(w, [5, 6, 400], 0)
    weights_error = np.linalg.norm(want - x @ w)
    for isa in instruction_sets():
        error = np.linalg.norm(run(graph.model(), graph.inputs, "--bits", 8, *isa)["y"] - want)
        assert error < max(weights_error / 2, 0.02 * np.linalg.norm(ordinary)), isa


def mel_bank(bins, bands):
    corners = (np.geomspace(700, 8700, bands + 2) - 700) / 8000 * (bins - 1)
    return floats([np.interp(np.arange(bins), corners[i : i + 3], [0, 1, 0]) for i in range(bands)])


def gammatone_bank(bins, bands):
    centres = np.geomspace(3, bins - 10, bands)[:, None]
    return floats((1 + ((np.arange(bins) - centres) / (1 + centres / 9)) ** 2) ** -2)


def fourier_basis(length, window):
    angles = 2 * np.pi * np.outer(np.arange(length // 2 + 1), np.arange(length)) / length
    return floats(np.concatenate([np.cos(angles), -np.sin(angles)]) * window)


def cosine_basis(length, count):
    return floats(np.cos(np.pi / length * np.outer(np.arange(count), np.arange(length) + 0.5)))


def resampling_filters(phases, length):
    times = np.arange(length) - length // 2 - np.arange(phases)[:, None] / phases
    return floats(np.sinc(0.9 * times) * np.cos(np.pi * times / length) ** 2)


FIXED_TRANSFORMS = {
    "mel": mel_bank(257, 80),
    "a few wide mel bands": mel_bank(513, 8),
    "gammatone": gammatone_bank(257, 40),
    "Fourier": fourier_basis(512, 1),
    "Hann": fourier_basis(400, np.hanning(400)),
    "short Hann": fourier_basis(20, np.hanning(21)[:-1]),
    "padded Povey": fourier_basis(1024, np.pad(np.hanning(400) ** 0.85, 312)),
    "Blackman": fourier_basis(256, np.blackman(256)),
    "inverse Fourier": fourier_basis(256, np.hanning(256)).T.copy(),
    "cosine": cosine_basis(40, 13),
    "resampling": resampling_filters(3, 96),
    "resampling in many phases": resampling_filters(160, 64),
}


def layer_bits(model, *options):
    return {
        step["name"]: step["bits"] for step in inspect(model, *options)["steps"] if step["op"] in ("conv", "linear")
    }


@pytest.mark.parametrize("kind", FIXED_TRANSFORMS)
def test_fixed_transforms_stay_as_they_are(kind):
    w = FIXED_TRANSFORMS[kind]
    x = np.ones((1, w.shape[1]), "f")
    for graph in single("MatMul", x, w.T.copy()), single("Conv", x[None], w[:, None]):
        assert layer_bits(graph.model(), "--bits", 4, "--uniform") == layer_bits(graph.model())


def trained_lookalikes():
    rng = np.random.default_rng(0)
    noise = normal(rng, 48, 256)
    return {
        "positive": floats(rng.random((48, 256))),
        "pruned": noise * (rng.random(noise.shape) < 0.2),
        "smooth": noise.cumsum(1),
        "noisy sinusoids": cosine_basis(256, 48) + noise / 50,
        "one wave": floats(np.sin(1.7 * np.arange(48 * 256))).reshape(48, 256),
        "ramp": floats(np.linspace(-1, 1, 48 * 256)).reshape(48, 256),
        "ternary": np.sign(noise.round()),
    }


@pytest.mark.parametrize("kind", trained_lookalikes())
def test_trained_weights_are_quantised_whatever_they_look_like(kind):
    graph = single("Gemm", np.ones((1, 256), "f"), trained_lookalikes()[kind], transB=1)
    assert list(layer_bits(graph.model(), "--bits", 4, "--uniform").values()) == [4]


def log_mel_network():
    rng, graph = np.random.default_rng(0), Graph()
    loud_tone = np.sin(np.arange(4000) * 0.3) + normal(rng, 4000) / 1000
    x = graph.node("Conv", graph.input(floats([[loud_tone]])), FIXED_TRANSFORMS["Hann"][:, None], strides=[160])
    real, imaginary = graph.node("Split", graph.node("Mul", x, x), outputs=["re", "im"], axis=1, num_outputs=2)
    power = graph.node("Transpose", graph.node("Add", real, imaginary), perm=[0, 2, 1])
    graph.output(graph.node("Log", graph.node("Add", graph.node("MatMul", power, mel_bank(201, 40).T), 1e-4)), "mel")
    return graph.output(graph.node("MatMul", "mel", normal(rng, 40, 64)))


@pytest.mark.parametrize("saving", [None, ("--bits", 8), ("--size", "680k")])
def test_a_log_mel_front_end_is_exact_in_a_quantised_model(saving):
    graph = log_mel_network()
    want = run(graph.model(), graph.inputs)
    with workspace(graph.model()) as (folder, path):
        if saving:
            output_of("quantize", path, *saving, "-o", folder / "saved.nyb")
        got = run(folder / "saved.nyb", graph.inputs) if saving else run(path, graph.inputs, "--bits", 8)
    np.testing.assert_array_equal(got["mel"], want["mel"])
    assert 0 < rms_error(got["y"], want["y"]) < 0.05


def three_layers():
    rng, graph = np.random.default_rng(0), Graph()
    x = graph.input(normal(rng, 2, 64))
    for name in "first.weight", "second.weight", "third.weight":
        x = graph.node("MatMul", x, graph.constant(normal(rng, 64, 64), name))
    return graph.output(x)


@pytest.mark.parametrize(
    ("patterns", "kept"), [([], []), (["mul1"], [1]), ([r"^matmul\d$"], [0, 1, 2]), (["^first", r"third\."], [0, 2])]
)
def test_keep_goes_by_the_name_of_a_layer_or_its_weights(patterns, kept):
    model = three_layers().model()
    options = ("--bits", 3, "--uniform", *(f"--keep={pattern}" for pattern in patterns))
    want = {name: bits if i in kept else 3 for i, (name, bits) in enumerate(layer_bits(model).items())}
    with workspace(model) as (folder, path):
        layer_bits(path, "--bits", 3, "--uniform")  # The cache must tell the two apart.
        assert layer_bits(path, *options) == want
        output_of("quantize", path, *options, "-o", folder / "saved.nyb")
        assert layer_bits(folder / "saved.nyb") == want


def test_keep_holds_within_a_size():
    with workspace(three_layers().model()) as (folder, path):
        output_of("quantize", path, "--size", "22k", "--keep", "second", "-o", folder / "saved.nyb")
        first, second, third = layer_bits(folder / "saved.nyb").values()
        assert second == layer_bits(path)["matmul1"]
        assert {first, third} <= {2, 3, 4, 5, 6}


def test_a_keep_pattern_that_is_wrong_or_idle_is_named():
    with workspace(three_layers().model()) as (folder, path):
        assert "--keep '(first'" in refusal(inspect, path, "--bits", 4, "--keep", "(first")
        for command in ("inspect", path), ("quantize", path, "-o", folder / "saved.nyb"):
            assert "--keep 'fourth' matches no layer" in nybble(*command, "--bits", 8, "--keep", "fourth").stderr


@pytest.mark.parametrize("options", [(), ("--bits", 8)])
@pytest.mark.parametrize("value", [1e8, np.nan])
def test_under_high_precision_an_input_reaches_only_its_window(value, options):
    rng = np.random.default_rng(0)
    graph = single("Conv", normal(rng, 1, 32, 40, 40), normal(rng, 32, 32, 3, 3) / 17, pads=[1] * 4)
    spoiled, outside = graph.inputs["x"].copy(), np.ones((1, 32, 40, 40), bool)
    spoiled[0, 3, 21, 21], outside[:, :, 20:23, 20:23] = value, False
    for isa in instruction_sets():
        arguments = (*options, *isa, "--precision", "high")
        want = run(graph.model(), graph.inputs, *arguments)
        np.testing.assert_array_equal(run(graph.model(), {"x": spoiled}, *arguments)["y"][outside], want["y"][outside])
    if not options:
        assert_close(want, onnx_runtime(graph.model(), graph.inputs))


@pytest.mark.parametrize(
    ("op", "x_shape", "w_shape"),
    [
        ("MatMul", (37, 131), (131, 50)),
        ("Conv", (2, 35, 9, 11), (21, 35, 3, 3)),
        ("Conv", (1, 64, 7, 7), (40, 64, 1, 1)),
    ],
)
def test_low_precision_rounds_nothing_but_the_operands_and_those_to_bf16(op, x_shape, w_shape):
    rng = np.random.default_rng(0)
    x, w = normal(rng, *x_shape), normal(rng, *w_shape)
    graph = single(op, x, w)
    rounded = single(op, *(values.astype(ml_dtypes.bfloat16).astype(np.float32) for values in (x, w)))
    allowed = [onnx_runtime(either.model(), either.inputs)["y"] for either in (graph, rounded)]
    got = run(graph.model(), graph.inputs, "--precision", "low", "--backend", "cpu")["y"]
    assert min(rms_error(got, want) for want in allowed) < 1e-5
