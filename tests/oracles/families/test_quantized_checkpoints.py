"""GPTQ, AWQ and MLX folders give what a float folder of the same weights gives."""

import json

import numpy as np
import pytest
from architecture_cases import inputs_of, output_for
from command import engines, inspect, refusal
from compare import FP32_TOLERANCE, relative_error
from random_checkpoints import random_tensors, tiny, write_folder
from safetensors.numpy import load_file, save_file
from test_saved_models import check_saved

GROUP = 32


def words_of(codes, bits):
    """Each row as a stream of bits in 32-bit words, lowest first."""
    stream = np.unpackbits(codes.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little")
    return np.ascontiguousarray(np.packbits(stream.reshape(len(codes), -1), axis=-1, bitorder="little")).view(np.int32)


def coded_module(rng, shape, settings):
    """The tensors of a module with random codes, and its [outputs, inputs] weights."""
    (outputs, inputs), bits, method = shape, settings["bits"], settings.get("quant_method")
    group = inputs if settings["group_size"] == -1 else settings["group_size"]
    codes, zeros = rng.integers(2**bits, size=shape), rng.integers(2**bits, size=(outputs, inputs // group))
    scales = (rng.uniform(1, 4, zeros.shape) / 2**bits / np.sqrt(inputs)).astype(np.float16)
    index = np.arange(inputs, dtype=np.int32) // group
    if settings.get("desc_act"):
        rng.shuffle(index)
    if method is None:
        biases = (-scales * zeros * 0.93).astype(np.float16)
        weights = scales.astype(np.float32)[:, index] * codes + biases[:, index]
        return {"weight": words_of(codes, bits).view(np.uint32), "scales": scales, "biases": biases}, weights
    if method == "awq":
        order = np.arange(outputs).reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].ravel()
        tensors = {"qweight": words_of(codes[order].T, 4), "qzeros": words_of(zeros[order].T, 4)}
    else:
        stored = zeros if settings.get("checkpoint_format") == "gptq_v2" else (zeros - 1) % 2**bits
        tensors = {"qweight": words_of(codes, bits).T, "qzeros": words_of(stored.T, bits), "g_idx": index}
    return tensors | {"scales": scales.T}, scales.astype(np.float32)[:, index] * (codes - zeros[:, index])


def write_twins(folder, config, settings):
    """Gives the quantised folder and the float one."""
    rng, plain, coded = np.random.default_rng(0), random_tensors(config), {}
    is_mlx = "quant_method" not in settings
    for name, tensor in list(plain.items()):
        module, is_transposed = name.removesuffix(".weight"), ".c_" in name
        is_table = any(word in name for word in ("embed", "wte", "wpe", "lm_head"))
        if tensor.ndim != 2 or (is_table and not is_mlx):
            coded[name] = tensor
            continue
        tensors, weights = coded_module(
            rng, tensor.T.shape if is_transposed else tensor.shape, settings | settings.get(module, {})
        )
        coded |= {f"{module}.{part}": np.ascontiguousarray(value) for part, value in tensors.items()}
        plain[name] = np.ascontiguousarray(weights.T if is_transposed else weights)
    write_folder(
        folder / "coded", config | {"quantization_config": settings} | ({"quantization": settings} if is_mlx else {})
    )
    save_file(coded, folder / "coded/model.safetensors")
    return folder / "coded", write_folder(folder / "plain", config, plain)


def gptq(bits=4, **more):
    return {"quant_method": "gptq", "bits": bits, "group_size": GROUP, **more}


AWQ = {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "GEMM", "zero_point": True}
MIXED_MLX = {"bits": 4, "group_size": GROUP, "model.layers.1.self_attn.v_proj": {"bits": 6, "group_size": 64}}
CASES = [
    *(("llama", gptq(bits, desc_act=bits > 3)) for bits in (2, 3, 4, 8)),
    ("qwen2", gptq(checkpoint_format="gptq_v2", group_size=-1)),
    ("phi3", gptq(desc_act=True)),
    ("gpt2", gptq(desc_act=True)),
    ("bert", gptq()),
    ("qwen2", AWQ),
    *(("llama", {"bits": bits, "group_size": GROUP}) for bits in (2, 3, 5, 8)),
    ("gemma2", MIXED_MLX),
]


@pytest.mark.parametrize(("architecture", "settings"), CASES)
def test_weights_are_exact_and_stay_packed(tmp_path, architecture, settings):
    config = tiny(architecture)
    coded, plain = write_twins(tmp_path, config, settings)
    want = output_for(plain, config)
    for engine in engines():
        assert relative_error(output_for(coded, config, "--precision", "high", *engine), want) <= FP32_TOLERANCE, engine
    formats = [step["weights"] for step in inspect(coded)["steps"] if step.get("weights")]
    assert sum(name.startswith(f"q{settings['bits']}/") for name in formats) >= len(formats) - 2


@pytest.mark.parametrize("settings", [gptq(desc_act=True), AWQ, MIXED_MLX])
@pytest.mark.parametrize("options", [("--bits", 8), ("--bits", 3, "--uniform", "--requantize")])
def test_they_are_saved(tmp_path, settings, options):
    config = tiny("llama", hidden_size=128, intermediate_size=256)
    check_saved(write_twins(tmp_path, config, settings)[0], tmp_path / "m.nyb", inputs_of(config), *options)


def changed(folder, change):
    tensors = load_file(folder / "model.safetensors")
    save_file({name: value for name, value in (tensors | change(tensors)).items() if value is not None}, folder / "new")
    (folder / "new").replace(folder / "model.safetensors")
    return folder


UP = "model.layers.0.mlp.up_proj"


def test_only_a_bias_of_zeros_may_be_spare(tmp_path):
    config = tiny("llama")
    coded, _ = write_twins(tmp_path, config, gptq())
    want = output_for(coded, config)
    np.testing.assert_array_equal(
        output_for(changed(coded, lambda _: {f"{UP}.bias": np.zeros(96, np.float16)}), config), want
    )
    assert f"{UP}.bias" in refusal(inspect, changed(coded, lambda _: {f"{UP}.bias": np.ones(96, np.float16)}))


@pytest.mark.parametrize(
    "change",
    [
        lambda tensors: {f"{UP}.qzeros": None},
        lambda tensors: {f"{UP}.qweight": tensors[f"{UP}.qweight"][:-1]},
        lambda tensors: {f"{UP}.scales": tensors[f"{UP}.scales"][:1]},
        lambda tensors: {f"{UP}.g_idx": tensors[f"{UP}.g_idx"] * 2},
    ],
)
def test_tensors_that_do_not_fit_are_named(tmp_path, change):
    assert UP in refusal(inspect, changed(write_twins(tmp_path, tiny("llama"), gptq())[0], change))


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"quant_method": "hqq"}, "hqq"),
        ({"load_in_4bit": True}, "bitsandbytes"),
        (gptq(checkpoint_format="marlin"), "gptq (marlin)"),
        (AWQ | {"version": "gemv"}, "awq (gemv)"),
        ({"bits": 4, "group_size": 32, "mode": "mxfp6"}, "mlx (mxfp6)"),
    ],
)
def test_other_methods_are_refused_by_name(tmp_path, settings, name):
    assert f"is of {name}," in refusal(inspect, write_folder(tmp_path, tiny("llama", quantization_config=settings)))


def test_quantised_tensors_need_their_settings(tmp_path):
    coded, _ = write_twins(tmp_path, tiny("llama"), gptq())
    (coded / "config.json").write_text(json.dumps(tiny("llama")))
    assert "no quantization_config" in refusal(inspect, coded)
