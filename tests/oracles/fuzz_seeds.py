"""Writes small valid files for the fuzzers to start from: `python fuzz_seeds.py FOLDER`."""

import io
import json
import re
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import servers
import test_control_flow as control
import test_jinja
import test_quantized_checkpoints as checkpoints
import test_quantized_onnx as quantized
import trained_tokenizers
from command import output_of
from onnx import numpy_helper
from random_checkpoints import tiny, write_folder
from random_gguf import write_gguf
from test_onnx_nodes import FOLDER, is_plain, tensors
from test_random_graphs import random_graph
from test_tokenizers import write_vocabulary

LARGEST = 40_000
SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 8}
CONFIGS = [tiny(kind, **SMALL, head_dim=8, max_position_embeddings=8) for kind in ("llama", "gemma2", "phi3", "bert")]


def joined(files):
    return b"\n@@@@".join(name.encode() + b"\n" + content for name, content in files.items())


def own_graphs():
    rng = np.random.default_rng(0)
    yield from (random_graph(seed) for seed in range(30))
    yield from (control.recurrent(kind, rng, 2, 2, 2, direction="bidirectional") for kind in control.GATES)
    yield control.doubling_loop(3, 100)
    yield from (quantized.blocked_product(rng, dtype, 16, depth=32) for dtype in (ml_dtypes.int4, np.uint8))


def onnx_seeds(_):
    """Node tests have their integers as initializers, where they can be changed."""
    for folder in sorted(FOLDER.iterdir()):
        model = onnx.load(folder / "model.onnx")
        if is_plain(model.graph) and model.ByteSize() < 3000:
            given = tensors(folder.name, "input", model.graph.input).items()
            model.graph.initializer.extend(
                numpy_helper.from_array(x, name) for name, x in given if x.size < 20 and x.dtype.kind in "iub"
            )
            yield model.SerializeToString()
    yield from (graph.model().SerializeToString() for graph in own_graphs())
    caller = control.Graph()
    caller.output(caller.node("local::F", caller.input(np.ones(2, np.float32)), slope=0.5))
    leaky = control.referring(onnx.helper.make_node("LeakyRelu", ["a"], ["b"]), alpha="slope")
    yield control.with_functions(caller, control.function_of("F", [leaky])).SerializeToString()


def gguf_seeds(scratch):
    for config in CONFIGS:
        yield write_gguf(scratch / "m.gguf", config, "Q4_0").read_bytes()
    yield write_vocabulary(scratch / "v.gguf", trained_tokenizers.byte_level(), "gpt-2").read_bytes()


def safetensors_seeds(scratch):
    folders = [write_folder(scratch / str(i), config, dtype="float16") for i, config in enumerate(CONFIGS)]
    for i, settings in enumerate([checkpoints.gptq(desc_act=True), checkpoints.AWQ, checkpoints.MIXED_MLX]):
        folders.append(checkpoints.write_twins(scratch / f"q{i}", CONFIGS[0], settings)[0])
    yield from (joined({path.name: path.read_bytes() for path in sorted(folder.iterdir())}) for folder in folders)


def npy_seeds(_):
    for array in (np.ones((2, 3), ">f8", order="F"), np.arange(3, dtype="<i2"), np.array(True), np.ones(0, "f2")):
        for save in (np.save, np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, array)
            yield file.getvalue()


def nyb_seeds(scratch):
    sources = [write_folder(scratch / "folder", CONFIGS[0]), write_gguf(scratch / "m.gguf", CONFIGS[0], "Q4_0")]
    for i, graph in enumerate(list(own_graphs())[22:]):
        sources.append(scratch / f"{i}.onnx")
        onnx.save(graph.model(), sources[-1])
    for i, source in enumerate(sources):
        output_of("quantize", source, "--bits", 2 + i % 3, "--uniform", "--requantize", "-o", scratch / "m.nyb")
        yield (scratch / "m.nyb").read_bytes()
    yield from (path.read_bytes() for path in sorted(Path(__file__).parent.glob("saved_v[23]/*.nyb")))


