"""Random models under constraints. Whatever they write, other validators must accept it."""

import json
import random
import re
import urllib.request

import jsonschema
import pytest
from byte_models import TOKENS
from command import json_of, refusal
from servers import THINKING_TEMPLATE, WEATHER, random_model, user

import nybble

NODE = {
    "type": "object",
    "properties": {
        "n": {"type": "integer"},
        "more": {"type": "array", "items": {"$ref": "#/$defs/node"}, "maxItems": 2},
    },
}
PETS = [
    {"type": "object", "properties": {"kind": {"const": kind}, kind: {"type": "boolean"}}} for kind in ("cat", "dog")
]
SCHEMAS = [
    True,
    {"type": "object"},
    {"$ref": "#/$defs/node", "$defs": {"node": NODE}},
    {"oneOf": PETS, "discriminator": {"propertyName": "kind"}},
    {"enum": ["é\n", 1.5, None, [1], {"a": "\\"}]},
    {"type": "string", "pattern": r"^[A-Z]{2}\d{2,4}(-\"\\)?$", "minLength": 5},
    {"type": "string", "pattern": "[a-m]"},
    {"type": "number", "exclusiveMinimum": 0.1, "maximum": 0.10001},
    {"type": "number", "minimum": 1e-20, "maximum": 2e-20},
    {"type": "integer", "minimum": -1000, "maximum": -900, "multipleOf": 7},
    {
        "type": "object",
        "required": ["a"],
        "additionalProperties": {"type": "integer"},
        "propertyNames": {"pattern": "^[a-c]+$"},
    },
    *({"type": "string", "format": name} for name in ("date", "ipv4", "ipv6", "uuid", "email")),
]
ENDINGS = {TOKENS.index(letter): 3.5 for letter in '"]}'}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return random_model(tmp_path_factory.mktemp("model"), THINKING_TEMPLATE)


@pytest.fixture(scope="module")
def model(folder):
    return nybble.LanguageModel(folder)


def random_schema(chance, depth=0):
    kind = chance.choice(["string", "integer", "number", "enum"] + ["array", "object", "anyOf", "allOf"] * (2 - depth))
    least = chance.randint(0, 3)
    if kind == "string":
        return {
            "type": ["string", "null"][: chance.randint(1, 2)],
            "minLength": least,
            "maxLength": least + chance.randint(0, 4),
        }
    if kind in ("integer", "number"):
        low = round(chance.uniform(-200, 200), least)
        return {
            "type": kind,
            chance.choice(["minimum", "exclusiveMinimum"]): low,
            "exclusiveMaximum": low + chance.choice([2, 150.5]),
        }
    if kind == "enum":
        return {"enum": chance.sample([0, "0", "", True, None, 2.5], 3)}
    parts = [random_schema(chance, depth + 1) for _ in range(3)]
    if kind == "array":
        return {
            "type": "array",
            "prefixItems": parts[: chance.randint(1, 2)],
            "items": parts[2],
            "minItems": least,
            "maxItems": least + 1,
        }
    if kind == "object":
        return {
            "type": "object",
            "properties": dict(zip("abc", parts, strict=True)),
            "required": chance.sample("abc", least),
            "additionalProperties": False,
        }
    return {kind: parts if kind == "anyOf" else [{"anyOf": parts}, parts[0]]}


def finished_texts(model, count, **options):
    answers = [
        model.generate("a", temperature=1, seed=seed, logit_bias=ENDINGS, max_tokens=400, **options)
        for seed in range(count)
    ]
    texts = [answer.text for answer in answers if answer.finish_reason == "stop"]
    assert len(texts) >= count / 2
    return texts


@pytest.mark.parametrize(
    "schema", SCHEMAS + [random_schema(random.Random(seed)) for seed in range(60)], ids=lambda schema: str(schema)[:40]
)
def test_every_answer_matches_its_schema(model, schema):
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    for text in finished_texts(model, 8, json_schema=json.dumps(schema)):
        validator.validate(json.loads(text))


@pytest.mark.parametrize("pattern", [r"(yes|no)!?", r"\d{3}-[β-ω😀]{2,5}", r"[^a-z]{4}\.", r" (ab|a)+c", "", r"\s\S"])
def test_every_answer_matches_its_pattern(model, pattern):
    for text in finished_texts(model, 12, regex=f"({pattern})"):
        assert re.fullmatch(pattern, text)


