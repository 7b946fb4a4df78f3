"""Runs `nybble serve` on a free port of this machine, and talks to it."""

import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager

import numpy as np
from byte_models import add_tokenizer, llama_config
from command import NYBBLE
from random_checkpoints import random_tensors, write_folder

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = "/v1/chat/completions"
PLAIN_TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant: {% endif %}"
)
# Its answers start inside their reasoning, unless that is turned off.
THINKING_TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<|turn|>{{ m.role }}: "
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
    "{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}"
    "<|endoftext|>{% endfor %}{% if add_generation_prompt %}<|turn|>assistant: <think>"
    "{% if enable_thinking is false %}</think>{% endif %}{% endif %}"
)
WEATHER = {
    "name": "weather",
    "description": "Gives the weather in a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string", "maxLength": 12}, "unit": {"enum": ["C", "F"]}},
        "required": ["city", "unit"],
    },
}


def random_model(folder, template=PLAIN_TEMPLATE, context=2048, **changes):
    """A Llama over bytes, which writes noise."""
    config = llama_config(max_position_embeddings=context, **changes)
    tensors = random_tensors(config)
    tensors["lm_head.weight"] *= np.float32(0.5)
    write_folder(folder, config, tensors)
    return add_tokenizer(folder, template)


def user(text):
    return [{"role": "user", "content": text}]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def events_of(response):
    """The data of server-sent events, as they come."""
    for line in response:
        if line.startswith(b"data: ") and line != b"data: [DONE]\n":
            yield json.loads(line.removeprefix(b"data: "))


class Client:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    @contextmanager
    def opened(self, path, body=None, headers=None, method=None):
        connection = self.connection()
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
            with connection.getresponse() as response:
                yield response
        finally:
            connection.close()

    def ask(self, path, body=None, headers=None, method=None):
        """The response, with its body as `text`."""
        with self.opened(path, body, headers, method) as response:
            response.text = response.read().decode()
            return response

    def json(self, path, body=None, status=200):
        response = self.ask(path, body)
        assert response.status == status, response.text
        return json.loads(response.text)

    def events(self, path, body):
        with self.opened(path, body | {"stream": True}) as response:
            assert response.status == 200, response.read()
            return list(events_of(response))

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def metric(self, name):
        lines = self.ask("/metrics").text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"nybble_{name} "))


class Server(Client):
    def __init__(self, process, errors):
        self.process = process
        self._errors = errors
        line = process.stdout.readline()
        assert line, self.log()
        while not line.rstrip().endswith("}"):
            line += process.stdout.readline()
        super().__init__(json.loads(line)["port"])

    def log(self):
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode()


@contextmanager
def serving(*arguments, env=None):
    """Unless the test has ended it, it must end cleanly on SIGTERM."""
    command = [NYBBLE, "serve", *map(str, arguments), "--port", "0", "--json"]
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, env=os.environ | (env or {})
        ) as process,
    ):
        try:
            server = Server(process, errors)
            yield server
            if process.returncode is None:
                process.send_signal(signal.SIGTERM)
                assert process.wait(120) == 0, server.log()
            assert "internal error" not in server.log()
        finally:
            process.kill()
