"""Compiles, for Apple silicon, every C++ source that a Mac builds. Zig brings the compiler and macOS's headers.

It has none of Apple's frameworks, so the Metal driver's one Objective-C++ file is left out. Nothing is linked.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ziglang

ROOT = Path(__file__).resolve().parents[1]
HOST = sysconfig.get_config_var("MULTIARCH")
PYTHON_HEADERS = Path(sysconfig.get_path("include"))
# Debian keeps the headers that depend on the processor apart.
HOST_HEADERS = (
    Path("/usr/include", HOST),
    Path("/usr/include"),
    Path("/usr/include", HOST, PYTHON_HEADERS.name),
    PYTHON_HEADERS,
)


def link_library_headers(folder: Path) -> None:
    """Homebrew's libraries have the same headers as Debian's. Those of Linux and glibc must stay out of reach."""
    listing = subprocess.check_output(["dpkg-query", "--listfiles", "libc6-dev", "linux-libc-dev"], text=True)
    of_linux = set(map(Path, listing.splitlines()))
    folder.mkdir(exist_ok=True)
    for header in (header for place in HOST_HEADERS for header in place.glob("*") if header not in of_linux):
        if not (folder / header.name).is_symlink():
            (folder / header.name).symlink_to(header)


def compile_commands(build: Path) -> list[list[str]]:
    options = [f"-DCMAKE_LIBRARY_ARCHITECTURE={HOST}", "-DNYBBLE_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    # One unit for each layer, since most of the time goes on headers.
    options += ["-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0"]
    toolchain = ["--toolchain", str(ROOT / "cmake/MacOsWithZig.cmake")]
    subprocess.run(
        ["cmake", "-S", str(ROOT), "-B", str(build), "-G", "Ninja", "--log-level=WARNING", *toolchain, *options],
        check=True,
    )
    entries = json.loads((build / "compile_commands.json").read_text())
    return [shlex.split(entry["command"]) for entry in entries if is_checked(Path(entry["file"]), entry["command"])]


def is_checked(source: Path, command: str) -> bool:
    """One that does not exist yet holds the GPU kernels' text."""
    return source.suffix != ".mm" and source.exists() and "nanobind-static" not in command


def errors_of(command: list[str], headers: Path) -> str:
    moved = [str(headers) if Path(word) in HOST_HEADERS else word for word in command]
    result = subprocess.run([*moved, "-fsyntax-only", "-w"], capture_output=True, text=True, check=False)
    return f"{result.stderr}Status {result.returncode} for {command[-1]}\n" if result.returncode != 0 else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build/macos", help="a folder to work in")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    build = arguments.build.resolve()
    os.environ["ZIG"] = str(Path(ziglang.__file__).parent)
    commands = compile_commands(build)
    link_library_headers(build / "include")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        errors = list(filter(None, pool.map(lambda command: errors_of(command, build / "include"), commands)))
    if errors:
        sys.exit(f"{''.join(errors)}{len(errors)} of {len(commands)} units do not compile for macOS.")


if __name__ == "__main__":
    main()