def test_a_vocabulary_that_drops_the_first_space_still_matches(data):
    stories = nybble.LanguageModel(data / "models/stories260K.gguf")
    for pattern in (r" (Once|One) [a-z]+", r"[A-Z][a-z]{2} [a-z]{3}\.", r"Tom said: \"é\d\""):
        for seed in range(8):
            assert re.fullmatch(
                pattern, stories.generate("", regex=pattern, temperature=1, seed=seed, max_tokens=80).text
            )


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"properties": {"a": {"uniqueItems": True}}}, "'uniqueItems' is not supported"),
        ({"if": {}}, "'if' is not supported"),
        ({"minLenght": 1}, "'minLenght' is no keyword"),
        ({"type": "text"}, "no type 'text'"),
        ({"required": "a"}, "'required' must be"),
        ({"$ref": "https://example.org/a.json"}, "Point into the schema itself"),
        ({"$ref": "#/$defs/a"}, "points to nothing"),
        ({"anyOf": [{"$ref": "#"}]}, "leads back to itself"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "Use 'anyOf'"),
        ({"pattern": "(?=a)"}, "lookaround"),
        ({"type": "integer", "minimum": 0.2, "maximum": 0.8}, "nothing can match"),
        ({"allOf": [{"anyOf": [{"minimum": value} for value in range(30)]}] * 9}, "too complex"),
        ({"description": "a" * 2**20}, "larger than"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_enforced_is_refused(model, schema, words):
    with pytest.raises(nybble.Error, match=re.escape(words)):
        model.generate("a", json_schema=schema)


def test_a_chat_gives_its_parts_in_pieces_and_through_the_command(model, folder, tmp_path):
    options = {"tools": [WEATHER], "tool_choice": "weather", "reasoning_budget": 6, "logprobs": 2}
    whole, pieces = model.chat("Hi", **options), list(model.chat("Hi", stream=True, **options))
    (call,) = whole.tool_calls
    assert "".join(part.arguments for piece in pieces for part in piece.tool_calls) == call.arguments
    assert "".join(piece.reasoning for piece in pieces) == whole.reasoning != ""
    assert [token for piece in pieces for token in piece.logprobs] == whole.logprobs
    assert [len(token.likeliest) for token in whole.logprobs] == [2] * len(whole.token_ids)

    for name, value in {"tools": [WEATHER], "messages": user("Hi"), "schema": WEATHER["parameters"]}.items():
        (tmp_path / name).write_text(json.dumps(value))
    chat = ("chat", folder, "--messages", tmp_path / "messages", "--reasoning-budget", 6)
    result = json_of(*chat, "--tools", tmp_path / "tools", "--tool-choice", "weather")
    assert (result["reasoning"], result["content"], result["text"]) == (whole.reasoning, "", whole.text)
    assert result["tool_calls"] == [{"name": "weather", "arguments": json.loads(call.arguments)}]
    jsonschema.validate(
        json.loads(json_of(*chat, "--json-schema", tmp_path / "schema")["content"]), WEATHER["parameters"]
    )
    (tmp_path / "schema").write_text("{")
    assert str(tmp_path / "schema") in refusal(json_of, *chat, "--json-schema", tmp_path / "schema")


def test_reasoning_leaves_room_for_an_answer_that_must_match(model):
    answer = model.chat("Hi", regex="yes|no", max_tokens=80)
    assert answer.reasoning
    assert answer.content in ("yes", "no")
    assert len(answer.token_ids) == 20 + len("</think>") + len(answer.text.split("</think>")[1])


def test_python_runs_the_server(model, folder):
    with nybble.Server({"tiny": folder}, port=0) as server:
        body = json.dumps({"prompt": "a", "max_tokens": 9}).encode()
        with urllib.request.urlopen(f"{server.url}/v1/completions", body) as response:
            answer = json.load(response)
    assert (answer["model"], answer["choices"][0]["text"]) == ("tiny", model.generate("a", max_tokens=9).text)
    with pytest.raises(urllib.error.URLError):
        urllib.request.urlopen(server.url)


def test_python_reranks():
    scores = nybble.LanguageModel("cross-encoder/ms-marco-MiniLM-L6-v2").rerank(
        "What do cats eat?", ["It rains.", "Cats eat fish."]
    )
    assert scores[1] > 0 > scores[0]
