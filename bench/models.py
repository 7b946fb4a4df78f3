"""The models and inputs that are raced. Generated files are kept in a folder and made only once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

Array = NDArray[Any]
Inputs = dict[str, Array]

SIDE = 4096
GROUP = 32
MEBIBYTE = 1 << 20


def kept(path: Path, write: Callable[[Path], None]) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_stem(path.stem + "-partial")
        write(partial)
        partial.replace(path)
    return path


def classifier(folder: Path, name: str) -> Path:
    """The file that the function `name` of export.py writes."""

    def write(path: Path) -> None:
        from bench import export

        getattr(export, name)(path)

    return kept(folder / f"{name}.onnx", write)


def minilm() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def layer_norm(folder: Path) -> Path:
    def write(path: Path) -> None:
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", SIDE]) for name in "xy")
        weights = [
            numpy_helper.from_array(row, name) for row, name in zip(normal(2, SIDE), ("scale", "bias"), strict=True)
        ]
        node = helper.make_node("LayerNormalization", ["x", "scale", "bias"], ["y"])
        graph = helper.make_graph([node], "norm", [x], [y], weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), path)

    return kept(folder / "layer_norm.onnx", write)


def normal(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def imagenet_input(photo: Image.Image, side: int = 224) -> Array:
    """An RGB photo with ImageNet's mean and deviation."""
    normalised = (np.asarray(photo.resize((side, side))) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], dtype=np.float32)


def photo_input(path: Path, side: int = 224) -> Inputs:
    return {"image": imagenet_input(Image.open(path).convert("RGB"), side)}


def token_input(length: int) -> Inputs:
    ids = np.random.default_rng(0).integers(1000, 30000, (1, length), dtype=np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def out_of_cache_bytes() -> int:
    """Four times the last-level cache, but at least 256 MiB and well within ONNX's limit of 2 GiB."""
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    cache = max((1024 * int(size.read_text().strip().removesuffix("K")) for size in sizes), default=0)
    return min(max(4 * cache, 256 * MEBIBYTE), 1536 * MEBIBYTE)


@dataclass(frozen=True)
class MatrixChain:
    """Distinct random MatMulNBits layers, each feeding the next. Its outputs are the first's and the last's."""

    bits: int

    @property
    def length(self) -> int:
        return math.ceil(out_of_cache_bytes() / (SIDE * SIDE * self.bits // 8))

    def file(self, folder: Path) -> Path:
        return kept(folder / f"matmul-{self.bits}bit-x{self.length}.onnx", self._write)

    def first_output(self, x: Array) -> Array:
        """Computed from the definition, with unrounded activations."""
        packed, scales = self._layer(0)
        stream = np.unpackbits(packed, bitorder="little").reshape(-1, self.bits)
        codes = sum((stream[:, bit] << bit for bit in range(1, self.bits)), start=stream[:, 0])
        weights = (codes.reshape(-1, GROUP).astype(np.float32) - 2 ** (self.bits - 1)) * scales[:, None]
        return np.asarray(x @ weights.reshape(SIDE, SIDE).T)

    def _layer(self, index: int) -> tuple[Array, Array]:
        random = np.random.default_rng([self.bits, index])
        packed = random.integers(0, 256, (SIDE, SIDE // GROUP, GROUP * self.bits // 8), dtype=np.uint8)
        # A layer keeps the size of its input, so that a long chain neither overflows nor reaches slow subnormals.
        # Random signs cancel the half step by which uniform codes lie below their zero.
        scales = random.uniform(0.5, 1.5, SIDE * SIDE // GROUP) * random.choice([-1, 1], SIDE * SIDE // GROUP)
        levels = np.arange(2**self.bits) - 2 ** (self.bits - 1)
        scales /= np.sqrt(SIDE * np.mean(levels**2) * np.mean(scales**2))
        return packed, scales.astype(np.float32)

    def _write(self, path: Path) -> None:
        def rows(name: str) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", SIDE])

        graph = helper.make_graph([], "chain", [rows("x0")], [rows("x1"), rows(f"x{self.length}")])
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        for index in range(self.length):
            packed, scales = self._layer(index)
            model.graph.initializer.append(numpy_helper.from_array(packed, f"codes{index}"))
            model.graph.initializer.append(numpy_helper.from_array(scales, f"scales{index}"))
            model.graph.node.append(
                helper.make_node(
                    "MatMulNBits",
                    [f"x{index}", f"codes{index}", f"scales{index}"],
                    [f"x{index + 1}"],
                    domain="com.microsoft",
                    K=SIDE,
                    N=SIDE,
                    bits=self.bits,
                    block_size=GROUP,
                    accuracy_level=4,
                )
            )
        onnx.save(model, path)
