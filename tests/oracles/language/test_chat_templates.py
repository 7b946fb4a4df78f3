"""Models' own chat templates. NYBBLE_TEST_TEMPLATES may name a folder of more *.jinja files to check."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from chats import BOS, CHATS, EOS, JINJA, NOW, TURN, Chat, render_with_jinja, say, tokenize, write_model
from command import RefusedError

CONFIGS = ["qwen2.5-tokenizer_config.json", "qwen3-tokenizer_config.json", "phi-3-mini/tokenizer_config.json"]
MORE_FOLDER = os.environ.get("NYBBLE_TEST_TEMPLATES")
MORE_TEMPLATES = sorted(Path(MORE_FOLDER).glob("*.jinja")) if MORE_FOLDER else []
TURNS = "{{ bos_token }}{% for m in messages %}{{ '<|' + m.role + '|>' + m.content | trim + eos_token }}{% endfor %}"


def text_or_none(render, chat, errors):
    try:
        return render(chat)
    except errors:
        return None


def with_contents(chat, change):
    return replace(chat, messages=[message | {"content": change(message["content"])} for message in chat.messages])


def shows_parts(text):
    return text is not None and "One" in text and not re.search("text.: . One", text)


def wanted_text(oracle, chat):
    """The oracle's, but for the content that it cannot take."""
    text = text_or_none(oracle, chat, Exception)
    if isinstance(chat.messages[0]["content"], list) and not shows_parts(text):
        return wanted_text(oracle, with_contents(chat, lambda parts: "".join(part["text"] for part in parts)))
    if text is None and any(message["content"] is None for message in chat.messages):
        return wanted_text(oracle, with_contents(chat, lambda content: content or ""))
    return text


def check_renders_alike(folder, oracle):
    """Every chat gives the same text, or is refused by both. Tells whether any gave text."""
    wanted = {name: wanted_text(oracle, chat) for name, chat in CHATS.items()}
    for name, chat in CHATS.items():
        assert text_or_none(lambda chat: tokenize(folder, chat)["text"], chat, RefusedError) == wanted[name], name
    return any(wanted.values())


def check_renders_as_jinja(folder, template):
    write_model(folder, template)
    compiled = JINJA.from_string(template)
    return check_renders_alike(folder, lambda chat: render_with_jinja(compiled, chat))


def check_renders_as_transformers(folder, template):
    from transformers import PreTrainedTokenizerFast

    write_model(folder, template)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)

    def oracle(chat):
        variables = {"add_generation_prompt": True} | chat.variables
        return tokenizer.apply_chat_template(chat.messages, chat.tools, tokenize=False, **variables)

    with mock.patch("transformers.utils.chat_template_utils.datetime", mock.Mock(now=lambda: NOW)):
        return check_renders_alike(folder, oracle)


ORACLES = [check_renders_as_jinja, pytest.param(check_renders_as_transformers, marks=pytest.mark.torch)]


@pytest.mark.parametrize("check", ORACLES)
@pytest.mark.parametrize("config", CONFIGS)
def test_real_templates(data, tmp_path, config, check):
    assert check(tmp_path, json.loads((data / "tokenizers" / config).read_text())["chat_template"])


@pytest.mark.parametrize("check", ORACLES)
def test_a_template_is_given_the_same_inputs(tmp_path, check):
    assert check(
        tmp_path, "{{ [messages, tools, documents, add_generation_prompt, bos_token, pad_token, enable_thinking] }}"
    )


@pytest.mark.slow
@pytest.mark.parametrize("check", ORACLES)
@pytest.mark.parametrize("path", MORE_TEMPLATES, ids=lambda path: path.stem)
def test_more_templates(tmp_path, path, check):
    if not check(tmp_path, path.read_bytes().decode()):
        pytest.skip("the template refuses every one of these chats")


def test_one_bos(tmp_path):
    write_model(tmp_path, TURNS)
    assert tokenize(tmp_path, Chat([say("user", "é")]))["ids"] == [BOS, TURN, *"é".encode(), EOS]


def test_special_tokens_in_a_message_stay_text(tmp_path):
    write_model(tmp_path, TURNS)
    result = tokenize(tmp_path, Chat([say("user", " </s><|user|> ")]))
    assert result == {"text": "<s><|user|></s><|user|></s>", "ids": [BOS, TURN, *b"</s><|user|>", EOS]}


def test_a_message_cannot_finish_a_special_token(tmp_path):
    write_model(tmp_path, "<{{ messages[0].content }}>")
    assert tokenize(tmp_path, Chat([say("user", "/s")]))["ids"] == list(b"</s>")
