"""OpenAI's routes, through its own package. That package's types are generated from the published specification."""

import json
import math

import jsonschema
import numpy as np
import openai
import pytest
from byte_models import TOKENS
from command import json_of, run
from openai.types import Completion, Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter
from servers import CHAT, SMOLLM, THINKING_TEMPLATE, WEATHER, random_model, serving, user

TOOLS = [{"type": "function", "function": WEATHER}]
SAMPLED = {"messages": user("Hello"), "max_tokens": 30, "temperature": 1, "seed": 5}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return random_model(tmp_path_factory.mktemp("plain"), context=1024)


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    thinker = random_model(tmp_path_factory.mktemp("thinker"), THINKING_TEMPLATE)
    with serving(f"plain={folder}", f"thinker={thinker}", SMOLLM) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as opened:
        yield opened


def strictly(kind, value):
    return TypeAdapter(kind).validate_json(json.dumps(value), strict=True)


def test_models_are_listed_and_found_by_name(server, client):
    assert [strictly(Model, model).id for model in server.json("/v1/models")["data"]] == ["plain", "thinker", SMOLLM]
    assert client.models.retrieve(SMOLLM).id == SMOLLM
    with pytest.raises(openai.NotFoundError) as error:
        client.chat.completions.create(model="/etc/passwd", messages=user("Hi"))
    assert error.value.code == "model_not_found"


def test_a_chat_is_the_commands_whether_whole_or_streamed(server, folder):
    wanted = json_of("chat", folder, "-p", "Hello", "-n", 30, "--temperature", 1, "--seed", 5)
    body = SAMPLED | {"logprobs": True, "top_logprobs": 3, "n": 2}
    whole = strictly(ChatCompletion, server.json(CHAT, body))
    chunks = [
        strictly(ChatCompletionChunk, chunk)
        for chunk in server.events(CHAT, body | {"stream_options": {"include_usage": True}})
    ]

    assert whole.choices[0].message.content == wanted["text"] != whole.choices[1].message.content
    for choice in whole.choices:
        parts = [part for chunk in chunks for part in chunk.choices if part.index == choice.index]
        assert parts[0].delta.role == "assistant"
        assert "".join(part.delta.content or "" for part in parts) == choice.message.content
        assert [token for part in parts if part.logprobs for token in part.logprobs.content] == choice.logprobs.content
        assert [part.finish_reason for part in parts] == [None] * (len(parts) - 1) + [choice.finish_reason]
    for usage in (whole.usage, chunks[-1].usage):
        assert usage.prompt_tokens == wanted["prompt_tokens"]
        assert usage.completion_tokens == sum(len(choice.logprobs.content) for choice in whole.choices)
    assert chunks[-1].usage.prompt_tokens_details.cached_tokens == wanted["prompt_tokens"] - 1


