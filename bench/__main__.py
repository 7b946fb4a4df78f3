"""Races nybble against ONNX Runtime on the same files, in turns, and prints Markdown tables."""

import argparse
import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import onnxruntime

from bench import checks, models, rows
from bench.engines import Nybble, OnnxRuntime, output_of
from bench.rows import Limit, Race, Width

BUILD = Path(__file__).parents[1] / "build"
LIMIT_NAMES = {Limit.read: "read bandwidth", Limit.fp32: "fp32 peak", Limit.int8: "int8 peak"}

Cells = dict[str, str]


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


def table(lines: list[Cells]) -> str:
    widths = {title: max(len(title), *(len(line[title]) for line in lines)) for title in lines[0]}
    head = [{title: title for title in widths}, {title: "-" * width for title, width in widths.items()}]
    return "\n".join(
        "| " + " | ".join(line[title].ljust(width) for title, width in widths.items()) + " |" for line in head + lines
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    names = [*(race.name for race in rows.races(BUILD, None)), *(width.name for width in rows.WIDTHS)]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", action="extend", choices=names, metavar="NAME", help=f"rows: {', '.join(names)}")
    add("--threads", type=positive, default=2)
    add("--rounds", type=positive, default=5, help="turns for each side")
    add("--nybble", type=Path, default=BUILD / "nybble", metavar="PATH", help="the command to time")
    add("--limits", type=Path, metavar="PATH", help="nybble-limits; by default, the one beside the command")
    add("--models", type=Path, default=BUILD / "bench-models", metavar="DIR", help="where generated models are kept")
    add("--photo", type=Path, metavar="PATH", help="ResNet's input; by default, the demo's")
    add("--output", type=Path, default=BUILD / "bench.md", metavar="PATH", help="where the tables are saved")
    arguments = parser.parse_args()
    arguments.only = arguments.only or names
    arguments.nybble = arguments.nybble.absolute()
    arguments.limits = (arguments.limits or arguments.nybble.with_name("nybble-limits")).absolute()
    for program in (arguments.nybble, arguments.limits):
        if not program.is_file():
            parser.error(f"{program} does not exist. `make bench` builds it.")
    return arguments


def main() -> None:
    arguments = parse_arguments()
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
        parts += [table(races), "A share counts the operations of direct convolution, so Winograd can pass 100%."]
    if widths:
        parts += ["One 4096x4096 matrix out of cache, in groups of 32. Bytes include the scales.", table(widths)]
    report = "\n\n".join(parts) + "\n"
    print(report, end="")
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    partial = arguments.output.with_suffix(".partial")
    partial.write_text(report)
    partial.replace(arguments.output)


if __name__ == "__main__":
    main()
