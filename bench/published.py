"""Races nybble against ONNX Runtime on published ONNX models of many kinds, and prints a Markdown table."""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

from bench import checks, models, report
from bench.engines import Job, Nybble, OnnxRuntime, output_of
from bench.models import Array, Inputs

# Each layer rounds to 8 bits, and a tie that two engines break differently spreads through the later ones. On MiniLM,
# ONNX Runtime differs from itself by 0.14 when its optimisations are turned off.
REQUANTISED_ERROR = 0.2
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"


@dataclass(frozen=True)
class Entry:
    title: str
    job: Callable[[], Job]
    check: checks.Check


def each_within(bound: float) -> checks.Check:
    return lambda ours, theirs: checks.within(*[bound] * len(theirs))(ours, theirs)


def without_spectrum(source: str, path: Path) -> None:
    """Kokoro takes the spectrum of a phase of thousands of turns, which magnifies roundings: nudging its style by 1e-6
    moves ONNX Runtime's waveform by 30%. This copy computes that spectrum, and puts a fixed wave in its place.
    """
    model = onnx.load(source)
    nodes = model.graph.node
    (place,) = (i for i, node in enumerate(nodes) if node.name == "/decoder/decoder/generator/Concat_3")
    wave = [
        onnx.helper.make_node("Pow", ["spectrum", "nought"], ["ones"]),
        onnx.helper.make_node("CumSum", ["ones", "time_axis"], ["frames"]),
        onnx.helper.make_node("Sin", ["frames"], nodes[place].output),
    ]
    nodes[place].output[0] = "spectrum"
    for node in reversed(wave):
        nodes.insert(place + 1, node)
    for name, value in (("nought", np.array(0, np.float32)), ("time_axis", np.array(-1))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    onnx.save(model, path)


def data_file(name: str) -> Path:
    if "NYBBLE_TEST_DATA" not in os.environ:
        raise SystemExit(f"Set NYBBLE_TEST_DATA to the folder that has models/{name}, or choose other rows.")
    return Path(os.environ["NYBBLE_TEST_DATA"], "models", name)


def phonemes(count: int) -> Array:
    return np.random.default_rng(0).integers(14, 60, (1, count), dtype=np.int64)


def entries(folder: Path) -> dict[str, Entry]:
    def silero() -> Job:
        inputs: Inputs = {"input": models.normal(1, 576) / 8, "state": models.normal(2, 1, 128), "sr": np.array(16000)}
        return Job(data_file("silero-vad/silero_vad.onnx"), inputs, runs=1000)

    def shufflenet() -> Job:
        inputs = {"input": models.photo_input(data_file("../photos/dog.jpg"))["image"]}
        return Job(data_file("shufflenet-v2-int8/shufflenet-v2-12-int8.onnx"), inputs, runs=100)

    def minilm() -> Job:
        return Job(
            Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")),
            models.token_input(128),
            runs=30,
        )

    def piper() -> Job:
        voice = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
        no_noise = np.array([0, 1, 0], np.float32)
        return Job(Path(voice), {"input": phonemes(100), "input_lengths": np.array([100]), "scales": no_noise}, runs=5)

    def kokoro() -> Job:
        source = hf_hub_download(KOKORO, "onnx/model.onnx")
        inputs = {"input_ids": phonemes(24), "style": models.normal(1, 256) / 8, "speed": np.ones(1, np.float32)}
        return Job(models.kept(folder / "kokoro.onnx", lambda path: without_spectrum(source, path)), inputs, runs=1)

    def exported(name: str, *shape: int) -> Callable[[], Job]:
        return lambda: Job(models.classifier(folder, name), {"image": models.normal(*shape)}, runs=3)

    fp32, rounded = each_within(checks.FP32_ERROR), each_within(REQUANTISED_ERROR)
    return {
        "silero": Entry("silero-vad, one chunk", silero, fp32),
        "shufflenet": Entry("ShuffleNet-v2 int8", shufflenet, rounded),
        "minilm": Entry("MiniLM-L6 dynamic int8, 128 tokens", minilm, rounded),
        "piper": Entry("Piper ljspeech-medium, 100 phonemes", piper, fp32),
        "kokoro": Entry("Kokoro, 24 phonemes", kokoro, fp32),
        "vit": Entry("ViT-B/16", exported("vit", 1, 3, 224, 224), fp32),
        "detr": Entry("DETR-ResNet-50, 480x640", exported("detr", 1, 3, 480, 640), fp32),
        "whisper": Entry("Whisper-tiny's encoder, 30 s", exported("whisper_encoder", 1, 80, 3000), fp32),
    }


def race(entry: Entry, ours: Nybble, theirs: OnnxRuntime, rounds: int) -> report.Cells:
    print(f"Measuring {entry.title}", file=sys.stderr)
    job = entry.job()
    try:
        error = entry.check(ours.outputs(job), replace(theirs, avoids_saturation=True).outputs(job))
    except checks.WrongAnswerError as wrong:
        raise SystemExit(f"{entry.title}: nybble's answer is wrong: {wrong}.") from None
    turns = [(theirs.median_ms(job), ours.median_ms(job)) for _ in range(rounds)]
    their_ms, our_ms = (statistics.median(side) for side in zip(*turns, strict=True))
    return {
        "model": entry.title,
        "ONNX Runtime, ms": report.figure(their_ms),
        "nybble, ms": report.figure(our_ms),
        "theirs / ours": f"{their_ms / our_ms:.2f}",
        "relative error": error,
    }


def race_all(command: str, description: str, entries: Callable[[Path], dict[str, Entry]]) -> None:
    parser = argparse.ArgumentParser(prog=f"python -m bench.{command}", description=description)
    arguments = report.parse_arguments(parser, list(entries(report.BUILD)), f"bench-{command}.md")
    ours, theirs = Nybble(arguments.nybble, arguments.threads), OnnxRuntime(arguments.threads)
    lines = [race(entries(arguments.models)[name], ours, theirs, arguments.rounds) for name in arguments.only]
    device = json.loads(output_of(arguments.nybble, "devices", "--json"))
    method = (
        f"{device['cpu']}, {device['isa']}, {arguments.threads} threads. ONNX Runtime {onnxruntime.__version__}, "
        f"medians of {arguments.rounds} rounds."
    )
    report.publish([method, report.table(lines)], arguments.output)


if __name__ == "__main__":
    race_all("published", __doc__, entries)
