"""Races whole tasks at 8 bits against the engines that their users pick, in turns, and prints a Markdown table.

Each side's answers are compared with the float model's, and transcripts with the true text. WHISPER_CPP may name a
folder with whisper-cli, tiny-q8_0.bin and small-q8_0.bin.
"""

import argparse
import difflib
import functools
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import report, task_files
from bench.engines import output_of
from bench.report import Cells
from bench.task_engines import QUERY

WHISPER_CPP = "whisper.cpp"


def differing_share(got: list[Any], want: list[Any]) -> float:
    return 1 - difflib.SequenceMatcher(None, got, want, autojunk=False).ratio()


def word_loss(got: str, want: str) -> float:
    return differing_share(*(re.findall(r"\w+", text.lower()) for text in (got, want)))


def token_loss(got: Any, want: Any) -> float:
    return statistics.mean(map(differing_share, got, want))


def relative_loss(got: Any, want: Any) -> float:
    return float(np.linalg.norm(np.subtract(got, want)) / np.linalg.norm(want))


@dataclass(frozen=True)
class Row:
    name: str
    repository: str
    task: str
    input: str
    peers: tuple[str, ...]
    loss: Callable[[Any, Any], float]
    command: tuple[str, ...] = ()
    """Up to its input."""
    exported_as: str = ""
    """transformers' class, for a peer that takes ONNX."""


SPEECH = ("transcribe", "talk.wav", ("faster_whisper", WHISPER_CPP), word_loss, ("transcribe", "-i"))
TEXT_PEERS = ("onnx_runtime", "fastembed")
ROWS = [
    Row("whisper-tiny", "openai/whisper-tiny", *SPEECH),
    Row("whisper-small", "openai/whisper-small", *SPEECH),
    Row("t5", "google/flan-t5-small", "generate", "prompts.txt", ("ctranslate2",), token_loss),
    Row("t5-batch", "google/flan-t5-small", "generate_together", "prompts.txt", ("ctranslate2",), token_loss),
    Row(
        "embed",
        "sentence-transformers/all-MiniLM-L6-v2",
        "embed",
        "texts.txt",
        TEXT_PEERS,
        relative_loss,
        ("embed", "-f"),
        "AutoModel",
    ),
    Row(
        "rerank",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "rerank",
        "texts.txt",
        TEXT_PEERS,
        relative_loss,
        ("rerank", "-p", QUERY, "-f"),
        "AutoModelForSequenceClassification",
    ),
    Row(
        "vit",
        "google/vit-base-patch16-224",
        "classify",
        "album",
        ("onnx_runtime",),
        relative_loss,
        ("classify", "-i"),
        "AutoModelForImageClassification",
    ),
]


@dataclass(frozen=True)
class Timing:
    process: float
    """With starting and loading."""
    work: float
    result: Any


def timed_process(*command: str | Path) -> Timing:
    start = time.perf_counter()
    output = output_of(*command)
    return Timing(time.perf_counter() - start, float("nan"), output)


def in_python(function: str, *arguments: object) -> Timing:
    whole = timed_process(sys.executable, "-m", "bench.task_engines", function, *map(str, arguments))
    turn = json.loads(whole.result)
    return Timing(whole.process, turn["seconds"], turn["result"])


def sides_of(arguments: argparse.Namespace, row: Row, given: Path) -> dict[str, Callable[[], Timing]]:
    model, threads = task_files.folder_of(row.repository), str(arguments.threads)
    sides: dict[str, Callable[[], Timing]] = {
        "nybble": functools.partial(in_python, row.task, model, given, threads, 8)
    }
    if row.command:
        sides["command"] = functools.partial(
            timed_process,
            arguments.nybble,
            row.command[0],
            model,
            *row.command[1:],
            given,
            "--bits=8",
            f"--threads={threads}",
        )
    convert = (
        functools.partial(task_files.write_onnx_int8, class_name=row.exported_as)
        if row.exported_as
        else task_files.write_ctranslate2
    )
    converted = task_files.kept(
        arguments.models / f"{row.repository.split('/')[1]}-int8", lambda path: convert(path, row.repository)
    )
    for peer in row.peers:
        if peer != WHISPER_CPP:
            sides[peer] = functools.partial(in_python, f"{row.task}_with_{peer}", converted, given, threads)
        elif folder := os.environ.get("WHISPER_CPP"):
            weights = f"{folder}/{row.name.split('-')[1]}-q8_0.bin"
            options = f"-t {threads} -l auto -bs 1 -bo 1 -mc 0 -nf -np -fa".split()
            sides[peer] = functools.partial(
                timed_process, f"{folder}/whisper-cli", "-m", weights, "-f", given, *options
            )
    return sides


def lines_of(arguments: argparse.Namespace, row: Row) -> list[Cells]:
    writers: dict[str, Callable[[Path], None]] = {
        "talk.wav": task_files.write_talk,
        "prompts.txt": task_files.write_prompts,
        "texts.txt": task_files.write_texts,
        "album": lambda path: task_files.write_album(path, arguments.photos),
    }
    given = task_files.kept(arguments.models / row.input, writers[row.input])
    sides = sides_of(arguments, row, given)
    floats = functools.partial(in_python, row.task, task_files.folder_of(row.repository), given, arguments.threads)
    want = task_files.SPEECH if row.task == "transcribe" else floats().result
    sides["nybble"]()  # It fills the cache.
    rounds = [{name: side() for name, side in sides.items()} for _ in range(arguments.rounds)]

    def median(measure: Callable[[dict[str, Timing]], float]) -> str:
        value = statistics.median(map(measure, rounds))
        return "" if np.isnan(value) else report.figure(value)

    def loss(name: str) -> str:
        result = rounds[0][name].result
        without_times = re.sub(r"\[.*?\]", "", result) if name == WHISPER_CPP else result
        return f"{row.loss(without_times, want):.1%}"

    def line(peer: str) -> Cells:
        ours = "command" if row.command else "nybble"
        return {
            "work": row.name,
            "peer": peer,
            "peer, s": median(lambda turns: turns[peer].work),
            "nybble, s": median(lambda turns: turns["nybble"].work),
            "times as fast": median(lambda turns: turns[peer].work / turns["nybble"].work),
            "as a process": median(lambda turns: turns[peer].process / turns[ours].process),
            "peer's loss": loss(peer),
            "nybble's loss": loss("nybble"),
        }

    return [line(peer) for peer in row.peers if peer in sides]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.tasks", description=__doc__)
    photos = Path(os.environ.get("NYBBLE_TEST_DATA", "."), "photos")
    parser.add_argument("--photos", type=Path, default=photos, metavar="DIR", help="JPEG files to classify")
    arguments = report.parse_arguments(parser, [row.name for row in ROWS], "bench-tasks.md")
    lines: list[Cells] = []
    for row in (row for row in ROWS if row.name in arguments.only):
        print(f"Measuring {row.name}", file=sys.stderr)
        lines += lines_of(arguments, row)
    report.publish([report.table(lines)], arguments.output)


if __name__ == "__main__":
    main()
