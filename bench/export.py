"""Exports PyTorch's models to ONNX. Imported only when a file is missing, as PyTorch is slow to start."""

from pathlib import Path

import timm
import torch
import transformers

from bench.detector import Detector

IMAGE_SHAPE = (1, 3, 224, 224)
DETECTOR_SHAPE = (1, 3, 640, 640)


def export(model: torch.nn.Module, path: Path, shape: tuple[int, ...] = IMAGE_SHAPE) -> None:
    example = (torch.zeros(shape),)
    torch.onnx.export(
        model.eval(), example, path, input_names=["image"], output_names=["logits"], external_data=False, verbose=False
    )


def vit(path: Path) -> None:
    export(transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"), path)


def detr(path: Path) -> None:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    export(model, path, (1, 3, 480, 640))


def whisper_encoder(path: Path) -> None:
    export(transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder, path, (1, 80, 3000))


def resnet50(path: Path) -> None:
    export(transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50"), path)


def mobilenet_v2(path: Path) -> None:
    export(timm.create_model("hf_hub:timm/mobilenetv2_100.ra_in1k", pretrained=True), path)


def yolo(path: Path) -> None:
    torch.manual_seed(0)
    model = Detector()
    # With the initial statistics, activations fade to nothing within a few blocks. Take them from one batch instead.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(DETECTOR_SHAPE))
    export(model, path, DETECTOR_SHAPE)
