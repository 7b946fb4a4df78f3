"""How a model's files, and those of a saved model, prepare an image."""

import numpy as np
import onnx
import pytest
from byte_models import write_files
from command import load_outputs, output_of, refusal
from onnx import TensorProto, helper
from PIL import Image

PIXELS = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)
PLANES = PIXELS.transpose(2, 0, 1)[None] / 255
UNSIZED = {"image_processor_type": "ViTImageProcessor", "do_resize": False}


def identity_model(folder, files=()):
    """It gives its input back."""
    folder.mkdir(exist_ok=True)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, "h", "w"]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx")
    return write_files(folder, dict(files))


def prepared(model, *options, pixels=PIXELS):
    Image.fromarray(pixels).save(model.parent / "photo.png")
    output_of("run", model, "-i", model.parent / "photo.png", "-o", model.parent / "out.npz", *options)
    return load_outputs(model.parent / "out.npz")["y"]


def saved(model, *options):
    output_of("quantize", model, "--bits", 8, *options, "-o", model.parent / "m.nyb")
    return model.parent / "m.nyb"


def assert_close(got, wanted):
    np.testing.assert_allclose(got, np.float32(wanted), atol=2e-6, rtol=1e-6, strict=True)


def test_processor_config_outranks_the_older_file_if_it_has_image_settings(tmp_path):
    files = {"preprocessor_config.json": UNSIZED, "processor_config.json": {"processor_class": "Other"}}
    assert_close(prepared(identity_model(tmp_path / "m", files)), 2 * PLANES - 1)
    model = identity_model(tmp_path / "m", {"processor_config.json": {"image_processor": UNSIZED | {"image_mean": 0}}})
    assert_close(prepared(model), 2 * PLANES)
    assert_close(prepared(saved(model)), 2 * PLANES)


def test_the_model_type_names_the_processor_where_the_file_does_not(tmp_path):
    files = {"config.json": {"model_type": "deit"}, "preprocessor_config.json": {"size": 300}}
    assert prepared(identity_model(tmp_path / "m", files)).shape == (1, 3, 224, 224)


def test_missing_settings_are_refused_only_for_a_model_of_transformers(tmp_path):
    assert_close(prepared(identity_model(tmp_path / "m", {"config.json": {"id2label": {"0": "cat"}}})), PLANES)
    model = identity_model(tmp_path / "m", {"config.json": {"model_type": "resnet"}})
    for lacking in (model, saved(model)):
        assert "no preprocessor_config.json" in refusal(prepared, lacking)
        assert_close(prepared(lacking, "--mean", 0.5, "--std", 0.5), 2 * PLANES - 1)


def test_image_options_are_saved_and_yield_to_later_ones(tmp_path):
    model = saved(identity_model(tmp_path / "m"), "--mean", "0.1,0.2,0.3", "--std", 0.5, "--channel-order", "bgr")
    centred = PLANES[:, ::-1] - np.reshape([0.1, 0.2, 0.3], (3, 1, 1))
    assert_close(prepared(model), 2 * centred)
    assert_close(prepared(model, "--mean", 0, "--channel-order", "rgb"), 2 * PLANES)
    assert_close(prepared(saved(model, "--std", 0.25)), 4 * centred)
    assert "above 0" in refusal(saved, model, "--std", 0)


FAMILIES = """Beit Bit Blip ChineseCLIP CLIP ConditionalDetr ConvNext DeformableDetr DeiT Detr DPT EfficientNet
    GroundingDino Levit MobileNetV1 MobileNetV2 MobileViT OwlViT Pvt RTDetr Segformer Siglip ViT Yolos"""


@pytest.mark.torch
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        *((family, {}) for family in FAMILIES.split()),
        ("ConvNext", {"size": 64, "crop_pct": 0.8}),
        ("CLIP", {"size": 40, "default_to_square": True, "crop_size": 45}),
        ("DPT", {"size": 70, "keep_aspect_ratio": True, "ensure_multiple_of": 14}),
        (
            "EfficientNet",
            {"rescale_offset": True, "rescale_factor": 1 / 127.5, "do_center_crop": True, "crop_size": 99},
        ),
        ("MobileViT", {"do_normalize": True, "do_flip_channel_order": False}),
        ("Segformer", {"do_center_crop": True, "crop_size": 32}),
        ("Yolos", {"size": 100, "max_size": 120}),
    ],
)
def test_processors_give_the_pixels_of_transformers(tmp_path, family, settings):
    import transformers

    model = identity_model(
        tmp_path / "m", {"preprocessor_config.json": {"image_processor_type": f"{family}ImageProcessor", **settings}}
    )
    oracle = getattr(transformers, f"{family}ImageProcessorPil").from_pretrained(model)
    wanted = oracle(Image.fromarray(PIXELS), return_tensors="np")["pixel_values"]
    assert_close(prepared(model), wanted)
    oracle.save_pretrained(model)
    assert_close(prepared(model), wanted)
