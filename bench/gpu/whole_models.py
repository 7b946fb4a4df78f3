"""Whole models through the command, once their answers have been checked."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench import report
from bench.gpu import models
from bench.gpu.bundle import WORK, Argument, nybble

ON_GPU = ("--backend", "cuda", "--no-fallback")
EXACT = ("--precision", "high")
# As a share of the logits' size. Rounding to fp16 gives a fraction of this, and a wrong kernel gives about 1.
MOST_ERROR = 0.02


def logits_of(model: Path, values: NDArray[np.generic], *options: Argument) -> NDArray[np.float32]:
    np.save(WORK / "input.npy", values)
    nybble("run", model, "-i", WORK / "input.npy", "-o", WORK / "output.npz", *options)
    logits: NDArray[np.float32] = np.load(WORK / "output.npz")["logits"]
    return logits


def checked_error(model: Path, got: NDArray[np.float32], want: NDArray[np.float32]) -> str:
    """The median row's, since a tie between two experts may go either way."""
    error = float(np.median(np.linalg.norm(got - want, axis=-1) / np.linalg.norm(want, axis=-1)))
    if not (error <= MOST_ERROR and np.isfinite(got).all()):
        raise SystemExit(f"{model.name} is wrong on the GPU: its logits are {error:.1%} from the CPU's.")
    return f"{error:.2%}"


def speeds(model: Path, prompt: int, answer: int, *options: Argument) -> report.Cells:
    found = nybble("bench", model, "--prompt-tokens", prompt, "--new-tokens", answer, "--runs", 3, *options)
    return {f"{phase}, tokens/s": report.figure(found[f"{phase}_tokens_per_s"]) for phase in ("prefill", "decode")}


def time_decoder(decoder: models.Decoder, cases: tuple[tuple[int, int], ...]) -> None:
    """Each case is a depth and a number of sequences."""
    path = decoder.file(WORK)
    # A chunk, and then a row alone.
    tokens = np.random.default_rng(0).integers(decoder.vocabulary, size=(1, 81))
    want = logits_of(path, tokens, *EXACT, "--cache", "off")
    got = logits_of(path, tokens, *ON_GPU, "--chunk", 80)
    errors = checked_error(path, got[:, :-1], want[:, :-1]), checked_error(path, got[:, -1], want[:, -1])
    lines = [
        {"model": decoder.name, "depth": str(depth), "sequences": str(sequences)}
        | speeds(path, 512, 64, *ON_GPU, "--depth", depth, "--sequences", sequences)
        for depth, sequences in cases
    ]
    tuned = speeds(path, 512, 64, *ON_GPU, "--tune", "full")
    print(report.table([*lines, {"model": f"{decoder.name}, tuned", "depth": "0", "sequences": "1"} | tuned]))
    print(f"\nIts logits are {errors[0]} from the CPU's in a prompt, and {errors[1]} for a token.\n")


def language() -> None:
    time_decoder(models.LLAMA_8B, ((0, 1), (4000, 1), (32000, 1), (0, 16)))


def experts() -> None:
    time_decoder(models.EXPERTS, ((0, 1), (0, 16)))


def resnet() -> None:
    from bench.gpu import pytorch

    folder = WORK / "resnet"
    models.write_resnet(folder)
    images = np.random.default_rng(0).standard_normal((2, 3, 224, 224), np.float32)
    want = logits_of(folder, images, "--bits", 4, *EXACT)
    lines = []
    for precision in ("low", "normal"):
        options = (*ON_GPU, "--bits", 4, "--precision", precision)
        error = checked_error(folder, logits_of(folder, images, *options), want)
        for batch in (1, 32):
            ours = nybble("bench", folder, *options, "--shape", f"pixel_values={batch}x3x224x224")["median_ms"]
            graph, theirs = (microseconds / 1000 for microseconds in pytorch.resnet(folder, batch))
            lines.append(
                {
                    "precision": precision,
                    "batch": str(batch),
                    "ms": report.figure(ours),
                    "PyTorch, ms": report.figure(theirs),
                    "its graph alone": report.figure(graph),
                    "theirs / ours": f"{theirs / ours:.2f}",
                    "from the CPU's": error,
                }
            )
    print(report.table(lines))


def cpu_scaling() -> None:
    cores = len(os.sched_getaffinity(0))
    counts = sorted({min(1 << power, cores) for power in range(cores.bit_length() + 1)})
    path = models.LLAMA_1B.file(WORK)
    print(nybble("devices")["cpu"])
    print(report.table([{"threads": str(count)} | speeds(path, 128, 16, "--threads", count) for count in counts]))
