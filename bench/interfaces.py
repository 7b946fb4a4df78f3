"""Times one sampled answer, with its text, through the command, C and Python in turns, and prints a Markdown table."""

import argparse
import ctypes
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import nybble
from bench import report
from bench.engines import output_of
from bench.report import Cells

MODELS = {"135m": "HuggingFaceTB/SmolLM2-135M-Instruct", "1.7b": "HuggingFaceTB/SmolLM2-1.7B-Instruct"}
NEW_TOKENS = 96
SETTINGS = {"bits": 4, "draft": "off", "max_tokens": NEW_TOKENS, "temperature": 0.8, "top_p": 0.95, "seed": 1}

Answerer = Callable[[str], tuple[str, float]]
"""Gives the text that follows a prompt, and the seconds that it took."""


def through_command(program: Path, model: str, threads: int) -> Answerer:
    options = [f"--{key.replace('_', '-')}={value}" for key, value in (SETTINGS | {"threads": threads}).items()]

    def answer(prompt: str) -> tuple[str, float]:
        result = json.loads(output_of(program, "generate", model, "-p", prompt, "--ignore-eos", "--json", *options))
        return result["text"], (result["prefill_ms"] + result["decode_ms"]) / 1000

    return answer


def through_c(library_file: Path, model: str, threads: int) -> Answerer:
    library = ctypes.CDLL(str(library_file))
    library.nybble_last_error.restype = ctypes.c_char_p
    options, handle = ctypes.c_void_p(), ctypes.c_void_p()
    piece_callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)

    def call(name: str, *arguments: object) -> None:
        if getattr(library, name)(*arguments) != 0:
            raise SystemExit(library.nybble_last_error().decode())

    call("nybble_options_create", ctypes.byref(options))
    for key, value in (SETTINGS | {"threads": threads, "ignore_eos": "true"}).items():
        call("nybble_options_set", options, key.encode(), str(value).encode())
    call("nybble_model_load", f"hf:{model}".encode(), options, ctypes.byref(handle))

    def answer(prompt: str) -> tuple[str, float]:
        pieces: list[bytes] = []

        def keep(_context: int, text: int, length: int) -> int:
            pieces.append(ctypes.string_at(text, length))
            return 0

        start = time.perf_counter()
        call("nybble_generate", handle, prompt.encode(), options, piece_callback(keep), None, None)
        return b"".join(pieces).decode(), time.perf_counter() - start

    return answer


def through_python(model: str, threads: int) -> Answerer:
    loaded = nybble.LanguageModel(model, bits=4, draft="off", threads=threads)

    def answer(prompt: str) -> tuple[str, float]:
        start = time.perf_counter()
        result = loaded.generate(prompt, max_tokens=NEW_TOKENS, temperature=0.8, top_p=0.95, seed=1, ignore_eos=True)
        return result.text, time.perf_counter() - start

    return answer


def line_for(model: str, arguments: argparse.Namespace) -> Cells:
    interfaces = {
        "command": through_command(arguments.nybble, model, arguments.threads),
        "C": through_c(arguments.nybble.with_name("libnybble.so"), model, arguments.threads),
        "Python": through_python(model, arguments.threads),
    }
    speeds: dict[str, list[float]] = {name: [] for name in interfaces}
    for turn in range(arguments.rounds):
        answers = {name: answer(f"{turn} things to know about tides:") for name, answer in interfaces.items()}
        if len({text for text, _ in answers.values()}) != 1:
            raise SystemExit(f"{model}: the interfaces gave different texts.")
        for name, (_, seconds) in answers.items():
            speeds[name].append(NEW_TOKENS / seconds)
    return {"model": model} | {f"{name}, tokens/s": f"{statistics.median(own):.1f}" for name, own in speeds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.interfaces", description=__doc__)
    arguments = report.parse_arguments(parser, list(MODELS), "bench-interfaces.md")
    report.publish([report.table([line_for(MODELS[name], arguments) for name in arguments.only])], arguments.output)


if __name__ == "__main__":
    main()
