"""What a model's own files say about generating and chatting."""

import json
import subprocess

import pytest
from byte_models import END, add_tokenizer, ids_of, llama_config, scripted_folder, scripted_gguf, write_files
from command import NYBBLE, json_of, nybble, output_of, refusal
from random_checkpoints import write_folder

# Left alone, this writes "abcabcab".
CYCLE = {">": "ay", "a": "bz", "b": "c", "c": "ax", "z": [END, "y"]}
A, B, C, X, Z, EOS = ids_of([*"abcxz", END])


def text_of(model, *options, prompt=">"):
    return json_of("generate", model, "-p", prompt, *options)["text"]


def with_settings(folder, settings):
    return write_files(scripted_folder(folder, CYCLE), {"generation_config.json": settings})


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({"suppress_tokens": [B, 10**6]}, "az"),
        ({"begin_suppress_tokens": [A]}, "y"),
        ({"begin_suppress_tokens": [B]}, "abcabcab"),
        ({"bad_words_ids": [[C, A], [EOS]]}, "abcx"),
        ({"sequence_bias": [[[C, A, Z], 20.0]]}, "abcaz"),
        ({"no_repeat_ngram_size": 2}, "abcaz"),
        ({"suppress_tokens": [B], "min_new_tokens": 3}, "azy"),
        ({"suppress_tokens": [B], "min_length": 3}, "az"),
        ({"suppress_tokens": [B], "min_length": 4}, "azy"),
        ({"forced_bos_token_id": C, "begin_suppress_tokens": [A]}, "cx"),
        ({"forced_eos_token_id": EOS}, "abcabca"),
        ({"exponential_decay_length_penalty": [2, 4.0]}, "abca"),
        ({"stop_strings": "ca"}, "ab"),
        ({"max_new_tokens": 2, "max_length": 2}, "abcabcab"),
        (
            {"num_beams": 1, "length_penalty": 2.0, "use_cache": False, "guidance_scale": 1, "max_time": None},
            "abcabcab",
        ),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else value,
)
def test_token_rules(tmp_path, settings, wanted):
    assert text_of(with_settings(tmp_path, settings), "-n", 8) == wanted


def test_the_models_own_limits(tmp_path):
    result = nybble("generate", with_settings(tmp_path, {"max_new_tokens": 4, "max_length": 3}), "-p", ">")
    assert result.stdout == "abca"
    assert "model's own limit" in result.stderr
    model = with_settings(tmp_path, {"max_length": 4})
    assert text_of(model, prompt="->") == "ab"
    assert "Give -n" in refusal(text_of, model, prompt="--->")
    assert text_of(model, "-n", 2, prompt="--->") == "ab"


def test_old_keys_in_config_json_count_only_without_the_newer_file(tmp_path):
    model = scripted_folder(tmp_path, CYCLE)
    config = json.loads((model / "config.json").read_text())
    write_files(model, {"config.json": config | {"no_repeat_ngram_size": 2, "max_length": 20, "num_beams": 1}})
    assert text_of(model, prompt="-" * 20 + ">") == "abcaz"
    assert text_of(write_files(model, {"generation_config.json": {}}), "-n", 6) == "abcabc"


@pytest.mark.parametrize("settings", [{"penalty_alpha": 0.6}, {"top_h": 0.4, "do_sample": True}])
def test_another_way_to_choose_tokens_is_refused_until_the_caller_chooses(tmp_path, settings):
    model = with_settings(tmp_path, settings)
    assert f"'{next(iter(settings))}' is not supported" in refusal(text_of, model)
    assert text_of(model, "-n", 2, "--temperature", 0) == "ab"


@pytest.mark.parametrize("settings", [{"guidance_scale": 2}, {"watermarking_config": {}}, {"new_rule": 1}])
def test_other_rules_are_refused_also_once_saved(tmp_path, settings):
    model, saved = with_settings(tmp_path / "source", settings), tmp_path / "m.nyb"
    output_of("quantize", model, "--bits", 8, "-o", saved)
    for refused in (model, saved):
        assert f"'{next(iter(settings))}' is not supported" in refusal(text_of, refused, "--temperature", 0)


def test_rules_that_leave_no_token(tmp_path):
    assert "forbid every token" in refusal(
        text_of, with_settings(tmp_path, {"forced_bos_token_id": A, "suppress_tokens": [A]})
    )


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ({"general.sampling.penalty_repeat": 5.0}, "abcx"),
        ({"general.sampling.penalty_repeat": 5.0, "general.sampling.penalty_last_n": 3}, "abcx"),
        ({"general.sampling.penalty_repeat": 5.0, "general.sampling.penalty_last_n": 2}, "abcabcab"),
        ({"general.sampling.penalty_repeat": 5.0, "general.sampling.penalty_last_n": 0}, "abcabcab"),
        ({"general.sampling.temp": 50.0, "general.sampling.top_k": 1, "general.sampling.mirostat": 0}, "abcabcab"),
        ({"tokenizer.ggml.suppress_tokens": [B]}, "az"),
        ({"tokenizer.ggml.fim_pad_token_id": C}, "ab"),
    ],
)
def test_gguf_keys(tmp_path, keys, wanted):
    assert text_of(scripted_gguf(tmp_path / "m.gguf", CYCLE, keys), "-n", 8) == wanted


