"""Exports PyTorch's image classifiers to ONNX. Imported only when a file is missing, as PyTorch is slow to start."""

from pathlib import Path

import torch
import torchvision
import transformers

IMAGE_SHAPE = (1, 3, 224, 224)


def export(model: torch.nn.Module, path: Path) -> None:
    example = (torch.zeros(IMAGE_SHAPE),)
    torch.onnx.export(
        model.eval(), example, path, input_names=["image"], output_names=["logits"], external_data=False, verbose=False
    )


def resnet50(path: Path) -> None:
    export(transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50"), path)


def mobilenet_v2(path: Path) -> None:
    torch.manual_seed(0)
    model = torchvision.models.mobilenet_v2(weights=None)
    # With the initial statistics, activations fade to nothing within a few blocks. Take them from one batch instead.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(4, *IMAGE_SHAPE[1:]))
    export(model, path)
