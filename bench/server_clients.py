"""Starts a server on a free port of this machine, and times requests to it."""

import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPResponse
from itertools import pairwise
from pathlib import Path
from typing import Any

Body = dict[str, Any]


@dataclass(frozen=True)
class Timing:
    """In seconds from the request's start."""

    first_token: float
    last_token: float
    longest_gap: float
    tokens: int

    @property
    def tokens_per_second(self) -> float:
        return (self.tokens - 1) / (self.last_token - self.first_token)


@dataclass(frozen=True)
class Client:
    url: str

    def _open(self, path: str, body: Body | None) -> HTTPResponse:
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
        response: HTTPResponse = urllib.request.urlopen(request)
        return response

    def ask(self, path: str, body: Body | None = None) -> Any:
        with self._open(path, body) as response:
            return json.load(response)

    def stream(self, body: Body) -> Timing:
        start = time.perf_counter()
        streamed = body | {"stream": True, "stream_options": {"include_usage": True}}
        with self._open("/v1/completions", streamed) as response:
            events = [(time.perf_counter() - start, line) for line in response if line.startswith(b"data: {")]
        tokens = json.loads(events[-1][1].removeprefix(b"data: "))["usage"]["completion_tokens"]
        if tokens != body["max_tokens"]:
            raise SystemExit(f"{self.url} gave {tokens} tokens, and not {body['max_tokens']}.")
        times = [moment for moment, _ in events]
        gaps = [later - earlier for earlier, later in pairwise(times)]
        return Timing(times[0], times[-1], max(gaps, default=0), tokens)


@contextmanager
def started(*command: str | Path | int) -> Iterator[Client]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    client = Client(f"http://127.0.0.1:{port}")
    words = [*map(str, command), "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                try:
                    client.ask("/health")
                    break
                except OSError:
                    if process.poll() is not None:
                        raise SystemExit(f"This did not start: {' '.join(words)}") from None
                    time.sleep(0.1)
            yield client
        finally:
            process.terminate()