def test_gguf_sampling_keys_are_defaults_for_the_options(tmp_path):
    plain = scripted_gguf(tmp_path / "plain.gguf", CYCLE)
    model = scripted_gguf(tmp_path / "m.gguf", CYCLE, {"general.sampling.temp": 8.0, "general.sampling.top_p": 0.5})
    options = ("-n", 20, "--seed", 1, "--ignore-eos")
    assert text_of(model, *options) == text_of(plain, *options, "--temperature", 8, "--top-p", 0.5)
    assert text_of(model, *options) != text_of(model, *options, "--temperature", 0) == text_of(plain, *options)
    assert "mirostat" in refusal(
        text_of, scripted_gguf(tmp_path / "other.gguf", CYCLE, {"general.sampling.mirostat": 2})
    )


@pytest.mark.parametrize("end", ["</s>", "<|file_sep|>"])
def test_gguf_end_tokens_by_spelling(tmp_path, end):
    script = {">": "a", "a": [end], end: "b"}
    assert text_of(scripted_gguf(tmp_path / "special.gguf", script)) == "a"
    assert text_of(scripted_gguf(tmp_path / "plain.gguf", script, plain=[end])) == f"a{end}b"


TEMPLATE = (
    "{% if tools %}{{ tools[0].name }}<|quote|>{% endif %}{% for m in messages %}<|turn|>{{ m.content }}{% endfor %}>"
)
ANSWER = ["[THINK]", "a", "<|turn|>", "</s>", "[TOOL_CALLS]", "f", "[ARGS]", "<|quote|>", "x"]


def writing(tokens):
    return {before: [after] for before, after in zip([">", *tokens], tokens, strict=False)}


def test_chat_keeps_the_markers_of_tools_and_reasoning_and_no_other_special_token(tmp_path):
    model = scripted_folder(tmp_path, writing(ANSWER), TEMPLATE)
    lines = subprocess.run(
        [NYBBLE, "chat", model, "--json"], input="1\n2\n", capture_output=True, text=True, check=True
    )
    first, second = json.loads(lines.stdout)["answers"]
    assert first["text"] == second["text"] == "[THINK]a[TOOL_CALLS]f[ARGS]<|quote|>x"
    # The answer's 7 tokens and the new message's 1, each in a turn.
    assert second["prompt_tokens"] - first["prompt_tokens"] == 10
    assert text_of(model) == "afx"


def test_tools_that_the_template_drops_are_refused_unless_the_model_calls_one(tmp_path):
    write_files(tmp_path, {"tools": [{"name": "f"}], "none": [], "messages": [{"role": "user", "content": "1"}]})

    def chat(answer, template, tools="tools"):
        model = scripted_folder(tmp_path / "model", writing(answer), template)
        return output_of("chat", model, "-p", "1", "--tools", tmp_path / tools)

    assert chat("ok", TEMPLATE) == chat("ok", "{{ '>' }}", "none") == "ok\n"
    assert "drops the tools" in refusal(chat, "ok", "{{ '>' }}")
    assert chat(["[TOOL_CALLS]", "f"], "{{ '>' }}") == "[TOOL_CALLS]f\n"
    rendering = ("tokenize", tmp_path / "model", "--messages", tmp_path / "messages", "--tools", tmp_path / "tools")
    assert output_of(*rendering) == ">"
    assert "drops the tools" in nybble(*rendering).stderr


@pytest.mark.torch
def test_rules_give_the_tokens_that_transformers_gives(tmp_path):
    import torch
    import transformers

    write_folder(tmp_path, llama_config())
    model, prompt = add_tokenizer(tmp_path), "abab"
    oracle = transformers.AutoModelForCausalLM.from_pretrained(model)

    def tokens_for(settings):
        settings = {"eos_token_id": EOS, "max_length": 40} | settings
        write_files(model, {"generation_config.json": settings})
        config = transformers.GenerationConfig.from_pretrained(model)
        wanted = oracle.generate(torch.tensor([ids_of(prompt)]), generation_config=config)[0, len(prompt) :].tolist()
        assert json_of("generate", model, "-p", prompt)["token_ids"] == [token for token in wanted if token != EOS], (
            settings
        )
        return wanted

    usual = tokens_for({})
    repeating = {"sequence_bias": [[[A], 9.0], [[B], 9.0]]}
    for settings in [
        {"suppress_tokens": usual[2:6]},
        {"begin_suppress_tokens": usual[:1]},
        {"bad_words_ids": [usual[3:6], [B, usual[0]]]},
        {"sequence_bias": [[usual[2:4], -5.0], [[X], 1.5]], "repetition_penalty": 1.5},
        *({"no_repeat_ngram_size": size} | repeating for size in (1, 2, 3)),
        {"sequence_bias": [[[EOS], 50.0]], "min_length": 9},
        {"sequence_bias": [[[EOS], 50.0]], "min_length": 30, "min_new_tokens": 3},
        {"forced_eos_token_id": X, "max_new_tokens": 7},
        {"exponential_decay_length_penalty": [4, 1.5]},
        {"do_sample": True, "typical_p": 1e-6, "temperature": 0.7},
        {"do_sample": True, "typical_p": 1e-6, "top_k": 20, "top_p": 0.8},
    ]:
        assert tokens_for(settings) != usual, settings
