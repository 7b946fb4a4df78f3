"""Races nybble against ONNX Runtime on the same files, in turns, and prints Markdown tables."""

import argparse
import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import onnxruntime

from bench import checks, models, report, rows
from bench.engines import Nybble, OnnxRuntime, output_of
from bench.report import Cells
from bench.rows import Limit, Race, Width

LIMIT_NAMES = {Limit.read: "read bandwidth", Limit.fp32: "fp32 peak", Limit.int8: "int8 peak"}


@dataclass(frozen=True)
class Bench:
    ours: Nybble
    theirs: OnnxRuntime
    rounds: int
    folder: Path
    limits: dict[Limit, float]
    has_vnni: bool

    def race(self, race: Race) -> Cells:
        job = race.job()
        error = race.check(self.ours.outputs(job), self.theirs.outputs(job))
        operations, weight_bytes = self.ours.work(job)
        turns = [(self.theirs.median_ms(job), self.ours.median_ms(job)) for _ in range(self.rounds)]
        their_ms, our_ms = (statistics.median(side) for side in zip(*turns, strict=True))
        ratios = [theirs / ours for theirs, ours in turns]
        target = race.target_with_vnni if self.has_vnni and race.target_with_vnni else race.target
        rate = (weight_bytes if race.limit is Limit.read else operations) / our_ms / 1e6
        return {
            "work": race.title,
            "ONNX Runtime, ms": f"{their_ms / race.parts:.3f}",
            "nybble, ms": f"{our_ms / race.parts:.3f}",
            "theirs / ours": f"{their_ms / our_ms:.2f}",
            "by round": f"{min(ratios):.2f} to {max(ratios):.2f}",
            "target": f"{target:.1f}",
            "met": "yes" if their_ms / our_ms >= target else "**no**",
            "our share of the limit": f"{rate / self.limits[race.limit]:.0%} of {LIMIT_NAMES[race.limit]}",
            "relative error": error,
        }

    def width(self, width: Width) -> Cells:
        chain = models.MatrixChain(width.bits)
        job = rows.chain_job(chain, self.folder, width.rows)
        error = checks.within(checks.INT8_ERROR)(self.ours.outputs(job)[:1], [chain.first_output(job.inputs["x0"])])
        _, weight_bytes = self.ours.work(job)
        ms = statistics.median(self.ours.median_ms(job) for _ in range(self.rounds))
        rate = weight_bytes / ms / 1e6
        return {
            "bits": str(width.bits),
            "rows": str(width.rows),
            "ms": f"{ms / chain.length:.3f}",
            "GB/s": f"{rate:.1f}",
            "share of read bandwidth": f"{rate / self.limits[Limit.read]:.0%}",
            "relative error": error,
        }

    def measure(self, row: Race | Width) -> Cells:
        print(f"Measuring {row.name}", file=sys.stderr)
        try:
            return self.race(row) if isinstance(row, Race) else self.width(row)
        except checks.WrongAnswerError as error:
            raise SystemExit(f"{row.name}: nybble's answer is wrong: {error}.") from None


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--photo", type=Path, metavar="PATH", help="ResNet's input; by default, the demo's")
    names = [*(race.name for race in rows.races(report.BUILD, None)), *(width.name for width in rows.WIDTHS)]
    arguments = report.parse_arguments(parser, names, "bench.md")
    threads = arguments.threads
    device = json.loads(output_of(arguments.nybble, "devices", "--json"))
    measured = json.loads(output_of(arguments.limits, str(threads), str(models.out_of_cache_bytes() >> 20)))
    limits = {limit: measured[limit.value] for limit in Limit}
    ours = Nybble(arguments.nybble, threads)
    bench = Bench(ours, OnnxRuntime(threads), arguments.rounds, arguments.models, limits, "vnni" in device["isa"])

    races = [bench.measure(race) for race in rows.races(bench.folder, arguments.photo) if race.name in arguments.only]
    widths = [bench.measure(width) for width in rows.WIDTHS if width.name in arguments.only]

    parts = [
        f"{device['cpu']}, {device['isa']}, {threads} threads. {output_of(arguments.nybble, '--version')} and "
        f"ONNX Runtime {onnxruntime.__version__}, medians of {arguments.rounds} rounds.\n"
        f"Limits: {limits[Limit.read]:.1f} GB/s read, {limits[Limit.fp32]:.0f} GFLOP/s in fp32, "
        f"{limits[Limit.int8]:.0f} GOP/s in int8."
    ]
    if races:
        parts += [
            report.table(races),
            "A share counts the operations of direct convolution, so Winograd can pass 100%.",
        ]
    if widths:
        parts += ["One 4096x4096 matrix out of cache, in groups of 32. Bytes include the scales.", report.table(widths)]
    report.publish(parts, arguments.output)


if __name__ == "__main__":
    main()
