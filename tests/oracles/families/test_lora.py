"""An adapter gives what its product, added to the weights, gives."""

import json

import gguf
import numpy as np
import pytest
from architecture_cases import inputs_of, output_for
from command import refusal
from compare import FP32_TOLERANCE, relative_error
from graphs import Graph, normal
from random_checkpoints import generator, random_tensors, tiny, write_folder
from random_gguf import write_gguf
from safetensors.numpy import save_file
from test_saved_models import check_saved

RANK, ALPHA = 3, 5.0
LLAMA = tiny("llama")
UP = "model.layers.0.mlp.up_proj"


def halves(name, rows, columns):
    rng = generator(name)
    return normal(rng, RANK, columns) / 8, normal(rng, rows, RANK) / 4


def write_peft(folder, config, settings=None, more=None):
    """Adapts every linear layer, and gives the merged tensors."""
    settings = {"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA} | (settings or {})
    merged, stored = random_tensors(config), more or {}
    for name, tensor in merged.items():
        if tensor.ndim != 2 or any(table in name for table in ("embed", "wte", "wpe")):
            continue
        module, weights = name.removesuffix(".weight"), tensor.T if ".c_" in name else tensor
        down, up = halves(name, *weights.shape)
        stored |= {f"base_model.model.{module}.lora_A.weight": down, f"base_model.model.{module}.lora_B.weight": up}
        alpha = settings.get("alpha_pattern", {}).get(module.split(".")[-1], ALPHA)
        weights += np.float32(alpha / (np.sqrt(RANK) if settings.get("use_rslora") else RANK)) * up @ down
    folder.mkdir(exist_ok=True)
    save_file(stored, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps(settings))
    return merged


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {}),
        ("phi3", {"use_rslora": True}),
        ("qwen2", {"alpha_pattern": {"v_proj": 1}}),
        ("gpt2", {}),
        ("bert", {}),
    ],
)
def test_peft_adapter_by_option_or_beside_the_weights(tmp_path, kind, settings):
    config = tiny(kind)
    want = output_for(
        write_folder(tmp_path / "merged", config, write_peft(tmp_path / "lora", config, settings)), config
    )
    model = write_folder(tmp_path / "model", config)
    assert relative_error(output_for(model, config), want) > 0.1
    assert relative_error(output_for(model, config, "--lora", tmp_path / "lora"), want) <= FP32_TOLERANCE
    write_peft(model, config, settings)
    assert relative_error(output_for(model, config), want) <= FP32_TOLERANCE


def test_the_copy_that_peft_saves_of_an_adapted_output_layer(tmp_path):
    copy = {"base_model.model.lm_head.base_layer.weight": random_tensors(LLAMA)["lm_head.weight"]}
    merged = write_folder(tmp_path / "merged", LLAMA, write_peft(tmp_path / "model", LLAMA, more=copy))
    got = output_for(write_folder(tmp_path / "model", LLAMA), LLAMA)
    assert relative_error(got, output_for(merged, LLAMA)) <= FP32_TOLERANCE


def write_gguf_adapter(path, tensors, architecture="llama"):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", ALPHA)
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_gguf_adapter_over_quantised_weights(tmp_path):
    model, merged, stored = write_gguf(tmp_path / "m.gguf", LLAMA, "Q4_0"), {}, {}
    for tensor in gguf.GGUFReader(model).tensors:
        if tensor.name.startswith(("blk", "output")) and len(tensor.shape) == 2:
            weights = gguf.quants.dequantize(tensor.data, tensor.tensor_type)
            down, up = halves(tensor.name, *weights.shape)
            stored |= {f"{tensor.name}.lora_a": down, f"{tensor.name}.lora_b": up}
            merged[tensor.name] = weights + ALPHA / RANK * up @ down
    want = output_for(write_gguf(tmp_path / "merged.gguf", LLAMA, "Q4_0", dequantize=True, tensors=merged), LLAMA)
    got = output_for(model, LLAMA, "--lora", write_gguf_adapter(tmp_path / "a.gguf", stored), "--precision", "high")
    assert relative_error(got, want) <= FP32_TOLERANCE


def test_a_changed_adapter_misses_the_cache(tmp_path):
    options = (write_folder(tmp_path / "model", LLAMA), LLAMA, "--lora", tmp_path / "lora", "--cache", "auto")
    write_peft(tmp_path / "lora", LLAMA)
    first = output_for(*options, "--cache-dir", tmp_path / "cache")
    write_peft(tmp_path / "lora", LLAMA, {"lora_alpha": 1})
    assert relative_error(output_for(*options, "--cache-dir", tmp_path / "cache"), first) > 0.1


def test_a_saved_model_keeps_its_adapter(tmp_path):
    write_peft(tmp_path / "lora", LLAMA)
    options = ("--bits", 4, "--lora", tmp_path / "lora")
    check_saved(write_folder(tmp_path / "model", LLAMA), tmp_path / "m.nyb", inputs_of(LLAMA), *options)
    assert "with an adapter" in refusal(output_for, tmp_path / "m.nyb", LLAMA, *options)


@pytest.mark.parametrize(
    ("settings", "more", "cause"),
    [
        ({"use_dora": True}, {}, "use_dora"),
        ({"lora_alpha": 1e300}, {}, "not finite"),
        ({}, {"lm_head.base_layer.weight": np.ones((101, 64), np.float32)}, "lm_head.base_layer.weight"),
        ({"peft_type": "IA3"}, {}, "IA3"),
        ({"init_lora_weights": "pissa"}, {}, "pissa"),
        ({}, {"base_model.model.lm_head.weight": np.ones((101, 64), np.float32)}, "lm_head.weight"),
        ({}, {"other.lora_A.weight": np.ones((3, 4), np.float32)}, "no pair of matrices for 'other'"),
    ],
)
def test_other_adapters_are_refused_by_name(tmp_path, settings, more, cause):
    write_peft(tmp_path / "lora", LLAMA, settings, dict(more))
    message = refusal(output_for, write_folder(tmp_path / "model", LLAMA), LLAMA, "--lora", tmp_path / "lora")
    assert "adapter_model.safetensors" in message
    assert cause in message


def test_an_adapter_for_another_model_is_refused(tmp_path):
    write_peft(tmp_path / "lora", LLAMA)
    lora = ("--lora", tmp_path / "lora")
    for other, cause in [(tiny("llama", num_hidden_layers=1), "layers.1"), (tiny("llama", intermediate_size=80), UP)]:
        assert cause in refusal(output_for, write_folder(tmp_path / "model", other), other, *lora)
    assert "convert_lora_to_gguf" in refusal(output_for, write_gguf(tmp_path / "m.gguf", LLAMA), LLAMA, *lora)
    graph = Graph()
    graph.output(graph.node("Relu", graph.input(normal(generator("x"), 2))))
    assert "--lora" in refusal(output_for, graph.model(), LLAMA, *lora)
