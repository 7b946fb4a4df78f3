"""LanguageModel and Tokenizer, against the command."""

import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from command import json_of, run
from test_embedding import LINES, embed, encoder

import nybble

PROMPT = "Once upon a time"
TEMPLATE = """{% for m in messages %}{{ m.role }}{{ m.name or '' }}:
{%- if m.content is string %}{{ m.content }}{% else %}{{ m.content | tojson }}{% endif %} {% endfor %}
{{- tools[0].name if tools }}{{ mood }}"""


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    copy = tmp_path_factory.mktemp("stories")
    for file in (data / "models/stories260K").iterdir():
        shutil.copyfile(file, copy / file.name)
    (copy / "chat_template.jinja").write_text(TEMPLATE)
    return copy


@pytest.fixture(scope="module")
def model(folder):
    return nybble.LanguageModel(folder)


def test_generation_is_that_of_the_command(folder, model):
    want = json_of("generate", folder, "-p", PROMPT, "-n", 30, "--temperature", 0.9, "--top-k", 20, "--seed", 5)
    options = {"max_tokens": 30, "temperature": 0.9, "top_k": 20, "seed": 5}
    for prompt in (PROMPT, np.array(model.tokenizer.encode(PROMPT))):
        got = model.generate(prompt, **options)
        assert (str(got), got.token_ids, got.finish_reason) == (want["text"], want["token_ids"], "length")
    pieces = list(model.generate(PROMPT, stream=True, **options))
    assert "".join(piece.text for piece in pieces) == want["text"]
    assert [token for piece in pieces for token in piece.token_ids] == want["token_ids"]
    assert [piece.finish_reason for piece in pieces] == [None] * (len(pieces) - 1) + ["length"]


def test_stop_takes_one_string_or_many(model):
    whole = model.generate(PROMPT, max_tokens=40).text
    for stop in ("girl", ["absent", "girl"]):
        got = model.generate(PROMPT, max_tokens=40, stop=stop)
        assert (got.text, got.finish_reason) == (whole[: whole.index("girl")], "stop")


def test_a_chat_takes_text_parts_and_no_content(model):
    parts = [{"type": "text", "text": "Hi"}, {"type": "text", "text": " you"}]
    given = [{"role": "assistant", "content": None}, {"role": "user", "content": parts}]
    plain = [{"role": "assistant", "content": ""}, {"role": "user", "content": "Hi you"}]
    assert model.tokenizer.render(given) == model.tokenizer.render(plain)
    with pytest.raises(nybble.Error, match="input_audio"):
        model.chat([{"role": "user", "content": [{"type": "input_audio"}]}])


def test_a_chat_reaches_the_template_whole(model):
    messages = [{"role": "user", "content": [{"text": "é"}]}, {"role": "tool", "name": "X", "content": "b"}]
    extras = {"tools": [{"name": "clock"}], "template_vars": {"mood": "!"}}
    rendered = model.tokenizer.render(messages, **extras)
    assert rendered.text == f"user:{json.dumps([{'text': 'é'}], ensure_ascii=False)} toolX:b clock!"
    want = model.generate(rendered.token_ids, max_tokens=9)
    assert model.chat(messages, max_tokens=9, **extras).token_ids == want.token_ids
    assert (
        "".join(map(str, model.chat(messages, stream=True, max_tokens=9, **extras)))
        == model.chat(messages, max_tokens=9, **extras).text
    )
    assert model.chat("Hi", max_tokens=5).text == model.chat([{"role": "user", "content": "Hi"}], max_tokens=5).text


def test_a_stream_may_be_dropped_and_reports_errors(model):
    want = model.generate(PROMPT, max_tokens=5).text
    streams = [model.generate(PROMPT, stream=True, ignore_eos=True) for _ in range(3)]
    assert len({next(stream).text for stream in streams}) == 1
    streams[0].close()
    del streams
    assert model.generate(PROMPT, max_tokens=5).text == want
    with pytest.raises(nybble.Error, match="context"):
        next(model.generate("a " * 2 * model.context, stream=True))
    with pytest.raises(TypeError, match="max_token'"):
        model.generate(PROMPT, max_token=1)
    with pytest.raises(TypeError, match="not a message"):
        model.chat([{"role": "user", "content": "Hi"}, "there"])
    with pytest.raises(nybble.Error, match="vocabulary"):
        model.generate([-1])


