"""The server among many clients. `make test-threads` runs these under ThreadSanitizer."""

import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from command import inspect
from servers import CHAT, THINKING_TEMPLATE, WEATHER, events_of, random_model, serving, user, wait_until

TEXT = "/v1/completions"
ENDLESS = {"prompt": "a", "max_tokens": 60_000, "ignore_eos": True, "stream": True}
SHORT = {"prompt": "b", "max_tokens": 2}
SCHEMA = {"type": "json_schema", "json_schema": {"schema": WEATHER["parameters"]}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return random_model(tmp_path_factory.mktemp("model"), THINKING_TEMPLATE, context=65536)


def varied_requests(count, answer_tokens):
    shared = "The same beginning, again and again. " * 9
    kinds = [
        {},
        {"temperature": 0.9, "top_p": 0.9, "frequency_penalty": 0.4},
        {"response_format": SCHEMA, "reasoning_budget": 4},
    ]
    common = {"max_tokens": answer_tokens, "logprobs": True, "top_logprobs": 2, "ignore_eos": True}
    return [
        {"messages": user(shared * (index % 2) + f"{index} " * index), "seed": index} | common | kinds[index % 3]
        for index in range(count)
    ]


def choices(server, body):
    return server.json(CHAT, body)["choices"]


@pytest.mark.parametrize("options", [(), ("--bits", 4, "--kv-bits", 8)], ids=str)
def test_answers_are_the_same_bits_alone_in_a_crowd_from_the_cache_and_with_guesses(folder, options):
    bodies = varied_requests(9, 60)
    with serving(folder, *options, "--draft", "off", "--memory", "low", "--threads", 1) as server:
        alone = [choices(server, body) for body in bodies]
    with serving(folder, *options, env={"NYBBLE_GUESSING": "always"}) as server, ThreadPoolExecutor(9) as pool:
        for _ in range(2):
            assert list(pool.map(lambda body: choices(server, body), bodies)) == alone
        # Without log-probabilities, what a schema fixes is read in one step.
        for body, (wanted,) in zip(bodies, alone, strict=True):
            assert choices(server, body | {"logprobs": False, "top_logprobs": 0})[0]["message"] == wanted["message"]
        assert server.metric("cached_tokens_total") > 0
        assert server.metric("drafted_tokens_total") > 0


def test_when_the_kv_cache_is_full_requests_wait_or_are_read_again(folder):
    bodies = varied_requests(6, 900)
    options = ("--context", 1400, "--chunk", 64)
    limit = inspect(folder, *options)["peak_bytes"] + 100_000
    with ThreadPoolExecutor(6) as pool:
        with serving(folder, *options) as server:
            wanted = list(pool.map(lambda body: choices(server, body), bodies))
        with serving(folder, *options, "--memory-limit", limit) as server:
            assert list(pool.map(lambda body: choices(server, body), bodies)) == wanted


def test_a_short_request_passes_a_long_prompt(folder):
    with serving(folder) as server, server.opened(TEXT, ENDLESS | {"prompt": "a" * 60_000}):
        assert server.json(TEXT, SHORT)["usage"]["completion_tokens"] == 2
        assert server.metric("first_token_seconds_count") == 1


def test_a_full_queue_says_when_to_retry_and_a_hang_up_frees_its_place(folder):
    with serving(folder, "--parallel", 1, "--queue", 1) as server:
        with server.opened(TEXT, ENDLESS) as running:
            next(events_of(running))
            waiting = server.connection()
            waiting.request("POST", TEXT, json.dumps(ENDLESS | {"stream": False}))
            wait_until(lambda: server.metric("open_answers") == 2)
            refused = server.ask(TEXT, SHORT)
            assert (refused.status, refused.getheader("Retry-After")) == (429, "1")
            waiting.close()
            wait_until(lambda: server.metric("open_answers") == 1)
        wait_until(lambda: server.metric("open_answers") == 0)
        assert (server.metric("abandoned_requests_total"), server.metric("generated_tokens_total")) == (2, 0)
        server.json(TEXT, SHORT)


def test_a_client_that_reads_nothing_times_out(folder):
    with serving(folder, "--timeout", 0.5) as server, server.opened(TEXT, ENDLESS | {"logprobs": 20, "n": 8}):
        wait_until(lambda: server.metric("abandoned_requests_total") == 1, seconds=600)


def test_sigterm_lets_open_requests_finish_and_a_second_does_not(folder):
    with serving(folder, "--parallel", 1) as server, ExitStack() as stack:
        stack.enter_context(server.socket())
        streams = [stack.enter_context(server.opened(TEXT, ENDLESS | {"max_tokens": 2000})) for _ in range(2)]
        server.process.send_signal(signal.SIGTERM)
        assert [len(list(events_of(stream))) for stream in streams] == [2000, 2000]
        assert server.process.wait(20) == 0
    with serving(folder) as server, server.opened(TEXT, ENDLESS):
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "second signal" in server.log())
        with pytest.raises(ConnectionError):
            wait_until(lambda: not server.ask("/health"))
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(20) == 128 + signal.SIGTERM


