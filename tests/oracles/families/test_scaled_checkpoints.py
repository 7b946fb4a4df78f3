"""FP8, MXFP4, NVFP4, compressed-tensors and MLX's float modes give what a float folder of the same weights gives."""

import json
import struct

import numpy as np
import pytest
from architecture_cases import inputs_of, output_for
from command import engines, inspect
from compare import FP32_TOLERANCE, relative_error
from family_cases import layout_of, output_of_case, tensors_of, write_case
from ml_dtypes import bfloat16, float4_e2m1fn, float8_e4m3fn
from random_checkpoints import random_tensors, tiny, write_folder
from test_quantized_checkpoints import words_of
from test_saved_models import check_saved

CONFIG = tiny("llama")
TYPE_NAMES = {"float32": "F32", "bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3"} | {
    "uint8": "U8",
    "int8": "I8",
    "int32": "I32",
    "uint32": "U32",
    "int64": "I64",
}


def save_tensors(tensors, folder):
    """The safetensors package writes no FP8 from NumPy."""
    header, data = {}, b""
    for name, tensor in tensors.items():
        places = [len(data), len(data) + tensor.nbytes]
        header[name] = {"dtype": TYPE_NAMES[tensor.dtype.name], "shape": tensor.shape, "data_offsets": places}
        data += tensor.tobytes()
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


def spread(levels, shape, block):
    return np.kron(levels.astype(np.float32), np.ones(block, np.float32))[: shape[0], : shape[1]]


def float8_codes(rng, shape):
    codes = rng.standard_normal(shape).astype(float8_e4m3fn)
    return codes, codes.astype(np.float32)


def float4_codes(rng, shape):
    codes = rng.integers(16, size=shape, dtype=np.uint8)
    return codes[..., ::2] | codes[..., 1::2] << 4, codes.view(float4_e2m1fn).astype(np.float32)


def powers_of_two(rng, shape):
    exponents = rng.integers(121, 124, size=shape, dtype=np.uint8)
    return exponents, np.exp2(exponents.astype(np.float32) - 127)


