"""Races nybble against llama.cpp on the same GGUF files, in turns, and prints Markdown tables."""

import argparse
import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import checks, llama_peer, models, report
from bench.engines import Job, Nybble, output_of
from bench.language_models import LLAMA_1B, SMOLLM2_135M, LlamaShape
from bench.models import MEBIBYTE
from bench.report import Cells

TARGETS = {"prefill": 1.2, "decode": 1.0}
SPARE_MEMORY_MIB = 100
NEW_TOKENS = 32
CHECKED_TOKENS = 24
RUNS = 2

Speeds = dict[str, float]


@dataclass(frozen=True)
class Row:
    name: str
    shape: LlamaShape
    kind: str = "Q4_0"
    prompt_tokens: int = 128
    depth: int = 0

    @property
    def title(self) -> str:
        return f"{self.shape.name} {self.kind}" + (f", after {self.depth} tokens" if self.depth else "")


ROWS = [
    Row("small", SMOLLM2_135M, prompt_tokens=512),
    Row("small-deep", SMOLLM2_135M, depth=2048),
    Row("large", LLAMA_1B, prompt_tokens=512),
    *(Row(f"large-{kind.lower()}", LLAMA_1B, kind) for kind in ("Q2_K", "Q4_K_M", "Q8_0")),
]


@dataclass(frozen=True)
class Contest:
    row: Row
    file: Path
    ours: Nybble

    def errors(self) -> tuple[float, float]:
        """Of our logits and theirs, against ours with unrounded activations. Each side vouches for the other."""
        with llama_peer.loaded(self.file, 256, self.ours.threads, flash_attention=False) as context:
            tokens = context.random_tokens(CHECKED_TOKENS)
            theirs = context.read(tokens).copy()
        rounded, exact = (
            self.ours.outputs(Job(self.file, {"input_ids": tokens[None].astype(np.int64)}, 1, options))[0][0, -1]
            for options in ((), ("--precision", "high"))
        )
        errors = checks.relative_error(rounded, exact), checks.relative_error(theirs, exact)
        # Seven products in each layer round their inputs, and independent errors add in squares.
        bound = checks.INT8_ERROR * (7 * self.row.shape.layers) ** 0.5
        if not all(error < bound for error in errors):
            raise SystemExit(f"{self.row.name}: the logits differ by {max(errors):.1e}, which is over {bound:.1e}.")
        return errors

    def our_turn(self) -> Any:
        counts = {"prompt-tokens": self.row.prompt_tokens, "new-tokens": NEW_TOKENS, "depth": self.row.depth}
        options = [
            f"--{name}={count}" for name, count in (counts | {"threads": self.ours.threads, "runs": RUNS}).items()
        ]
        return json.loads(output_of(self.ours.command, "bench", self.file, "--json", *options))

    def their_turn(self, *, flash_attention: bool) -> Speeds:
        depth, prompt = self.row.depth, self.row.prompt_tokens
        phases = {"prefill": (prompt, prompt), "decode": (NEW_TOKENS, 1)}
        with llama_peer.loaded(
            self.file, depth + prompt, self.ours.threads, flash_attention=flash_attention
        ) as context:
            context.read(context.random_tokens(depth or 32))
            return {
                phase: statistics.median(context.tokens_per_second(depth, *counts) for _ in range(RUNS))
                for phase, counts in phases.items()
            }


def speed_line(row: Row, phase: str, ours: list[Any], theirs: list[list[Speeds]], read_gb_s: float) -> Cells:
    """`theirs` has the turns of each of their settings, of which the fastest counts."""
    our_speeds = [turn[f"{phase}_tokens_per_s"] for turn in ours]
    their_speeds = max(([turn[phase] for turn in turns] for turns in theirs), key=statistics.median)
    our_speed, their_speed = statistics.median(our_speeds), statistics.median(their_speeds)
    ratios = [a / b for a, b in zip(our_speeds, their_speeds, strict=True)]
    share = our_speed * ours[0]["weight_bytes"] / 1e9 / read_gb_s
    return {
        "model": row.title,
        "phase": f"{phase} {row.prompt_tokens if phase == 'prefill' else NEW_TOKENS}",
        "llama.cpp, tokens/s": f"{their_speed:.1f}",
        "nybble, tokens/s": f"{our_speed:.1f}",
        "ours / theirs": f"{our_speed / their_speed:.2f}",
        "by round": f"{min(ratios):.2f} to {max(ratios):.2f}",
        "met": "yes" if our_speed / their_speed >= TARGETS[phase] else "**no**",
        "share of read bandwidth": f"{share:.0%}" if phase == "decode" else "",
    }


def memory_line(row: Row, ours: list[Any], errors: tuple[float, float]) -> Cells:
    weights, cache = (ours[0][key] / MEBIBYTE for key in ("weight_bytes", "kv_bytes"))
    peak = max(turn["peak_rss_mib"] for turn in ours)
    return {
        "model": row.title,
        "weights, MiB": f"{weights:.0f}",
        "KV cache, MiB": f"{cache:.0f}",
        "peak, MiB": f"{peak:.0f}",
        "met": "yes" if peak <= weights + cache + SPARE_MEMORY_MIB else "**no**",
        "warm load, ms": f"{statistics.median(turn['load_ms'] for turn in ours):.0f}",
        "our error": f"{errors[0]:.1e}",
        "their error": f"{errors[1]:.1e}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.language", description=__doc__)
    arguments = report.parse_arguments(parser, [row.name for row in ROWS], "bench-language.md")
    peer = llama_peer.description()
    device = json.loads(output_of(arguments.nybble, "devices", "--json"))
    limits = json.loads(output_of(arguments.limits, str(arguments.threads), str(models.out_of_cache_bytes() >> 20)))

    speeds: list[Cells] = []
    memory: list[Cells] = []
    for row in (row for row in ROWS if row.name in arguments.only):
        print(f"Measuring {row.name}", file=sys.stderr)
        contest = Contest(row, row.shape.file(arguments.models, row.kind), Nybble(arguments.nybble, arguments.threads))
        errors = contest.errors()
        ours, flash, plain = [], [], []
        for _ in range(arguments.rounds):
            flash.append(contest.their_turn(flash_attention=True))
            ours.append(contest.our_turn())
            plain.append(contest.their_turn(flash_attention=False))
        speeds += [speed_line(row, phase, ours, [flash, plain], limits["read_gb_s"]) for phase in TARGETS]
        memory.append(memory_line(row, ours, errors))

    heading = (
        f"{device['cpu']}, {device['isa']}, {arguments.threads} threads, {limits['read_gb_s']:.1f} GB/s read. "
        f"{output_of(arguments.nybble, '--version')} and {peer}, medians of {arguments.rounds} rounds."
    )
    report.publish([heading, report.table(speeds), report.table(memory)], arguments.output)


if __name__ == "__main__":
    main()
