"""Races int8 and bf16 against the peers at the same kind of precision, with each side's error beside its time."""

import argparse
import contextlib
import platform
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from onnxruntime import quantization
from PIL import Image

from bench import checks, models, peers, report
from bench.engines import Job, Nybble, OnnxRuntime, output_of
from bench.models import Array, Inputs
from bench.report import Cells

CALIBRATION_CROPS = 16
TEST_CROPS = 150
EXACT_OPENVINO = {"INFERENCE_PRECISION_HINT": "f32"}
BF16_OPENVINO = {"INFERENCE_PRECISION_HINT": "bf16"}
PEERS = ("ONNX Runtime", "OpenVINO", "MNN")


def cpu_has(*features: str) -> bool:
    """Any of them."""
    return not set(features).isdisjoint(Path("/proc/cpuinfo").read_text().split())


def crops_of(photos: list[Path], count: int, side: int) -> Iterator[Inputs]:
    images = [Image.open(photo).convert("RGB") for photo in photos]
    for index, shares in enumerate(np.random.default_rng(count).uniform(0, 0.3, (count, 4))):
        image = images[index % len(images)]
        left, top, right, bottom = shares * (image.size * 2)
        crop = image.crop((left, top, image.width - right, image.height - bottom))
        yield {"image": models.imagenet_input(crop, side)}


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, crops: Iterator[Inputs]) -> None:
        self.crops = crops

    def get_next(self) -> Inputs | None:
        return next(self.crops, None)


@dataclass(frozen=True)
class Network:
    title: str
    job: Callable[[], Job]
    is_convolutional: bool
    has_labels: bool = False

    def int8_file(self, job: Job, folder: Path, photos: list[Path]) -> Path:
        """As ONNX Runtime's guide advises: static for a convolutional network, dynamic for a transformer, and with
        7-bit weights where sums of 8-bit ones would saturate.
        """
        saturates = platform.machine() == "x86_64" and not cpu_has("avx512_vnni", "avx_vnni")
        options = {"per_channel": True, "reduce_range": saturates}

        def write(path: Path) -> None:
            if self.is_convolutional:
                crops = Calibration(crops_of(photos, CALIBRATION_CROPS, job.inputs["image"].shape[-1]))
                quantization.quantize_static(
                    job.model, path, crops, activation_type=quantization.QuantType.QUInt8, **options
                )
            else:
                quantization.quantize_dynamic(job.model, path, op_types_to_quantize=["MatMul"], **options)

        return models.kept(folder / f"{self.title}-int{7 if saturates else 8}.onnx", write)


@dataclass(frozen=True)
class Side:
    first_outputs: Callable[[list[Inputs]], list[Array]]
    median_ms: Callable[[], float]


def side_of(engine: Nybble | OnnxRuntime, job: Job) -> Side:
    return Side(partial(engine.first_outputs, job), partial(engine.median_ms, job))


def fastest_side(entrants: list[peers.Entrant], job: Job, exact: Array) -> Side | None:
    """Of those that run, and whose answer is still the network's."""
    times = []
    for index, entrant in enumerate(entrants):
        with contextlib.suppress(peers.PeerError):
            outputs, ms = entrant.turn(job)
            if checks.relative_error(outputs[0], exact) < checks.QUANTISED_PEER_ERROR:
                times.append((ms, index))
    if not times:
        return None
    fastest = entrants[min(times)[1]]
    return Side(partial(fastest.first_outputs, job), partial(fastest.median_ms, job))


def openvino_entrants(job: Job, threads: int, settings: dict[str, str]) -> list[peers.Entrant]:
    return [peers.Entrant(peers.OPENVINO, job.model, threads, settings | choice) for choice in peers.OPENVINO.choices]


def mnn_entrants(jobs: list[Job], folder: Path, threads: int) -> list[peers.Entrant]:
    entrants = []
    for job in jobs:
        with contextlib.suppress(peers.PeerError):
            entrants.append(peers.Entrant(peers.MNN, peers.MNN.convert(job, folder), threads, peers.MNN_INT8))
    return entrants


@dataclass(frozen=True)
class Truth:
    """fp32's first output for the timed input, and then for the crops whose label it is sure of."""

    inputs: list[Inputs]
    outputs: list[Array]

    def verdict(self, side: Side) -> str:
        outputs = side.first_outputs(self.inputs)
        error = f"{checks.relative_error(outputs[0], self.outputs[0]):.1%}"
        same = [got.argmax() == want.argmax() for got, want in zip(outputs[1:], self.outputs[1:], strict=True)]
        return f"{error}, {np.mean(same):.0%}" if same else error


