"""Races nybble against ONNX Runtime, OpenVINO, MNN, ncnn and llama.cpp, in turns, at 1 and 2 threads.

With no --only or --threads, it also rewrites the tables and the chart in docs/performance.md.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from bench import checks, language, llama_peer, models, peers, report, results, rows
from bench.engines import Job, Nybble, OnnxRuntime, output_of
from bench.models import Array
from bench.report import Cells
from bench.results import Result
from bench.rows import Limit, Race, Width

LIMIT_NAMES = {Limit.read: "read bandwidth", Limit.fp32: "fp32 peak", Limit.int8: "int8 peak"}
DOCS = Path(__file__).parents[1] / "docs"
WIDTH_TURNS_PER_ROUND = 3


@dataclass(frozen=True)
class Bench:
    ours: Nybble
    rounds: int
    folder: Path
    limits: dict[Limit, float]
    measure_limits: Callable[[], dict[Limit, float]]
    has_vnni: bool

    def entrants(self, race: Race, job: Job, expected: list[Array]) -> tuple[list[peers.Entrant], dict[str, str]]:
        """The peers that give ONNX Runtime's answer, and why the others are out."""
        check = checks.within(checks.QUANTISED_PEER_ERROR if job.bits else checks.PEER_ERROR)

        def is_right(outputs: list[Array]) -> bool:
            try:
                check([a.reshape(b.shape) for a, b in zip(outputs, expected, strict=True)], expected)
            except (checks.WrongAnswerError, ValueError) as error:
                print(f"A peer's answer is wrong: {error}.", file=sys.stderr)
                return False
            return True

        entrants, failures = [], {}
        for peer in race.peers:
            try:
                entrants.append(peers.fastest_entrant(peer, job, self.folder, self.ours.threads, is_right))
            except peers.PeerError as error:
                failures[peer.name] = str(error)
        return entrants, failures

    def race(self, race: Race) -> Result:
        job, onnx_runtime = race.job(), OnnxRuntime(self.ours.threads)
        expected = onnx_runtime.outputs(job)
        race.check(self.ours.outputs(job), expected)
        entrants, failures = self.entrants(race, job, expected)
        sides = {"ONNX Runtime": onnx_runtime.median_ms, "nybble": self.ours.median_ms}
        sides |= {entrant.peer.name: entrant.median_ms for entrant in entrants}
        turns = [{name: time(job) / race.parts for name, time in sides.items()} for _ in range(self.rounds)]
        times = {name: [turn[name] for turn in turns] for name in sides}
        our_ms = times.pop("nybble")
        operations, weight_bytes = self.ours.work(job)
        rate = (weight_bytes if race.limit is Limit.read else operations) / race.parts / statistics.median(our_ms) / 1e6
        target = race.target_with_vnni if self.has_vnni and race.target_with_vnni else race.target
        share = rate / self.limits[race.limit]
        return Result(
            race.title, self.ours.threads, our_ms, times, target, LIMIT_NAMES[race.limit], share, failures=failures
        )

    def race_llama(self, row: language.Row) -> list[Result]:
        contest = language.Contest(row, row.shape.file(self.folder, row.kind), self.ours)
        contest.errors()
        ours, theirs, _ = contest.turns(self.rounds)

        def result(phase: str) -> Result:
            our_ms = [1000 / turn[f"{phase}_tokens_per_s"] for turn in ours]
            their_ms = {"llama.cpp": [1000 / speed for speed in language.fastest(theirs, phase)]}
            is_decode = phase == "decode"
            limit = Limit.read if is_decode else Limit.int8
            amount = language.bytes_per_token(row, ours[0]) if is_decode else 2 * row.shape.layer_weights
            share = amount / statistics.median(our_ms) / 1e6 / self.limits[limit]
            target = row.target(phase, has_vnni=self.has_vnni)
            enough = language.ENOUGH_BANDWIDTH if is_decode else None
            work = f"{row.title}, {phase}"
            return Result(work, self.ours.threads, our_ms, their_ms, target, LIMIT_NAMES[limit], share, enough)

        return [result(phase) for phase in row.phases]

    def checked_job(self, width: Width) -> Job:
        chain = models.MatrixChain(width.bits)
        job = rows.chain_job(chain, self.folder, 1)
        checks.within(checks.INT8_ERROR)(self.ours.outputs(job)[:1], [chain.first_output(job.inputs["x0"])])
        return job

    def compare_widths(self, jobs: dict[Width, Job]) -> list[Cells]:
        """In turns with one another and with the limit, since a shared machine's bandwidth drifts."""
        times: dict[Width, list[float]] = {width: [] for width in jobs}
        limits = []
        for _ in range(WIDTH_TURNS_PER_ROUND * self.rounds):
            limits.append(self.measure_limits()[Limit.read])
            for width, job in jobs.items():
                times[width].append(self.ours.median_ms(job))
        limit = statistics.median(limits)

        def cells(width: Width) -> Cells:
            ms = statistics.median(times[width])
            rate = self.ours.work(jobs[width])[1] / ms / 1e6
            return {
                "One row, bits": str(width.bits),
                "ms": report.figure(ms / models.MatrixChain(width.bits).length),
                "GB/s": f"{rate:.1f}",
                f"Share of {limit:.1f} GB/s, read in turns": f"{rate / limit:.0%}",
            }

        return [cells(width) for width in jobs]

    def measure(self, chosen: list[Race | Width | language.Row]) -> tuple[list[Result], list[Cells]]:
        raced: list[Result] = []
        jobs: dict[Width, Job] = {}
        for row in chosen:
            print(f"Measuring {row.name} at {report.threads_text(self.ours.threads)}", file=sys.stderr)
            try:
                if isinstance(row, Width):
                    jobs[row] = self.checked_job(row)
                else:
                    raced += [self.race(row)] if isinstance(row, Race) else self.race_llama(row)
            except checks.WrongAnswerError as error:
                raise SystemExit(f"{row.name}: nybble's answer is wrong: {error}.") from None
        return raced, self.compare_widths(jobs) if jobs else []

    def heading(self) -> str:
        read, fp32, int8 = (self.limits[limit] for limit in Limit)
        return (
            f"**{report.threads_text(self.ours.threads)}.** The limits are {read:.1f} GB/s read, "
            f"{fp32:.0f} GFLOP/s in fp32 and {int8:.0f} GOP/s in int8."
        )


