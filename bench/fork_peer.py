"""The fork ik_llama.cpp, through its llama-bench, with flash attention and weights that are repacked at load."""

import json
import os
from pathlib import Path

from bench.engines import output_of


def program() -> Path | None:
    name = os.environ.get("IK_LLAMA_BENCH")
    if name and not Path(name).is_file():
        raise SystemExit(f"IK_LLAMA_BENCH is {name}, which does not exist. Name the fork's llama-bench, or unset it.")
    return Path(name) if name else None


def speeds(bench: Path, model: Path, threads: int, prompt_tokens: int, new_tokens: int, depth: int) -> dict[str, float]:
    """In tokens a second. It cannot time a prompt at a depth."""
    work = f"-p 0 -n 0 -gp {depth},{new_tokens}" if depth else f"-p {prompt_tokens} -n {new_tokens}"
    tests = json.loads(output_of(bench, "-m", model, *f"-t {threads} -fa 1 -rtr 1 -r 1 -o json {work}".split()))
    return {"decode" if test["n_gen"] else "prefill": test["avg_ts"] for test in tests}
