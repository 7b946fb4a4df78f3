"""Anthropic's routes, through its own package."""

import json

import anthropic
import jsonschema
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter
from servers import CHAT, SMOLLM, THINKING_TEMPLATE, WEATHER, random_model, serving, user

TOOLS = [{"name": "weather", "description": WEATHER["description"], "input_schema": WEATHER["parameters"]}]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(f"thinker={random_model(tmp_path_factory.mktemp('thinker'), THINKING_TEMPLATE)}", SMOLLM) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0) as opened:
        yield opened


def test_a_message_is_the_same_as_a_chat_completion(server, client):
    options = {"model": SMOLLM, "system": [{"type": "text", "text": "Be brief."}], "messages": user("Count to ten.")}
    message = client.messages.create(**options, max_tokens=3)
    chat = server.json(
        CHAT,
        {
            "model": SMOLLM,
            "messages": [{"role": "system", "content": "Be brief."}, *user("Count to ten.")],
            "max_tokens": 3,
        },
    )
    assert (message.content[0].text, message.stop_reason) == (chat["choices"][0]["message"]["content"], "max_tokens")
    counted = client.messages.count_tokens(**options).input_tokens
    assert (
        counted == message.usage.input_tokens + message.usage.cache_read_input_tokens == chat["usage"]["prompt_tokens"]
    )

    begun = [*user("Count to ten."), {"role": "assistant", "content": "1, 2, 3,"}]
    stopped = client.messages.create(model=SMOLLM, messages=begun, max_tokens=40, stop_sequences=["never", " 6"])
    assert (stopped.content[0].text, stopped.stop_reason, stopped.stop_sequence) == (" 4, 5,", "stop_sequence", " 6")
    assert [model.id for model in client.models.list()] == ["thinker", SMOLLM]


def test_thinking_and_tools_stream_as_blocks_and_go_back(server, client):
    options = {
        "model": "thinker",
        "max_tokens": 200,
        "tools": TOOLS,
        "thinking": {"type": "enabled", "budget_tokens": 7},
    }
    forced = options | {"messages": user("Hi"), "tool_choice": {"type": "tool", "name": "weather"}}
    whole = Message.model_validate_json(server.ask("/v1/messages", forced).text, strict=True)
    events = [
        TypeAdapter(RawMessageStreamEvent).validate_json(json.dumps(event), strict=True)
        for event in server.events("/v1/messages", forced)
    ]
    block = ["content_block_start", "content_block_stop"]
    assert [event.type for event in events if event.type != "content_block_delta"] == [
        "message_start",
        *block,
        *block,
        "message_delta",
        "message_stop",
    ]
    with client.messages.stream(**forced) as stream:
        streamed = stream.get_final_message()
    for message in (whole, streamed):
        thinking, call = message.content
        assert (thinking.thinking, call.input, message.stop_reason) == (
            whole.content[0].thinking,
            whole.content[1].input,
            "tool_use",
        )
        jsonschema.validate(call.input, WEATHER["parameters"])

    result = [{"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": "Rain"}]}]
    history = [*user("Hi"), {"role": "assistant", "content": streamed.content}, *user(result)]
    answer = client.messages.create(**options | {"max_tokens": 30}, messages=history)
    assert [block.type for block in answer.content] == ["thinking", "text"]
    assert answer.usage.cache_read_input_tokens >= whole.usage.input_tokens + whole.usage.cache_read_input_tokens


def test_thinking_is_off_unless_it_is_asked_for(client):
    assert [
        block.type for block in client.messages.create(model="thinker", messages=user("Hi"), max_tokens=9).content
    ] == ["text"]


def test_errors_have_anthropics_form(server, client):
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        client.messages.create(model="thinker", messages=user("a" * 3000), max_tokens=5)
    image = [{"type": "image", "source": {"type": "url", "url": "http://example.invalid/a.png"}}]
    for body, words in [
        ({"messages": user("a")}, "'max_tokens' is missing"),
        ({"messages": user(image), "max_tokens": 1}, "'url', which is not supported"),
    ]:
        error = server.json("/v1/messages", body, status=400)
        assert (error["type"], error["error"]["type"]) == ("error", "invalid_request_error")
        assert words in error["error"]["message"]
