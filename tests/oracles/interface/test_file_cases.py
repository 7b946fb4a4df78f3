"""Damaged and unusual files."""

import json
import struct
import zipfile

import numpy as np
import onnx
import pytest
from command import inspect, load_outputs, nybble, output_of, refusal, run
from graphs import Graph, normal, single
from PIL import Image

X = np.arange(12, dtype="f").reshape(3, 4)
CONFIG = json.dumps({"model_type": "resnet"})


def linear():
    return single("MatMul", X, 2 * np.eye(4, 300, dtype="f")).model()


def safetensors(header_size=None):
    header = json.dumps({"w": {"dtype": "F32", "shape": [100], "data_offsets": [0, 400]}}).encode()
    return struct.pack("<Q", header_size or len(header)) + header + bytes(400)


def assert_refused(folder, name, content, *words):
    (folder / name).write_bytes(content)
    (folder / "config.json").write_text(CONFIG)
    model = folder if name.endswith(".safetensors") else folder / name
    for command in ("run", "inspect", "bench"):
        message = refusal(output_of, command, model)
        assert name in message
        assert all(word in message.replace(str(folder), "") for word in words), message


def run_file(model, file, folder):
    output_of("run", model, "-i", file, "-o", folder / "out.npz")
    return load_outputs(folder / "out.npz")["y"]


@pytest.mark.parametrize("name", ["m.onnx", "model.safetensors"])
def test_git_lfs_pointer(tmp_path, name):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 12345\n"
    assert_refused(tmp_path, name, pointer.encode(), "git lfs pull")


@pytest.mark.parametrize("name", ["m.onnx", "model.safetensors"])
def test_web_page(tmp_path, name):
    assert_refused(tmp_path, name, b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>", "HTML")


CUTS = {"empty": lambda size: 0, "half": lambda size: size // 2, "one byte short": lambda size: size - 1}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("name", ["m.onnx", "model.safetensors"])
def test_cut_model(tmp_path, name, cut):
    whole = linear().SerializeToString() if name == "m.onnx" else safetensors()
    cause = "empty" if cut == "empty" else "truncated"
    assert_refused(tmp_path, name, whole[: CUTS[cut](len(whole))], cause, "again")


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("suffix", ["npy", "npz", "pb", "png", "jpg"])
def test_cut_input(tmp_path, suffix, cut):
    pixels, file = np.random.default_rng(0).integers(256, size=(1, 3, 32, 32), dtype=np.uint8), tmp_path / f"x.{suffix}"
    x = pixels.astype("f")
    writers = {
        "npy": lambda: np.save(file, x),
        "npz": lambda: np.savez(file, x=x),
        "pb": lambda: onnx.save_tensor(onnx.numpy_helper.from_array(x), file),
    }
    writers.get(suffix, lambda: Image.fromarray(pixels[0].transpose(1, 2, 0)).save(file))()
    onnx.save(single("Relu", x).model(), tmp_path / "m.onnx")
    assert run_file(tmp_path / "m.onnx", file, tmp_path).shape == x.shape
    file.write_bytes(file.read_bytes()[: CUTS[cut](file.stat().st_size)])
    assert file.name in refusal(run_file, tmp_path / "m.onnx", file, tmp_path)


def test_huge_lengths(tmp_path):
    graph_of_2_to_the_45_bytes = b"\x08\x0a\x3a" + b"\x80" * 6 + b"\x08" + bytes(100)
    assert_refused(tmp_path, "m.onnx", graph_of_2_to_the_45_bytes, "truncated")
    assert_refused(tmp_path, "model.safetensors", safetensors(header_size=2**45), "truncated")


def test_huge_tensor(tmp_path):
    model = linear()
    model.graph.initializer[0].dims[0] = 2**45
    assert_refused(tmp_path, "m.onnx", model.SerializeToString(), "constant0")


def test_unknown_operator(tmp_path):
    assert_refused(tmp_path, "m.onnx", single("Wibble", X).model().SerializeToString(), "Wibble", "Export")


@pytest.fixture
def with_external_data(tmp_path):
    onnx.save(linear(), tmp_path / "net.onnx", save_as_external_data=True, location="net.onnx_data")
    return tmp_path / "net.onnx"


def test_links_into_the_hub_cache(tmp_path, with_external_data):
    snapshot = tmp_path / "snapshots" / "abc"
    snapshot.mkdir(parents=True)
    (tmp_path / "blobs").mkdir()
    for blob, name in enumerate(["net.onnx", "net.onnx_data"]):
        (tmp_path / name).rename(tmp_path / "blobs" / str(blob))
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    np.testing.assert_array_equal(run(snapshot / with_external_data.name, {"x": X})["y"][:, :4], 2 * X)


def test_external_data_is_cut_or_absent(with_external_data):
    weights = with_external_data.with_name("net.onnx_data")
    weights.write_bytes(weights.read_bytes()[:-1])
    assert weights.name in refusal(inspect, with_external_data)
    weights.unlink()
    assert weights.name in refusal(inspect, with_external_data)


def test_shard_is_absent(tmp_path):
    (tmp_path / "config.json").write_text(CONFIG)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"w": "part-1.safetensors"}}))
    assert "part-1.safetensors" in refusal(inspect, tmp_path)