def fp8_blocks(rng, shape):
    codes, values = float8_codes(rng, shape)
    scales = rng.uniform(0.1, 0.3, (-(-shape[0] // 64), -(-shape[1] // 32))).astype(np.float32)
    return {"weight": codes, "weight_scale_inv": scales}, values * spread(scales, shape, (64, 32))


def fp8_channels(rng, shape):
    codes, values = float8_codes(rng, shape)
    scales = rng.uniform(0.1, 0.3, (shape[0], 1)).astype(bfloat16)
    return {"weight": codes, "weight_scale": scales}, values * scales.astype(np.float32)


def fp8_tensor(rng, shape):
    codes, values = float8_codes(rng, shape)
    scale = np.array(0.17, np.float32)
    return {"weight": codes, "weight_scale": scale, "input_scale": scale}, values * scale


def int8_channels(rng, shape):
    codes = rng.integers(-128, 128, size=shape, dtype=np.int8)
    scales = rng.uniform(0.001, 0.003, (shape[0], 1)).astype(np.float32)
    return {"weight": codes, "weight_scale": scales}, codes * scales


def int4_groups(rng, shape):
    codes, zeros = rng.integers(16, size=shape), rng.integers(16, size=(shape[0], shape[1] // 32))
    scales = rng.uniform(0.01, 0.03, zeros.shape).astype(bfloat16)
    tensors = {"weight_packed": words_of(codes, 4), "weight_scale": scales, "weight_shape": np.array(shape)}
    tensors["weight_zero_point"] = np.ascontiguousarray(words_of(zeros.T, 4).T)
    return tensors, (codes - spread(zeros, shape, (1, 32))) * spread(scales, shape, (1, 32))


def nvfp4(codes_name, factor_name=None, factor=None):
    def module(rng, shape):
        codes, values = float4_codes(rng, shape)
        scales = rng.uniform(0.03, 0.1, (shape[0], shape[1] // 16)).astype(float8_e4m3fn)
        values *= spread(scales, shape, (1, 16))
        if factor_name is None:
            return {"weight": codes.view(np.uint32), "scales": scales.view(np.uint8)}, values
        tensors = {codes_name: codes, "weight_scale": scales, factor_name: np.float32([factor])}
        return tensors, values * np.float32(0.8)

    return module


def mlx_powers(make_codes):
    def module(rng, shape):
        (codes, values), (exponents, scales) = make_codes(rng, shape), powers_of_two(rng, (shape[0], shape[1] // 32))
        return {"weight": codes.view(np.uint32), "scales": exponents}, values * spread(scales, shape, (1, 32))

    return module


def compressed(form, **weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": form, "config_groups": groups, "ignore": ["lm_head"]}


CASES = {
    "fp8 blocks": (
        fp8_blocks,
        {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [64, 32]},
    ),
    "fp8 tensor": (fp8_tensor, {"quant_method": "fp8", "activation_scheme": "static"}),
    "fp8 channels": (fp8_channels, compressed("float-quantized", type="float", num_bits=8, strategy="channel")),
    "int8": (int8_channels, compressed("int-quantized", type="int", num_bits=8, strategy="channel")),
    "int4": (int4_groups, compressed("pack-quantized", type="int", num_bits=4, group_size=32, symmetric=False)),
    "nvfp4": (
        nvfp4("weight_packed", "weight_global_scale", 1.25),
        compressed("nvfp4-pack-quantized", type="float", num_bits=4, group_size=16),
    ),
    "modelopt": (nvfp4("weight", "weight_scale_2", 0.8), {"quant_method": "modelopt", "quant_algo": "NVFP4"}),
    "mlx mxfp4": (mlx_powers(float4_codes), {"bits": 4, "group_size": 32, "mode": "mxfp4"}),
    "mlx mxfp8": (mlx_powers(float8_codes), {"bits": 8, "group_size": 32, "mode": "mxfp8"}),
    "mlx nvfp4": (nvfp4("weight"), {"bits": 4, "group_size": 16, "mode": "nvfp4"}),
}


def write_twins(folder, case):
    make_module, settings = CASES[case]
    rng, plain, coded = np.random.default_rng(0), random_tensors(CONFIG), {}
    for name, tensor in list(plain.items()):
        if name.endswith("_proj.weight"):
            tensors, weights = make_module(rng, tensor.shape)
            coded |= {name.removesuffix("weight") + part: value for part, value in tensors.items()}
            plain[name] = weights.astype(np.float32)
        else:
            coded[name] = tensor
    mlx = {} if "quant_method" in settings else {"quantization": settings}
    save_tensors(coded, write_folder(folder / "coded", CONFIG | {"quantization_config": settings} | mlx))
    return folder / "coded", write_folder(folder / "plain", CONFIG, plain)


@pytest.mark.parametrize("case", CASES)
def test_weights_are_exact_and_stay_packed(tmp_path, case):
    coded, plain = write_twins(tmp_path, case)
    want = output_for(plain, CONFIG)
    for engine in engines():
        assert relative_error(output_for(coded, CONFIG, "--precision", "high", *engine), want) <= FP32_TOLERANCE, engine
    assert inspect(coded)["weight_bytes"] <= 1.05 * (coded / "model.safetensors").stat().st_size


@pytest.mark.parametrize("case", ["fp8 blocks", "int4", "nvfp4", "mlx mxfp4"])
@pytest.mark.parametrize("options", [("--bits", 8), ("--bits", 3, "--uniform", "--requantize")])
def test_they_are_saved(tmp_path, case, options):
    check_saved(write_twins(tmp_path, case)[0], tmp_path / "m.nyb", inputs_of(CONFIG), *options)


def test_experts_of_gpt_oss_in_mxfp4(tmp_path):
    layout = layout_of("gpt_oss")
    rng, plain, coded = np.random.default_rng(0), tensors_of(layout), {}
    for name, tensor in list(plain.items()):
        if name.endswith("_proj") and ".experts." in name:
            blocks = (tensor.shape[0], tensor.shape[2], tensor.shape[1] // 32)
            (codes, values), (exponents, scales) = float4_codes(rng, (*blocks, 32)), powers_of_two(rng, blocks)
            coded |= {f"{name}_blocks": codes, f"{name}_scales": exponents}
            plain[name] = np.ascontiguousarray((values * scales[..., None]).reshape(*blocks[:2], -1).swapaxes(1, 2))
        else:
            coded[name] = tensor
    want = output_of_case(write_case(tmp_path / "plain", "gpt_oss", tensors=plain), "gpt_oss")
    layout["config"]["quantization_config"] = {"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]}
    save_tensors(coded, write_case(tmp_path / "coded", "gpt_oss", layout))
    assert relative_error(output_of_case(tmp_path / "coded", "gpt_oss", "--precision", "high"), want) <= FP32_TOLERANCE
