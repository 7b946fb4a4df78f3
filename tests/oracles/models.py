"""Real models, and inputs for them."""

import huggingface_hub
import numpy as np
import pytest
from PIL import Image

RESNET = "microsoft/resnet-50"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
MINILM = "Xenova/all-MiniLM-L6-v2"
# What a whole network may differ by in fp32.
MODEL_TOLERANCE = 1e-3


def hub_file(repository, name):
    try:
        return huggingface_hub.hf_hub_download(repository, name)
    except huggingface_hub.errors.LocalEntryNotFoundError:
        pytest.skip(f"{repository} is not cached, and the hub cannot be reached")


def hub_folder(repository):
    """With its settings, its tokenizer and its safetensors."""
    hub_file(repository, "config.json")
    return huggingface_hub.snapshot_download(
        repository, allow_patterns=["*.json", "*.txt", "*.model", "*.jinja", "model.safetensors"]
    )


def resnet_folder():
    for name in ("model.safetensors", "preprocessor_config.json"):
        hub_file(RESNET, name)
    return hub_file(RESNET, "config.json").removesuffix("config.json")


def imagenet_crops(data, count):
    """Seeded square crops of the photos, normalised for an ImageNet classifier."""
    rng, crops = np.random.default_rng(0), []
    photos = [Image.open(p).convert("RGB") for p in sorted((data / "photos").iterdir()) if p.suffix != ".txt"]
    for index in range(count):
        photo = photos[index % len(photos)]
        side = int(min(photo.size) * rng.uniform(0.5, 1))
        left, top = (int(rng.integers(size - side + 1)) for size in photo.size)
        box = (left, top, left + side, top + side)
        crops.append(np.asarray(photo.resize((224, 224), Image.Resampling.BILINEAR, box, reducing_gap=2)))
    pixels = (np.array(crops) / np.float32(255) - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))


def is_confident(logits):
    """Whether the top label has more than half of the probability."""
    return np.exp(logits - logits.max(1, keepdims=True)).sum(1) < 2
