"""Published models against ONNX Runtime, and ResNet-50 at 4 bits against itself in fp32."""

import numpy as np
import onnx
import onnxruntime
import pytest
from command import engines, inspect, instruction_sets, json_of, output_of, refusal, run
from compare import assert_close, onnx_runtime, rms_error
from graphs import floats, ints, normal
from models import KOKORO, MINILM, MODEL_TOLERANCE, RESNET, hub_file, imagenet_crops, is_confident, resnet_folder
from PIL import Image


def check_model(path, inputs, choices):
    want = onnx_runtime(path, inputs)
    for engine in choices:
        assert_close(run(path, inputs, *engine), want, MODEL_TOLERANCE, engine)
    return want


@pytest.mark.parametrize(("sample", "digit"), [(0, 5), (1, 0), (2, 4)])
def test_mnist(data, sample, digit):
    pixels = np.load(data / f"models/mnist/test_data_{sample}.npz")["inputs"].reshape(1, 1, 28, 28)
    (logits,) = check_model(data / "models/mnist/mnist-8.onnx", {"Input3": floats(pixels / 255)}, engines()).values()
    assert logits.argmax() == digit


@pytest.mark.parametrize("file", ["mnist.onnx", "mnist-inline.onnx"])
def test_mnist_with_external_data(data, file):
    inputs = {"input": normal(np.random.default_rng(0), 1, 1, 28, 28)}
    check_model(data / "models/mnist-external-data" / file, inputs, engines())


def test_ultraface(data):
    pixels = floats(Image.open(data / "photos/astronaut.png").convert("RGB").resize((320, 240)))
    inputs = {"input": (pixels.transpose(2, 0, 1)[None] - 127) / 128}
    assert check_model(data / "models/ultraface/version-RFB-320.onnx", inputs, engines())["scores"][..., 1].max() > 0.7


@pytest.mark.parametrize(("rate", "length"), [(16000, 576), (8000, 288)])
@pytest.mark.parametrize("batch", [1, 3])
def test_silero_vad_carries_its_state(data, rate, length, batch):
    rng, state = np.random.default_rng(0), np.zeros((2, batch, 128), np.float32)
    for _ in range(2):
        inputs = {"input": normal(rng, batch, length) / 8, "state": state, "sr": ints(rate)}
        state = check_model(data / "models/silero-vad/silero_vad.onnx", inputs, engines())["stateN"]


def test_int8_shufflenet(data):
    """The stored answer is from a CPU whose sums saturated, so only its label holds. The output is 8-bit too."""
    folder = data / "models/shufflenet-v2-int8"
    x, stored = (
        onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{role}_0.pb"))
        for role in ("input", "output")
    )
    path = folder / "shufflenet-v2-12-int8.onnx"
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    (want,) = onnxruntime.InferenceSession(path, options).run(None, {"input": x})
    output_step = np.diff(np.unique(want)).min()
    for isa in instruction_sets():
        got = run(path, {"input": x}, *isa)["output"]
        assert np.sqrt(np.mean((got - want) ** 2)) < output_step
        assert got.argmax() == stored.argmax()
    assert all(step["bits"] == 8 for step in inspect(path)["steps"] if step.get("weights"))


def test_quantised_minilm_is_as_near_to_fp32_as_onnx_runtimes(minilm):
    """Dynamic quantisation magnifies any rounding, so two engines differ by as much as either does from fp32."""
    path, inputs = hub_file(MINILM, "onnx/model_quantized.onnx"), sentences(3, 17)
    (exact,), (theirs,) = onnx_runtime(minilm, inputs).values(), onnx_runtime(path, inputs).values()
    for isa in instruction_sets():
        (ours,) = run(path, inputs, *isa).values()
        assert rms_error(ours, theirs) < rms_error(theirs, exact)
        assert rms_error(ours, exact) < 1.1 * rms_error(theirs, exact)
    assert [step["bits"] for step in inspect(path)["steps"] if step.get("weights")] == [8] * 36


@pytest.mark.slow
def test_piper_without_noise():
    voice = hub_file("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    phonemes = np.random.default_rng(0).integers(14, 60, (2, 30))
    check_model(voice, {"input": phonemes, "input_lengths": ints([30, 19]), "scales": floats([0, 1.1, 0])}, [()])


def kokoro_inputs(seed, length):
    rng = np.random.default_rng(seed)
    return {"input_ids": rng.integers(14, 60, (1, length)), "style": normal(rng, 1, 256) / 8, "speed": floats([1.1])}


@pytest.fixture(scope="module")
def kokoro(tmp_path_factory):
    """The name of its spectrum, the whole model with that as another output, and a copy that takes it as an input."""
    model, folder = onnx.load(hub_file(KOKORO, "onnx/model.onnx")), tmp_path_factory.mktemp("kokoro")
    (transform,) = (node for node in model.graph.node if node.op_type == "STFT")
    name = transform.output[0]
    model.graph.output.add(name=name)
    onnx.save(model, folder / "whole.onnx")
    model.graph.node.remove(transform)
    model.graph.output.pop()
    model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, None, 11, 2]))
    onnx.save(model, folder / "rest.onnx")
    return name, folder / "whole.onnx", folder / "rest.onnx"


