"""The C functions for pictures, labels, speech and the server give what Python's classes do."""

import ctypes
import json
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_double, c_float, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
import task_cases
import vision_cases
from command import NYBBLE
from models import hub_folder
from servers import Client
from speech import SENTENCES, WHISPER, spoken
from test_text_tasks import classifier

import nybble

NV12 = 5
CANCELLED_BY_CALLBACK = 1


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


FILE = {"path": c_char_p, "bytes": c_char_p, "size": c_size_t}
Tensor = structure(name=c_char_p, dtype=c_int32, rank=c_size_t, shape=POINTER(c_int64), data=POINTER(c_float))
Image = structure(
    **FILE, format=c_int32, colors=c_int32, width=c_int64, height=c_int64, planes=c_void_p * 3, strides=c_int64 * 3
)
Audio = structure(**FILE, samples=c_void_p, count=c_size_t, rate=c_int64, channels=c_int64)
Label = structure(label=c_char_p, score=c_float, index=c_int64, text=c_char_p, start=c_int64, end=c_int64)
Segment = structure(start=c_double, end=c_double, text=c_char_p)

library = ctypes.CDLL(str(Path(NYBBLE).with_name("libnybble.so")))


def call(name, result, *arguments):
    function = getattr(library, f"nybble_{name}")
    function.restype = result
    return function(*(c_size_t(value) if isinstance(value, int) else value for value in arguments))


@contextmanager
def made(kind, name, *arguments):
    handle = c_void_p()
    if call(name, c_int32, *arguments, byref(handle)) != 0:
        raise nybble.Error(call("last_error", c_char_p).decode())
    try:
        yield handle
    finally:
        call(f"{kind}_free", None, handle)


@contextmanager
def options(**values):
    with made("options", "options_create") as handle:
        for key, value in values.items():
            assert call("options_set", c_int32, handle, key.encode(), str(value).encode()) == 0
        yield handle


def loaded(path):
    return made("model", "model_load", str(path).encode(), None)


def floats(name, *arguments):
    with made("tensors", name, *arguments) as results:
        tensor = call("tensors_at", POINTER(Tensor), results, 0).contents
        return np.ctypeslib.as_array(tensor.data, tensor.shape[: tensor.rank]).copy()


def labels(name, *arguments, item):
    with made("labels", name, *arguments) as results:
        found = []
        while label := call("labels_at", POINTER(Label), results, item, len(found)):
            found.append((label.contents.label.decode(), label.contents.score, label.contents.start))
        return found


def as_tuples(python_labels):
    return [(label.label, label.score, -1 if label.start is None else label.start) for label in python_labels]


def test_pictures(tmp_path):
    folder, file = task_cases.write_case(tmp_path / "model", "vit"), tmp_path / "one.png"
    vision_cases.picture("one", 40, 30).save(file)
    yuv = np.asarray(vision_cases.picture("yuv", 50, 45).convert("L"))
    frame = Image(format=NV12, width=40, height=30, planes=(yuv.ctypes.data,), strides=(50,))
    images = (Image * 3)(Image(bytes(file)), Image(None, file.read_bytes(), file.stat().st_size), frame)
    twin, same = nybble.VisionModel(folder), [file, file, nybble.Frame(yuv[:, :40], "nv12")]
    with loaded(folder) as model, options(top=2) as two:
        np.testing.assert_array_equal(floats("embed_images", model, images, 3, None), twin.embed(same))
        assert labels("classify_images", model, images, 3, two, item=2) == as_tuples(twin.classify(same[2], top=2))
        want = nybble.InferenceSession(folder).prepare(same[2]).array
        np.testing.assert_array_equal(floats("prepare_image", model, None, byref(frame), None), want)
        with pytest.raises(nybble.Error, match="pixels"):
            floats("embed_images", model, byref(Image()), 1, None)


def test_entities(tmp_path):
    folder = classifier(tmp_path, "Token", ["O", "B-X", "I-X"])
    with loaded(folder) as model:
        found = labels("classify", model, (c_char_p * 2)(b"one", b"two and three, four"), 2, None, item=1)
    assert found == as_tuples(nybble.LanguageModel(folder).classify("two and three, four")) != []


def test_a_chat_about_a_picture_and_a_server(tmp_path):
    folder, file = vision_cases.write_case(tmp_path / "model", "smolvlm"), tmp_path / "one.png"
    vision_cases.picture("one", 40, 30).save(file)
    want = nybble.LanguageModel(folder).chat("What?", images=file, max_tokens=5, temperature=0)
    messages = json.dumps(
        [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "What?"}]}]
    ).encode()
    with (
        loaded(folder) as model,
        options(max_tokens=5, temperature=0) as greedy,
        made("generation", "chat_images", model, messages, byref(Image(bytes(file))), 1, greedy, None, None) as answer,
    ):
        assert call("generation_text", c_char_p, answer).decode() == want.text
    with (
        options(port=0) as any_port,
        made("server", "server_start", (c_char_p * 1)(bytes(folder)), 1, any_port) as server,
    ):
        assert Client(call("server_port", c_int32, server)).ask("/health").status == 200
        assert call("server_drain", c_int32, server) == 0


def test_speech_and_reranking():
    samples, heard = spoken(SENTENCES[0]), []
    audio = Audio(samples=samples.ctypes.data, count=len(samples))
    callback = ctypes.CFUNCTYPE(c_int32, c_void_p, POINTER(Segment))
    keep = callback(lambda _, segment: heard.append(segment.contents.text.decode()) or 0)
    want = nybble.SpeechModel(hub_folder(WHISPER)).transcribe(samples)
    with loaded(hub_folder(WHISPER)) as model:
        with made("transcript", "transcribe", model, byref(audio), None, keep, None) as transcript:
            assert call("transcript_text", c_char_p, transcript).decode() == "".join(heard) == want.text
            assert call("transcript_srt", c_char_p, transcript).decode() == want.srt
        stop = callback(lambda *_: CANCELLED_BY_CALLBACK)
        with (
            pytest.raises(nybble.Error, match=r"cancel|stop"),
            made("transcript", "transcribe", model, byref(audio), None, stop, None),
        ):
            pass

    reranker = "cross-encoder/ms-marco-MiniLM-L6-v2"
    with loaded(hub_folder(reranker)) as model:
        scores = floats("rerank", model, b"Where?", (c_char_p * 2)(b"In Berlin.", b"Yes."), 2)
    np.testing.assert_array_equal(scores, nybble.LanguageModel(reranker).rerank("Where?", ["In Berlin.", "Yes."]))