def test_logits_are_those_of_run_however_they_are_split(folder, model):
    ids = model.tokenizer.encode("Tom and Lily went to the park.")
    assert model.tokenizer.decode(ids) == "Tom and Lily went to the park."
    want = run(folder, {"input_ids": np.array([ids])})["logits"][0]
    np.testing.assert_array_equal(model.logits(ids), want)
    sequence = model.sequence()
    sequence.advance(ids[:5], logit_rows=0)
    fork = sequence.fork()
    sequence.truncate(2)
    assert (sequence.token_ids, fork.token_ids) == (ids[:2], ids[:5])
    np.testing.assert_array_equal(fork.advance(ids[5:]), want[-1:])


def test_threads_share_a_model(model):
    def story(seed):
        return model.generate(PROMPT, max_tokens=40, temperature=1, seed=seed).text

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(story, range(12))) == [story(seed) for seed in range(12)]


def test_a_list_is_a_batch(model):
    options = {"max_tokens": 25, "temperature": 1, "seed": 3, "stop": "."}
    prompts = [PROMPT, "", model.tokenizer.encode("Tom and"), np.array([1, 403])] * 10
    assert [one.token_ids for one in model.generate(prompts, **options)] == [
        model.generate(prompt, **options).token_ids for prompt in prompts
    ]
    chats = ["Hi", [{"role": "user", "content": "Lily"}]]
    assert [one.text for one in model.chat(chats, **options)] == [model.chat(chat, **options).text for chat in chats]
    with pytest.raises(nybble.Error, match=r"item 1 of the batch.*context"):
        model.generate(["a", "a " * 2 * model.context])
    with pytest.raises(TypeError, match="cannot be streamed"):
        model.generate(["a", "b"], stream=True)


def test_streams_may_be_read_in_turn(model):
    want = [model.generate(prompt, max_tokens=30, ignore_eos=True).text for prompt in ("Tom", "Lily")]
    streams = [model.generate(prompt, stream=True, max_tokens=30, ignore_eos=True) for prompt in ("Tom", "Lily")]
    texts = ["", ""]
    for pieces in zip(*streams, strict=True):
        texts = [text + piece.text for text, piece in zip(texts, pieces, strict=True)]
    assert texts == want


def test_a_model_from_bytes_pickles_with_its_tokenizer(data):
    path = data / "models/stories260K.gguf"
    model = pickle.loads(pickle.dumps(nybble.LanguageModel(path.read_bytes(), bits=8)))
    assert (
        model.generate(PROMPT, max_tokens=9).text
        == json_of("generate", path, "--bits", 8, "-p", PROMPT, "-n", 9)["text"]
    )
    for tokenizer in (model.tokenizer, nybble.Tokenizer(path)):
        copy = pickle.loads(pickle.dumps(tokenizer))
        assert (copy.encode(PROMPT), len(copy)) == (json_of("tokenize", path, "-p", PROMPT)["ids"], 512)


def test_embeddings_are_those_of_the_command(tmp_path, caplog):
    model = nybble.LanguageModel(encoder(tmp_path))
    np.testing.assert_array_equal(model.embed(LINES), embed(tmp_path, tmp_path, LINES))
    assert "1 of 7 texts were cut" in caplog.text
    want = embed(tmp_path, tmp_path, LINES[:1], "--pooling", "max", "--normalize")[0]
    np.testing.assert_array_equal(model.embed(LINES[0], pooling="max", normalize=True), want)
    assert model.embed([]).shape == (0, len(want))
    with pytest.raises(nybble.Error, match="generate"):
        model.generate("a")


def test_more_texts_than_a_device_has_room_for_wait_their_turn(data, monkeypatch):
    path, prompts = data / "models/stories260K.gguf", [f"Once upon a time {index}" for index in range(8)]
    monkeypatch.setenv("NYBBLE_GPU_LIMITS", "memory=1500000")
    texts = [
        [
            answer.text
            for answer in nybble.LanguageModel(path, backend=backend).generate(prompts, max_tokens=20, temperature=0)
        ]
        for backend in ("opencl", "cpu")
    ]
    assert texts[0] == texts[1]
