"""Times cold and warm loads against ONNX Runtime's, in turns, and prints a Markdown table."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime

from bench import models, report
from bench.engines import output_of
from bench.report import Cells

TARGET_SPEEDUP = 10
TARGET_PEAK_MIB = 60


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    options: tuple[str, ...] = ()
    has_targets: bool = False


ROWS = [Row("resnet4", "ResNet-50, 4 bits", ("--bits", "4"), has_targets=True), Row("resnet", "ResNet-50 fp32")]


def their_load_ms(model: Path, threads: int) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    elapsed = time.perf_counter() - start
    del session
    return 1000 * elapsed


def our_loads(command: Path, model: Path, options: list[str]) -> dict[str, Any]:
    """Each is a process that loads the model and runs it. The model's file is in the page cache for all."""
    with tempfile.TemporaryDirectory(dir=report.BUILD) as cache:
        arguments = ["bench", str(model), "--json", "--runs=1", f"--cache-dir={cache}", *options]
        loads = {
            state: json.loads(output_of(command, *arguments, f"--cache={mode}"))
            for state, mode in (("off", "off"), ("cold", "auto"), ("warm", "auto"))
        }
    if loads["cold"]["cache_hit"] or not loads["warm"]["cache_hit"]:
        raise SystemExit(f"{model}: the second load alone should have come from the cache.")
    return loads


def measure(row: Row, arguments: argparse.Namespace) -> Cells:
    print(f"Measuring {row.name}", file=sys.stderr)
    model = models.classifier(arguments.models, "resnet50")
    theirs, ours = [], []
    for _ in range(arguments.rounds):
        theirs.append(their_load_ms(model, arguments.threads))
        ours.append(our_loads(arguments.nybble, model, [f"--threads={arguments.threads}", *row.options]))
    their_ms = statistics.median(theirs)
    ms = {state: statistics.median(turn[state]["load_ms"] for turn in ours) for state in ours[0]}
    peak = {state: max(turn[state]["peak_rss_mib"] for turn in ours) for state in ours[0]}
    # Against the load that does not pay for writing the entry.
    speedup = ms["off"] / ms["warm"]
    is_met = speedup >= TARGET_SPEEDUP and ms["warm"] < their_ms and peak["warm"] < TARGET_PEAK_MIB
    return {
        "model": row.title,
        "ONNX Runtime fp32, ms": f"{their_ms:.0f}",
        "no cache, ms": f"{ms['off']:.0f}",
        "cold, ms": f"{ms['cold']:.0f}",
        "warm, ms": f"{ms['warm']:.1f}",
        "no cache / warm": f"{speedup:.0f}",
        "cold peak, MiB": f"{peak['cold']:.0f}",
        "warm peak, MiB": f"{peak['warm']:.0f}",
        "met": ("yes" if is_met else "**no**") if row.has_targets else "",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.loading", description=__doc__)
    arguments = report.parse_arguments(parser, [row.name for row in ROWS], "bench-loading.md")
    device = json.loads(output_of(arguments.nybble, "devices", "--json"))
    lines = [measure(row, arguments) for row in ROWS if row.name in arguments.only]
    heading = (
        f"{device['cpu']}, {device['isa']}, {arguments.threads} threads. {output_of(arguments.nybble, '--version')} "
        f"and ONNX Runtime {onnxruntime.__version__}, medians of {arguments.rounds} rounds."
    )
    report.publish([heading, report.table(lines)], arguments.output)


if __name__ == "__main__":
    main()
