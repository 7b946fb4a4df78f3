"""The same binary on an emulated CPU without AVX, where one stray instruction is fatal."""

import json
import os
import platform
import subprocess

import numpy as np
import onnx
import onnx.parser
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 build")]

EMULATOR = ["qemu-x86_64", "-cpu", "Nehalem"]
NETWORK = """
<ir_version: 10, opset_import: ["": 21]>
network (float[1, 3, 16, 16] x) => (float[1, 64] y) {
  stem = Conv<pads = [1, 1, 1, 1]>(x, stem_w)
  active = Relu(stem)
  mixed = Conv<pads = [1, 1, 1, 1]>(active, mixed_w)
  depthwise = Conv<group = 64>(mixed, depthwise_w)
  pooled = GlobalAveragePool(depthwise)
  flat = Flatten(pooled)
  normal = LayerNormalization(flat, scale)
  scores = MatMul(normal, head_w)
  y = Sigmoid(scores)
}
"""
WEIGHTS = {
    "stem_w": (64, 3, 3, 3),
    "mixed_w": (64, 64, 3, 3),
    "depthwise_w": (64, 1, 3, 3),
    "scale": (64,),
    "head_w": (64, 64),
}


def nybble(*arguments, emulated=True):
    command = [*(EMULATOR if emulated else []), os.environ["NYBBLE"], *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def run_network(tmp_path):
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(NETWORK)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, "f") / 4, name))
    onnx.save(model, tmp_path / "network.onnx")
    np.save(tmp_path / "x.npy", random.standard_normal((1, 3, 16, 16), "f"))
    return ["run", tmp_path / "network.onnx", "--input", tmp_path / "x.npy"]


def test_the_portable_kernels_are_chosen():
    assert json.loads(nybble("devices", "--json").stdout)["isa"] == "portable"


def test_avx2_is_refused(run_network):
    result = nybble(*run_network, "--isa", "avx2")
    assert result.returncode == 1
    assert "avx2" in result.stderr


@pytest.mark.parametrize("options", [[], ["--bits", "4", "--uniform"]], ids=["fp32", "4 bits"])
def test_a_network_gives_the_native_answer(run_network, tmp_path, options):
    def answer(*more, emulated):
        result = nybble(*run_network, *options, *more, "--output", tmp_path / "y.npz", emulated=emulated)
        assert result.returncode == 0, result.stderr
        with np.load(tmp_path / "y.npz") as outputs:
            return outputs["y"]

    np.testing.assert_array_equal(answer(emulated=True), answer("--isa", "portable", emulated=False))