def test_unusual_names(tmp_path):
    rng, results = np.random.default_rng(0), []
    graph, picture = (
        single("Relu", normal(rng, 1, 3, 8, 8)),
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype="B")),
    )
    for folder, model, photo in [("plain", "net.onnx", "photo.jpg"), ("模型 é", "my net.ONNX", "снимок 7.JPG")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / model).write_bytes(graph.model().SerializeToString())
        picture.save(tmp_path / folder / photo)
        results.append(run_file(tmp_path / folder / model, tmp_path / folder / photo, tmp_path / folder))
    np.testing.assert_array_equal(*results)
    assert results[0].std() > 0


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", ">i2"])
@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 5)])
def test_npy_layouts(tmp_path, order, dtype, shape):
    x = np.arange(np.prod(shape), dtype="f").reshape(shape)
    onnx.save(single("Neg", x).model(), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x.astype(dtype, order=order))
    np.testing.assert_array_equal(run_file(tmp_path / "m.onnx", tmp_path / "x.npy", tmp_path), -x, strict=True)


HOSTILE = ["\x1b[2J\x07", "../../up", '"}\\', "*/ #error\n", "\u202eevil\x9b"]


@pytest.mark.parametrize("name", HOSTILE)
def test_names_are_inert(tmp_path, name):
    graph = Graph(prefix=name)
    graph.output(graph.node("MatMul", graph.input(X, f"{name}x", [name, 4]), np.eye(4, dtype="f")), f"{name}y")
    onnx.save(graph.model(), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "wrong.npy", X.T)
    runs = [
        ("inspect",),
        ("inspect", "--json"),
        ("run", "-i", tmp_path / "x.npy"),
        ("run", "-i", tmp_path / "wrong.npy"),
        ("bench", "--profile", "--runs", 1),
    ]
    for command, *options in runs:
        result = nybble(command, tmp_path / "m.onnx", *options)
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    assert inspect(tmp_path / "m.onnx")["outputs"][0]["name"] == f"{name}y"
    output_of("run", tmp_path / "m.onnx", "-i", tmp_path / "x.npy", "-o", tmp_path / "out.npz")
    (member,) = zipfile.ZipFile(tmp_path / "out.npz").namelist()
    assert ".." not in member.split("/")


def test_a_cycle_is_refused(tmp_path):
    graph = Graph()
    graph.output(graph.node("Add", graph.input(X), "y"))
    assert_refused(tmp_path, "m.onnx", graph.model().SerializeToString(), "cycle")
