"""Races nybble against llama.cpp on the same GGUF files, in turns, and prints Markdown tables.

If IK_LLAMA_BENCH names the llama-bench of the fork ik_llama.cpp, that races too.
"""

import argparse
import json
import statistics
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import checks, family_shapes, fork_peer, llama_peer, models, report
from bench.engines import PAUSE_SECONDS, Job, Nybble, output_of
from bench.family_shapes import FamilyShape
from bench.language_models import LLAMA_1B, SMOLLM2_135M, LlamaShape
from bench.models import MEBIBYTE
from bench.report import Cells

PHASES = ("prefill", "decode")
# Decoding at this share of the read bandwidth is fast enough, whatever llama.cpp does.
ENOUGH_BANDWIDTH = 0.9
SPARE_MEMORY_MIB = 100
NEW_TOKENS = 32
CHECKED_TOKENS = 24
WARMING_TOKENS = 512
NEWER_TYPES = [
    "IQ4_XS",
    "IQ3_S",
    "IQ3_XXS",
    "IQ2_S",
    "IQ2_XS",
    "IQ2_XXS",
    "IQ1_M",
    "IQ1_S",
    "TQ2_0",
    "TQ1_0",
    "Q1_0",
    "MXFP4",
    "NVFP4",
]

Speeds = dict[str, float]


@dataclass(frozen=True)
class Row:
    name: str
    shape: LlamaShape | FamilyShape
    kind: str = "Q4_0"
    prompt_tokens: int = 128
    depth: int = 0
    phases: tuple[str, ...] = ()
    """Those that `make bench` races."""
    options: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return (
            f"{self.shape.name} {self.kind}"
            + (f", after {self.depth} tokens" if self.depth else "")
            + "".join(f", `{option}`" for option in self.options)
        )

    def target(self, phase: str, *, has_vnni: bool) -> float:
        if phase == "prefill":
            return 2.0 if has_vnni else 1.3
        return 1.3 if self.shape is SMOLLM2_135M else 1.2


