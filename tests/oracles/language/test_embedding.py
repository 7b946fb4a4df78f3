"""embed, against the pooling of sentence-transformers written out in NumPy."""

import json

import numpy as np
import onnx
import pytest
from command import json_of, nybble, output_of, refusal
from models import hub_file
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "b", "é", "query"]
WIDTH, LIMIT = 6, 8
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), WIDTH)).astype(np.float32)
LINES = ["a b", "", "é a a b é", "b a", " ", "a " * 6, "b " * 6 + "a"]
POOLINGS = {
    "pooling_mode_cls_token": lambda states: states[0],
    "pooling_mode_max_tokens": lambda states: states.max(0),
    "pooling_mode_mean_tokens": lambda states: states.mean(0),
    "pooling_mode_mean_sqrt_len_tokens": lambda states: states.sum(0) / np.sqrt(len(states)),
    "pooling_mode_weightedmean_tokens": lambda states: np.average(states, 0, np.arange(len(states)) + 1),
    "pooling_mode_lasttoken": lambda states: states[-1],
}
MEAN = {"pooling_mode_mean_tokens": True}


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def encoder(folder, pooling=MEAN, modules=(), shape=("batch", "length"), **settings):
    """A model whose state for a token is its row of TABLE."""
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, shape) for name in ("attention_mask", "input_ids")]
    output = helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, (*shape, WIDTH))
    lookup = helper.make_node("Gather", ["table", "input_ids"], [output.name])
    graph = helper.make_graph([lookup], "encoder", inputs, [output], [numpy_helper.from_array(TABLE, "table")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx")
    tokenizer = {
        "added_tokens": [{"id": 3, "content": "[SEP]", "special": True, "normalized": False}],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {"type": "WordPiece", "unk_token": "[UNK]", "vocab": {word: i for i, word in enumerate(WORDS)}},
    }
    write_json(folder / "tokenizer.json", tokenizer)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": LIMIT, **settings})
    write_json(folder / "Pooling" / "config.json", pooling)
    names = ["Transformer", "Pooling", *modules]
    write_json(folder / "modules.json", [{"type": f"sentence_transformers.models.{n}", "path": n} for n in names])
    return folder


def states_of(line, limit=LIMIT):
    return TABLE[[2, *map(WORDS.index, line.split()[: limit - 2]), 3]]


def embed(model, folder, lines, *options):
    (folder / "lines.txt").write_bytes(lines if isinstance(lines, bytes) else "\n".join(lines).encode())
    output_of("embed", model, "-f", folder / "lines.txt", "-o", folder / "vectors.npy", *options)
    return np.load(folder / "vectors.npy")


def assert_close(got, expected):
    np.testing.assert_allclose(got, np.float32(expected), atol=1e-6, rtol=1e-6, strict=True)


@pytest.mark.parametrize("shape", [("batch", "length"), (2, 12)])
def test_every_pooling_joined(tmp_path, shape):
    model = encoder(tmp_path, dict.fromkeys(POOLINGS, True), shape=shape)
    expected = [np.concatenate([pool(states_of(line)) for pool in POOLINGS.values()]) for line in LINES]
    assert_close(embed(model, tmp_path, LINES), expected)


def test_dense_and_normalize_and_the_options_that_outrank_them(tmp_path):
    model = encoder(tmp_path, modules=["Dense", "Normalize"])
    weight, bias = TABLE[:3].copy(), TABLE[3, :3].copy()
    write_json(model / "Dense" / "config.json", {"in_features": WIDTH, "out_features": 3, "bias": True})
    save_file({"linear.weight": weight, "linear.bias": bias}, model / "Dense" / "model.safetensors")
    means = np.tanh([weight @ states_of(line).mean(0) + bias for line in LINES])
    assert_close(embed(model, tmp_path, LINES), means / np.linalg.norm(means, axis=1, keepdims=True))
    maxima = np.tanh([weight @ states_of(line).max(0) + bias for line in LINES])
    assert_close(embed(model, tmp_path, LINES, "--pooling", "max", "--no-normalize"), maxima)
    write_json(model / "Dense" / "config.json", {"in_features": WIDTH, "out_features": 3, "use_residual": True})
    save_file(
        {"linear.weight": weight, "linear.bias": bias, "residual.weight": -weight},
        model / "Dense" / "model.safetensors",
    )
    assert_close(
        embed(model, tmp_path, LINES, "--no-normalize"), means - [weight @ states_of(line).mean(0) for line in LINES]
    )
    assert "'LSTM'" in refusal(embed, encoder(tmp_path, modules=["LSTM"]), tmp_path, LINES)


def test_lower_case_and_the_default_prompt(tmp_path):
    assert_close(
        embed(encoder(tmp_path, do_lower_case=True), tmp_path, ["É [SEP] A"]), [states_of("é [SEP] a").mean(0)]
    )
    prompts = {"prompts": {"search": "query "}, "default_prompt_name": "search"}
    write_json(tmp_path / "config_sentence_transformers.json", prompts)
    assert_close(embed(encoder(tmp_path), tmp_path, ["a"]), [states_of("query a").mean(0)])
    write_json(tmp_path / "config_sentence_transformers.json", {"prompts": {"search": "query ", "other": "b b "}})
    assert_close(embed(tmp_path, tmp_path, ["a"], "--prompt-name", "other"), [states_of("b b a").mean(0)])
    assert "other, search" in refusal(embed, tmp_path, tmp_path, ["a"], "--prompt-name", "none")
    write_json(tmp_path / "config_sentence_transformers.json", prompts)
    without_prompt = encoder(tmp_path, {**MEAN, "include_prompt": False})
    assert_close(embed(without_prompt, tmp_path, ["a"]), [states_of("query a")[2:].mean(0)])


LONG = "a a a b b b é é é"


@pytest.mark.parametrize(
    ("settings", "files", "kept"),
    [
        ({}, {"tokenizer_config.json": {"truncation_side": "left"}}, "b b b é é é"),
        ({"tokenizer_args": {"truncation_side": "left", "model_max_length": 4}}, {}, "é é"),
        ({"processor_kwargs": {"model_max_length": 4}, "processing_kwargs": {"text": {"max_length": 3}}}, {}, "a"),
        ({"max_seq_length": None}, {"tokenizer_config.json": {"max_len": 6}}, "a a a b"),
        ({}, {"sentence_bert_config.json": {}, "sentence_roberta_config.json": {"max_seq_length": 4}}, "a a"),
        ({"model_args": {"trust_remote_code": True}, "query_length": 3, "unpad_inputs": True}, {}, "a a a b b b"),
    ],
)
def test_where_a_long_line_is_cut_also_once_saved(tmp_path, settings, files, kept):
    model = encoder(tmp_path, **settings)
    for name, content in files.items():
        write_json(model / name, content)
    output_of("quantize", model, "--bits", 8, "-o", tmp_path / "m.nyb")
    for source in (model, tmp_path / "m.nyb"):
        assert_close(embed(source, tmp_path, [LONG]), [states_of(kept).mean(0)])


def test_the_tokenizers_own_side_counts_unless_its_config_names_one(tmp_path):
    tokenizer = encoder(tmp_path) / "tokenizer.json"
    truncation = {"direction": "Left", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    write_json(tokenizer, json.loads(tokenizer.read_text()) | {"truncation": truncation})
    assert_close(embed(tmp_path, tmp_path, [LONG]), [states_of("b b b é é é").mean(0)])
    write_json(tmp_path / "tokenizer_config.json", {"truncation_side": "right"})
    assert_close(embed(tmp_path, tmp_path, [LONG]), [states_of(LONG).mean(0)])


def test_truncate_dim_follows_the_models_normalizing_and_precedes_the_callers(tmp_path):
    write_json(encoder(tmp_path, modules=["Normalize"]) / "config_sentence_transformers.json", {"truncate_dim": 2})
    mean = states_of("a").mean(0)
    assert_close(embed(tmp_path, tmp_path, ["a"]), [mean[:2] / np.linalg.norm(mean)])
    assert_close(embed(tmp_path, tmp_path, ["a"], "--normalize"), [mean[:2] / np.linalg.norm(mean[:2])])


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("sentence_bert_config.json", {"tokenizer_name_or_path": "other"}, "tokenizer_name_or_path"),
        ("sentence_bert_config.json", {"config_args": {"num_hidden_layers": 1}}, "config_args.num_hidden_layers"),
        ("sentence_bert_config.json", {"tokenizer_args": {"do_lower_case": True}}, "tokenizer_args.do_lower_case"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "fill-mask"),
        ("Pooling/config.json", {"pooling_mode_median_tokens": True}, "pooling_mode_median_tokens"),
        ("Normalize/config.json", {"module_input_name": "token_embeddings"}, "token_embeddings"),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
        ("config_sentence_transformers.json", {"default_prompt_name": "absent"}, "default_prompt_name"),
        ("modules.json", [{"type": "custom.Transformer", "path": ""}], "custom.Transformer"),
    ],
)
def test_settings_that_cannot_be_followed_are_named(tmp_path, name, content, named):
    write_json(encoder(tmp_path, modules=["Normalize"]) / name, content)
    assert named in refusal(embed, tmp_path, tmp_path, ["a"])


@pytest.mark.parametrize("shape", [("batch", "length"), (3, 12)])
def test_a_scale_from_the_whole_batch_does_not_reach_other_lines(tmp_path, shape):
    model = onnx.load(encoder(tmp_path, shape=shape) / "model.onnx")
    model.graph.node[0].output[0] = "states"
    model.graph.node.append(helper.make_node("DynamicQuantizeLinear", ["states"], ["codes", "scale", "zero"]))
    model.graph.node.append(helper.make_node("DequantizeLinear", ["codes", "scale", "zero"], ["last_hidden_state"]))
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(TABLE * np.float32([[1]] * 5 + [[9]] * 3), "table"))
    onnx.save(model, tmp_path / "model.onnx")
    alone = [embed(tmp_path, tmp_path, [line])[0] for line in "abé"]
    np.testing.assert_array_equal(embed(tmp_path, tmp_path, "abé"), alone)


