"""Times whole models on OpenCL, untuned and tuned in turns, and prints a Markdown table."""

import argparse
import json
import statistics
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bench import checks, models, report, rows
from bench.engines import Job, Nybble, output_of
from bench.report import Cells

LANGUAGE_MODEL = Path("hf:HuggingFaceTB/SmolLM2-135M-Instruct")
ON_DEVICE = ("--backend", "opencl", "--no-fallback")
# The CPU then leaves its activations unrounded, as the device does.
EXACT = ("--precision", "high")


def jobs(folder: Path) -> dict[str, tuple[str, Callable[[], Job]]]:
    def language(length: int) -> Job:
        return Job(LANGUAGE_MODEL, {"input_ids": models.token_input(length)["input_ids"]}, 5, ("--bits", "4"))

    races = {race.name: race.job for race in rows.races(folder, None)}
    return {
        "resnet": ("ResNet-50 fp32", races["resnet"]),
        "resnet4": ("ResNet-50, 4 bits", races["resnet4"]),
        "mobilenet": ("MobileNetV2 fp32", races["mobilenet"]),
        "minilm": ("MiniLM-L6 fp32, 128 tokens", races["minilm"]),
        "smol1": ("SmolLM2-135M, 4 bits, 1 token", lambda: language(1)),
        "smol64": ("The same, 64 tokens", lambda: language(64)),
    }


def measure(title: str, job: Job, arguments: argparse.Namespace) -> Cells:
    print(f"Measuring {title}", file=sys.stderr)
    nybble = Nybble(arguments.nybble, arguments.threads)

    def with_options(*options: str) -> Job:
        return replace(job, runs=min(job.runs, 9), options=(*job.options, *options))

    # A run that tunes leaves its findings in the cache, for the others.
    nybble.outputs(with_options(*ON_DEVICE, "--tune", arguments.tune, "--tune-budget", "3600"))
    sides = [with_options(*ON_DEVICE, "--tune", mode) for mode in ("off", "cached")]
    expected = nybble.outputs(with_options(*EXACT))
    errors = [checks.within(checks.FP32_ERROR)(nybble.outputs(side), expected) for side in sides]
    times = [[nybble.median_ms(side) for side in sides] for _ in range(arguments.rounds)]
    untuned, tuned = (statistics.median(column) for column in zip(*times, strict=True))
    ratios = [first / second for first, second in times]
    return {
        "model": title,
        "untuned, ms": f"{untuned:.1f}",
        "tuned, ms": f"{tuned:.1f}",
        "untuned / tuned": f"{untuned / tuned:.2f}",
        "by round": f"{min(ratios):.2f} to {max(ratios):.2f}",
        "CPU backend, ms": f"{nybble.median_ms(with_options()):.1f}",
        "errors": ", ".join(errors),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.opencl", description=__doc__)
    parser.add_argument("--tune", choices=["quick", "full"], default="quick")
    arguments = report.parse_arguments(parser, list(jobs(Path())), "bench-opencl.md")
    listed = json.loads(output_of(arguments.nybble, "devices", "--json"))["backends"]
    devices = next(backend for backend in listed if backend["name"] == "opencl").get("devices")
    if not devices:
        raise SystemExit("There is no OpenCL device. `nybble devices` says why.")
    device = min(devices, key=lambda entry: entry["is_cpu"])
    chosen = [row for name, row in jobs(arguments.models).items() if name in arguments.only]
    lines = [measure(title, job(), arguments) for title, job in chosen]
    heading = f"{device['name']}{' (a CPU)' if device['is_cpu'] else ''}; medians of {arguments.rounds} rounds."
    report.publish([heading, report.table(lines)], arguments.output)


if __name__ == "__main__":
    main()
