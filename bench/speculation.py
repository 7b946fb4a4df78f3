"""Times chat answers of trained models with and without guessing, in turns, and prints a Markdown table."""

import argparse
import colorsys
import inspect
import json
import statistics
import sys
from dataclasses import dataclass
from typing import Any

from bench import report
from bench.engines import output_of
from bench.report import Cells

NEW_TOKENS = 160
SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
CODE = inspect.getsource(colorsys.rgb_to_hsv)
LETTER = (
    "Thank you for your letter of last week. We has looked at the roof of the old library, and we think that the tiles "
    "on the north side must be replaced before the winter. The beams under them is dry, and need no work. The gutters "
    "are full of leaves, and two of the pipes have come away from the wall. We can begin on the first Monday of next "
    "month, and the work should take about nine days. The reading room can stay open, but the side door will be closed."
)
TASKS = {
    "edit code": (f"Rename maxc to largest in this function, and give the whole function.\n\n```python\n{CODE}```", 0),
    "correct a letter": (f"Correct the grammar of this text, and change nothing else.\n\n{LETTER}", 0),
    "write code": ("Write a Python function that merges two sorted lists, with a docstring.", 0),
    "explain": ("Explain how the tides work.", 0),
    "a story, sampled": ("Tell a story about a lighthouse keeper.", 0.8),
}


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    options: tuple[str, ...] = ()


ROWS = [
    Row("360m-4", "HuggingFaceTB/SmolLM2-360M-Instruct", ("--bits=4",)),
    Row("1.7b-4", "HuggingFaceTB/SmolLM2-1.7B-Instruct", ("--bits=4",)),
    Row("1.7b", "HuggingFaceTB/SmolLM2-1.7B-Instruct"),
]
DRAFTS = {"off": "off", "auto": "auto", "135M draft": SMALLEST}


def answer(arguments: argparse.Namespace, row: Row, task: str, draft: str) -> Any:
    prompt, temperature = TASKS[task]
    options = f"--json -n {NEW_TOKENS} --threads {arguments.threads} --temperature {temperature} --seed 1".split()
    return json.loads(
        output_of(arguments.nybble, "chat", row.model, "-p", prompt, "--draft", draft, *options, *row.options)
    )


def tokens_per_second(turn: Any) -> float:
    return float(1000 * (len(turn["token_ids"]) - 1) / turn["decode_ms"])


def line(arguments: argparse.Namespace, row: Row, task: str) -> Cells:
    rounds = [
        {name: answer(arguments, row, task, draft) for name, draft in DRAFTS.items()} for _ in range(arguments.rounds)
    ]
    if len({tuple(turn["token_ids"]) for turns in rounds for turn in turns.values()}) != 1:
        raise SystemExit(f"{row.name}, {task}: guessing changed the tokens.")
    plain = statistics.median(tokens_per_second(turns["off"]) for turns in rounds)
    cells = {"model": " ".join([row.model.split("/")[1], *row.options]), "task": task, "off, tokens/s": f"{plain:.1f}"}
    for name in list(DRAFTS)[1:]:
        gain = statistics.median(tokens_per_second(turns[name]) / tokens_per_second(turns["off"]) for turns in rounds)
        guessed = statistics.median(turns[name]["drafted_tokens"] / len(turns[name]["token_ids"]) for turns in rounds)
        cells[f"{name}: speed-up (guessed)"] = f"{gain:.2f} ({guessed:.0%})"
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speculation", description=__doc__)
    arguments = report.parse_arguments(parser, [row.name for row in ROWS], "bench-speculation.md")
    lines: list[Cells] = []
    for row in (row for row in ROWS if row.name in arguments.only):
        print(f"Measuring {row.name}", file=sys.stderr)
        answer(arguments, row, "explain", SMALLEST)
        lines += [line(arguments, row, task) for task in TASKS]
    report.publish([report.table(lines)], arguments.output)


if __name__ == "__main__":
    main()
