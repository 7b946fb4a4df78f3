import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex, TypeAlias

from nybble import _checks, _native
from nybble._images import picture_of
from nybble._options import StrPath, settings_of
from nybble._source import Source

Message: TypeAlias = Mapping[str, Any]
Tools: TypeAlias = Sequence[Mapping[str, Any]]


def token_list(tokens: Iterable[SupportsIndex], name: str = "token_ids") -> list[int]:
    ids = _checks.integers(tokens, name)
    if any(not 0 <= token < 2**31 for token in ids):
        raise _native.Error("a token id is outside the vocabulary. Give ids from the model's own tokenizer.")
    return ids


def _without_image(part: object, pictures: list[_native.Picture]) -> object:
    """A string stays, to be read as a data URL. As a path, it would let a stranger's message read any file."""
    if not isinstance(part, Mapping) or part.get("type") != "image" or isinstance(part.get("image", ""), str):
        return part
    pictures.append(picture_of(part["image"]))
    return {"type": "image"}


def _message_fields(message: Message) -> tuple[str, str, str, list[_native.Picture]]:
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise TypeError(f'{message!r} is not a message. Give a list of {{"role": ..., "content": ...}}.')
    content = message.get("content")
    is_text = isinstance(content, str)
    others = {key: value for key, value in message.items() if key != "role" and (key != "content" or not is_text)}
    pictures: list[_native.Picture] = []
    if isinstance(content, list | tuple):
        others["content"] = [_without_image(part, pictures) for part in content]
    text = _checks.text(content, "a message's content") if is_text else ""
    return _checks.text(message["role"], "a message's role"), text, json.dumps(others) if others else "", pictures


def message_fields(messages: Iterable[Message]) -> "_native._Messages":
    """Each message's role, its content, its other members as JSON, and its images."""
    return [_message_fields(message) for message in _checks.items(messages, "messages", "a list of messages")]


def template_options(tools: Tools | None, variables: Mapping[str, Any] | None) -> dict[str, str]:
    given = {"tools": tools, "template_vars": variables}
    return {key: json.dumps(value) for key, value in given.items() if value is not None}


@dataclass(frozen=True)
class ChatPrompt:
    """A rendered chat. A special token's spelling inside a message stays text in `token_ids`."""

    text: str
    token_ids: list[int]


class Tokenizer:
    """A model's vocabulary and chat template. It may be shared between threads, and pickles as its source."""

    def __init__(self, model: StrPath) -> None:
        """`model` is a path or a hub name, as for LanguageModel. No weights are needed."""
        self.__setstate__(Source.of(model, None, {}, bare_hub_names=True))

    @classmethod
    def _of(cls, source: Source, model: _native.Model) -> "Tokenizer":
        tokenizer = cls.__new__(cls)
        tokenizer._source, tokenizer._tokenizer = source, _native.Tokenizer.of(model)
        return tokenizer

    def __getstate__(self) -> Source:
        return self._source

    def __setstate__(self, source: Source) -> None:
        self._source = source
        self._tokenizer = _native.Tokenizer.load(source.path) if source.path else _native.Tokenizer.of(source.load())

    def __len__(self) -> int:
        return self._tokenizer.size()

    def encode(self, text: str, add_special: bool = True) -> list[int]:
        """With `add_special`, the ids have whatever the model expects around a text, such as BOS."""
        return self._tokenizer.encode(_checks.text(text, "text"), _checks.flag(add_special, "add_special"))

    def decode(self, token_ids: Iterable[SupportsIndex], spell_special: bool = False) -> str:
        """Special tokens are left out, unless `spell_special`."""
        return self._tokenizer.decode(token_list(token_ids), _checks.flag(spell_special, "spell_special"))

    def render(
        self, messages: Iterable[Message], *, tools: Tools | None = None, template_vars: Mapping[str, Any] | None = None
    ) -> ChatPrompt:
        """Renders the chat template, up to where the assistant's answer begins."""
        settings = settings_of(template_options(tools, template_vars))
        return ChatPrompt(*self._tokenizer.render(message_fields(messages), settings))
