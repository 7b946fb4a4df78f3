"""Models that PyTorch exports or transformers saves."""

import numpy as np
import pytest
from command import engines, instruction_sets, operations, refusal, run
from compare import assert_close, onnx_runtime, relative_error
from graphs import normal
from models import MODEL_TOLERANCE, resnet_folder

pytestmark = pytest.mark.torch


def images(*shape):
    return normal(np.random.default_rng(0), *shape)


def with_real_statistics(network):
    """Fresh batch norms do nothing, and the signal dies away. These get random gains and their inputs' statistics."""
    import torch

    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
            torch.nn.init.uniform_(module.weight, 0.5, 1.5)
            torch.nn.init.normal_(module.bias, 0.2, 0.2)
    with torch.no_grad():
        network.train()(torch.randn(4, 3, 96, 96))
    return network.eval()


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["torchscript", "dynamo"])
def test_mobilenet_v2(tmp_path, dynamo, dynamic):
    import torch
    import torchvision

    torch.manual_seed(0)
    network, path = with_real_statistics(torchvision.models.mobilenet_v2()), tmp_path / "model.onnx"
    open_batch = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    example = (torch.zeros(2, 3, 96, 96),)
    torch.onnx.export(network, example, path, input_names=["x"], dynamo=dynamo, **(open_batch if dynamic else {}))

    for batch in [1, 3] if dynamic else [2]:
        inputs = {"x": images(batch, 3, 96, 96)}
        want = onnx_runtime(path, inputs)
        for isa in instruction_sets():
            assert_close(run(path, inputs, *isa), want, MODEL_TOLERANCE, isa)
    (logits,) = want.values()
    assert relative_error(logits[0], logits[1]) > 0.1, "the output must depend on the input"
    # 52 convolutions, the pool and the classifier.
    assert len(operations(path)) == 54


def transformer_of(name):
    """A small one with random weights, and the shape of its input."""
    import transformers

    if name == "vit":
        sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 96}
        return transformers.ViTModel(transformers.ViTConfig(**sizes, image_size=48)), (2, 3, 48, 48)
    sizes = {
        "d_model": 64,
        "encoder_layers": 2,
        "decoder_layers": 1,
        "encoder_attention_heads": 4,
        "decoder_attention_heads": 4,
    }
    if name == "whisper":
        return transformers.WhisperModel(transformers.WhisperConfig(**sizes, max_source_positions=50)).encoder, (
            2,
            80,
            100,
        )
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"])
    return transformers.DetrForObjectDetection(transformers.DetrConfig(**sizes, backbone_config=backbone)), (
        2,
        3,
        64,
        80,
    )


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize(("name", "attentions"), [("vit", 2), ("whisper", 2), ("detr", 4)])
def test_transformers_are_fused_again(tmp_path, name, attentions, dynamo):
    import torch

    torch.manual_seed(0)
    (network, shape), path = transformer_of(name), tmp_path / "model.onnx"
    torch.onnx.export(
        network.eval(),
        (torch.zeros(shape),),
        path,
        input_names=["x"],
        dynamo=dynamo,
        opset_version=18 if dynamo else 14,
    )
    inputs = {"x": images(*shape)}
    assert_close(run(path, inputs), onnx_runtime(path, inputs), MODEL_TOLERANCE)
    steps = operations(path)
    # DETR's first self-attention sees only constants.
    assert attentions - (name == "detr") <= steps.count("attention") <= attentions
    assert not {"erf", "sqrt", "softmax"} & set(steps)


def check_folder(folder, network, pixels, choices):
    import torch

    with torch.no_grad():
        want = {name: value.numpy() for name, value in network(torch.from_numpy(pixels)).items()}
    for engine in choices:
        assert_close(run(folder, {"pixel_values": pixels}, *engine), want, MODEL_TOLERANCE, engine)


def test_resnet_50():
    import transformers

    folder = resnet_folder()
    network = transformers.ResNetForImageClassification.from_pretrained(folder)
    check_folder(folder, network, images(2, 3, 224, 160), instruction_sets())


def tiny_resnet(architecture="ResNetForImageClassification", **settings):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=12, hidden_sizes=[12, 40], depths=[2, 1], num_labels=7, **settings
    )
    return with_real_statistics(getattr(transformers, architecture)(config))


@pytest.mark.parametrize("architecture", ["ResNetForImageClassification", "ResNetModel"])
@pytest.mark.parametrize(
    "settings",
    [
        {"layer_type": "basic"},
        {"layer_type": "basic", "hidden_act": "silu", "downsample_in_first_stage": True},
        {"layer_type": "bottleneck"},
        {"layer_type": "bottleneck", "hidden_act": "gelu", "downsample_in_bottleneck": True},
    ],
    ids=str,
)
def test_tiny_resnet(tmp_path, architecture, settings):
    network = tiny_resnet(architecture, **settings)
    network.save_pretrained(tmp_path)
    check_folder(tmp_path, network, images(2, 3, 37, 50), engines())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_checkpoint(tmp_path, dtype):
    import torch

    network = tiny_resnet().to(getattr(torch, dtype))
    network.save_pretrained(tmp_path)
    check_folder(tmp_path, network.float(), images(1, 3, 32, 32), engines())


def test_shards_and_a_missing_one(tmp_path):
    network, pixels = tiny_resnet(), images(1, 3, 32, 32)
    network.save_pretrained(tmp_path, max_shard_size="8KB")
    check_folder(tmp_path, network, pixels, engines())
    shard = sorted(tmp_path.glob("*.safetensors"))[1]
    shard.unlink()
    assert shard.name in refusal(run, tmp_path, {"pixel_values": pixels})
