"""Races nybble against ONNX Runtime on twenty kinds of network that PyTorch exports, and prints a Markdown table."""

from functools import partial
from pathlib import Path

import numpy as np

from bench import checks, models, published
from bench.engines import Job

# By the function of zoo.py: a title, and the runs in a turn.
KINDS = {
    "deeplab": ("DeepLabV3 on MobileNetV3, 384x384", 8),
    "camera": ("A 720p uint8 frame, letterboxed, into MobileNetV3-small", 30),
    "log_mel": ("Log-mel features of 10 s", 20),
    "whisper_step": ("A Whisper-tiny decoder step with caches", 30),
    "unet": ("U-Net, 256x256", 8),
    "super_resolution": ("ESPCN super-resolution", 10),
    "style_transfer": ("Style transfer, with instance norms", 8),
    "convnext": ("ConvNeXt-atto", 20),
    "swin": ("Swin, 8 blocks", 5),
    "efficientnet": ("EfficientNet-B0", 20),
    "densenet": ("DenseNet, 24 layers", 10),
    "shufflenet": ("ShuffleNetV2", 50),
    "video": ("MC3-18, 4 frames", 3),
    "text_reader": ("CRNN text reader, with two LSTMs", 50),
    "denoiser": ("Denoiser, with three GRUs of 48", 200),
    "wav2vec2": ("wav2vec2, 2 layers, 2 s", 3),
    "llama": ("Llama, 4 layers, 128 tokens", 10),
    "optical_flow": ("Optical flow, with warps and a cost volume", 10),
    "point_cloud": ("Point cloud, with nearest neighbours", 30),
    "recommender": ("DLRM recommender, batch 256", 100),
}


def job_of(folder: Path, name: str, runs: int) -> Job:
    inputs = folder / f"zoo-{name}.npz"

    def write(path: Path) -> None:
        from bench import zoo

        zoo.export(name, path, inputs)

    model = models.kept(folder / f"zoo-{name}.onnx", write)
    return Job(model, dict(np.load(inputs)), runs)


def entries(folder: Path) -> dict[str, published.Entry]:
    check = published.each_within(checks.FP32_ERROR)
    return {
        name: published.Entry(title, partial(job_of, folder, name, runs), check)
        for name, (title, runs) in KINDS.items()
    }


if __name__ == "__main__":
    published.race_all("exported", __doc__, entries)
