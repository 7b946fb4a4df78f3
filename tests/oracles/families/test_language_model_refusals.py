"""A language model that nybble would get wrong is refused at load, with the cause named."""

import gguf
import numpy as np
import pytest
from architecture_cases import FULL, LLAMA3, longrope
from command import inspect, refusal, run
from random_checkpoints import random_tensors, tiny, write_folder
from random_gguf import write_gguf

Q_PROJ = "model.layers.1.self_attn.q_proj"


def assert_refused(model, *words):
    message = refusal(inspect, model)
    assert message.count(str(model)) == 1, message
    assert all(word in message.replace(str(model), "") for word in words), message


@pytest.mark.parametrize(
    ("kind", "changes", "words"),
    [
        ("llama", {"model_type": "mamba"}, ["'mamba'", "qwen3", "ONNX"]),
        ("llama", {"model_type": None}, ["config.json", "'model_type' is missing"]),
        ("llama", {"rope_scaling": {"type": "wibble"}}, ["RoPE", "'wibble'", "yarn"]),
        ("llama", {"rope_parameters": {"rope_type": "axial"}}, ["RoPE", "'axial'"]),
        ("gemma3_text", {"rope_parameters": {FULL: {"rope_type": "wibble"}}}, ["RoPE", "'wibble'"]),
        ("llama", {"rope_scaling": {"type": "linear"}}, ["rope_scaling.factor", "missing"]),
        ("llama", {"rope_scaling": "linear"}, ["rope_scaling"]),
        ("llama", {"rope_scaling": LLAMA3 | {"high_freq_factor": 0.5}}, ["high_freq_factor"]),
        ("phi3", {"rope_scaling": longrope(7)}, ["_factor", "8 positive numbers"]),
        ("llama", {"rope_theta": float("nan")}, ["rope_theta"]),
        ("llama", {"rope_theta": -1}, ["rope_theta"]),
        ("llama", {"partial_rotary_factor": 0.5}, ["partial_rotary_factor"]),
        ("llama", {"hidden_act": "xielu"}, ["'xielu'"]),
        ("llama", {"quantization_config": {"quant_method": "hqq"}}, ["quantization_config", "hqq", "--bits"]),
        ("llama", {"num_local_experts": 8}, ["'num_local_experts'"]),
        ("llama", {"num_key_value_heads": 3}, ["4 attention heads", "3 key heads"]),
        ("llama", {"num_attention_heads": 0}, ["num_attention_heads"]),
        ("llama", {"num_attention_heads": 128}, ["128"]),
        ("llama", {"num_hidden_layers": 2**45}, ["num_hidden_layers"]),
        ("llama", {"num_hidden_layers": 3}, ["no tensor 'model.layers.2."]),
        ("llama", {"num_hidden_layers": 1}, ["'model.layers.1.", "no place"]),
        ("llama", {"hidden_size": "64"}, ["hidden_size"]),
        ("llama", {"head_dim": 32}, ["q_proj.weight", "[64, 64]", "[128, 64]"]),
        ("llama", {"head_dim": 15}, ["15", "pairs"]),
        ("llama", {"vocab_size": 2**31 - 1}, ["embed_tokens"]),
        ("qwen3", {"layer_types": [FULL, "linear_attention"]}, ["'linear_attention'"]),
        ("qwen3", {"layer_types": [FULL]}, ["layer_types"]),
        ("mistral", {"sliding_window": -4}, ["sliding_window"]),
        ("gemma2", {"use_bidirectional_attention": True}, ["use_bidirectional_attention"]),
        ("gpt2", {"add_cross_attention": True}, ["add_cross_attention"]),
        ("gpt2", {"n_head": 5}, ["5 heads"]),
        ("bert", {"position_embedding_type": "relative_key"}, ["'relative_key'"]),
        ("bert", {"is_decoder": True}, ["is_decoder"]),
        ("bert", {"num_hidden_layers": 1}, ["'encoder.layer.1.", "no place"]),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else None,
)
def test_config(tmp_path, kind, changes, words):
    assert_refused(write_folder(tmp_path, tiny(kind) | changes, random_tensors(tiny(kind))), *words)


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("lm_head.weight", None, "no tensor"),
        (f"{Q_PROJ}.weight", np.ones((64, 32)), "[64, 32]"),
        (f"{Q_PROJ}.lora_A.weight", np.ones((4, 64)), "no place"),
        (f"{Q_PROJ}.bias", np.ones(64), "no place"),
    ],
)
def test_tensors_that_disagree_with_the_config(tmp_path, name, tensor, cause):
    tensors = {
        key: value for key, value in (random_tensors(tiny("llama")) | {name: tensor}).items() if value is not None
    }
    assert_refused(write_folder(tmp_path, tiny("llama"), tensors), f"'{name}'", cause)


def test_integer_weights(tmp_path):
    assert_refused(write_folder(tmp_path, tiny("llama"), dtype="int8"), "int8", "floats")


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"rope.scaling.type": "wibble"}, ["RoPE", "'wibble'"]),
        ({"rope.scaling.type": "longrope"}, ["rope_factors_"]),
        ({"rope.dimension_count": 18}, ["llama.rope.dimension_count"]),
        ({"rope.freq_base": 0.0}, ["llama.rope.freq_base"]),
        ({"expert_count": 8, "expert_used_count": 2}, ["ffn_gate_inp"]),
        ({"attention.causal": False}, ["attention.causal"]),
        ({"block_count": None}, ["llama.block_count", "missing"]),
        ({"block_count": "two"}, ["llama.block_count", "wrong type"]),
        ({"block_count": 2**32 - 1}, ["llama.block_count"]),
        ({"block_count": 1}, ["'blk.1.", "no place"]),
        ({"attention.head_count": 0}, ["llama.attention.head_count"]),
        ({"attention.head_count_kv": [2, 1]}, ["head_count_kv", "every layer"]),
        ({"attention.value_length": 8}, ["value_length"]),
        ({"feed_forward_length": 128}, ["blk.0.ffn_", "[128, 64]"]),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else None,
)
def test_gguf_metadata(tmp_path, metadata, words):
    assert_refused(write_gguf(tmp_path / "m.gguf", tiny("llama"), metadata=metadata), *words)


@pytest.mark.parametrize(
    ("architecture", "words"), [("mamba", ["'mamba'", "qwen3"]), ("llama", ["no weights", "nybble tokenize"])]
)
def test_gguf_architecture(tmp_path, architecture, words):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", architecture)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert_refused(tmp_path / "m.gguf", *words)


@pytest.mark.parametrize(("kind", "longest"), [("llama", 64), ("gpt2", 64), ("bert", 64), ("roberta", 62)])
def test_too_many_tokens(tmp_path, kind, longest):
    write_folder(tmp_path, tiny(kind))
    (output,) = run(tmp_path, {"input_ids": np.full((1, longest), 5)}).values()
    assert output.shape[1] == longest
    message = refusal(run, tmp_path, {"input_ids": np.full((1, longest + 1), 5)}).replace(str(tmp_path), "")
    assert str(longest) in message
    assert str(longest + 1) in message


@pytest.mark.parametrize("token", [101, -1, 2**40])
@pytest.mark.parametrize("kind", ["llama", "bert"])
def test_unknown_token(tmp_path, kind, token):
    message = refusal(run, write_folder(tmp_path, tiny(kind)), {"input_ids": np.array([[5, token]])})
    assert str(token) in message.replace(str(tmp_path), "")