def every_row(folder: Path, photo: Path | None) -> list[Race | Width | language.Row]:
    return [*rows.races(folder, photo), *rows.WIDTHS, *(row for row in language.ROWS if row.phases)]


def limits_of(program: Path, threads: int) -> dict[Limit, float]:
    measured = json.loads(output_of(program, str(threads), str(models.out_of_cache_bytes() >> 20)))
    return {limit: measured[limit.value] for limit in Limit}


def versions() -> str:
    packages = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino", "MNN": "MNN", "ncnn": "ncnn"}
    return (
        ", ".join(f"{name} {version(package)}" for name, package in packages.items())
        + f" and {llama_peer.description()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--photo", type=Path, metavar="PATH", help="ResNet's input; by default, the demo's")
    names = [row.name for row in every_row(report.BUILD, None)]
    arguments = report.parse_arguments(parser, names, "bench.md", threads=None)
    device = json.loads(output_of(arguments.nybble, "devices", "--json"))
    machine = f"{device['cpu']}, `--isa {device['isa']}`"
    parts = [f"{machine}. Medians of {arguments.rounds} rounds, against {versions()}."]
    everything: list[Result] = []
    for threads in [arguments.threads] if arguments.threads else [2, 1]:
        ours, measure_limits = Nybble(arguments.nybble, threads), partial(limits_of, arguments.limits, threads)
        bench = Bench(
            ours, arguments.rounds, arguments.models, measure_limits(), measure_limits, "vnni" in device["isa"]
        )
        chosen = [row for row in every_row(arguments.models, arguments.photo) if row.name in arguments.only]
        if threads == 1 and not arguments.threads:  # Filling a long context would take most of the time.
            chosen = [row for row in chosen if not (isinstance(row, language.Row) and row.depth)]
        raced, widths = bench.measure(chosen)
        parts += [bench.heading(), *(report.table(lines) for lines in ([r.cells() for r in raced], widths) if lines)]
        everything += raced

    report.publish(parts, arguments.output)
    if arguments.only == names and not arguments.threads:
        results.draw(everything, machine.replace("`", ""), DOCS / "race.svg")
        results.write_into(DOCS / "performance.md", arguments.output.read_text())


if __name__ == "__main__":
    main()
