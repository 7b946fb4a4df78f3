"""Reads .nyb files as docs/nyb-format.md describes them, with none of nybble's code."""

import json
import zlib

import gguf
import ml_dtypes  # noqa: F401 - safetensors needs its bfloat16.
import numpy as np
from safetensors import safe_open

OPENING = b'{"__metadata__":{"format":"nybble","header_checksum":"'


def checksum(content):
    return f"{zlib.crc32(content):08x}"


def header_of(content):
    return content[8 : 8 + int.from_bytes(content[:8], "little")]


def arrange(array, steps):
    for step in steps:
        array = array.reshape(step["shape"])
        if "order" in step:
            array = array.transpose(step["order"])
            continue
        for axis, (start, stride, size) in enumerate(zip(step["starts"], step["steps"], step["sizes"], strict=True)):
            index = start + stride * np.arange(size)
            index[(index < 0) | (index >= array.shape[axis])] = -1
            array = np.concatenate([array, np.zeros_like(array.take([0], axis))], axis).take(index, axis)
    return array


class SavedModel:
    def __init__(self, path):
        with safe_open(path, "numpy") as file:
            self.metadata = file.metadata()
            self.arrays = {name: file.get_tensor(name) for name in sorted(file.keys())}
        content = path.read_bytes()
        header = header_of(content)
        assert header.startswith(OPENING)
        assert self.metadata["header_checksum"] == checksum(header[len(OPENING) + 8 :])
        has_corrections = any(name.endswith(("|input_scales", "|shifts")) for name in self.arrays)
        has_two_levels = any(name.endswith("|multiples") for name in self.arrays)
        assert self.metadata["version"] == ("3" if has_two_levels else "2" if has_corrections else "1")
        assert self.metadata["file_size"] == str(len(content))
        assert self.metadata["checksums"] == "".join(checksum(array.tobytes()) for array in self.arrays.values())
        self.tensors = json.loads(self.arrays["|manifest"].tobytes())["tensors"]

    def file(self, path):
        return self.arrays[f"|file|{path}"].tobytes()

    def _levels(self, prefix, role, part):
        stored = self.arrays[prefix + role].astype(np.float64)
        if "groups_per_block" not in part:
            return stored
        return (
            stored.repeat(part["groups_per_block"], 1) * self.arrays[prefix + "multiples"][..., int(role == "offsets")]
        )

    def matrix(self, name, index):
        """A part's weights, as [rows, channels, taps], with its input scales in them."""
        part, prefix = self.tensors[name]["parts"][index], f"{name}|{index}|"
        assert part["encoding"] == "linear"
        (rows, channels, taps), bits, group = part["matrix"], part["bits"], part["group"]
        stream = np.unpackbits(self.arrays[prefix + "codes"], bitorder="little")[: rows * channels * taps * bits]
        codes = stream.reshape(rows, taps, channels, bits) @ (1 << np.arange(bits))
        tap, channel = np.indices((taps, channels))
        groups = tap * -(-channels // group) + channel // group if group else 0 * tap
        weights = self._levels(prefix, "scales", part)[:, groups] * (codes - 2 ** (bits - 1))
        if not part["symmetric"]:
            weights += self._levels(prefix, "offsets", part)[:, groups]
        weights *= self.arrays.get(prefix + "input_scales", 1)
        return (self.arrays[prefix + "factors"][:, None, None] * weights).transpose(0, 2, 1)

    def tensor(self, name):
        """Exact if the file has it so, and otherwise from its parts. None if it was left out."""
        name = self.tensors[name].get("same_as", name)
        entry, data = self.tensors[name], self.arrays.get(f"{name}|data")
        if "blocks" in entry:
            return gguf.quants.dequantize(data, gguf.GGMLQuantizationType[entry["blocks"]]).reshape(entry["shape"])
        if data is not None or "parts" not in entry:
            return data
        values = np.zeros(1 + np.prod(entry["shape"]), np.float32)
        for index, part in reversed(list(enumerate(entry["parts"]))):
            values[arrange(np.arange(1, len(values)), part["arrangement"]).ravel()] = self.matrix(name, index).ravel()
        return values[1:].reshape(entry["shape"])
