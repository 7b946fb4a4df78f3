"""An argument of the wrong kind is named, and no signature of the native module shows."""

from types import SimpleNamespace

import numpy as np
import pytest
from samples import WIDTH, two_outputs

import nybble
from nybble import ops

X = np.ones((2, WIDTH), np.float32)


@pytest.fixture(scope="module")
def given(data):
    return SimpleNamespace(
        model=nybble.LanguageModel(data / "models/stories260K.gguf"),
        session=nybble.InferenceSession(two_outputs().model().SerializeToString()),
        matrix=ops.QuantizedMatrix.from_floats(X),
    )


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("text", lambda g: g.model.tokenizer.encode(b"a")),
        ("text", lambda g: g.model.tokenizer.encode("\udc80")),
        ("add_special", lambda g: g.model.tokenizer.encode("a", None)),
        ("token_ids", lambda g: g.model.tokenizer.decode([1.5])),
        ("spell_special", lambda g: g.model.tokenizer.decode([1], "yes")),
        ("messages", lambda g: g.model.tokenizer.render(None)),
        ("content", lambda g: g.model.chat("\udc80")),
        ("prompt", lambda g: g.model.generate(None)),
        ("prompt", lambda g: g.model.generate(b"Once")),
        ("stop", lambda g: g.model.generate("a", stop=[1])),
        (r"texts\[1\]", lambda g: g.model.embed(["a", None])),
        ("texts", lambda g: g.model.embed(5)),
        ("logit_rows", lambda g: g.model.sequence().advance([1], "1")),
        ("length", lambda g: g.model.sequence().truncate(2**70)),
        ("input_feed", lambda g: g.session.run(None, [X])),
        ("input_feed", lambda g: g.session.run(None, {0: X})),
        ("output_names", lambda g: g.session.run(5, {"x": X})),
        ("run_options", lambda g: g.session.run(None, {"x": X}, "fast")),
        ("outputs", lambda g: g.session.run_into({1: X}, {"x": X})),
        ("input_shapes", lambda g: g.session.peak_bytes({"x": [1.0, 2]})),
        ("files", lambda _: nybble.InferenceSession(b"", files={"a": 5})),
        ("sess_options", lambda _: nybble.InferenceSession(b"", ["CPUExecutionProvider"])),
        ("output", lambda _: nybble.quantize("m.onnx", None, bits=4)),
        ("progress", lambda _: nybble.quantize("m.onnx", "m.nyb", bits=4, progress=True)),
        ("weights", lambda _: ops.linear(X, X)),
        ("groups", lambda g: ops.conv2d(X, g.matrix, groups=1.0)),
        ("stride", lambda g: ops.conv2d(X, g.matrix, stride="2")),
        ("epsilon", lambda _: ops.layer_norm(X, epsilon="small")),
        ("axis", lambda _: ops.rms_norm_backward(X, X, None, X[:, 0], axis=None)),
    ],
)
def test_the_argument_is_named(given, name, call):
    with pytest.raises((TypeError, ValueError), match=name) as raised:
        call(given)
    assert "incompatible function arguments" not in str(raised.value)
