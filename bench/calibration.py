"""Measures what calibrated models lose on unseen data, beside llama.cpp's formats and plain rounding."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image

from bench import models, report
from bench.engines import Job, Nybble, output_of
from bench.llama_programs import LlamaQuantizer
from bench.models import Array
from bench.report import Cells

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RESNET = "microsoft/resnet-50"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PEER_FORMATS = ("Q2_K", "Q3_K_M", "Q4_0", "Q4_K_M")
SIZES = (68_200_000, 86_400_000)
NO_DATA = ("--calibrate", "none")
TEST_TOKENS = 4096
TEST_CROPS = 300
TEST_SENTENCES = 300


@dataclass(frozen=True)
class Point:
    series: str
    label: str
    comparison: Any
    cost: Cells | None = None


class Study:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.ours = Nybble(arguments.nybble, arguments.threads)
        self.programs: Path = arguments.llama_programs
        self.folder: Path = arguments.models / "calibration"
        self.chart: Path = arguments.output.with_suffix(".svg")
        self.photos = sorted(path for path in (arguments.data / "photos").iterdir() if path.suffix != ".txt")
        self.seen_text: Path = arguments.data / "text/lcet10.txt"
        self.unseen_text: Path = arguments.data / "text/alice29.txt"
        self.folder.mkdir(parents=True, exist_ok=True)

    def call(self, *arguments: str | Path | int) -> Any:
        return json.loads(
            output_of(self.ours.command, *map(str, arguments), "--json", f"--threads={self.ours.threads}")
        )

    def calibrate(self, model: str, size: int, data: Path) -> tuple[Path, Cells]:
        print(f"Calibrating {model} to {size} bytes", file=sys.stderr)
        path, start = self.folder / f"{model.split('/')[1]}-{size}.nyb", time.perf_counter()
        saved = self.call("quantize", model, "--size", size, "--calibrate", data, "-o", path)
        return path, {
            "minutes": f"{(time.perf_counter() - start) / 60:.1f}",
            "peak, MiB": f"{saved['peak_rss_mib']:.0f}",
        }

    def divergence(self, model: str | Path, *options: str | int) -> Any:
        text = ("-f", self.unseen_text, "-n", TEST_TOKENS)
        return self.call("compare", model, *options, "--against", LANGUAGE_MODEL, *text)

    def language(self) -> list[str]:
        points = [
            Point("nybble, plain rounding", f"{bits} bits", self.divergence(LANGUAGE_MODEL, "--bits", bits, *NO_DATA))
            for bits in (2, 3, 4, 5)
        ]
        points.append(Point("nybble, on its own text", "3 bits", self.divergence(LANGUAGE_MODEL, "--bits", 3)))
        checkpoint = Path(hf_hub_download(LANGUAGE_MODEL, "config.json")).parent
        peer = LlamaQuantizer(self.programs, checkpoint, self.seen_text, self.folder, self.ours.threads)
        for series, importance in (("llama.cpp", False), ("llama.cpp, importance matrix", True)):
            files = {kind: peer.file(kind, with_importance=importance) for kind in PEER_FORMATS}
            points += [Point(series, kind, self.divergence(file)) for kind, file in files.items()]
        for size in SIZES:
            saved, cost = self.calibrate(LANGUAGE_MODEL, size, self.seen_text)
            points.append(Point("nybble, calibrated", "", self.divergence(saved), cost))
        draw(points, self.chart)
        return [f"{LANGUAGE_MODEL}, on {TEST_TOKENS} tokens.", report.table([line_of(point) for point in points])]

    def size_at(self, model: str, bits: float) -> int:
        """Biases and norms count as weights."""
        return int(self.call("inspect", model)["weight_bytes"] * bits / 32)

    def resnet(self) -> list[str]:
        seen = self.photos[::3]
        crops = random_crops([photo for photo in self.photos if photo not in seen], TEST_CROPS)

        def logits(model: str | Path) -> Array:
            jobs = (Job(Path(model), {"pixel_values": batch}, 1) for batch in np.split(crops, 3))
            return np.concatenate([self.ours.outputs(job)[0] for job in jobs])

        exact = logits(RESNET)
        is_confident = np.exp(exact - exact.max(1, keepdims=True)).sum(1) < 2
        lines = []
        with tempfile.TemporaryDirectory() as folder:
            for photo in seen:
                shutil.copy(photo, folder)
            for bits in (4.5, 3.5):
                saved, cost = self.calibrate(RESNET, self.size_at(RESNET, bits), Path(folder))
                agreement = np.mean((logits(saved).argmax(1) == exact.argmax(1))[is_confident])
                lines.append({"bits a weight": str(bits), "agreement": f"{agreement:.1%}", **cost})
        return [f"{RESNET}, on {is_confident.sum()} confident crops.", report.table(lines)]

    def minilm(self) -> list[str]:
        sentences = [
            text + "." for text in " ".join(self.unseen_text.read_text().split()).split(". ") if len(text) > 20
        ]
        file = self.folder / "sentences.txt"
        file.write_text("\n".join(sentences[:TEST_SENTENCES]))
        exact, lines = np.array(self.call("embed", MINILM, "-f", file)["vectors"]), []
        for bits in (4.5, 3.5):
            saved, cost = self.calibrate(MINILM, self.size_at(MINILM, bits), self.seen_text)
            cosine = (self.call("embed", saved, "-f", file)["vectors"] * exact).sum(1).mean()
            lines.append({"bits a weight": str(bits), "mean cosine": f"{cosine:.4f}", **cost})
        return [f"{MINILM}, on {len(exact)} sentences.", report.table(lines)]


def random_crops(paths: list[Path], count: int) -> Array:
    rng, crops = np.random.default_rng(0), []
    photos = [Image.open(path).convert("RGB") for path in paths]
    for index in range(count):
        photo = photos[index % len(photos)]
        side = int(min(photo.size) * rng.uniform(0.5, 1))
        left, top = (int(rng.integers(size - side + 1)) for size in photo.size)
        crops.append(models.imagenet_input(photo.crop((left, top, left + side, top + side))))
    return np.concatenate(crops)


def line_of(point: Point) -> Cells:
    return {
        "made by": point.series,
        "format": point.label,
        "weights, MB": f"{point.comparison['weight_bytes'] / 1e6:.1f}",
        "KL divergence": f"{point.comparison['kl_divergence']:.4f}",
        "top-1 agreement": f"{point.comparison['top1_agreement']:.1%}",
        "perplexity ratio": f"{point.comparison['perplexity'] / point.comparison['baseline_perplexity']:.3f}",
        **(point.cost or {"minutes": "", "peak, MiB": ""}),
    }


def draw(points: list[Point], path: Path) -> None:
    styles = {
        "nybble, calibrated": "o-",
        "nybble, on its own text": "*",
        "nybble, plain rounding": "o:",
        "llama.cpp": "s",
        "llama.cpp, importance matrix": "D",
    }
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7.5, 4.8), layout="constrained")
    for series, style in styles.items():
        members = [point for point in points if point.series == series]
        places = [(point.comparison["weight_bytes"] / 1e6, point.comparison["kl_divergence"]) for point in members]
        axes.plot(*zip(*places, strict=True), style, label=series)
        for point, place in zip(members, places, strict=True):
            if series in ("llama.cpp", "nybble, plain rounding"):
                axes.annotate(point.label, place, xytext=(5, 4), textcoords="offset points", fontsize=8)
    axes.set(title=LANGUAGE_MODEL, xlabel="Weights, MB", ylabel="KL divergence from fp32, nats", yscale="log")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.calibration", description=__doc__)
    data = os.environ.get("NYBBLE_TEST_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="the folder with photos/ and text/")
    parser.add_argument("--llama-programs", type=Path, default=report.BUILD / "llama.cpp/bin", metavar="DIR")
    arguments = report.parse_arguments(parser, ["language", "resnet", "minilm"], "bench-calibration.md")
    study = Study(arguments)
    report.publish([part for name in arguments.only for part in getattr(study, name)()], arguments.output)


if __name__ == "__main__":
    main()
