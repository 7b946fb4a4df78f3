"""Guessing tokens never changes which ones come."""

import json

import pytest
from command import json_of
from family_cases import layout_of, write_text_model
from head_cases import with_head

import nybble

PROMPTS = ["the cat sat on the mat. " * 10, "abcabcabd" * 3]
SAMPLINGS = [
    {"temperature": 0},
    {"temperature": 0.3, "top_k": 5, "seed": 1},
    {"temperature": 0.8, "top_p": 0.9, "repetition_penalty": 1.2, "seed": 2},
]
# Between them: recurrent states, windows, experts and sinks.
FAMILIES = ["qwen3_5", "nemotron_h", "lfm2", "gemma4", "gpt_oss"]


@pytest.fixture(autouse=True)
def guess_at_any_cost(monkeypatch):
    monkeypatch.setenv("NYBBLE_GUESSING", "always")


def answers(model):
    """Alone, and then as a batch from the cached prefixes. The first crosses the end of a page."""
    options = [sampling | {"max_tokens": 30, "ignore_eos": True} for sampling in SAMPLINGS]
    alone = [model.generate(prompt, **each) for each in options for prompt in PROMPTS]
    return alone + [answer for each in options for answer in model.generate(PROMPTS, **each)]


def tokens_of(generations):
    return [generation.token_ids for generation in generations]


def drafted(generations):
    return sum(generation.drafted_tokens for generation in generations)


@pytest.mark.parametrize("family", FAMILIES)
def test_same_tokens_when_a_pattern_fixes_some(tmp_path, family):
    folder = write_text_model(tmp_path, family)
    options = {"regex": "(the cat sat [a-d]{2}){9}", "temperature": 1, "seed": 3}
    one_by_one = nybble.LanguageModel(folder, draft="off").generate(PROMPTS, logprobs=0, **options)
    in_runs = nybble.LanguageModel(folder, chunk=5).generate(PROMPTS, **options)
    assert tokens_of(in_runs) == tokens_of(one_by_one)
    assert [len(answer.text) for answer in in_runs] == [9 * 14] * 2


@pytest.mark.parametrize("options", [{}, {"bits": 4, "kv_bits": 8, "chunk": 5}])
@pytest.mark.parametrize("family", FAMILIES)
def test_same_tokens_with_any_draft(tmp_path, family, options):
    folder = write_text_model(tmp_path, family)
    plain, copied, modelled = (
        answers(nybble.LanguageModel(folder, draft=draft, **options)) for draft in ("off", "auto", str(folder))
    )
    assert tokens_of(copied) == tokens_of(plain)
    assert tokens_of(modelled) == tokens_of(plain)
    assert drafted(plain) == 0
    assert drafted(modelled) > 0


@pytest.mark.parametrize("options", [{}, {"bits": 4, "kv_bits": 8, "chunk": 5}, {"memory_limit": 1 << 30}])
@pytest.mark.parametrize("family", ["qwen3_5", "qwen3_5_moe", "glm4_moe_lite"])
def test_a_prediction_head_changes_no_token(tmp_path, family, options):
    bare = write_text_model(tmp_path / "bare", family)
    headed = write_text_model(tmp_path / "headed", family, layout=with_head(layout_of(family)))
    plain = tokens_of(answers(nybble.LanguageModel(bare, draft="off", **options)))
    for draft in ("off", "auto"):
        assert tokens_of(answers(nybble.LanguageModel(headed, draft=draft, **options))) == plain


@pytest.mark.parametrize("family", ["qwen3_5", "glm4_moe_lite"])
def test_a_prediction_head_guesses_what_the_text_does_not_show(tmp_path, family):
    """A bias leaves one token. Copying cannot guess its second, and a head can."""

    def guessed(model, **options):
        answer = nybble.LanguageModel(model, **options).generate("abc", logit_bias={65: 100}, max_tokens=3)
        return answer.drafted_tokens

    headed = write_text_model(tmp_path / "headed", family, layout=with_head(layout_of(family)))
    json_of("quantize", headed, "--bits", 8, "-o", tmp_path / "saved.nyb")
    assert guessed(headed) == guessed(tmp_path / "saved.nyb") == 1
    assert guessed(headed, memory="low") == guessed(write_text_model(tmp_path / "bare", family)) == 0


def test_a_prediction_head_that_cannot_be_built_is_left_out(tmp_path):
    layout = with_head(layout_of("qwen3_5"))
    del layout["shapes"]["mtp.layers.0.mlp.up_proj.weight"]
    models = write_text_model(tmp_path / "broken", "qwen3_5", layout=layout), write_text_model(tmp_path, "qwen3_5")
    broken, bare = (tokens_of(answers(nybble.LanguageModel(model))) for model in models)
    assert broken == bare


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_type": "dynamic", "factor": 8.0},
        {"rope_type": "longrope", "short_factor": [1] * 4, "long_factor": [9] * 4, "factor": 2.0}
        | {"original_max_position_embeddings": 40},
    ],
)
def test_no_guess_changes_angles_that_depend_on_the_length(tmp_path, rope):
    folder = write_text_model(
        tmp_path, "mixtral", max_position_embeddings=40, rope_parameters=rope | {"rope_theta": 100.0}
    )
    plain, guessed = (answers(nybble.LanguageModel(folder, draft=draft, context=400)) for draft in ("off", str(folder)))
    assert tokens_of(guessed) == tokens_of(plain)
    assert drafted(guessed) > 0


def test_a_draft_with_a_shorter_context_stops_helping(tmp_path):
    folder = write_text_model(tmp_path / "model", "lfm2")
    draft = write_text_model(tmp_path / "draft", "lfm2", max_position_embeddings=40)
    plain, guessed = (answers(nybble.LanguageModel(folder, draft=name)) for name in ("off", str(draft)))
    assert tokens_of(guessed) == tokens_of(plain)


def test_a_draft_with_other_tokens_is_refused(tmp_path):
    folder = write_text_model(tmp_path / "model", "lfm2")
    draft = write_text_model(tmp_path / "draft", "lfm2")
    tokenizer = json.loads((draft / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {token: 255 - number for token, number in vocabulary.items() if number < 256}
    (draft / "tokenizer.json").write_text(json.dumps(tokenizer))
    with pytest.raises(nybble.Error, match=r"--draft: .*draft: its tokens are not those of"):
        nybble.LanguageModel(folder, draft=draft)


def test_a_draft_counts_against_the_memory_limit(tmp_path):
    folder = write_text_model(tmp_path, "lfm2")
    limit = json_of("inspect", folder)["peak_bytes"]
    nybble.LanguageModel(folder, memory_limit=limit)
    with pytest.raises(nybble.Error, match=r"over the memory limit.*--draft auto"):
        nybble.LanguageModel(folder, memory_limit=limit, draft=str(folder))