def tokenizer_seeds(_):
    makers = list(trained_tokenizers.MODELS.values())
    for i, splitter in enumerate(trained_tokenizers.SPLITTERS):
        tokenizer = makers[i % len(makers)]()
        tokenizer.normalizer = trained_tokenizers.NORMALIZERS[i % len(trained_tokenizers.NORMALIZERS)]
        tokenizer.pre_tokenizer = splitter
        yield joined({"tokenizer.json": tokenizer.to_str().encode()})
    settings = json.dumps(
        {"bos_token": "<s>", "add_bos_token": True, "added_tokens_decoder": {"1": {"content": "<s>"}}}
    )
    for kind in ("bpe", "unigram"):
        model = trained_tokenizers.sentencepiece_model(model_type=kind, normalization_rule_name="identity")
        yield joined({"tokenizer.model": model, "tokenizer_config.json": settings.encode()})
    yield joined({"vocab.json": b'{"H": 0, "e": 1, "He": 2}', "merges.txt": b"#version: 0.2\nH e\n"})
    yield joined({"vocab.txt": b"[UNK]\n[CLS]\n[SEP]\nhe\n##llo\n"})


def template_seeds(_):
    yield from (template.encode() for template in test_jinja.STATEMENTS)
    for lines in test_jinja.EXPRESSIONS.values():
        yield from (("{{ [" + line.strip() + "] }}").encode() for line in lines.strip().splitlines())


def request_seeds(_):
    call = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    history = [
        *servers.user("a"),
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "b"},
    ]
    schema = {"type": "json_schema", "schema": servers.WEATHER["parameters"]}
    blocks = [{"type": "thinking", "thinking": "a"}, {"type": "tool_use", "id": "a", "name": "weather", "input": {}}]
    turns = [
        {"role": "assistant", "content": blocks},
        *servers.user([{"type": "tool_result", "tool_use_id": "a", "content": "b"}]),
    ]
    item = {"type": "function_call", "call_id": "a", "name": "weather", "arguments": "{}"}
    tool = {"name": "weather", "input_schema": servers.WEATHER["parameters"]}
    for route, body in [
        (
            0,
            {"messages": history, "tools": [call | {"function": servers.WEATHER}], "tool_choice": call, "stream": True},
        ),
        (
            0,
            {
                "messages": [*servers.user([{"type": "text", "text": "a"}]), {"role": "assistant", "content": "{"}],
                "response_format": schema | {"json_schema": schema},
            },
        ),
        (
            0,
            {
                "messages": servers.user("a"),
                "n": 2,
                "logit_bias": {"1": 2},
                "stop": ["a"],
                "chat_template_kwargs": {"a": 1},
                "seed": 1,
            },
        ),
        (1, {"prompt": [[1, 2], "a"], "logprobs": 1, "regex": "a+(b|c)", "max_tokens": 3}),
        (
            2,
            {
                "input": [item, *servers.user("a")],
                "tools": [{"type": "function"} | servers.WEATHER],
                "text": {"format": schema},
            },
        ),
        (3, {"max_tokens": 1, "system": "a", "messages": turns, "tools": [tool], "tool_choice": {"type": "any"}}),
    ]:
        yield bytes([route]) + json.dumps(body).encode()


def schema_seeds(_):
    tests = Path(__file__).parents[1] / "grammar/grammar_test.cpp"
    yield from re.findall(rb'\{\s*R"\((\{".*?\})\)",', tests.read_bytes(), re.DOTALL)


def answer_seeds(_):
    texts = [
        '<think>a</think> b <tool_call>\n{"name": "f", "arguments": {"a": "\\n", "c": [1]}}\n</tool_call>',
        "<tool_call>\n<function=f>\n<parameter=b>\n[1]\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>f<arg_key>a</arg_key><arg_value>b</arg_value></tool_call>",
        "<|tool_call_start|>[f(a='b', b={'c': True}), ff()]<|tool_call_end|>",
        '<|tool_call>call:f{a:<|"|>b<|"|>,b:{c:[1]}}<tool_call|>',
        '[TOOL_CALLS][{"name": "f", "arguments": {}, "id": "a"}][TOOL_CALLS]f[ARGS]{}',
        '{"name": "f", "arguments": {}}',
        "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>commentary to=functions.f<|message|>{}",
    ]
    yield from (bytes([template]) + text.encode() for template in range(10) for text in texts)


def main():
    servers.random_model(Path(sys.argv[1], "model"))
    files = (onnx_seeds, gguf_seeds, safetensors_seeds, npy_seeds, nyb_seeds, tokenizer_seeds, template_seeds)
    for seeds in (*files, request_seeds, schema_seeds, answer_seeds):
        folder = Path(sys.argv[1], seeds.__name__.removesuffix("_seeds"))
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            for index, seed in enumerate(seeds(Path(scratch))):
                if len(seed) <= LARGEST:
                    (folder / f"seed{index}").write_bytes(seed)


if __name__ == "__main__":
    main()
