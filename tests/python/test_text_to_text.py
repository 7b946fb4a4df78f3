"""Models with an encoder, and beam search, against transformers."""

import pytest
from command import json_of, output_of, refusal
from models import hub_folder
from servers import serving
from task_cases import MOST_ANSWER_TOKENS, PROMPTS, SEARCHES, TEXT_TO_TEXT, stored_json, with_search, write_case

import nybble


def answers_of(model, prompts=PROMPTS, **options):
    return [answer.token_ids for answer in model.generate(prompts, max_tokens=MOST_ANSWER_TOKENS, **options)]


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("name", TEXT_TO_TEXT)
def test_answers_are_those_of_transformers_alone_and_in_a_batch(tmp_path, name, search):
    model = nybble.LanguageModel(with_search(write_case(tmp_path, name), search))
    want = stored_json(f"{name}.answers")[search]
    assert answers_of(model) == want
    assert [answers_of(model, [prompt])[0] for prompt in PROMPTS] == want


def test_beams_are_an_option_too(tmp_path):
    model, want = with_search(write_case(tmp_path, "mt5"), "beams"), stored_json("mt5.answers")
    assert want["beams"] != want["greedy"]
    asked = ("generate", model, "-p", PROMPTS[1], "--max-tokens", MOST_ANSWER_TOKENS)
    assert json_of(*asked, "--beams", 1)["token_ids"] == want["greedy"][1]
    with_search(model, "greedy")
    assert json_of(*asked, "--beams", 3)["token_ids"] == want["beams"][1]


def test_an_answer_is_never_cached_for_another_text(tmp_path):
    model = nybble.LanguageModel(with_search(write_case(tmp_path, "t5"), "greedy"))
    texts = ["same-start-one", "same-start-two", "same-start-one"]
    answers = [model.generate(text, max_tokens=6, logprobs=0).logprobs for text in texts]
    assert answers[0] == answers[2] != answers[1]


def test_the_server_completes_and_streams(tmp_path):
    model = with_search(write_case(tmp_path, "flan_t5"), "greedy")
    body = {"prompt": PROMPTS[1], "max_tokens": MOST_ANSWER_TOKENS, "temperature": 0}
    want = nybble.LanguageModel(model).generate(PROMPTS[1], max_tokens=MOST_ANSWER_TOKENS).text
    with serving(model) as server:
        assert server.json("/v1/completions", body)["choices"][0]["text"] == want
        assert "".join(event["choices"][0]["text"] for event in server.events("/v1/completions", body)) == want


def test_a_text_past_the_encoders_limit_is_refused(tmp_path):
    message = refusal(output_of, "generate", write_case(tmp_path, "bart"), "-p", "x" * 65)
    assert "65" in message
    assert "64" in message


def test_flan_t5_translates():
    model = nybble.LanguageModel(hub_folder("google/flan-t5-small"), bits=8)
    assert model.generate("translate English to German: The house is wonderful.").text == "Das Haus ist schön."


@pytest.mark.torch
@pytest.mark.parametrize("repository", ["google/flan-t5-small", "google-t5/t5-small", "facebook/bart-large-cnn"])
def test_trained_models_summarise_as_in_transformers(data, repository):
    import transformers

    folder = hub_folder(repository)
    text = "summarize: " + " ".join((data / "text" / "alice29.txt").read_text()[250:1900].split())
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokens = oracle.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=70, num_beams=4)[0]
    want = tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    assert nybble.LanguageModel(folder).generate(text, max_tokens=70, beams=4).text == want
