from dataclasses import dataclass, field

from nybble import _native


@dataclass(frozen=True)
class ToolCall:
    """A call of a tool, with its arguments as JSON text. In a piece, the next part: only the first has the name."""

    name: str
    arguments: str
    index: int


@dataclass(frozen=True)
class Logprobs:
    """A token's log-probability, and those of the likeliest by their ids, before any penalty or temperature."""

    logprob: float
    likeliest: dict[int, float]


@dataclass(frozen=True)
class Generation:
    """Generated text, or one piece of it. The pieces add up to the whole, and `str` gives the text.

    `finish_reason` is "stop" or "length", or None for a piece that is not the last. `cached_tokens` is how much of the
    prompt an earlier call had left in the KV cache, and `drafted_tokens` how many tokens were right guesses.
    `reasoning`, `content` and `tool_calls` are a chat's text in its parts.
    """

    text: str
    token_ids: list[int]
    finish_reason: str | None
    prompt_tokens: int
    cached_tokens: int
    drafted_tokens: int = field(default=0, compare=False)
    reasoning: str = field(default="", compare=False)
    content: str = field(default="", compare=False)
    tool_calls: list[ToolCall] = field(default_factory=list, compare=False)
    logprobs: list[Logprobs] = field(default_factory=list)

    def __str__(self) -> str:
        return self.text


def generation_of(fields: "_native._Generation") -> Generation:
    text, token_ids, reason, counts, parts, calls, logprobs = fields
    return Generation(
        text,
        token_ids,
        None if reason == "none" else reason,
        *counts,
        *parts,
        [ToolCall(*call) for call in calls],
        [Logprobs(*token) for token in logprobs],
    )
