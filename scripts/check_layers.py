"""Checks that each folder includes only the layers below it, and leaves Linux's own files to src/base.

Usage: check_layers.py [ROOT]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A layer may include itself, the layers named beside it, and whatever those may include.
LAYERS = {
    "vocabulary": [],
    "base": ["vocabulary"],
    "quant": ["base"],
    "ir": ["quant"],
    "formats": ["quant"],
    "hub": ["formats"],
    "media": ["formats"],
    "import": ["ir", "formats"],
    "plan": ["ir"],
    "reference": ["plan"],
    "compile": ["reference"],
    "cpu": ["plan"],
    "gpu": ["plan"],
    "conformance": ["reference", "cpu", "gpu"],
    "runtime": ["import", "compile", "cpu", "gpu"],
    "text": ["formats"],
    "grammar": ["text"],
    "answers": ["grammar"],
    "generate": ["runtime", "answers", "media"],
    "tasks": ["generate"],
    "server": ["tasks"],
    "measure": ["tasks"],
    "calibrate": ["measure"],
    "interface": ["vocabulary"],
    "api": ["interface", "calibrate", "server", "hub"],
    "cli": ["api", "conformance"],
    "python": ["api"],
}
# The rest of include/nybble is the vocabulary.
INTERFACE = tuple(
    f"include/nybble/{name}.h"
    for name in (
        "c_api",
        "classifier",
        "decoder",
        "embedder",
        "language_model",
        "model",
        "nybble",
        "ops",
        "preprocessor",
        "reranker",
        "server",
        "speech_model",
        "tokenizer",
    )
)

# These are compiled once for each instruction set. An inline function from an ordinary header would be too, and the
# linker might keep its AVX-512 copy for every caller.
PER_ISA = ("src/cpu/micro/", "src/cpu/simd/", "src/ir/function.h")
FREESTANDING = {"arm_neon.h", "cstddef", "cstdint", "immintrin.h", "type_traits", "utility"}

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')

# A call that macOS lacks fails in check_macos.py, but a path compiles anywhere.
LINUX_ONLY = re.compile(r'"/(?:proc|sys)/')


def layer_of(file: str) -> str:
    if file.startswith("include/"):
        return "interface" if file in INTERFACE else "vocabulary"
    return file.removeprefix("src/").split("/")[0]


def visible_from(layer: str) -> set[str]:
    return {layer}.union(*map(visible_from, LAYERS[layer]))


def resolve(root: Path, file: str, name: str) -> str | None:
    """The project's file that `file` includes as `name`, if it is one."""
    for folder in (Path(file).parent, Path("src"), Path("include")):
        if (root / folder / name).is_file():
            return os.path.normpath(folder / name)
    return None


def objection(root: Path, file: str, name: str) -> str | None:
    included = resolve(root, file, name)
    if file.startswith(PER_ISA):
        allowed = included.startswith(PER_ISA) if included else name in FREESTANDING
        if not allowed:
            return f"code that is compiled for each instruction set may not include {name}"
    if included and layer_of(included) not in visible_from(layer_of(file)):
        return f"{layer_of(file)} may not include {name}, which belongs to {layer_of(included)}"
    return None


def violations(root: Path) -> Iterator[str]:
    paths = (path for top in ("include", "src", "cli", "python") for path in (root / top).rglob("*"))
    for path in sorted(path for path in paths if path.suffix in (".h", ".cpp")):
        file = path.relative_to(root).as_posix()
        if layer_of(file) not in LAYERS:
            yield f"{file}: its folder is not a layer. Add it to LAYERS in scripts/check_layers.py"
            continue
        for number, line in enumerate(path.read_text().splitlines(), start=1):
            if (match := INCLUDE.match(line)) and (reason := objection(root, file, match[1])):
                yield f"{file}:{number}: {reason}"
            if layer_of(file) != "base" and (match := LINUX_ONLY.search(line)):
                yield f"{file}:{number}: only Linux has {match[0]}. Wrap it in src/base"


def main() -> None:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]
    if not (root / "src").is_dir():
        sys.exit(f"{root} has no src folder. Name the root of the repository.")
    if found := list(violations(root)):
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
