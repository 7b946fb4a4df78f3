"""Times single operators in seeded random shapes, types and layouts beside ONNX Runtime, and lists the worst first."""

import argparse
import statistics
import sys
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import nybble
from bench import report
from bench.models import Array
from bench.operators import arithmetic, layers, movement
from bench.operators.cases import Case, Draw

MAKERS = arithmetic.MAKERS | layers.MAKERS | movement.MAKERS
# In elements. The large ones are past the level-2 cache.
SIZES = {"small": 2_000, "large": 400_000}
TURNS = 3
TURN_SECONDS = 0.004
LEAST_RATIO = 0.8


@dataclass(frozen=True)
class Row:
    operator: str
    size: str
    case: str
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def cells(self) -> report.Cells:
        return {
            "Theirs ÷ ours": f"{self.ratio:.2f}",
            "Ours, µs": report.figure(self.ours * 1e6),
            "Operator": self.operator,
            "Case": self.case,
        }


def least_seconds(session: Any, inputs: dict[str, Array]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return min(times)


def agree(got: Array, want: Array) -> bool:
    if got.shape != want.shape or got.dtype != want.dtype:
        return False
    if want.dtype.kind == "f":
        return bool(np.allclose(got, want, rtol=1e-3, atol=1e-3 * np.abs(want).max(initial=0)))
    # Bytes that come from floats may be rounded either way.
    return bool(np.abs(got.astype(np.int64) - want).max(initial=0) <= (want.dtype == np.uint8))


def peer_session(model: bytes, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Its workers would otherwise go on spinning through our turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def race(operator: str, size: str, case: Case, threads: int, note: Callable[[str], None]) -> Row | None:
    model, inputs = case.model(operator), case.inputs()
    try:
        theirs = peer_session(model, threads)
        want = theirs.run(None, inputs)
    except Exception:  # Its errors share no other base.
        note(f"ONNX Runtime does not run {operator} {case.text()}.")
        return None
    ours = nybble.InferenceSession(model, threads=threads)
    if not all(agree(got, wanted) for got, wanted in zip(ours.run(None, inputs), want, strict=True)):
        note(f"**The answers differ** for {operator} {case.text()}.")
        return None
    turns = [(least_seconds(ours, inputs), least_seconds(theirs, inputs)) for _ in range(TURNS)]
    return Row(operator, size, case.text(), min(turn[0] for turn in turns), min(turn[1] for turn in turns))


def summary(size: str, rows: list[Row]) -> report.Cells:
    ratios = [row.ratio for row in rows]
    return {
        "Size": size,
        "Cases": str(len(rows)),
        "Geometric mean": f"{statistics.geometric_mean(ratios):.2f}",
        f"Under {LEAST_RATIO}": str(sum(ratio < LEAST_RATIO for ratio in ratios)),
        "Worst": f"{min(ratios):.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.operators", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=MAKERS, default=sorted(MAKERS), metavar="OPERATOR")
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    add("--cases", type=report.positive, default=4, help="for each operator and size")
    add("--seed", type=int, default=0)
    add("--threads", type=report.positive, default=1)
    add("--output", type=Path, default=report.BUILD / "bench-operators.md", metavar="PATH")
    arguments = parser.parse_args()

    rows: list[Row] = []
    notes: list[str] = []
    for operator in arguments.only:
        print(operator, end=" ", file=sys.stderr, flush=True)
        for size in arguments.sizes:
            for index in range(arguments.cases):
                draw = Draw([arguments.seed, zlib.crc32(operator.encode()), index], SIZES[size])
                if row := race(operator, size, MAKERS[operator](draw), arguments.threads, notes.append):
                    rows.append(row)
    print(file=sys.stderr)

    rows.sort(key=lambda row: row.ratio)
    totals = [summary(size, [row for row in rows if row.size == size]) for size in arguments.sizes]
    heading = (
        f"ONNX Runtime {onnxruntime.__version__}, {report.threads_text(arguments.threads)}, seed {arguments.seed}."
    )
    tables = (report.table(totals), report.table([row.cells() for row in rows]))
    report.publish([heading, *tables, *notes], arguments.output)


if __name__ == "__main__":
    main()
