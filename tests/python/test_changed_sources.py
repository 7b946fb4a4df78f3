"""A model whose files are overwritten after its load answers as before, or says that they changed."""

import shutil

import numpy as np
import onnx
import pytest
from graphs import Graph, normal
from random_checkpoints import tiny, write_folder

import nybble

IDS = {"ids": np.arange(0, 4096, 64)}
BIAS = {"bias": np.ones(32, np.float32)}


def empty(path):
    path.write_bytes(b"")


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


def rename_and_empty(path):
    empty(path.rename(path.with_suffix(".old")))


def spoil(folder, change):
    for path in list(folder.iterdir()):
        change(path)


def lookup(folder, form):
    """Its table is a constant that is too large to be copied for its size alone, and its bias is optional."""
    graph = Graph()
    rows = graph.node("Gather", normal(np.random.default_rng(0), 4096, 32), graph.input(IDS["ids"], "ids"))
    graph.constant(np.zeros(32, np.float32), graph.input(BIAS["bias"], "bias"))
    path = folder / "model.onnx"
    onnx.save(graph.output(graph.node("Add", rows, "bias")).model(), path, save_as_external_data=form == "external")
    if form == "nyb":
        nybble.quantize(path, path, bits=8)
    return path


@pytest.mark.parametrize("change", [empty, zero, rename_and_empty])
@pytest.mark.parametrize("cache", ["auto", "read-only", "off"])
@pytest.mark.parametrize("form", ["onnx", "external", "nyb"])
def test_a_session(tmp_path, form, cache, change):
    path = lookup(tmp_path, form)
    wanted = nybble.InferenceSession(path, cache="off").run(None, IDS)
    session = nybble.InferenceSession(path, cache=cache)
    spoil(tmp_path, change)
    np.testing.assert_equal(session.run(None, IDS), wanted)
    with pytest.raises(nybble.Error, match="Load the model again"):
        session.run(None, IDS | BIAS)


def test_a_deleted_file_still_serves(tmp_path):
    session = nybble.InferenceSession(lookup(tmp_path, "onnx"))
    (tmp_path / "model.onnx").unlink()
    np.testing.assert_equal(session.run(None, IDS | BIAS)[0], session.run(None, IDS)[0] + 1)


@pytest.mark.parametrize("name", ["", "model.safetensors"])
def test_other_weights_are_never_mixed_in(tmp_path, name):
    session = nybble.InferenceSession(write_folder(tmp_path, tiny("bert", vocab_size=4096)) / name)
    zero(tmp_path / "model.safetensors")
    with pytest.raises(nybble.Error, match=r"model\.safetensors has changed"):
        session.run(None, {"input_ids": [[1, 2]], "token_type_ids": [[0, 1]]})


@pytest.mark.parametrize("cache", ["auto", "off"])
@pytest.mark.parametrize("form", ["folder", "gguf", "folder.nyb", "gguf.nyb"])
def test_a_language_model(data, tmp_path, form, cache):
    if form.startswith("gguf"):
        path = shutil.copyfile(data / "models/stories260K.gguf", tmp_path / "model.gguf")
    else:
        for file in (data / "models/stories260K").iterdir():
            shutil.copyfile(file, tmp_path / file.name)
        path = tmp_path
    if form.endswith("nyb"):
        nybble.quantize(path, path := tmp_path / "model.nyb", bits=8)
    used, unused = (nybble.LanguageModel(path, cache=cache) for _ in range(2))
    wanted = used.generate("Once upon", max_tokens=8).text
    spoil(tmp_path, empty)
    for model in (used, unused):
        assert model.generate("Once upon", max_tokens=8).text == wanted
        assert model.tokenizer.decode(model.tokenizer.encode("Once é")) == "Once é"
