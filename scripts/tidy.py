"""Runs clang-tidy on every C++ source, in parallel, skipping what has passed before with the same inputs.

Nearly all of clang-tidy's time goes on the standard and third-party headers. So the sources of a layer are included
into one unit, and only those whose private names clash go into another.
"""

import argparse
import hashlib
import json
import re
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / ".clang-tidy"
FOLDERS = ("bench", "cli", "examples", "python", "src", "tests")
# Earlier releases also walk the system's headers, which doubles their time.
CLANG = "clang++-22"
TIDY = "clang-tidy-22"

# The micro-kernels are compiled for every instruction set. All that AVX2 has are checked for it, and one brings in
# the others' SIMD headers.
MICRO = ROOT / "src/cpu/micro"
MICRO_FOR_EVERY_HEADER = MICRO / "integer_product.cpp"
# The host's build has no Arm kernels, so the flags of the portable ones are changed to these.
ARM = ("--target=aarch64-linux-gnu", "-DNYBBLE_NEON")
ARM_VARIANTS = (ARM, (*ARM, "-march=armv8.2-a+dotprod+i8mm", "-DNYBBLE_BYTE_QUAD_DOT", "-DNYBBLE_BYTE_MATRIX_DOT"))

Flags = tuple[str, ...]


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)


def flags_of(command: str) -> Flags:
    """What decides how a source parses. Warnings are left to the compiler, and so is its precompiled header."""
    command = re.sub(r"-(isystem|include) +", r"-\1", command)
    kept = ("-D", "-I", "-isystem", "-include", "-std=", "-m")
    return tuple(word for word in shlex.split(command) if word.startswith(kept) and "cmake_pch" not in word)


def is_checked(source: Path, flags: Flags) -> bool:
    if source.parent != MICRO or {"-DNYBBLE_ISA=avx2", "-DNYBBLE_ISA=avx512_bf16"} & set(flags):
        return True
    if source.name == "widening.cpp" and "-DNYBBLE_ISA=avx_vnni" in flags:
        return True
    return source == MICRO_FOR_EVERY_HEADER and bool({"-DNYBBLE_ISA=portable", "-DNYBBLE_ISA=avx512_vnni"} & set(flags))


def sources_in(compiled: Path) -> list[Path]:
    """The sources that one of CMake's unity files includes, or else the file itself."""
    if compiled.parent.name != "Unity":
        return [compiled]
    return [Path(name) for name in re.findall(r'#include "(.+)"', compiled.read_text())]


def layer_of(source: Path) -> Path:
    """Such as src/gpu, for a source in any folder below that."""
    return Path(*source.parent.relative_to(ROOT).parts[:2])


def groups(build: Path, paths: list[Path]) -> list[tuple[list[Path], Flags]]:
    """The sources under `paths`, by layer and flags, longest first."""
    built: dict[Path, list[Flags]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        for source in sources_in(Path(entry["file"])):
            built[source.resolve()].append(flags_of(entry["command"]))

    found: dict[tuple[Path, Flags], list[Path]] = defaultdict(list)
    for source in sorted({source for path in paths for source in ([path] if path.is_file() else path.rglob("*.cpp"))}):
        # One that another configuration builds takes its neighbours' flags.
        variants = built.get(source) or next((v for s, v in built.items() if s.parent == source.parent), None)
        if not variants:
            sys.exit(f"{source}: nothing in its folder is built. Add it to a CMakeLists.txt, with NYBBLE_TESTS on.")
        for flags in variants:
            if is_checked(source, flags):
                found[layer_of(source), flags].append(source)
            if source == MICRO_FOR_EVERY_HEADER and "-DNYBBLE_ISA=portable" in flags:
                found |= {(layer_of(source), flags + arm): [source] for arm in ARM_VARIANTS}
    listed = [(sources, flags) for (_, flags), sources in found.items()]
    return sorted(listed, key=lambda group: -sum(source.stat().st_size for source in group[0]))


@dataclass(frozen=True)
class Tidy:
    folder: Path
    """Holds the combined units, and an empty file named after each set of inputs that passed."""
    version: str

    def check(self, sources: list[Path], flags: Flags) -> bool:
        stamp = self.folder / f"{self._digest(sources, flags)}.passed"
        if stamp.exists():
            return True
        start = time.monotonic()
        units = self._split(sources, flags)
        results = [run(TIDY, "--quiet", f"--config-file={CONFIG}", self._write(u, flags), "--", *flags) for u in units]
        failures = [result.stdout or result.stderr for result in results if result.returncode != 0]
        seconds = time.monotonic() - start
        summary = f"{layer_of(sources[0])}: {len(sources)} in {len(units)} units, {seconds:.0f} s"
        print("".join(failures) + summary, flush=True)
        if not failures:
            stamp.touch()
        return not failures

    def _write(self, sources: list[Path], flags: Flags) -> Path:
        unit = self.folder / f"{hashlib.sha256(repr((sources, flags)).encode()).hexdigest()[:16]}.cpp"
        unit.write_text("".join(f'#include "{source}"  // NOLINT(*-suspicious-include)\n' for source in sources))
        return unit

    def _digest(self, sources: list[Path], flags: Flags) -> str:
        rule = run(CLANG, "-M", *flags, self._write(sources, flags)).stdout
        headers = shlex.split(rule.replace("\\\n", " "))[1:]
        digest = hashlib.sha256(repr((self.version, flags)).encode())
        for file in (CONFIG, Path(__file__), *sources, *map(Path, headers)):
            digest.update(file.read_bytes())
        return digest.hexdigest()

    def _split(self, sources: list[Path], flags: Flags) -> list[list[Path]]:
        """Sets of sources that compile together. A source that does not compile at all ends up alone."""
        if len(sources) == 1:
            return [sources]
        unit = self._write(sources, flags)
        result = run(CLANG, "-fsyntax-only", "-w", "-ferror-limit=0", *flags, unit)
        if result.returncode == 0:
            return [sources]
        lines = set(re.findall(rf"included from {re.escape(str(unit))}:(\d+)", result.stderr))
        clashing = [source for line, source in enumerate(sources, start=1) if str(line) in lines]
        if len(clashing) in (0, len(sources)):
            clashing = sources[len(sources) // 2 :]
        return self._split([s for s in sources if s not in clashing], flags) + self._split(clashing, flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT / f for f in FOLDERS], help="sources or folders")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a build folder with NYBBLE_TESTS on")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    work = groups(arguments.build, [path.resolve() for path in arguments.paths])
    if not work:
        parser.error("those paths hold no C++ source")
    tidy = Tidy(arguments.build.resolve() / "tidy", run(TIDY, "--version").stdout)
    tidy.folder.mkdir(exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(lambda group: tidy.check(*group), work))
    if not all(passed):
        sys.exit(f"clang-tidy objects to {passed.count(False)} of {len(passed)} groups of sources.")


if __name__ == "__main__":
    main()
