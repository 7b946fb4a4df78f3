"""Races int8 and bf16 against the peers at the same kind of precision, with each side's error beside its time."""

import argparse
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnxruntime import quantization
from PIL import Image

from bench import checks, models, peers, report
from bench.engines import Job, Nybble, OnnxRuntime, output_of
from bench.models import Array, Inputs
from bench.report import Cells

CALIBRATION_CROPS = 16
EXACT_OPENVINO = {"INFERENCE_PRECISION_HINT": "f32"}
BF16_OPENVINO = {"INFERENCE_PRECISION_HINT": "bf16"}


class Crops(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, photo: Path, side: int) -> None:
        self.side = side
        image = Image.open(photo).convert("RGB")
        margins = np.random.default_rng(0).uniform(0, 0.3, (CALIBRATION_CROPS, 4)) * (image.size * 2)
        self.crops = (image.crop((a, b, image.width - c, image.height - d)) for a, b, c, d in margins)

    def get_next(self) -> Inputs | None:
        crop = next(self.crops, None)
        return None if crop is None else {"image": models.imagenet_input(crop, self.side)}


@dataclass(frozen=True)
class Network:
    title: str
    job: Callable[[], Job]
    is_convolutional: bool

    def int8_file(self, job: Job, folder: Path, photo: Path) -> Path:
        """As ONNX Runtime's guide advises: static for a convolutional network, and dynamic for a transformer."""

        def write(path: Path) -> None:
            if self.is_convolutional:
                unsigned = quantization.QuantType.QUInt8
                crops = Crops(photo, job.inputs["image"].shape[-1])
                quantization.quantize_static(job.model, path, crops, per_channel=True, activation_type=unsigned)
            else:
                quantization.quantize_dynamic(job.model, path, per_channel=True, op_types_to_quantize=["MatMul"])

        return models.kept(folder / f"{self.title}-int8.onnx", write)


@dataclass(frozen=True)
class Side:
    outputs: list[Array]
    median_ms: Callable[[], float]


def side_of(engine: Nybble | OnnxRuntime, job: Job) -> Side:
    return Side(engine.outputs(job), lambda: engine.median_ms(job))


def openvino_side(job: Job, threads: int, settings: dict[str, str]) -> Side:
    entrants = [
        peers.Entrant(peers.OPENVINO, job.model, threads, settings | choice) for choice in peers.OPENVINO.choices
    ]
    (outputs, _), fastest = min(((entrant.turn(job), entrant) for entrant in entrants), key=lambda pair: pair[0][1])
    return Side(outputs, lambda: fastest.median_ms(job))


def race(title: str, ours: dict[str, Side], theirs: dict[str, Side], exact: Array, rounds: int) -> list[Cells]:
    sides = ours | theirs
    turns = [{name: side.median_ms() for name, side in sides.items()} for _ in range(rounds)]
    ms = {name: statistics.median(turn[name] for turn in turns) for name in sides}

    def cell(name: str) -> str:
        error = checks.relative_error(sides[name].outputs[0], exact)
        return f"{report.figure(ms[name])} ({error:.1%})"

    return [
        {
            "Work": f"{title}, {name}",
            "nybble": cell(name),
            **{peer: cell(peer) if peer in theirs else "" for peer in ("ONNX Runtime", "OpenVINO")},
            "Fastest peer ÷ ours": f"{min(ms[peer] for peer in theirs) / ms[name]:.2f}",
        }
        for name in ours
    ]


def races_of(network: Network, arguments: argparse.Namespace) -> list[Cells]:
    print(f"Measuring {network.title}", file=sys.stderr)
    job, threads, rounds = network.job(), arguments.threads, arguments.rounds
    ours, onnx_runtime = Nybble(arguments.nybble, threads), OnnxRuntime(threads)
    exact = onnx_runtime.outputs(job)[0]
    int8 = replace(job, model=network.int8_file(job, arguments.models, arguments.photo))

    quantised = {f"`--bits {bits}`": side_of(ours, replace(job, options=("--bits", bits))) for bits in "84"}
    quantised["their int8 file"] = side_of(ours, int8)
    int8_peers = {"ONNX Runtime": side_of(onnx_runtime, int8), "OpenVINO": openvino_side(int8, threads, EXACT_OPENVINO)}
    low = {"`--precision low`": side_of(ours, replace(job, options=("--precision", "low")))}
    return [
        *race(network.title, quantised, int8_peers, exact, rounds),
        *race(network.title, low, {"OpenVINO": openvino_side(job, threads, BF16_OPENVINO)}, exact, rounds),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.narrow", description=__doc__)
    parser.add_argument("--photo", type=Path, metavar="PATH", help="the image; by default, the demo's")

    def classifier(name: str, runs: int, side: int = 224) -> Callable[[], Job]:
        return lambda: Job(models.classifier(arguments.models, name), models.photo_input(arguments.photo, side), runs)

    networks = {
        "resnet": Network("ResNet-50", classifier("resnet50", 30), True),
        "mobilenet": Network("MobileNetV2", classifier("mobilenet_v2", 100), True),
        "yolo": Network("YOLOv8n", classifier("yolo", 20, 640), True),
        "vit": Network("ViT-B16", classifier("vit", 8), False),
        "minilm": Network("MiniLM-L6", lambda: Job(models.minilm(), models.token_input(128), 50), False),
    }
    arguments = report.parse_arguments(parser, list(networks), "bench-narrow.md")
    arguments.photo = arguments.photo or Path(output_of(Path(__file__).parents[1] / "scripts/sample-photo.sh"))
    lines = [line for name in arguments.only for line in races_of(networks[name], arguments)]
    heading = f"{report.threads_text(arguments.threads)}. Milliseconds, and the error against fp32."
    report.publish([heading, report.table(lines)], arguments.output)


if __name__ == "__main__":
    main()
