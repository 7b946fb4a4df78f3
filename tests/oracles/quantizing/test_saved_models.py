"""nybble quantize: a saved model answers as its source does when quantised at load, and is safe to write and read."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import NYBBLE, WIDTHS, inspect, json_of, load_outputs, nybble, output_of, refusal, run
from compare import FP32_TOLERANCE, onnx_runtime, relative_error
from graphs import Graph, floats, ints, normal, single
from nyb_reader import OPENING, SavedModel, checksum, header_of
from onnx import TensorProto, numpy_helper
from PIL import Image
from random_checkpoints import random_tensors, tiny, write_folder
from random_gguf import write_gguf
from safetensors.numpy import save, save_file
from test_embedding import LINES, TABLE, WIDTH, embed, encoder, write_json
from test_generation import COUNTING, scripted_model
from test_matmul_nbits import random_product
from test_random_graphs import random_graph
from test_random_windows import random_convolution, seeds

VERSION_1 = Path(__file__).parents[1] / "saved_v1"
VERSION_2 = Path(__file__).parents[1] / "saved_v2"
VERSION_3 = Path(__file__).parents[1] / "saved_v3"
THREE_BITS = ("--bits", 3, "--uniform")
HIGH = ("--precision", "high")
IDS = {"input_ids": ints([[5, 1, 100, 7, 42]])}


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def assert_close(got, want):
    assert relative_error(got, want) <= FP32_TOLERANCE


def assert_same_bits(got, want):
    assert list(got) == list(want)
    for name in want:
        assert (got[name].dtype, got[name].shape) == (want[name].dtype, want[name].shape)
        assert got[name].tobytes() == want[name].tobytes(), name


def check_saved(source, output, inputs, *options):
    """Saves `source` and deletes it. `inputs` has those of one run or more."""
    runs = inputs if isinstance(inputs, list) else [inputs]
    wanted, described = [run(source, given, *options) for given in runs], inspect(source, *options)
    report = json_of("quantize", source, *options, "-o", output)
    remove(source)
    for given, want in zip(runs, wanted, strict=True):
        assert_same_bits(run(output, given), want)
    assert inspect(output) | {"cache_hit": None} == described | {"cache_hit": None}
    assert (report["weight_bytes"], report["file_bytes"]) == (described["weight_bytes"], output.stat().st_size)
    return SavedModel(output)


def check_graph(folder, graph, *options, inputs=None):
    onnx.save(graph.model(), folder / "source.onnx")
    return check_saved(folder / "source.onnx", folder / "model.nyb", inputs or graph.inputs, *(options or THREE_BITS))


def exact_tensors(saved):
    return {name.removesuffix("|data") for name in saved.arrays if name.endswith("|data")}


def as_onnx(saved):
    """The graph with the weights that the independent reader decodes. It must have no branches."""
    model = onnx.load_from_string(saved.arrays["|description"].tobytes())
    kept = [tensor for tensor in model.graph.initializer if tensor.name not in saved.tensors]
    listed = [numpy_helper.from_array(saved.tensor(name), name) for name in saved.tensors]
    model.graph.ClearField("initializer")
    model.graph.initializer.extend(kept + listed)
    return model


def layers(rng):
    """Every kind of layer, with odd sizes."""
    graph = Graph()
    x = graph.node("Conv", graph.input(normal(rng, 2, 19, 6, 5)), normal(rng, 21, 19, 3, 2), normal(rng, 21))
    x = graph.node("BatchNormalization", x, *(rng.uniform(0.5, 2, 21).astype("f") for _ in range(4)))
    x = graph.node("Conv", graph.node("Relu", x), normal(rng, 21, 1, 3, 3), group=21)
    x = graph.node("ConvTranspose", x, normal(rng, 21, 4, 3, 2), group=3, strides=[2, 3], dilations=[2, 1])
    x = graph.node("Flatten", x)
    x = graph.node("Gemm", x, normal(rng, 37, 12 * 7 * 5), normal(rng, 37), transB=1, alpha=0.3)
    x = graph.node("MatMul", x, graph.node("Transpose", normal(rng, 40, 37)))
    first, second = graph.node("Split", normal(rng, 40, 66), axis=1, num_outputs=2, outputs=["first", "second"])
    x = graph.node("Mul", graph.node("MatMul", x, first), graph.node("MatMul", x, second))
    return graph.output(graph.node("MatMul", normal(rng, 17, 33), graph.node("Transpose", x)))


@pytest.mark.parametrize(
    "options",
    [
        ("--bits", 4),
        THREE_BITS,
        ("--bits", 5, "--uniform", "--symmetric", "--group", 16),
        ("--bits", 2, "--uniform", "--group", "channel"),
    ],
)
def test_layers_of_every_kind(tmp_path, options):
    graph = layers(np.random.default_rng(0))
    saved = check_graph(tmp_path, graph, *options)
    assert not exact_tensors(saved)
    want = onnx_runtime(as_onnx(saved), graph.inputs)["y"]
    assert_close(run(tmp_path / "model.nyb", graph.inputs, *HIGH)["y"], want)


@pytest.mark.parametrize("seed", seeds(5, 100))
def test_random_graphs(tmp_path, seed):
    fixed_sizes = random_graph(2 * seed)
    check_graph(tmp_path, fixed_sizes, "--bits", WIDTHS[seed % len(WIDTHS)], "--uniform")


@pytest.mark.parametrize("seed", seeds(6, 100))
def test_random_convolutions(tmp_path, seed):
    layer = random_convolution(seed, transposed=seed % 2 == 1)
    # Only symmetric codes hold a transposed convolution's padding as exactly 0.
    options = ("--bits", WIDTHS[seed // 2 % len(WIDTHS)], "--uniform", *["--symmetric"] * (seed % 2))
    saved = check_graph(tmp_path, layer.graph(), *options)
    decoded = replace(layer, parameters=[saved.tensor("constant0"), *layer.parameters[1:]])
    assert_close(run(tmp_path / "model.nyb", {"x": layer.x}, *HIGH)["y"], decoded.oracle()["y"])


def test_two_values_with_one_name_are_refused(tmp_path):
    graph = Graph()
    first = graph.node("MatMul", graph.input(np.ones((1, 4), "f")), graph.constant(np.ones((4, 4), "f"), "twice"))
    graph.node("Neg", np.ones((4, 4), "f"), outputs=["twice"])
    onnx.save(graph.output(first).model(), tmp_path / "m.onnx")
    assert "'twice'" in refusal(output_of, "quantize", tmp_path / "m.onnx", "--bits", 4, "-o", tmp_path / "m.nyb")


def test_weights_that_nodes_compute(tmp_path):
    rng, graph = np.random.default_rng(1), Graph()
    direction = graph.constant(normal(rng, 32, 32), "direction")
    weights = [
        graph.node("Div", direction, graph.node("ReduceL2", direction, ints([0]))),
        graph.node("Cast", graph.node("Cast", normal(rng, 32, 32), to=TensorProto.FLOAT16), to=TensorProto.FLOAT),
        graph.node("Cast", rng.normal(size=(32, 32)), to=TensorProto.FLOAT),
        graph.node("Mul", graph.node("Cast", rng.integers(-99, 99, (32, 32), np.int16), to=TensorProto.FLOAT), 0.01),
        graph.node("Concat", normal(rng, 32, 12), normal(rng, 32, 20), axis=1),
        graph.node("Constant", value=numpy_helper.from_array(normal(rng, 32, 32)), outputs=["dense"])[0],
        graph.node(
            "Reshape",
            *graph.node("Constant", value_floats=normal(rng, 1024).tolist(), outputs=["listed"]),
            ints([32, 32]),
        ),
        graph.node("Pad", normal(rng, 30, 33), ints([1, 0, 1, -1])),
        graph.constant(normal(rng, 32, 32), "naïve|name,%"),
    ]
    x = graph.input(normal(rng, 3, 32))
    for weight in weights:
        x = graph.node("MatMul", x, weight)
    saved = check_graph(tmp_path, graph.output(x))
    assert sum("parts" in entry for entry in saved.tensors.values()) == len(weights)
    assert saved.tensor("direction") is None
    assert saved.tensor("na%C3%AFve%7Cname%2C%25").shape == (32, 32)
    assert not exact_tensors(saved)


def test_shared_weights(tmp_path):
    rng, graph = np.random.default_rng(2), Graph()
    square, table = graph.constant(normal(rng, 48, 48), "square"), graph.constant(normal(rng, 300, 48), "table")
    doubled = graph.node("Add", graph.constant(normal(rng, 48, 48), "half"), "half", outputs=["doubled"])[0]
    x = graph.node("Gather", table, graph.input(ints([3, 299, 0])))
    for _ in range(2):
        x = graph.node("Tanh", graph.node("MatMul", x, square))
    x = graph.node("Mul", graph.node("MatMul", x, square), normal(rng, 48))
    x = graph.node("MatMul", graph.node("Gemm", x, square, transB=1), doubled)
    saved = check_graph(tmp_path, graph.output(graph.node("Gemm", x, table, transB=1)).output(doubled, "z"))
    assert [len(saved.tensors[name]["parts"]) for name in ("square", "table", "doubled")] == [2, 1, 1]
    assert exact_tensors(saved) == {"table", "half"}


def test_a_shared_matrix_has_one_format_though_only_one_use_is_sensitive(tmp_path):
    rng, graph = np.random.default_rng(3), Graph()
    shared = graph.constant(normal(rng, 208, 208), "shared")
    x = graph.node("MatMul", graph.input(normal(rng, 1, 208)), shared)
    for weights in (normal(rng, 208, 208), normal(rng, 208, 208), shared):
        x = graph.node("MatMul", x, weights)
    saved = check_graph(tmp_path, graph.output(x), "--bits", 3)
    assert [part["bits"] for part in saved.tensors["shared"]["parts"]] == [6]


@pytest.mark.parametrize("has_default", [False, True])
def test_branches(tmp_path, has_default):
    rng, graph = np.random.default_rng(4), Graph()
    x, condition = graph.input(normal(rng, 2, 32)), graph.input(np.array(True), "condition")
    if has_default:
        graph.constant(np.array(True), "condition")
    outer = graph.node("Transpose", graph.constant(normal(rng, 32, 32), "outer"))
    branches = {}
    for name in ("then_branch", "else_branch"):
        branch = Graph(prefix=name)
        y = branch.node("MatMul", branch.node("MatMul", x, branch.constant(normal(rng, 32, 32), "own")), outer)
        branches[name] = branch.output(y, f"{name}_y").proto()
    graph.output(graph.node("MatMul", graph.node("If", condition, outputs=["chosen"], **branches)[0], outer))
    other = graph.inputs | {"condition": np.array(False)}
    if not has_default:
        saved = check_graph(tmp_path, graph, inputs=[graph.inputs, other])
        assert set(saved.tensors) == {"outer", "chosen|then_branch|own", "chosen|else_branch|own"}
        assert not exact_tensors(saved)
        return
    want = run(graph.model(), other, *THREE_BITS)
    saved = check_graph(tmp_path, graph, inputs=[{"x": graph.inputs["x"]}, graph.inputs])
    assert exact_tensors(saved) == {"chosen|else_branch|own"}
    assert_same_bits(run(tmp_path / "model.nyb", other, *THREE_BITS), want)


def test_initializers_that_are_also_inputs(tmp_path):
    rng, graph = np.random.default_rng(5), Graph()
    x = {"x": normal(rng, 2, 32)}
    shapes = {"weights": (32, 32), "bias": (32,), "raw": (32, 32), "gain": (32,)}
    for name, shape in shapes.items():
        graph.input(normal(rng, *shape), graph.constant(normal(rng, *shape), name))
    y = graph.node("Gemm", graph.input(x["x"]), "weights", "bias")
    graph.output(graph.node("MatMul", y, graph.node("Mul", "raw", "gain")))
    runs = [x | {name: graph.inputs[name] for name in names} for names in ([], ["bias"], ["weights"], ["raw", "gain"])]
    assert not exact_tensors(check_graph(tmp_path, graph, inputs=runs))
    assert "'raw' is needed" in refusal(run, tmp_path / "model.nyb", x | {"gain": graph.inputs["gain"]})


def test_an_optional_input_may_choose_another_slice_of_the_weights(tmp_path):
    rng, graph = np.random.default_rng(10), Graph()
    x, start = normal(rng, 2, 32), graph.input(ints([0]), graph.constant(ints([0]), "start"))
    weights = graph.node("Slice", normal(rng, 64, 32), start, graph.node("Add", start, ints([32])))
    graph.output(graph.node("MatMul", graph.input(x), weights))
    check_graph(tmp_path, graph, inputs=[{"x": x}, {"x": x, "start": ints([20])}])


def test_external_data_and_half_floats(tmp_path):
    rng, graph, source = np.random.default_rng(6), Graph(), tmp_path / "source"
    x = graph.node("MatMul", graph.input(normal(rng, 2, 700).astype("e")), normal(rng, 700, 600).astype("e"))
    x = graph.node("Add", graph.node("Add", x, normal(rng, 600).astype("e")), normal(rng, 1).astype("e"))
    source.mkdir()
    onnx.save(graph.output(x, dtype="e").model(), source / "model.onnx", save_as_external_data=True, size_threshold=0)
    assert len(exact_tensors(check_saved(source, tmp_path / "model.nyb", graph.inputs, *THREE_BITS))) == 1


def test_a_matrix_of_several_batches_whose_last_row_needs_fp32_levels(tmp_path):
    rng = np.random.default_rng(7)
    weights = normal(rng, 1031, 4201)
    weights[:32, -1] *= 1e-15
    saved = check_graph(tmp_path, single("MatMul", normal(rng, 1, 1031), weights), *THREE_BITS, "--symmetric")
    assert saved.arrays["constant0|0|scales"].dtype == np.float32


@pytest.mark.parametrize("requantize", [(), ("--requantize",)])
@pytest.mark.parametrize("form", [{}, {"zeros": "packed", "bias": True, "shuffled": True}])
def test_matmul_nbits(tmp_path, requantize, form):
    graph, _ = random_product(4, 32, (3,), 70, 160, **form)
    saved = check_graph(tmp_path, graph, *THREE_BITS, *requantize)
    assert ("constant0" in exact_tensors(saved)) == (not requantize)


@pytest.mark.parametrize(
    ("config", "layout"),
    [
        (tiny("llama"), {"dtype": "bfloat16", "shards": 3}),
        (tiny("phi3"), {"dtype": "float16"}),
        (tiny("gpt2"), {}),
        (tiny("gemma2", head_dim=16), {"dtype": "float64"}),
        (tiny("bert", architectures=["BertForSequenceClassification"]), {}),
    ],
    ids=lambda value: value.get("model_type", ""),
)
def test_folders(tmp_path, config, layout):
    inputs = [IDS]
    if config["model_type"] == "bert":
        inputs.append(IDS | {"token_type_ids": ints([[0, 0, 1, 1, 1]]), "attention_mask": ints([[1, 1, 1, 1, 0]])})
    saved = check_saved(write_folder(tmp_path / "source", config, **layout), tmp_path / "m.nyb", inputs, *THREE_BITS)
    assert json.loads(saved.file("config.json")) == config
    decoded = write_folder(tmp_path / "decoded", config, {name: saved.tensor(name) for name in saved.tensors})
    assert_close(run(tmp_path / "m.nyb", IDS, *HIGH)["logits"], run(decoded, IDS)["logits"])


def test_a_tied_copy_and_an_unused_head_are_left_out(tmp_path):
    tensors = random_tensors(tiny("llama"))
    tensors |= {"lm_head.weight": tensors["model.embed_tokens.weight"], "v_head.weight": np.ones((64, 64), "f")}
    saved = check_saved(write_folder(tmp_path / "source", tiny("llama"), tensors), tmp_path / "m.nyb", IDS, *THREE_BITS)
    assert saved.tensors["lm_head.weight"] == {"same_as": "model.embed_tokens.weight"}
    assert saved.tensor("v_head.weight") is None


@pytest.mark.parametrize("requantize", [(), ("--requantize",)])
def test_split_gguf_with_blocks(tmp_path, requantize):
    config = tiny("phi3", hidden_size=256, intermediate_size=256, num_hidden_layers=1)
    kinds = {"attn_qkv": "Q4_K", "ffn_up": "IQ4_NL", "ffn_down": "F16"}
    (tmp_path / "source").mkdir()
    write_gguf(
        tmp_path / "source" / "m.gguf", config, lambda name: kinds.get(name.split(".")[-2], "Q6_K"), split_every=4
    )
    saved = check_saved(tmp_path / "source", tmp_path / "m.nyb", IDS, *THREE_BITS, *requantize)
    assert saved.tensors["blk.0.attn_qkv.weight"].get("blocks") == (None if requantize else "Q4_K")
    assert saved.tensor("blk.0.attn_qkv.weight").shape == (512, 256)
    assert "parts" in saved.tensors["blk.0.ffn_down.weight"]


def test_a_saved_model_is_a_source_too_even_of_itself(tmp_path):
    graph, model = layers(np.random.default_rng(8)), tmp_path / "model.onnx"
    onnx.save(graph.model(), model)
    want = run(model, graph.inputs, "--bits", 8)
    output_of("quantize", model, "--bits", 8, "-o", model)
    assert_same_bits(run(model, graph.inputs), want)
    first = model.read_bytes()
    assert "no layer has 3 bits" in nybble("quantize", model, *THREE_BITS, "-o", model, "--threads", 1).stderr
    assert model.read_bytes() == first
    check_saved(model, tmp_path / "smaller.nyb", graph.inputs, *THREE_BITS, "--requantize")


def test_text_commands_need_nothing_beside_it(tmp_path):
    source, model = tmp_path / "source", tmp_path / "folder" / "model.nyb"
    source.mkdir()
    model.parent.mkdir()
    write_json(scripted_model(source, COUNTING) / "generation_config.json", {"eos_token_id": [2, 261]})
    commands = [("chat", "-p", "hi"), ("generate", "-p", "a:"), ("tokenize", "-p", "one two")]
    output_of("quantize", source, "--bits", 4, "-o", model)
    wanted = [output_of(command, source, *rest) for command, *rest in commands]
    remove(source)
    write_json(model.parent / "tokenizer.json", {"this": "is not read"})
    assert [output_of(command, model, *rest) for command, *rest in commands] == wanted
    assert output_of("chat", model.parent, "-p", "hi").strip() == "one"
    assert json_of("bench", model, "--runs", 1, "--prompt-tokens", 2, "--new-tokens", 1)["decode_tokens_per_s"] > 0


def test_a_folder_whose_weights_were_saved_over(tmp_path):
    want = run(write_folder(tmp_path, tiny("llama")), IDS, *THREE_BITS)
    output_of("quantize", tmp_path, *THREE_BITS, "-o", tmp_path / "model.safetensors")
    assert_same_bits(run(tmp_path, IDS), want)


def test_embedding_modules(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    encoder(source, modules=["Dense", "Normalize"])
    write_json(source / "Dense" / "config.json", {"in_features": WIDTH, "out_features": 3, "bias": False})
    save_file({"linear.weight": TABLE[:3].copy()}, source / "Dense" / "model.safetensors")
    want = embed(source, tmp_path, LINES)
    output_of("quantize", source, "--bits", 4, "-o", tmp_path / "m.nyb")
    remove(source)
    assert embed(tmp_path / "m.nyb", tmp_path, LINES).tobytes() == want.tobytes()


@pytest.mark.parametrize("name", ["stories260K", "stories260K.gguf"])
def test_real_stories(data, tmp_path, name):
    output_of("quantize", data / "models" / name, "--bits", 4, "-o", tmp_path / "m.nyb")
    want = output_of("generate", data / "models" / name, "--bits", 4, "-p", "Once", "-n", 40)
    assert output_of("generate", tmp_path / "m.nyb", "-p", "Once", "-n", 40) == want


def resnet_18(folder):
    rng, tensors = np.random.default_rng(0), {}

    def conv(name, *shape):
        tensors[f"resnet.{name}.convolution.weight"] = normal(rng, *shape) / np.sqrt(np.prod(shape[1:]), dtype="f")
        for field in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"resnet.{name}.normalization.{field}"] = rng.uniform(0.5, 1, shape[0])

    conv("embedder.embedder", 64, 3, 7, 7)
    widths = [64, 128, 256, 512]
    for stage, width in enumerate(widths):
        prefix, before = f"encoder.stages.{stage}.layers", max(64, width // 2)
        for name in ("0.layer.0", "0.layer.1", "1.layer.0", "1.layer.1"):
            conv(f"{prefix}.{name}", width, before if name == "0.layer.0" else width, 3, 3)
        if stage > 0:
            conv(f"{prefix}.0.shortcut", width, before, 1, 1)
    tensors |= {"classifier.1.weight": normal(rng, 1000, 512), "classifier.1.bias": normal(rng, 1000)}
    config = {"model_type": "resnet", "layer_type": "basic", "depths": [2] * 4, "hidden_sizes": widths}
    write_json(folder / "preprocessor_config.json", {"size": 32, "image_mean": [0.3] * 3, "image_std": [0.2] * 3})
    return write_folder(folder, config | {"id2label": {index: f"label {index}" for index in range(1000)}}, tensors)


def test_resnet_18_at_3_bits_is_under_a_sixth(tmp_path):
    source, model = resnet_18(tmp_path / "source"), tmp_path / "m.nyb"
    report = json_of("quantize", source, "--bits", 3, "-o", model)
    assert report["file_bytes"] < (source / "model.safetensors").stat().st_size / 6
    assert report["files"] == ["config.json", "preprocessor_config.json"]
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)).save(tmp_path / "photo.png")
    top = json_of("run", model, "-i", tmp_path / "photo.png")["top"]
    assert top == json_of("run", source, "--bits", 3, "-i", tmp_path / "photo.png")["top"]
    assert top[0]["label"] == f"label {top[0]['index']}"


@pytest.mark.slow
@pytest.mark.parametrize("transposed", [False, True])
def test_one_large_matrix_is_never_whole_in_memory(tmp_path, transposed):
    weights = np.tile(normal(np.random.default_rng(0), 64, 8192), (192, 1))
    graph = single("Gemm", np.zeros((1, weights.shape[transposed]), "f"), weights, transB=int(transposed))
    onnx.save(graph.model(), tmp_path / "m.onnx")
    report = json_of("quantize", tmp_path / "m.onnx", "--bits", 8, "-o", tmp_path / "m.nyb")
    assert report["peak_rss_mib"] * 2**20 < weights.nbytes / 4


@pytest.mark.parametrize("name", ["onnx", "folder", "gguf"])
def test_files_that_version_1_wrote(name):
    """These files must never be written again."""
    model, recorded = VERSION_1 / f"{name}.nyb", load_outputs(VERSION_1 / f"{name}.npz")
    inputs = {key.removeprefix("input "): value for key, value in recorded.items() if key.startswith("input ")}
    (got,) = run(model, inputs, *HIGH).values()
    assert_close(got, recorded["output"])
    assert sorted(step["bits"] for step in inspect(model)["steps"] if step["bits"]) == recorded["bits"].tolist()
    assert SavedModel(model).metadata["version"] == "1"
    if "text" in recorded:
        assert json_of("chat", model, "-p", "ab ba", "-n", 6, *HIGH)["text"] == recorded["text"]


@pytest.mark.parametrize("name", ["onnx", "folder"])
def test_files_that_version_2_wrote(name):
    """These files must never be written again."""
    model, recorded = VERSION_2 / f"{name}.nyb", load_outputs(VERSION_2 / f"{name}.npz")
    inputs = {key.removeprefix("input "): value for key, value in recorded.items() if key.startswith("input ")}
    (got,) = run(model, inputs, *HIGH).values()
    assert_close(got, recorded["output"])
    assert SavedModel(model).metadata["version"] == "2"
    assert any(array.endswith("|input_scales") for array in SavedModel(model).arrays)


def test_a_file_that_version_3_wrote():
    """It must never be written again."""
    model, recorded = VERSION_3 / "folder.nyb", load_outputs(VERSION_3 / "folder.npz")
    got = run(model, {"input_ids": recorded["input_ids"]}, *HIGH)
    assert_close(got["logits"], recorded["logits"])
    assert SavedModel(model).metadata["version"] == "3"


@pytest.mark.parametrize("groups", [0, 1, 4, 17, -6])
def test_blocks_that_do_not_fit_their_rows_are_refused(tmp_path, groups):
    def edit(saved):
        saved.tensors["model.layers.0.mlp.down_proj.weight"]["parts"][0]["groups_per_block"] = groups

    (tmp_path / "m.nyb").write_bytes(rewritten(VERSION_3 / "folder.nyb", edit))
    assert "groups_per_block" in refusal(inspect, tmp_path / "m.nyb")


def rewritten(path, edit):
    """The file with its arrays changed by `edit`, and its checksums right."""
    saved = SavedModel(path)
    edit(saved)
    arrays = saved.arrays | {"|manifest": np.frombuffer(json.dumps({"tensors": saved.tensors}).encode(), np.uint8)}
    plain = save(arrays)
    entries, data = json.loads(header_of(plain)), plain[8 + len(header_of(plain)) :]
    length = len(header_of(plain)) + 8 * len(arrays) + 200
    metadata = {"format": "nybble", "header_checksum": "0" * 8} | {k: saved.metadata[k] for k in ("version", "source")}
    metadata["file_size"] = str(8 + length + len(data))
    metadata["checksums"] = "".join(checksum(arrays[name].tobytes()) for name in sorted(arrays))
    rest = json.dumps({"__metadata__": metadata} | entries, separators=(",", ":")).ljust(length).encode()
    rest = rest[len(OPENING) + 8 :]
    return length.to_bytes(8, "little") + OPENING + checksum(rest).encode() + rest + data


def test_an_unknown_key_is_refused_when_saving_but_not_when_opening(tmp_path):
    config, saved, inputs = tiny("llama", logit_scale=2), tmp_path / "m.nyb", {"input_ids": np.array([[5, 6]])}
    assert "logit_scale" in refusal(
        output_of, "quantize", write_folder(tmp_path / "m", config), "--bits", 8, "-o", saved
    )
    output_of("quantize", write_folder(tmp_path / "m", tiny("llama")), "--bits", 8, "-o", saved)
    want = run(saved, inputs)
    file = {"|file|config.json": np.frombuffer(json.dumps(config).encode(), np.uint8)}
    saved.write_bytes(rewritten(saved, lambda model: model.arrays.update(file)))
    assert_same_bits(run(saved, inputs), want)


def test_weights_are_decoded_where_a_compiler_uses_them_otherwise(tmp_path):
    """Another graph stands in for a later release."""
    rng, model = np.random.default_rng(9), tmp_path / "model.nyb"
    x = normal(rng, 40, 40)
    decoded = check_graph(tmp_path, single("MatMul", x, normal(rng, 40, 40))).tensor("constant0")

    def with_graph(operator, *operands, **attributes):
        graph = Graph()
        weights = graph.constant(floats([]))
        for step in operands:
            weights = graph.node(step[0], weights, *step[1:])
        graph.output(graph.node(operator, graph.input(x), weights, **attributes))
        description = {"|description": np.frombuffer(graph.model().SerializeToString(), np.uint8)}
        (tmp_path / "later.nyb").write_bytes(rewritten(model, lambda saved: saved.arrays.update(description)))
        return run(tmp_path / "later.nyb", {"x": x}, *HIGH)["y"]

    assert_close(with_graph("Add"), x + decoded)
    assert_close(with_graph("Gemm", transB=1), x @ decoded.T)
    backwards = ("Slice", ints([-1]), ints([-99]), ints([0]), ints([-1]))
    assert_close(with_graph("MatMul", backwards, backwards), x @ decoded)
    assert inspect(tmp_path / "later.nyb")["steps"][0]["bits"] == 3, "other steps to the same matrix"


def test_a_newer_version_is_refused(tmp_path):
    model = tmp_path / "m.nyb"
    model.write_bytes(rewritten(VERSION_1 / "onnx.nyb", lambda saved: saved.metadata.update(version="4")))
    message = refusal(inspect, model)
    assert all(words in message for words in (str(model), "version 4", "Update nybble"))
    assert "damaged" not in message
    saved = SavedModel(VERSION_1 / "onnx.nyb")
    save_file(saved.arrays, model, saved.metadata | {"version": "12"})
    assert "version 12" in refusal(inspect, model)


@pytest.mark.parametrize(
    "change",
    [
        {"bits": 7},
        {"bits": 8},
        {"group": 3},
        {"group": 2**62},
        {"encoding": "other"},
        {"symmetric": None},
        {"matrix": [2**31, 2**31, 2**31]},
        {"matrix": [40, 40]},
        {"arrangement": [{"shape": [40, 40], "order": [0, 2]}]},
        {"arrangement": [{"shape": [41, 40], "order": [1, 0]}]},
        {"arrangement": [{"shape": [1600], "starts": [0], "steps": [2**62], "sizes": [1600]}]},
        {"arrangement": [{"shape": [40, 40], "starts": [0], "steps": [1], "sizes": [1600]}]},
    ],
    ids=str,
)
def test_a_wrong_manifest_with_right_checksums_is_refused(tmp_path, change):
    model = tmp_path / "m.nyb"
    model.write_bytes(
        rewritten(VERSION_1 / "onnx.nyb", lambda saved: saved.tensors["square"]["parts"][0].update(change))
    )
    assert str(model) in refusal(inspect, model)


def test_failures_leave_the_old_file_and_nothing_else(tmp_path):
    weights, source = normal(np.random.default_rng(0), 512, 4096), tmp_path / "source.onnx"
    onnx.save(single("MatMul", weights[:1, :512], weights).model(), source)
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "m.nyb").write_text("old")
    command = [NYBBLE, "quantize", source, "--bits", "4", "-o", folder / "m.nyb", "--threads", "1"]

    def assert_untouched():
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"m.nyb": b"old"}

    def limit_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    result = subprocess.run(command, capture_output=True, text=True, check=False, preexec_fn=limit_size)
    assert result.returncode == 1
    assert result.stderr.startswith(f"nybble: {folder / 'm.nyb'}: cannot write it")
    assert_untouched()

    with subprocess.Popen(command) as process:
        while process.poll() is None and not has_file_open(process, folder):
            time.sleep(0.001)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert_untouched()

    weights[5, 4000] = np.nan
    onnx.save(single("MatMul", weights[:1, :512], weights).model(), source)
    assert f"{source}: tensor 'constant0': output channel 4000" in refusal(output_of, *command[1:])
    assert_untouched()


def has_file_open(process, folder):
    with suppress(FileNotFoundError):  # A descriptor may close while they are listed.
        return any(link.readlink().is_relative_to(folder) for link in Path(f"/proc/{process.pid}/fd").iterdir())
    return False


def test_outputs_that_cannot_be_written(tmp_path):
    command = ("quantize", VERSION_1 / "onnx.nyb", "--bits", 3, "-o")
    os.mkfifo(tmp_path / "fifo")
    with (tmp_path / "fifo").open("r+b", buffering=0):
        assert "a pipe" in refusal(output_of, *command, tmp_path / "fifo")
    assert str(tmp_path / "absent") in refusal(output_of, *command, tmp_path / "absent" / "m.nyb")
    assert str(tmp_path) in refusal(output_of, *command, tmp_path)
    assert nybble(*command[:-1]).returncode == nybble(*command[:2], "-o", tmp_path / "m.nyb").returncode == 2
