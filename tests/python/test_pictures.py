"""Classifying and embedding pictures, and frames as a session's input."""

import io
import json
import pickle

import numpy as np
import onnx
import pytest
from byte_models import END, ids_of
from command import json_of, load_outputs, output_of, refusal, run
from command import nybble as command
from compare import FP32_TOLERANCE, relative_error
from models import MODEL_TOLERANCE, hub_folder
from PIL import Image
from task_cases import write_case
from vision_cases import picture

import nybble

PHOTOS = ["cat.jpg", "astronaut.png", "camera.png", "taxis.jpg"]


def pixel_values(images):
    resized = [np.asarray(image.resize((24, 24), Image.Resampling.BILINEAR)) for image in images]
    return np.float32(np.array(resized) / 127.5 - 1).transpose(0, 3, 1, 2)


def softmax(logits):
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def scores_by_index(results):
    return np.array([[label.score for label in sorted(labels, key=lambda label: label.index)] for labels in results])


@pytest.fixture
def album(tmp_path):
    """A folder of pictures in three formats, and the pictures in the order of their names."""
    folder = tmp_path / "album"
    folder.mkdir()
    (folder / "notes.txt").write_text("no picture")
    paths = [folder / f"{index:02}.{['png', 'webp', 'JPG'][index % 3]}" for index in range(11)]
    for index, path in enumerate(paths):
        picture(path.name, 20 + 7 * index, 50 - index).save(path, lossless=index % 2 == 0)
    return folder, [Image.open(path).convert("RGB") for path in paths]


def test_a_folder_is_classified_in_name_order(tmp_path, album):
    model, (folder, images) = write_case(tmp_path / "model", "vit"), album
    want = softmax(run(model, {"pixel_values": pixel_values(images)})["logits"])
    results = json_of("classify", model, "-i", folder)["results"]
    assert [[label["label"] for label in labels] for labels in results] == [
        [f"LABEL_{index}" for index in np.argsort(-scores)[:5]] for scores in want
    ]
    scores = np.array([[label["score"] for label in labels] for labels in results])
    assert relative_error(scores, -np.sort(-want)[:, :5]) <= FP32_TOLERANCE


@pytest.mark.parametrize("verb", ["classify", "embed"])
def test_bad_files_are_reported_and_the_rest_are_done(tmp_path, album, verb):
    model, (folder, _) = write_case(tmp_path / "model", "vit"), album
    want = json_of(verb, model, "-i", folder)
    bad = {"00-empty.png": b"", "03-text.jpg": b"no picture"}
    bad |= {f"05-cut.{path.suffix}": path.read_bytes()[:-200] for path in sorted(folder.iterdir())[:3]}
    for name, content in bad.items():
        (folder / name).write_bytes(content)
    result = command(verb, model, "-i", folder, "--json")
    assert result.returncode == 1
    assert all(name in result.stderr for name in bad)
    got = json.loads(result.stdout)
    assert len(got.pop("errors")) == len(bad)
    assert got | {"errors": []} == want


def test_every_kind_of_picture_gives_the_same_bits_alone_and_in_a_list(tmp_path):
    model, image = nybble.VisionModel(write_case(tmp_path / "model", "dinov2"), bits=4), picture("one", 31, 47)
    image.save(tmp_path / "one.png")
    array = np.asarray(image)
    kinds = [
        tmp_path / "one.png",
        (tmp_path / "one.png").read_bytes(),
        image,
        array,
        nybble.Frame(array[..., ::-1], "bgr"),
    ]
    want = pickle.loads(pickle.dumps(model)).embed(image)
    np.testing.assert_array_equal(model.embed(kinds * 4), np.tile(want, (20, 1)))


@pytest.mark.parametrize(
    ("options", "pool"),
    [((), lambda states: states[:, 0]), (("--pooling", "mean"), lambda states: states.mean(1))],
)
def test_pictures_are_pooled_and_normalised(tmp_path, album, options, pool):
    model, (folder, images) = write_case(tmp_path / "model", "dinov2"), album
    want = pool(run(model, {"pixel_values": pixel_values(images)})["last_hidden_state"])
    output_of("embed", model, "-i", folder, "--normalize", *options, "-o", tmp_path / "vectors.npy")
    assert (
        relative_error(np.load(tmp_path / "vectors.npy"), want / np.linalg.norm(want, axis=1, keepdims=True))
        <= FP32_TOLERANCE
    )


