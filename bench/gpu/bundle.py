"""The bundle's programs."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).absolute().parents[3]
WORK = ROOT / "work"
"""Models and the cache. A stage makes what it lacks there."""

Argument = str | int | Path


def program(name: str) -> Path:
    return ROOT / "bin" / name


def environment(**more: str) -> dict[str, str]:
    libraries = os.pathsep.join(filter(None, [str(ROOT / "lib"), os.environ.get("LD_LIBRARY_PATH")]))
    return {**os.environ, "LD_LIBRARY_PATH": libraries, "NYBBLE_CACHE_DIR": str(WORK / "cache"), **more}


def output_of(*command: Argument) -> str:
    """A failure ends the stage."""
    words = [str(word) for word in command]
    done = subprocess.run(words, env=environment(), stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{done.stdout}{' '.join(words)} failed.")
    return done.stdout


def nybble(*arguments: Argument) -> Any:
    return json.loads(output_of(program("nybble"), *arguments, "--json"))