def test_lines_as_editors_save_them(tmp_path):
    model = encoder(tmp_path)
    expected = [states_of(line).mean(0) for line in LINES]
    for ending, encoding in [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\r\n", "utf-16")]:
        assert_close(embed(model, tmp_path, (ending.join(LINES) + ending).encode(encoding)), expected)
    assert embed(model, tmp_path, b"").shape == (0, WIDTH)
    assert embed(model, tmp_path, b"\n\n").shape == (2, WIDTH)
    assert "line 3 is not UTF-8" in refusal(embed, model, tmp_path, "\n".join(LINES).encode("latin-1"))


def test_many_lines_keep_their_order(tmp_path):
    choices = np.random.default_rng(1).integers(len(LINES), size=20_000)
    expected = np.array([states_of(line).mean(0) for line in LINES])[choices]
    assert_close(embed(encoder(tmp_path), tmp_path, [LINES[i] for i in choices]), expected)


def test_truncation_is_reported(tmp_path):
    model = encoder(tmp_path)
    lines = tmp_path / "lines.txt"
    lines.write_text("\n".join(LINES))
    result = nybble("embed", model, "-f", lines)
    assert "1 line was truncated to the limit of 8 tokens: line 7." in result.stderr
    assert np.loadtxt(result.stdout.splitlines()).shape == (len(LINES), WIDTH)
    report = json_of("embed", model, "-f", lines, "--context", 5)
    assert (report["max_tokens"], report["truncated_lines"]) == (5, [3, 6, 7])
    assert_close(np.float32(report["vectors"]), [states_of(line, 5).mean(0) for line in LINES])


@pytest.mark.torch
def test_minilm_matches_transformers_whatever_the_batch(tmp_path):
    import torch
    import transformers

    name = "sentence-transformers/all-MiniLM-L6-v2"
    hub_file(name, "model.safetensors")
    lines = ["The cat sleeps.", "", "A dog barks.", "Ünïcödé and 漢字 [SEP] 🌍", "and so on, " * 200]
    inputs = transformers.AutoTokenizer.from_pretrained(name)(
        lines, padding=True, truncation=True, max_length=256, return_tensors="pt"
    )
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state
    expected = torch.nn.functional.normalize((states * inputs["attention_mask"][..., None]).sum(1)).numpy()

    vectors = embed(name, tmp_path, lines)
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    np.testing.assert_array_equal(embed(name, tmp_path, lines[2:3], "--threads", 1), vectors[2:3])
    exported = embed("Xenova/all-MiniLM-L6-v2", tmp_path, lines, "--normalize", "--context", 256)
    np.testing.assert_allclose(exported, expected, atol=1e-5)