@pytest.mark.torch
@pytest.mark.parametrize("name", ["clip", "siglip"])
def test_both_towers_score_labels_as_in_transformers(tmp_path, album, name):
    import tokenizers
    import torch
    from task_cases import oracle_model

    folder, images, labels = write_case(tmp_path / "model", name), album[1][:3], ["cat", "a-long-dog", "x"]
    words = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    words.post_processor = tokenizers.processors.TemplateProcessing(f"$A {END}", None, [(END, *ids_of([END]))])
    words.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(f'{{"pad_token": "{END}"}}')
    ids = [ids_of([*f"of-{label}", *[END] * 24][:24]) for label in labels]
    with torch.no_grad():
        want = oracle_model(folder, name)(
            input_ids=torch.tensor(ids), pixel_values=torch.from_numpy(pixel_values(images))
        )
    model = nybble.VisionModel(folder)
    scores = want.logits_per_image.softmax(1) if name == "clip" else want.logits_per_image.sigmoid()
    assert (
        relative_error(scores_by_index(model.classify(images, labels=labels, hypothesis="of-{}")), scores.numpy())
        <= FP32_TOLERANCE
    )
    texts = model.embed_texts([f"of-{label}" for label in labels], normalize=True)
    assert relative_error(texts, want.text_embeds.numpy()) <= FP32_TOLERANCE


def test_labels_come_from_lines_and_are_cut_to_the_text_towers_limit(tmp_path, album):
    labels = ["a cat", "caf\u00e9", "long " * 9]
    (tmp_path / "labels.txt").write_bytes("\r".join(labels).encode())
    results = json_of(
        "classify", write_case(tmp_path / "model", "clip"), "-i", album[0], "--labels", tmp_path / "labels.txt"
    )["results"]
    assert {label["label"] for label in results[0]} == {label.strip() for label in labels}


def test_models_of_another_kind_are_refused(tmp_path, album):
    def message(verb, name, *given):
        return refusal(output_of, verb, write_case(tmp_path / name, name), *(given or ("-i", album[0])))

    assert "--label" in message("classify", "clip")
    assert "embed" in message("classify", "dinov2")
    assert "image" in message("classify", "bart_classifier")
    assert "image" in message("embed", "t5")
    assert "-i" in message("classify", "vit", "-p", "a text")


def test_timms_resnet_knows_a_cat(data):
    model = nybble.VisionModel(hub_folder("timm/resnet18.a1_in1k"), bits=8)
    assert model.classify(data / "photos" / "chelsea.png")[0].index in range(281, 286)


@pytest.mark.torch
@pytest.mark.parametrize("repository", ["google/vit-base-patch16-224", "microsoft/resnet-50", "timm/resnet18.a1_in1k"])
def test_trained_classifiers_match_transformers(data, repository):
    import torch
    import transformers

    folder, paths = hub_folder(repository), [data / "photos" / name for name in PHOTOS]
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    with torch.no_grad():
        inputs = processor([Image.open(path).convert("RGB") for path in paths], return_tensors="pt")
        want = transformers.AutoModelForImageClassification.from_pretrained(folder)(**inputs).logits.softmax(1).numpy()
    assert relative_error(scores_by_index(nybble.VisionModel(folder).classify(paths, top=0)), want) <= MODEL_TOLERANCE


@pytest.mark.torch
@pytest.mark.parametrize("repository", ["facebook/dinov2-small", "google/siglip-base-patch16-224"])
def test_trained_embedders_match_transformers(data, repository):
    import torch
    import transformers

    folder, paths = hub_folder(repository), [data / "photos" / name for name in PHOTOS]
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    oracle, model = transformers.AutoModel.from_pretrained(folder), nybble.VisionModel(folder)
    with torch.no_grad():
        inputs = processor([Image.open(path).convert("RGB") for path in paths], return_tensors="pt")
        want = getattr(oracle, "get_image_features", oracle)(**inputs).pooler_output.numpy()
        assert relative_error(model.embed(paths, normalize=False), want) <= MODEL_TOLERANCE
        if "siglip" in repository:
            texts = ["A photo of a cat.", "Taxis, in the RAIN!"]
            ids = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding="max_length", return_tensors="pt")
            want = oracle.get_text_features(ids["input_ids"]).pooler_output.numpy()
            assert relative_error(model.embed_texts(texts, normalize=False), want) <= MODEL_TOLERANCE


