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
    assert "'LSTM'" in refusal(embed, encoder(tmp_path, modules=["LSTM"]), tmp_path, LINES)


def test_lower_case_and_the_default_prompt(tmp_path):
    assert_close(embed(encoder(tmp_path, do_lower_case=True), tmp_path, ["É A"]), [states_of("é a").mean(0)])
    prompts = {"prompts": {"search": "query "}, "default_prompt_name": "search"}
    write_json(tmp_path / "config_sentence_transformers.json", prompts)
    assert_close(embed(encoder(tmp_path), tmp_path, ["a"]), [states_of("query a").mean(0)])
    without_prompt = encoder(tmp_path, {**MEAN, "include_prompt": False})
    assert_close(embed(without_prompt, tmp_path, ["a"]), [states_of("query a")[2:].mean(0)])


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
