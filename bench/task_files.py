"""The inputs of the race of whole tasks, and the peers' own forms of its models. Each is made once, and kept."""

import json
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import huggingface_hub
import numpy as np
import soundfile
import soxr

RATE = 16_000
TEXT_COUNT = 1000
PHOTO_COUNT = 48
SPEECH = """Good morning everyone, and welcome to the meeting. Please remember to close the window before you leave the
house. My brother works in a hospital in the north of the country. There are seven days in a week, and twelve months in
a year. It is important to drink a lot of water in the summer. Thank you very much for your help with this project. I
would like to order a cup of coffee, please. The train to the airport leaves from the other side of the station. We have
to finish the report before the end of the month. Many people believe that the government should spend more money on
education. The company has decided to open a new office in the city. If you have any questions, you can call me in the
afternoon. Last year we spent our holiday in a small village in the mountains. The results of the experiment were better
than we expected. Computers have changed the way we work and communicate with each other. The museum is open every day
except Monday. She wants to study medicine at the university next year. Our customers are the most important part of our
business. The president will speak about the economy this evening. I think that we should talk about this problem again
tomorrow. It takes about twenty minutes to walk from here to the library. Everybody was happy when the music started."""


def folder_of(repository: str) -> Path:
    kinds = ["*.json", "*.txt", "*.model", "model.safetensors"]
    return Path(huggingface_hub.snapshot_download(repository, allow_patterns=kinds))


def kept(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        partial = path.with_name(f"partial-{path.name}")
        shutil.rmtree(partial, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        make(partial)
        partial.rename(path)
    return path


def write_talk(path: Path) -> None:
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, " ".join(SPEECH.split())], check=True)
    samples, rate = soundfile.read(path)
    soundfile.write(path, soxr.resample(samples, rate, RATE), RATE)


def write_prompts(path: Path) -> None:
    sentences = re.split(r"(?<=\.)\s", " ".join(SPEECH.split()))
    prompts = [f"translate English to German: {sentence}" for sentence in sentences]
    prompts += [f"summarize: {' '.join(sentences[first : first + 8])}" for first in range(10)]
    path.write_text("\n".join(prompts))


def write_texts(path: Path) -> None:
    """Passages of Python's manual, whose median has 33 words and whose longest has 160."""
    words = [word for word in " ".join(topics.values()).split() if re.fullmatch(r"[A-Za-z]+[.,]?", word)]
    rng = np.random.default_rng(0)
    lengths = np.clip(rng.lognormal(3.5, 0.9, TEXT_COUNT), 2, 160).astype(int)
    starts = rng.integers(len(words) - 160, size=TEXT_COUNT)
    path.write_text(
        "\n".join(" ".join(words[start : start + length]) for start, length in zip(starts, lengths, strict=True))
    )


def write_album(path: Path, photos: Path) -> None:
    path.mkdir()
    sources = sorted(file for file in photos.iterdir() if file.suffix.lower() in (".jpg", ".jpeg"))
    for index in range(PHOTO_COUNT):
        shutil.copyfile(sources[index % len(sources)], path / f"{index:03}.jpg")


def write_ctranslate2(path: Path, repository: str) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(folder_of(repository)), copy_files=["tokenizer.json"]).convert(
        str(path), quantization="int8"
    )


def write_onnx_int8(path: Path, repository: str, class_name: str) -> None:
    """With ONNX Runtime's own fusions, and then its dynamic quantisation."""
    import torch
    import transformers
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    folder = folder_of(repository)
    shutil.copytree(folder, path, ignore=shutil.ignore_patterns("*.safetensors", "*.bin", "onnx", "openvino"))
    model = getattr(transformers, class_name).from_pretrained(folder, attn_implementation="eager").eval()
    is_vit = json.loads((folder / "config.json").read_text())["model_type"] == "vit"
    names = ["pixel_values"] if is_vit else ["input_ids", "attention_mask", "token_type_ids"]
    example = {name: torch.zeros(2, 3, 224, 224) if is_vit else torch.ones(2, 9, dtype=torch.int64) for name in names}
    axes = {name: {0: "batch"} if is_vit else {0: "batch", 1: "length"} for name in names}
    floats = path / "floats.onnx"

    class FirstOutput(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
            output: torch.Tensor = self.model(**dict(zip(names, inputs, strict=True)))[0]
            return output

    torch.onnx.export(
        FirstOutput().eval(),
        tuple(example.values()),
        floats,
        input_names=names,
        dynamic_axes=axes,
        dynamo=False,
        opset_version=17,
    )
    fused = optimize_model(
        str(floats), "vit" if is_vit else "bert", model.config.num_attention_heads, model.config.hidden_size
    )
    fused.save_model_to_file(str(floats))
    quantize_dynamic(
        floats,
        path / "model.onnx",
        op_types_to_quantize=["MatMul", "Attention"],
        per_channel=True,
        # As its documents advise without VNNI, where sums of full bytes saturate.
        reduce_range="vnni" not in Path("/proc/cpuinfo").read_text(),
        weight_type=QuantType.QInt8,
        extra_options={"DefaultTensorType": 1},
    )
    floats.unlink()