def echo(shape, dtype=onnx.TensorProto.FLOAT):
    ports = [[onnx.helper.make_tensor_value_info(name, dtype, shape)] for name in ("images", "y")]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["images"], ["y"])], "echo", *ports)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]).SerializeToString()


def test_a_frame_is_resized_and_normalised_on_the_way_in():
    session, pixels = nybble.InferenceSession(echo([1, 3, 4, 6])), np.asarray(picture("frame", 15, 8))[:, 1:13]
    want = (pixels.reshape(4, 2, 6, 2, 3).mean((1, 3)) / 255 - [0.1, 0.2, 0.3]) / 0.5
    (got,) = session.run(None, {"images": nybble.Frame(pixels, mean=[0.1, 0.2, 0.3], std=0.5)})
    assert relative_error(got[0].transpose(1, 2, 0), want) <= FP32_TOLERANCE


@pytest.mark.parametrize("format", ["nv12", "nv21", "i420"])
def test_yuv_comes_as_one_array_or_as_planes(format):
    y, u, v = (
        np.asarray(picture(name, *size))[..., 0] for name, size in [("y", (8, 12)), ("u", (4, 6)), ("v", (4, 6))]
    )
    chroma = {"nv12": [np.dstack([u, v])], "nv21": [np.dstack([v, u])], "i420": [u, v]}[format]
    whole = np.concatenate([plane.ravel() for plane in [y, *chroma]]).reshape(18, 8)
    doubled = [plane.repeat(2, 0).repeat(2, 1) for plane in (u, v)]
    want = np.asarray(Image.fromarray(np.dstack([y, *doubled]), "YCbCr").convert("RGB"), int)
    for pixels in (whole, (y, *chroma)):
        # Pillow rounds its tables down.
        assert np.abs(nybble.Frame(pixels, format, colors="jpeg").rgb() - want).max() <= 2


def test_a_letterbox_says_where_the_frame_lies():
    session = nybble.InferenceSession(echo(["n", "h", "w", 3], onnx.TensorProto.UINT8))
    prepared = session.prepare(nybble.Frame(np.full((10, 40), 200, np.uint8), "grey", resize=(16, 8), fit="letterbox"))
    assert (prepared.left, prepared.top, prepared.scale_x, prepared.scale_y) == (0, 2, 0.4, 0.4)
    assert prepared.array[0, :, 3, 1].tolist() == [114, 114, 200, 200, 200, 200, 114, 114]


def test_the_command_resizes_for_an_open_input(tmp_path):
    image = picture("one", 31, 47)
    image.save(tmp_path / "one.png")
    (tmp_path / "m.onnx").write_bytes(echo([1, "h", "w", 3], onnx.TensorProto.UINT8))
    output_of("run", tmp_path / "m.onnx", "-i", tmp_path / "one.png", "--resize", "14x9", "-o", tmp_path / "y.npz")
    want = np.asarray(image.resize((14, 9), Image.Resampling.BILINEAR))
    np.testing.assert_array_equal(load_outputs(tmp_path / "y.npz")["y"][0], want)


@pytest.mark.parametrize("options", [{"lossless": True}, {"quality": 60}])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_webp_decodes_as_in_pillow_and_is_turned_upright(mode, options):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    picture("one", 31, 47).convert(mode).save(file, "WEBP", exif=exif, **options)
    want = np.asarray(Image.open(file).convert("RGB").transpose(Image.Transpose.ROTATE_270))
    np.testing.assert_array_equal(nybble.Frame.open(file.getvalue()).rgb(), want)


@pytest.mark.parametrize(
    ("pixels", "format", "cause"),
    [
        (np.zeros((4, 4, 3), np.float32), "rgb", "uint8"),
        (np.zeros((4, 4, 3), np.uint8), "rgba", "height, width, 4"),
        (np.zeros((0, 4, 3), np.uint8), "rgb", "shape"),
        (np.zeros((7, 4), np.uint8), "nv12", "3 / 2"),
        ((np.zeros((4, 4), np.uint8), np.zeros((1, 4), np.uint8)), "nv12", "2 rows"),
        (np.zeros((4, 4), np.uint8), "yuyv", "nv12"),
    ],
)
def test_a_frame_that_does_not_fit_its_format_is_refused(pixels, format, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        nybble.Frame(pixels, format)