def truth_of(network: Network, job: Job, photos: list[Path], engine: OnnxRuntime) -> Truth:
    inputs = [job.inputs, *crops_of(photos, TEST_CROPS if network.has_labels else 0, 224)]
    outputs = engine.first_outputs(job, inputs)
    kept = [0, *(i for i in range(1, len(inputs)) if np.exp(outputs[i] - outputs[i].max()).sum() < 2)]
    return Truth([inputs[i] for i in kept], [outputs[i] for i in kept])


def race(title: str, ours: dict[str, Side], rivals: dict[str, Side | None], truth: Truth, rounds: int) -> list[Cells]:
    theirs = {name: side for name, side in rivals.items() if side is not None}
    sides = ours | theirs
    turns = [{name: side.median_ms() for name, side in sides.items()} for _ in range(rounds)]
    ms = {name: statistics.median(turn[name] for turn in turns) for name in sides}
    cells = dict.fromkeys(rivals, "fails") | {
        name: f"{report.figure(ms[name])} ({truth.verdict(side)})" for name, side in sides.items()
    }
    return [
        {
            "Work": f"{title}, {name}" if index == 0 else name,
            "nybble": cells[name],
            **{peer: cells.get(peer, "") if index == 0 else "" for peer in PEERS},
            "Fastest peer ÷ ours": f"{min(ms[peer] for peer in theirs) / ms[name]:.2f}",
        }
        for index, name in enumerate(ours)
    ]


def races_of(network: Network, arguments: argparse.Namespace) -> list[Cells]:
    print(f"Measuring {network.title}", file=sys.stderr)
    job, threads, rounds = network.job(), arguments.threads, arguments.rounds
    ours, onnx_runtime = Nybble(arguments.nybble, threads), OnnxRuntime(threads)
    truth = truth_of(network, job, arguments.photos, onnx_runtime)
    exact = truth.outputs[0]
    int8 = replace(job, model=network.int8_file(job, arguments.models, arguments.photos))
    at_bits = {bits: replace(job, options=("--bits", bits)) for bits in "84"}

    quantised = {f"`--bits {bits}`": side_of(ours, narrowed) for bits, narrowed in at_bits.items()}
    quantised["Their int8 file"] = side_of(ours, int8)
    int8_peers = {
        "ONNX Runtime": side_of(onnx_runtime, int8),
        "OpenVINO": fastest_side(openvino_entrants(int8, threads, EXACT_OPENVINO), job, exact),
        "MNN": fastest_side(mnn_entrants([int8, at_bits["8"]], arguments.models, threads), job, exact),
    }
    lines = race(network.title, quantised, int8_peers, truth, rounds)
    if cpu_has("avx512_bf16"):
        low = {"`--precision low`": side_of(ours, replace(job, options=("--precision", "low")))}
        bf16 = fastest_side(openvino_entrants(job, threads, BF16_OPENVINO), job, exact)
        lines += race(network.title, low, {"OpenVINO": bf16}, truth, rounds)
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.narrow", description=__doc__)
    parser.add_argument("--photos", type=Path, nargs="+", metavar="PATH", help="by default, the demo's")

    def classifier(name: str, runs: int, side: int = 224) -> Callable[[], Job]:
        return lambda: Job(
            models.classifier(arguments.models, name), models.photo_input(arguments.photos[0], side), runs
        )

    networks = {
        "resnet": Network("ResNet-50", classifier("resnet50", 20), is_convolutional=True, has_labels=True),
        "mobilenet": Network("MobileNetV2", classifier("mobilenet_v2", 100), is_convolutional=True, has_labels=True),
        "yolo": Network("YOLOv8n", classifier("yolo", 15, 640), is_convolutional=True),
        "vit": Network("ViT-B16", classifier("vit", 5), is_convolutional=False),
        "minilm": Network(
            "MiniLM-L6", lambda: Job(models.minilm(), models.token_input(128), 40), is_convolutional=False
        ),
    }
    arguments = report.parse_arguments(parser, list(networks), "bench-narrow.md")
    arguments.photos = arguments.photos or [Path(output_of(Path(__file__).parents[1] / "scripts/sample-photo.sh"))]
    lines = [line for name in arguments.only for line in races_of(networks[name], arguments)]
    heading = f"{report.threads_text(arguments.threads)}. Milliseconds (error against fp32, labels that agree with it)."
    report.publish([heading, report.table(lines)], arguments.output)


if __name__ == "__main__":
    main()
