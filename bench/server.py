"""Races `nybble serve` against llama-server on the same GGUF files, in turns, and prints a Markdown table.

LLAMA_SERVER names that program, which must have llama-quantize beside it.
"""

import argparse
import json
import os
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench import report, server_models
from bench.engines import PAUSE_SECONDS, output_of
from bench.server_clients import Body, Client, started
from bench.speculation import LETTER

CLIENTS = 8
PROMPT_TOKENS = 128
NEW_TOKENS = 128
# Sampled, since a random model's likeliest text repeats itself, which guessing would profit from.
SAMPLING = {"temperature": 1.0, "top_k": 40, "top_p": 0.95, "min_p": 0.0}

Figures = dict[str, float]
Work = Callable[[Client, random.Random], Figures]


def completion(chance: random.Random, prompt_tokens: int, new_tokens: int) -> Body:
    prompt = [chance.randrange(1000, 40_000) for _ in range(prompt_tokens)]
    return SAMPLING | {"prompt": prompt, "max_tokens": new_tokens, "ignore_eos": True, "seed": chance.randrange(1000)}


def crowd(client: Client, chance: random.Random) -> Figures:
    bodies = [completion(chance, PROMPT_TOKENS, NEW_TOKENS) for _ in range(CLIENTS)]
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        timings = list(pool.map(client.stream, bodies))
    return {
        "8 clients, tokens/s": CLIENTS * NEW_TOKENS / (time.perf_counter() - start),
        "8 clients, mean time to the first token, s": statistics.mean(timing.first_token for timing in timings),
    }


def alone(client: Client, chance: random.Random) -> Figures:
    return {"1 client, tokens/s": client.stream(completion(chance, 8, NEW_TOKENS)).tokens_per_second}


def prefix(client: Client, chance: random.Random) -> Figures:
    first = completion(chance, 4016, 1)
    again = first | {"prompt": first["prompt"][:4000] + completion(chance, 16, 1)["prompt"]}
    return {
        "a prompt of 4,016 tokens, s": client.stream(first).first_token,
        "another that shares 4,000 of them, s": client.stream(again).first_token,
    }


def beside(client: Client, chance: random.Random) -> Figures:
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(client.stream, completion(chance, 8, NEW_TOKENS))
        time.sleep(1)
        client.stream(completion(chance, 1500, 1))
        return {"a stream's longest pause beside a prompt of 1,500 tokens, s": stream.result().longest_gap}


def embeddings(client: Client, chance: random.Random) -> Figures:
    def speed(requests: int, texts: int, clients: int, most_words: int) -> float:
        def text() -> str:
            return " ".join(chance.choices(LETTER.split(), k=chance.randint(most_words // 4, most_words)))

        bodies = [{"input": [text() for _ in range(texts)]} for _ in range(requests)]
        start = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(lambda body: client.ask("/v1/embeddings", body), bodies))
        return requests * texts / (time.perf_counter() - start)

    return {
        "embeddings, 8 clients with a sentence each, texts/s": speed(600, 1, CLIENTS, 24),
        "embeddings, 1 client with 64 paragraphs at a time, texts/s": speed(3, 64, 1, 160),
    }


GENERATING: dict[str, Work] = {"crowd": crowd, "alone": alone, "prefix": prefix, "beside": beside}


def check_log_probabilities(ours: Client, theirs: Client) -> None:
    body = {"messages": [{"role": "user", "content": LETTER}], "max_tokens": 1, "logprobs": True, "top_logprobs": 20}
    answers = [client.ask("/v1/chat/completions", body)["choices"][0] for client in (ours, theirs)]
    mine, other = (
        {top["token"]: top["logprob"] for top in each["logprobs"]["content"][0]["top_logprobs"]} for each in answers
    )
    shared = mine.keys() & other.keys()
    if len(shared) < 10 or max(abs(mine[token] - other[token]) for token in shared) > 0.3:
        raise SystemExit(f"The two servers disagree on the likeliest tokens: {mine} and {other}.")


def check_vectors(ours: Client, theirs: Client) -> None:
    mine, other = (client.ask("/v1/embeddings", {"input": LETTER})["data"][0]["embedding"] for client in (ours, theirs))
    if np.dot(mine, other) < 0.995:
        raise SystemExit(f"The two servers' vectors have a cosine of only {np.dot(mine, other):.4f}.")


def command_speed(nybble: Path, model: Path, threads: int) -> float:
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SAMPLING.items()]
    options += [f"--threads={threads}", f"--max-tokens={NEW_TOKENS}", "--ignore-eos", "--json"]
    result = json.loads(output_of(nybble, "generate", model, "-p", "One two three four five six seven", *options))
    return float((NEW_TOKENS - 1) / result["decode_ms"] * 1000)


def race(works: list[Work], clients: tuple[Client, Client], rounds: int) -> list[report.Cells]:
    figures: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for work in works:
        print(f"Measuring {work.__name__}", file=sys.stderr)
        for turn in range(rounds):
            for side, client in enumerate(clients):
                time.sleep(PAUSE_SECONDS)
                for name, value in work(client, random.Random(f"{work.__name__} {turn}")).items():
                    figures[name][side].append(value)
    lines = []
    for name, sides in figures.items():
        ratios = [a / b if name.endswith("/s") else b / a for a, b in zip(*sides, strict=True)]
        ours, theirs = (report.figure(statistics.median(side)) for side in sides)
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        lines.append({"work": name, "llama-server": theirs, "nybble": ours, "times as fast": spread})
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.server", description=__doc__)
    arguments = report.parse_arguments(parser, [*GENERATING, "embeddings"], "bench-server.md")
    peer = Path(os.environ.get("LLAMA_SERVER", ""))
    if not peer.is_file():
        raise SystemExit("LLAMA_SERVER must name llama-server. `make bench-server` builds it.")
    quantizer, threads = peer.with_name("llama-quantize"), arguments.threads
    shared = ("-t", threads, "-np", CLIENTS)
    lines, notes = [], []

    if works := [work for name, work in GENERATING.items() if name in arguments.only]:
        model = server_models.llama(quantizer, arguments.models)
        with (
            started(arguments.nybble, "serve", model, "--threads", threads) as ours,
            started(peer, "-m", model, *shared, "-c", CLIENTS * 4352) as theirs,
        ):
            check_log_probabilities(ours, theirs)
            lines += race(works, (ours, theirs), arguments.rounds)
            if alone in works:
                shares = [
                    max(alone(ours, random.Random(turn)).values()) / command_speed(arguments.nybble, model, threads)
                    for turn in range(arguments.rounds)
                ]
                notes.append(f"One client has {statistics.median(shares):.1%} of the speed of `nybble generate`.")
    if "embeddings" in arguments.only:
        model = server_models.minilm(quantizer, arguments.models)
        with (
            started(arguments.nybble, "serve", model, "--threads", threads) as ours,
            started(peer, "-m", model, *shared, "-c", CLIENTS * 512, "--embeddings", "--kv-unified") as theirs,
        ):
            check_vectors(ours, theirs)
            lines += race([embeddings], (ours, theirs), arguments.rounds)

    device = json.loads(output_of(arguments.nybble, "devices", "--json"))
    heading = f"{device['cpu']}, {device['isa']}, {threads} threads, medians of {arguments.rounds} rounds."
    report.publish([heading, report.table(lines), *notes], arguments.output)


if __name__ == "__main__":
    main()