def test_models_load_on_demand_and_unload_by_age(folder):
    limit = int(inspect(folder, "--context", 256)["peak_bytes"] * 2.5)
    with serving(*(f"{name}={folder}" for name in "abc"), "--context", 256, "--memory-limit", limit) as server:

        def loaded():
            return "".join(model["id"] for model in server.json("/v1/models")["data"] if model["loaded"])

        assert loaded() == "a"
        for name, wanted in [("b", "ab"), ("a", "ab"), ("c", "ac"), ("b", "bc")]:
            assert server.json(TEXT, SHORT | {"model": name})["model"] == name
            assert loaded() == wanted
        with ThreadPoolExecutor(6) as pool:
            answers = pool.map(
                lambda name: server.json(TEXT, {"prompt": "a", "model": name})["choices"][0]["text"], "abc" * 10
            )
            assert len(set(answers)) == 1
        assert len(loaded()) == 2


def mixed_request(server, seed):
    chance = random.Random(seed)
    chat = {
        "messages": user(str(seed) * chance.randint(1, 9)),
        "max_tokens": chance.randint(1, 12),
        "stream": chance.random() < 0.5,
    }
    tools = {
        "tools": [{"type": "function", "function": WEATHER}],
        "tool_choice": "required",
        "reasoning_effort": "none",
    }
    path, body = chance.choice(
        [
            (CHAT, chat | {"n": 2, "logprobs": True, "temperature": 1}),
            (CHAT, chat | {"response_format": SCHEMA, "reasoning_budget": 2}),
            (CHAT, chat | tools),
            ("/v1/messages", chat),
            ("/v1/responses", {"input": "a", "max_output_tokens": 4, "stream": chat["stream"]}),
        ]
    )
    data = json.dumps(body).encode()
    fate = chance.random()
    if fate < 0.15:
        connection = server.connection()
        connection.request("POST", TEXT, json.dumps(ENDLESS | {"stream": chat["stream"]}))
        if chat["stream"] and fate < 0.1:
            connection.getresponse().close()
        connection.close()
    elif fate < 0.3:
        assert server.ask(path, data[: chance.randrange(len(data))]).status == 400
    else:
        assert server.ask(path, data).status == 200


@pytest.mark.parametrize("count", [600, pytest.param(10_000, marks=pytest.mark.slow)])
def test_a_soak_of_mixed_cancelled_and_malformed_requests_leaves_nothing_behind(folder, count):
    with serving(folder, "--memory", "low") as server, ThreadPoolExecutor(8) as pool:

        def resident_after(seeds):
            list(pool.map(lambda seed: mixed_request(server, seed), seeds))
            wait_until(lambda: server.metric("open_answers") == 0)
            return server.metric("resident_bytes")

        warm = resident_after(range(count // 2))
        assert resident_after(range(count, 2 * count)) < 1.1 * warm
