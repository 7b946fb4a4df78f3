"""Conversations, and two ways to render them: with nybble, and with jinja2 set up as transformers sets it up."""

import json
from dataclasses import dataclass, field
from datetime import datetime

from command import json_of
from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment

NOW = datetime(2024, 2, 9, 13, 4, 5)
SOURCE_DATE_EPOCH = "1707483845"
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
BOS, EOS, TURN = 256, 257, 258


@dataclass(frozen=True)
class Chat:
    messages: list
    tools: list | None = None
    variables: dict = field(default_factory=dict)


def write_model(folder, template):
    """A tokenizer whose ids are bytes, and BOS, EOS and TURN after them. It adds BOS to plain text."""
    flags = {"special": True, "normalized": False, "single_word": False, "lstrip": False, "rstrip": False}
    added = [{"id": BOS + i, "content": text, **flags} for i, text in enumerate(["<s>", "</s>", "<|user|>"])]
    sequence = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    tokenizer = {
        "added_tokens": added,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": sequence,
            "pair": sequence,
            "special_tokens": {"<s>": {"id": "<s>", "ids": [BOS], "tokens": ["<s>"]}},
        },
        "decoder": {"type": "ByteFallback"},
        "model": {"type": "BPE", "byte_fallback": True, "vocab": {f"<0x{i:02X}>": i for i in range(256)}, "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(SPECIAL_TOKENS))
    (folder / "chat_template.jinja").write_bytes(template.encode())


def tokenize(folder, chat, model=None):
    """The "text" and "ids" that nybble gives. `folder` takes the chat's files, and is the model unless one is named."""
    (folder / "messages.json").write_text(json.dumps(chat.messages))
    options = ["--messages", folder / "messages.json", "--template-vars", json.dumps(chat.variables)]
    if chat.tools is not None:
        (folder / "tools.json").write_text(json.dumps(chat.tools))
        options += ["--tools", folder / "tools.json"]
    return json_of("tokenize", model or folder, *options, env={"SOURCE_DATE_EPOCH": SOURCE_DATE_EPOCH})


class Generation(Extension):
    """{% generation %}, which marks the assistant's text for training."""

    tags = frozenset(["generation"])

    def parse(self, parser):
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def raise_exception(message):
    raise TemplateError(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


JINJA = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols])
JINJA.filters["tojson"] = tojson
JINJA.globals.update(raise_exception=raise_exception, strftime_now=NOW.strftime)


def as_transformers_passes(message):
    message = {key: value for key, value in message.items() if value is not None}
    for name in ("reasoning_content", "thinking", "reasoning"):
        if name in message:
            return {"thinking": message[name], **message, "reasoning_content": message[name]}
    return message


def render_with_jinja(compiled, chat):
    messages = [as_transformers_passes(message) for message in chat.messages]
    inputs = {"messages": messages, "tools": chat.tools, "documents": None, "add_generation_prompt": True}
    return compiled.render(SPECIAL_TOKENS | inputs | chat.variables)


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(identifier, name, arguments):
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool(name, description, properties, required):
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool(
        "weather",
        'Météo <now> & "later"\nfor a city.',
        {
            "city": {"type": "string", "description": "Such as 東京"},
            "unit": {"type": "string", "enum": ["°C", "°F"], "default": "°C", "description": "It's optional"},
            "days": {"type": "array", "items": {"type": "integer"}, "description": "From today", "nullable": True},
        },
        ["city"],
    ),
    tool(
        "add",
        "Adds.",
        {
            "b": {"type": ["number", "null"], "minimum": -1e-7, "maximum": 1e21, "default": 1.0, "description": "B"},
            "a": {"oneOf": [{"type": "number"}, {"type": "string", "description": "Digits"}], "description": "A"},
            "how": {"type": "object", "properties": {"exact": {"type": "boolean"}}, "required": ["exact"]},
        },
        [],
    ),
]
WEATHER = call("call00001", "weather", {"unit": "°C", "city": 'L\'Haÿ <les> "Roses"', "days": [0, 1]})
ADD = call("call00002", "add", {"b": 2.50, "a": 10**20, "how": {"exact": True, "note": None}})
SYSTEM = say("system", " Be brief.\n")
QUESTION = say("user", "  Is 1 < 2 & é ≠ e? 🌍\r\n\t")
AGAIN = say("user", 'Say "why" \\ {{ not }} {% this %}.')
ANSWER = say("assistant", "\nYes. ")
SUNNY = say("tool", '{"sky": "☀"}', name="weather", tool_call_id="call00001")
SUM = say("tool", "12.5", name="add", tool_call_id="call00002")
CALL_AS_TEXT = call("call00001", "weather", '{"city": "Oslo"}')

CHATS = {
    "one question": Chat([QUESTION]),
    "empty question": Chat([say("user", "")]),
    "system": Chat([SYSTEM, QUESTION]),
    "turns": Chat([SYSTEM, QUESTION, ANSWER, AGAIN]),
    "turns without system": Chat([QUESTION, ANSWER, AGAIN, ANSWER, QUESTION]),
    "no generation prompt": Chat([QUESTION, ANSWER], variables={"add_generation_prompt": False}),
    "roles out of order": Chat([QUESTION, AGAIN, SYSTEM, ANSWER]),
    "developer": Chat([say("developer", "Rhyme."), QUESTION]),
    "parts": Chat([say("user", [{"type": "text", "text": " One "}, {"type": "text", "text": "é"}])]),
    "tools": Chat([QUESTION], TOOLS),
    "no tools": Chat([QUESTION], []),
    "tools and system": Chat([SYSTEM, QUESTION], TOOLS),
    "call": Chat([SYSTEM, QUESTION, say("assistant", "", tool_calls=[WEATHER]), SUNNY], TOOLS),
    "call without content": Chat([QUESTION, say("assistant", None, tool_calls=[ADD]), SUM, ANSWER, AGAIN], TOOLS),
    "two calls": Chat([QUESTION, say("assistant", "Wait.", tool_calls=[WEATHER, ADD]), SUNNY, SUM], TOOLS),
    "arguments as text": Chat([QUESTION, say("assistant", "", tool_calls=[CALL_AS_TEXT]), SUNNY], TOOLS),
    "reasoning": Chat([QUESTION, say("assistant", "Yes.", reasoning_content="\nHm.\n"), AGAIN]),
    "reasoning last": Chat(
        [QUESTION, say("assistant", "Yes.", thinking="Hm.")], None, {"add_generation_prompt": False}
    ),
    "reasoning inline": Chat([QUESTION, say("assistant", "<think>\nHm.\n</think>\n\nYes."), AGAIN]),
    "reasoning and call": Chat([QUESTION, say("assistant", "", reasoning="Hm.", tool_calls=[WEATHER]), SUNNY], TOOLS),
    "thinking off": Chat([QUESTION], variables={"enable_thinking": False, "thinking": False}),
    "thinking on": Chat([SYSTEM, QUESTION], variables={"enable_thinking": True, "reasoning_effort": "high"}),
    "thinking off in system": Chat([say("system", "Be brief. /no_think"), QUESTION]),
    "settings": Chat(
        [SYSTEM, QUESTION],
        TOOLS,
        {"date_string": "1 May 2020", "tools_in_user_message": False, "builtin_tools": ["browser", "python"]},
    ),
    "documents": Chat([QUESTION], variables={"documents": [{"doc_id": 1, "title": "Café", "text": "A <b> c."}]}),
}
