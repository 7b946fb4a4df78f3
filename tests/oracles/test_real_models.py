"""Published models against ONNX Runtime, and ResNet-50 at 4 bits against itself in fp32."""

import numpy as np
import pytest
from command import engines, instruction_sets, json_of, output_of, refusal, run
from compare import assert_close, onnx_runtime
from graphs import floats, normal
from models import MINILM, MODEL_TOLERANCE, RESNET, hub_file, imagenet_crops, is_confident, resnet_folder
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
