"""Writes the manual's tables of options, and Python's types for them, from the library's table.

It needs the built package on PYTHONPATH. With --check it changes nothing, and fails if a file is out of date.
"""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path

from nybble import _native

ROOT = Path(__file__).resolve().parents[1]
PYTHON_TYPES = {
    "flag": "bool",
    "two_way_flag": "bool",
    "integer": "int",
    "real": "float",
    "bytes": "int | str",
    "text": "str",
    "path": "StrPath",
    "repeated": "str | Sequence[str]",
    "document": "str | Mapping[str, Any]",
}
OWN_TYPES = {
    "logit_bias": "Mapping[int, float]",
    "mean": "float | Sequence[float]",
    "std": "float | Sequence[float]",
    "resize": "int | tuple[int, int]",
}
# The keywords that nybble.ops takes too, each class with those of the one before.
KERNEL_KEYS = ("threads", "isa")
MATRIX_KEYS = ("bits", "group", "symmetric", "precision")


def rows_of(part: str) -> list[_native.OptionRow]:
    return [row for row in _native.option_rows() if row.part == part]


def spelling(row: _native.OptionRow) -> str:
    name = row.key.replace("_", "-")
    if row.kind == "two_way_flag":
        return f"`--{name}`, `--no-{name}`"
    value = (row.placeholder or "|".join(row.words)).replace("|", "\\|")
    names = [f"-{row.letter}"] * bool(row.letter) + [f"--{name}"]
    return ", ".join(f"`{f'{each} {value}'.strip()}`" for each in names)


def manual_table(part: str) -> list[str]:
    meanings = [(spelling(row), row.manual or re.sub(r"(--[a-z-]+)", r"`\1`", row.help)) for row in rows_of(part)]
    return ["| Option | Meaning |", "| --- | --- |", *(f"| {option} | {meaning} |" for option, meaning in meanings)]


def python_type(row: _native.OptionRow) -> str:
    if row.key in OWN_TYPES:
        return f"{OWN_TYPES[row.key]} | None"
    words = ", ".join(f'"{word}"' for word in row.words if not word.isdigit())
    literal = [f"Literal[{words}]"] if words and row.kind != "text" else []
    plain = [PYTHON_TYPES[row.kind]] if row.kind != "word" else []
    return " | ".join([*plain, *literal, "None"])


def python_fields(name: str) -> list[str]:
    model = rows_of("model")
    rows = {
        "kernel": [row for row in model if row.key in KERNEL_KEYS],
        "matrix": [row for row in model if row.key in MATRIX_KEYS],
        "model": [row for row in model if row.key not in KERNEL_KEYS + MATRIX_KEYS],
        "classifying": [row for row in rows_of("classifying") if row.key != "label"],
    }.get(name, rows_of(name))
    return [f"    {row.key}: {python_type(row)}" for row in rows]


def rewritten(text: str, lines_for: Callable[[str], list[str]]) -> str:
    """Replaces what lies between two lines that end in `options: NAME`, or that and a comment's end."""
    region = re.compile(r"^(?P<mark>[^\n]* options: (?P<name>\w+)(?: -->)?\n).*?^(?P=mark)", re.MULTILINE | re.DOTALL)
    return region.sub(lambda found: "\n".join([found["mark"][:-1], *lines_for(found["name"]), found["mark"]]), text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    only_checks = parser.parse_args().check
    files = {"docs/command-line.md": manual_table, "docs/server.md": manual_table}
    for name, lines_for in (files | {"python/nybble/_options.py": python_fields}).items():
        old = (ROOT / name).read_text()
        new = rewritten(old, lines_for)
        if new != old and only_checks:
            sys.exit(f"{name} is out of date. Run `make option-docs`.")
        if new != old:
            (ROOT / name).write_text(new)


if __name__ == "__main__":
    main()
