"""Chats about pictures, against transformers' processors and models."""

import base64
import io
import json

import numpy as np
import pytest
from command import json_of, output_of, refusal
from compare import FP32_TOLERANCE, on_every_gpu, relative_error
from models import hub_folder
from PIL import Image
from servers import CHAT, serving
from vision_cases import (
    ANSWER_TOKENS,
    CASES,
    LIKELIEST,
    archive,
    conversation,
    picture,
    transformers_answer,
    write_case,
    write_converted,
)

import nybble

GREEDY = {"max_tokens": ANSWER_TOKENS, "temperature": 0}


def data_url(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def url_part(image):
    return {"type": "image_url", "image_url": {"url": data_url(image)}}


def answer_of(model, messages=None, **options):
    return model.chat(messages or conversation(url_part), logprobs=LIKELIEST, **GREEDY, **options)


def check_answer(answer, want):
    assert answer.prompt_tokens == want["prompt_tokens"]
    logprobs = np.array([list(token.likeliest.values()) for token in answer.logprobs])
    assert relative_error(logprobs, want["logprobs"]) <= FP32_TOLERANCE


def stored_answer(name):
    return json.loads(archive()[f"{name}.answer"].tobytes())


@pytest.mark.parametrize("name", CASES)
def test_folder_gives_the_stored_answer_of_transformers(tmp_path, name):
    check_answer(answer_of(nybble.LanguageModel(write_case(tmp_path, name))), stored_answer(name))


@pytest.mark.parametrize("name", CASES)
def test_gguf_with_its_projector_gives_it_too(tmp_path, name):
    # Qwen's projector does not say how small a picture may be.
    options = {"image_tokens": 32} if name.startswith("qwen") else {}
    check_answer(answer_of(nybble.LanguageModel(write_converted(tmp_path, name)), **options), stored_answer(name))


@pytest.mark.torch
@pytest.mark.parametrize("name", CASES)
def test_folder_gives_the_answer_of_transformers(tmp_path, name):
    check_answer(answer_of(nybble.LanguageModel(write_case(tmp_path, name))), transformers_answer(tmp_path, name))


@pytest.mark.torch
def test_trained_smolvlm_says_what_it_does_in_transformers(data):
    import torch
    import transformers

    folder, image = (
        hub_folder("HuggingFaceTB/SmolVLM-256M-Instruct"),
        Image.open(data / "photos/cat.jpg").crop((0, 60, 400, 150)),
    )
    processor = transformers.AutoProcessor.from_pretrained(folder, backend="pil")
    messages = [
        {"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": "Describe it."}]}
    ]
    inputs = processor.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )
    oracle = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    want = oracle.generate(**inputs, max_new_tokens=12, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    answer = nybble.LanguageModel(folder).chat("Describe it.", images=image, max_tokens=12)
    assert answer.prompt_tokens == inputs["input_ids"].shape[1]
    assert answer.text == processor.decode(want, skip_special_tokens=True)


@on_every_gpu
@pytest.mark.parametrize(
    "name", [name if name == "qwen3_vl" else pytest.param(name, marks=pytest.mark.slow) for name in CASES]
)
def test_wholly_on_a_gpu(tmp_path, name, backend):
    model = nybble.LanguageModel(write_case(tmp_path, name), backend=backend, no_fallback=True)
    check_answer(answer_of(model), stored_answer(name))


@pytest.mark.parametrize("name", CASES)
def test_same_bits_at_any_chunk_and_after_a_cached_start(tmp_path, name):
    want = answer_of(nybble.LanguageModel(write_case(tmp_path, name), threads=1))
    model = nybble.LanguageModel(tmp_path, chunk=7, threads=3)
    first_turn = answer_of(model, conversation(url_part)[:1])
    answer = answer_of(model)
    assert answer.logprobs == want.logprobs
    assert answer.cached_tokens > first_turn.prompt_tokens * 0.6


@pytest.mark.parametrize("name", ["qwen3_vl", "gemma4_large"])
def test_another_picture_of_the_same_size_is_not_taken_from_the_cache(tmp_path, name):
    model = nybble.LanguageModel(write_case(tmp_path, name))
    one, other = picture("one", 40, 40), picture("other", 40, 40)
    first = answer_of(model, "What?", images=one)
    second = answer_of(model, "What?", images=other)
    assert second.cached_tokens < 10
    assert (
        second.logprobs == answer_of(nybble.LanguageModel(tmp_path), "What?", images=other).logprobs != first.logprobs
    )
    assert answer_of(model, "What?", images=np.asarray(one)).cached_tokens == first.prompt_tokens - 1


@pytest.mark.parametrize("write", [write_case, write_converted])
@pytest.mark.parametrize("name", ["qwen3_vl", "gemma4_small", "smolvlm"])
def test_quantised_and_saved_with_its_tower(tmp_path, name, write):
    (tmp_path / "source").mkdir()
    source = write(tmp_path / "source", name)
    want = answer_of(nybble.LanguageModel(source, bits=4, uniform=True), image_tokens=64)
    output_of("quantize", source, "--bits", 4, "--uniform", "-o", tmp_path / "m.nyb")
    assert answer_of(nybble.LanguageModel(tmp_path / "m.nyb"), image_tokens=64).logprobs == want.logprobs


def test_a_size_covers_the_tower_at_eight_bits(tmp_path):
    source, saved = write_case(tmp_path / "source", "qwen3_vl"), tmp_path / "m.nyb"
    (tmp_path / "text.txt").write_text("Some words to calibrate on. " * 9)
    report = json_of("quantize", source, "--size", "200k", "--calibrate", tmp_path / "text.txt", "-o", saved)
    described = json_of("inspect", saved)
    assert 180_000 < report["weight_bytes"] == described["weight_bytes"] <= 200_000
    assert {
        step["weights"][:2] for step in described["steps"] if "visual.blocks" in step["name"] and step.get("weights")
    } == {"q8"}
    assert len(answer_of(nybble.LanguageModel(saved)).token_ids) == ANSWER_TOKENS


def test_the_command_and_the_three_apis_agree(tmp_path):
    model, image = write_case(tmp_path / "model", "qwen3_vl"), picture("one", 40, 30)
    image.save(tmp_path / "one.webp", lossless=True)
    want = nybble.LanguageModel(model).chat("What?", images=[image], **GREEDY)
    asked = ("-p", "What?", "--max-tokens", ANSWER_TOKENS, "--temperature", 0)
    assert json_of("chat", model, "-i", tmp_path / "one.webp", *asked)["token_ids"] == want.token_ids

    url = data_url(image)
    source = {"type": "base64", "media_type": "image/png", "data": url.split(",")[1]}

    def user(part, kind="text"):
        return [{"role": "user", "content": [part, {"type": kind, "text": "What?"}]}]

    with serving(model) as server:
        chat = server.json(CHAT, {"messages": user(url_part(image))} | GREEDY)
        assert chat["choices"][0]["message"]["content"] == want.content
        message = server.json("/v1/messages", {"messages": user({"type": "image", "source": source})} | GREEDY)
        assert message["content"][0]["text"] == want.content
        assert message["usage"]["cache_read_input_tokens"] == want.prompt_tokens - 1
        parts = user({"type": "input_image", "image_url": url}, "input_text")
        response = server.json("/v1/responses", {"input": parts, "max_output_tokens": ANSWER_TOKENS, "temperature": 0})
        assert response["output"][0]["content"][0]["text"] == want.content

        for bad, cause in [
            (f"{server.url}/health", "fetches nothing"),
            (str(tmp_path / "one.webp"), "fetches nothing"),
            (url[:-400], "truncated"),
            ("data:image/png;base64,", "empty"),
            ("data:image/png;base64,@@@", "not base64"),
        ]:
            error = server.json(CHAT, {"messages": user({"type": "image_url", "image_url": {"url": bad}})}, 400)[
                "error"
            ]
            assert "image 1" in error["message"]
            assert cause in error["message"]


def test_a_users_text_is_never_a_placeholder(tmp_path):
    model, image = nybble.LanguageModel(write_case(tmp_path, "qwen3_vl")), picture("one", 40, 30)
    plain, spelled = (model.chat(text, images=image, max_tokens=1) for text in ("", "<|image_pad|>"))
    assert spelled.prompt_tokens == plain.prompt_tokens + len("<|image_pad|>")


def test_without_its_projector_a_gguf_reads_only_text(tmp_path):
    model = write_converted(tmp_path, "smolvlm")
    (tmp_path / "mmproj-model-f32.gguf").unlink()
    picture("one", 40, 30).save(tmp_path / "one.png")
    assert json_of("chat", model, "-p", "Hello", "--max-tokens", 1)["prompt_tokens"] > 5
    assert "mmproj" in refusal(output_of, "chat", model, "-p", "What?", "-i", tmp_path / "one.png")