@pytest.mark.slow
def test_kokoro_on_each_side_of_its_angles(kokoro):
    """An angle jumps by a turn at a rounding, so both engines go on from ONNX Runtime's."""
    (name, whole, rest), inputs = kokoro, kokoro_inputs(0, 12)
    spectrum = onnx_runtime(whole, inputs)[name]
    # The pitch is summed into a phase of thousands of turns.
    assert rms_error(run(whole, inputs)[name], spectrum) < 10 * MODEL_TOLERANCE
    check_model(rest, inputs | {name: spectrum}, [()])


@pytest.mark.slow
def test_kokoro_speaks_whatever_its_input(kokoro):
    """By chance, some inputs have an empty bin. ONNX Runtime goes on from their spectra, with that bin's angle at 0."""
    name, whole, rest = kokoro
    with_empty_bins = 0
    for inputs in (kokoro_inputs(seed, 80) for seed in range(24)):
        got = run(whole, inputs)
        spectrum = got.pop(name)
        assert np.isfinite(got["waveform"]).all()
        if (is_empty := (spectrum == 0).all(axis=-1)).any():
            with_empty_bins += 1
            spectrum[is_empty] = [1e-30, 0]
            assert (
                rms_error(got["waveform"], onnx_runtime(rest, inputs | {name: spectrum})["waveform"]) < MODEL_TOLERANCE
            )
    assert with_empty_bins > 0


@pytest.fixture(scope="module")
def minilm():
    return hub_file(MINILM, "onnx/model.onnx")


def sentences(batch, length):
    """The first fills the length; the others are padded."""
    rng = np.random.default_rng(0)
    mask = (np.arange(length) < np.array([length, *rng.integers(1, length + 1, batch - 1)])[:, None]).astype(np.int64)
    ids, types = rng.integers(1000, 30522, mask.shape), rng.integers(2, size=mask.shape)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": types * mask}


@pytest.mark.parametrize(
    ("batch", "length"),
    [(1, 1), (3, 17), (1, 128), *(pytest.param(*s, marks=pytest.mark.slow) for s in [(2, 512), (9, 61)])],
)
def test_minilm(minilm, batch, length):
    check_model(minilm, sentences(batch, length), engines() if length == 1 else instruction_sets())


def test_minilm_refuses_too_many_tokens(minilm):
    message = refusal(run, minilm, sentences(1, 513))
    assert "512" in message
    assert "513" in message


@pytest.mark.parametrize("token", [30522, -30523, 2**40])
def test_minilm_refuses_an_unknown_token(minilm, token):
    inputs = sentences(1, 4)
    inputs["input_ids"][0, 2] = token
    message = refusal(run, minilm, inputs)
    assert str(token) in message
    assert "word_embeddings" in message


def test_resnet_labels_a_photo_by_name_and_then_offline(data):
    resnet_folder()
    arguments = ("run", RESNET, "-i", data / "photos/pizza.jpg")
    lines = output_of(*arguments).splitlines()
    assert len(lines) == 5
    assert "pizza" in lines[0]
    top = json_of(*arguments, env={"HF_HUB_OFFLINE": "1"})["top"]
    assert all(line.endswith(entry["label"]) for line, entry in zip(lines, top, strict=True))


@pytest.mark.slow
def test_quantised_resnet_keeps_confident_labels(data):
    """With `pytest -s`, this prints the accuracy table of docs/performance.md."""
    folder, batches = resnet_folder(), []
    for crops in np.split(imagenet_crops(data, 300), 3):
        exact = run(folder, {"pixel_values": crops})["logits"]
        batches.append((crops[is_confident(exact)], exact[is_confident(exact)].argmax(1)))
    labels = np.concatenate([labels for _, labels in batches])
    assert len(labels) >= 200

    kept = {}
    for bits in (8, 6, 5, 4, 3, 2):
        logits = [run(folder, {"pixel_values": crops}, "--bits", bits)["logits"] for crops, _ in batches]
        kept[bits] = np.mean(np.concatenate(logits).argmax(1) == labels)
        mebibytes = json_of("inspect", folder, "--bits", bits)["weight_bytes"] / 2**20
        print(f"{bits} bits: {mebibytes:.1f} MiB, the same label on {kept[bits]:.1%} of {len(labels)} crops")
    assert min(kept[8], kept[6], kept[5], kept[4]) >= 0.9
    assert kept[4] > kept[3] > kept[2]