ROWS = [
    Row("small", SMOLLM2_135M, prompt_tokens=512, phases=PHASES),
    Row("small-deep", SMOLLM2_135M, depth=2048),
    Row("large", LLAMA_1B, phases=PHASES),
    Row("large-q4_k_m", LLAMA_1B, "Q4_K_M", phases=PHASES),
    Row("large-deep", LLAMA_1B, prompt_tokens=NEW_TOKENS, depth=4096, phases=("decode",)),
    *(Row(f"large-{kind.lower()}", LLAMA_1B, kind) for kind in ("Q2_K", "Q6_K", "Q8_0")),
    Row("large-bf16", LLAMA_1B, "BF16", options=("--precision=low",)),
    Row("large-long", LLAMA_1B, prompt_tokens=4000),
    Row("small-kv8", SMOLLM2_135M, prompt_tokens=NEW_TOKENS, depth=16000, options=("--kv-bits=8", "--context=16384")),
    Row("qwen3.5", family_shapes.qwen3_5(), "Q4_K", prompt_tokens=512),
    Row("gemma4", family_shapes.gemma4(), "Q4_K"),
    Row("experts", family_shapes.qwen3_moe(layers=6), "Q4_K", prompt_tokens=512),
    Row("gpt-oss", family_shapes.gpt_oss(layers=4), "MXFP4", prompt_tokens=256),
    *(Row(f"large-{kind.lower()}", family_shapes.llama_1b(), kind, prompt_tokens=64) for kind in NEWER_TYPES),
    *(
        Row(f"high-{kind.lower()}", family_shapes.llama_1b(), kind, 64, options=("--memory=high",))
        for kind in ("IQ3_S", "IQ2_XXS")
    ),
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
        options = [f"--{name}={count}" for name, count in (counts | {"threads": self.ours.threads, "runs": 1}).items()]
        return json.loads(output_of(self.ours.command, "bench", self.file, "--json", *options, *self.row.options))

    def their_turn(self, context: llama_peer.Context) -> Speeds:
        phases = {"prefill": (self.row.prompt_tokens,) * 2, "decode": (NEW_TOKENS, 1)}
        speeds = {phase: context.tokens_per_second(self.row.depth, *counts) for phase, counts in phases.items()}
        time.sleep(PAUSE_SECONDS)
        return speeds

    def turns(self, rounds: int, fork: Path | None = None) -> tuple[list[Any], list[list[Speeds]], list[Speeds]]:
        """Ours, llama.cpp's with flash attention on and off, and the fork's."""
        row, threads = self.row, self.ours.threads
        load = partial(llama_peer.loaded, self.file, row.depth + row.prompt_tokens + NEW_TOKENS, threads)
        ours, with_flash, without, forks = [], [], [], []
        with load(flash_attention=True) as flash, load(flash_attention=False) as plain:
            for context in (flash, plain):
                context.read(context.random_tokens(row.depth or min(row.prompt_tokens, WARMING_TOKENS)))
            for _ in range(rounds):
                with_flash.append(self.their_turn(flash))
                ours.append(self.our_turn())
                without.append(self.their_turn(plain))
                if fork:
                    forks.append(fork_peer.speeds(fork, self.file, threads, row.prompt_tokens, NEW_TOKENS, row.depth))
        return ours, [with_flash, without], forks


def fastest(theirs: list[list[Speeds]], phase: str) -> list[float]:
    """The turns of the setting that suits them best."""
    return max(([turn[phase] for turn in turns] for turns in theirs), key=statistics.median)


def bytes_per_token(row: Row, our_turn: Any) -> float:
    return float(our_turn["weight_bytes"] + (our_turn["kv_bytes"] if row.depth else 0))


def speed_line(
    row: Row, phase: str, ours: list[Any], theirs: list[list[Speeds]], forks: list[Speeds], read_gb_s: float
) -> Cells:
    has_fork = bool(forks) and phase in forks[0]
    our_speeds = [turn[f"{phase}_tokens_per_s"] for turn in ours]
    their_speeds = fastest([*theirs, forks] if has_fork else theirs, phase)
    fork_speed = f"{statistics.median(turn[phase] for turn in forks):.1f}" if has_fork else ""
    our_speed, their_speed = statistics.median(our_speeds), statistics.median(their_speeds)
    ratios = [a / b for a, b in zip(our_speeds, their_speeds, strict=True)]
    share = our_speed * bytes_per_token(row, ours[0]) / 1e9 / read_gb_s
    return {
        "model": row.title,
        "phase": f"{phase} {row.prompt_tokens if phase == 'prefill' else NEW_TOKENS}",
        "llama.cpp, tokens/s": f"{statistics.median(fastest(theirs, phase)):.1f}",
        **({"ik_llama.cpp, tokens/s": fork_speed} if forks else {}),
        "nybble, tokens/s": f"{our_speed:.1f}",
        "ours / faster": f"{our_speed / their_speed:.2f}",
        "by round": f"{min(ratios):.2f} to {max(ratios):.2f}",
        "share of read bandwidth": f"{share:.0%}" if phase == "decode" and isinstance(row.shape, LlamaShape) else "",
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
        ours, theirs, forks = contest.turns(arguments.rounds, fork_peer.program())
        speeds += [speed_line(row, phase, ours, theirs, forks, limits["read_gb_s"]) for phase in PHASES]
        memory.append(memory_line(row, ours, errors))

    heading = (
        f"{device['cpu']}, {device['isa']}, {arguments.threads} threads, {limits['read_gb_s']:.1f} GB/s read. "
        f"{output_of(arguments.nybble, '--version')} and {peer}, medians of {arguments.rounds} rounds."
    )
    report.publish([heading, report.table(speeds), report.table(memory)], arguments.output)


if __name__ == "__main__":
    main()