def test_log_probabilities_penalties_and_biases_follow_from_the_logits(server, folder):
    prompt, biases = [5, 6, 7], {40: 1.5, 41: -100}
    body = {"prompt": prompt, "max_tokens": 40, "logprobs": 2, "ignore_eos": True, "temperature": 0}
    body |= {"presence_penalty": -0.9, "frequency_penalty": 0.3, "logit_bias": biases}
    logprobs = strictly(Completion, server.json("/v1/completions", body)).choices[0].logprobs
    options = [
        "--presence-penalty",
        -0.9,
        "--frequency-penalty",
        0.3,
        "--logit-bias",
        "40=1.5",
        "--logit-bias",
        "41=-100",
    ]
    text = "".join(TOKENS[token] for token in prompt)
    tokens = json_of("generate", folder, "-p", text, "-n", 40, "--ignore-eos", *options)["token_ids"]

    rows = run(folder, {"input_ids": np.array([prompt + tokens])})["logits"][0, len(prompt) - 1 : -1].astype(np.float64)
    assert len(set(tokens)) < len(tokens)
    for index, (token, row) in enumerate(zip(tokens, rows, strict=True)):
        counts = np.bincount(tokens[:index], minlength=len(row))
        changed = row + 0.9 * (counts > 0) - 0.3 * counts
        changed[list(biases)] += list(biases.values())
        assert token == changed.argmax()
        exact = row - math.log(np.exp(row).sum())
        assert logprobs.token_logprobs[index] == pytest.approx(exact[token], abs=1e-5)
        assert list(logprobs.top_logprobs[index].values())[:2] == pytest.approx(np.sort(exact)[:-3:-1], abs=1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_completions_take_lists_echo_and_stop(client):
    options = {
        "model": SMOLLM,
        "prompt": ["1, 2, 3,", "a, b, c,"],
        "max_tokens": 12,
        "stop": [" 6", " f"],
        "echo": True,
    }
    whole = client.completions.create(**options)
    assert [(choice.text, choice.finish_reason) for choice in whole.choices] == [
        ("1, 2, 3, 4, 5,", "stop"),
        ("a, b, c, d, e,", "stop"),
    ]
    chunks = [chunk.choices[0] for chunk in client.completions.create(**options, stream=True)]
    assert "".join(chunk.text for chunk in chunks if chunk.index == 1) == whole.choices[1].text


def test_a_final_assistant_message_is_continued(client):
    messages = [*user("What is the capital of France?"), {"role": "assistant", "content": "The capital of France is"}]
    answer = client.chat.completions.create(model=SMOLLM, messages=messages, max_tokens=1)
    assert answer.choices[0].message.content == " Paris"
    messages[1]["content"] = '{"city": "Pa'
    schema = {"type": "json_schema", "json_schema": {"name": "w", "schema": WEATHER["parameters"]}}
    answer = client.chat.completions.create(model=SMOLLM, messages=messages, response_format=schema)
    jsonschema.validate(json.loads(messages[1]["content"] + answer.choices[0].message.content), WEATHER["parameters"])


def test_reasoning_and_a_forced_call_stream_in_their_own_fields(server, client):
    options = {
        "model": "thinker",
        "messages": user("Hi"),
        "tools": TOOLS,
        "tool_choice": TOOLS[0],
        "seed": 1,
        "temperature": 1,
    }
    whole = strictly(ChatCompletion, server.json(CHAT, options | {"reasoning_budget": 9}))
    message = whole.choices[0].message
    assert (whole.choices[0].finish_reason, message.content) == ("tool_calls", None)
    assert message.reasoning_content
    assert whole.usage.completion_tokens_details.reasoning_tokens == 9 + len("</think>")
    jsonschema.validate(json.loads(message.tool_calls[0].function.arguments), WEATHER["parameters"])

    chunks = [strictly(ChatCompletionChunk, chunk) for chunk in server.events(CHAT, options | {"reasoning_budget": 9})]
    deltas = [chunk.choices[0].delta for chunk in chunks]
    assert "".join(getattr(delta, "reasoning_content", "") for delta in deltas) == message.reasoning_content
    parts = [call.function for delta in deltas for call in delta.tool_calls or []]
    assert len(parts) > 5
    assert [part.name for part in parts] == ["weather"] + [None] * (len(parts) - 1)
    assert "".join(part.arguments for part in parts) == message.tool_calls[0].function.arguments
    plain = client.chat.completions.create(**options, reasoning_effort="none")
    assert not hasattr(plain.choices[0].message, "reasoning_content")


def test_a_model_whose_template_has_no_tools_goes_through_a_tool_loop(client):
    messages = user("What is the weather in Paris?")
    first = client.chat.completions.create(
        model=SMOLLM, messages=messages, tools=TOOLS, tool_choice="required", parallel_tool_calls=False
    )
    (call,) = first.choices[0].message.tool_calls
    assert json.loads(call.function.arguments)["city"] == "Paris"
    messages += [first.choices[0].message, {"role": "tool", "tool_call_id": call.id, "content": "31 degrees"}]
    second = client.chat.completions.create(model=SMOLLM, messages=messages, tools=TOOLS, max_tokens=20)
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens


class Person(BaseModel):
    name: str
    age: int


def test_the_packages_parsers_get_their_types(client):
    question = "Give this as JSON: Ann is 31 years old."
    assert client.chat.completions.parse(model=SMOLLM, messages=user(question), response_format=Person).choices[
        0
    ].message.parsed == Person(name="Ann", age=31)
    assert client.responses.parse(model=SMOLLM, input=question, text_format=Person).output_parsed == Person(
        name="Ann", age=31
    )


def test_responses_are_the_same_whole_or_streamed_and_go_back_as_input(server, client):
    tools = [{"type": "function", "strict": True, **WEATHER}]
    body = {"model": "thinker", "input": "Hi", "instructions": "Be brief.", "tools": tools, "temperature": 0}
    extra = {"reasoning_budget": 5, "ignore_eos": True}
    forced = body | {"tool_choice": {"type": "function", "name": "weather"}}
    whole = strictly(Response, server.json("/v1/responses", forced | extra))
    events = [strictly(ResponseStreamEvent, event) for event in server.events("/v1/responses", forced | extra)]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (events[0].type, events[-1].type) == ("response.created", "response.completed")
    assert [item.type for item in whole.output] == ["reasoning", "function_call"]
    assert (
        "".join(event.delta for event in events if event.type == "response.function_call_arguments.delta")
        == whole.output[1].arguments
    )

    result = {"type": "function_call_output", "call_id": whole.output[1].call_id, "output": "Rain"}
    with client.responses.stream(
        **body | {"input": [*user("Hi"), *whole.output, result]}, max_output_tokens=30, extra_body=extra
    ) as stream:
        events = list(stream)
    last = events[-1].response
    assert (
        last.output_text == "".join(event.delta for event in events if event.type == "response.output_text.delta") != ""
    )
    assert (last.status, last.incomplete_details.reason, last.usage.output_tokens) == (
        "incomplete",
        "max_output_tokens",
        30,
    )
    assert last.usage.input_tokens_details.cached_tokens >= whole.usage.input_tokens


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"messages": []}, "no messages"),
        ({"messages": "Hi"}, "'messages' must be a list"),
        ({"messages": [{"role": "robot", "content": "a"}]}, "messages[0].role"),
        (
            {"messages": user([{"type": "image_url", "image_url": {"url": "file:///a.png"}}])},
            "gives images only to",
        ),
        ({"messages": user("a" * 1100)}, "maximum context length is 1024"),
        ({"temperature": -1}, "'temperature' must be"),
        ({"max_tokens": 1.5}, "'max_tokens' must be"),
        ({"n": 0}, "'n' must be"),
        ({"top_logprobs": 2}, "needs 'logprobs'"),
        ({"logit_bias": {"99999": 1}}, "no token 99999"),
        ({"mirostat": 2}, "'mirostat' is not supported"),
        ({"audio": {"voice": "a"}}, "'audio' is not supported"),
        ({"web_search_options": {}}, "'web_search_options' is not supported"),
        ({"tool_choice": "required"}, "there are no tools"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "other"}}}, "no such tool"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"not": {}}}}},
            "'not' is not supported",
        ),
    ],
)
def test_what_cannot_be_honoured_is_a_400_even_for_a_stream(server, changes, words):
    error = server.json(CHAT, SAMPLED | {"stream": True} | changes, status=400)["error"]
    assert words in error["message"]
    assert error.keys() == {"message", "type", "param", "code"}


def test_fields_that_change_nothing_are_let_through(server):
    idle = {
        "user": "a",
        "store": True,
        "metadata": {"a": "b"},
        "audio": None,
        "modalities": ["text"],
        "tools": [],
        "mirostat": 0,
    }
    assert server.json(CHAT, SAMPLED | idle)["choices"] == server.json(CHAT, SAMPLED)["choices"]
    assert (
        "nothing is stored"
        in server.json("/v1/responses", {"input": "a", "previous_response_id": "b"}, 400)["error"]["message"]
    )
