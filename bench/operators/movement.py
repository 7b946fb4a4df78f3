"""Operators that move, pick or resample elements."""

import math

import numpy as np

from bench.operators.cases import ANY_TYPE, Case, Draw, Fixed, Makers, ints


def transpose(draw: Draw) -> Case:
    x = draw.tensor(*ANY_TYPE)
    orders = {2: [[1, 0]], 3: [[0, 2, 1], [1, 0, 2]], 4: [[0, 2, 3, 1], [0, 3, 1, 2], [0, 2, 1, 3]]}
    return Case(x, perm=draw.pick(*orders[x.ndim]))


def concat(draw: Draw) -> Case:
    x = draw.tensor(*ANY_TYPE)
    return Case(*(x.copy() for _ in range(draw.pick(2, 3))), axis=draw.pick(-1, draw.axis(x.shape)))


def split(draw: Draw) -> Case:
    x = draw.tensor(*ANY_TYPE)
    return Case(x, outputs=2, axis=draw.axis(x.shape), num_outputs=2)


def sliced(draw: Draw) -> Case:
    x = draw.tensor(*ANY_TYPE)
    start, end, step = draw.pick((1, 2**31, 1), (0, 2**31, 2), (-1, -(2**31), -1))
    return Case(x, ints(start), ints(end), ints(draw.axis(x.shape)), ints(step))


def pad(draw: Draw) -> Case:
    x = draw.tensor(*ANY_TYPE)
    amounts = [min(length // 5, draw.pick(1, 4, 30)) for length in x.shape]
    return Case(x, ints(*amounts, *amounts), mode=draw.pick("constant", "constant", "reflect", "edge"))


def expand(draw: Draw) -> Case:
    shape = draw.shape()
    narrow = shape.copy()
    narrow[draw.axis(shape)] = 1
    return Case(draw.values(narrow, *ANY_TYPE), ints(*shape))


def tile(draw: Draw) -> Case:
    x = draw.tensor(*ANY_TYPE)
    repeated = draw.below(x.ndim)
    return Case(x, ints(*(3 if axis == repeated else 1 for axis in range(x.ndim))))


def gather(draw: Draw) -> Case:
    x = draw.tensor(*ANY_TYPE)
    axis = draw.axis(x.shape)
    return Case(x, draw.rng.permutation(x.shape[axis]), axis=axis)


def gather_elements(draw: Draw) -> Case:
    x = draw.tensor()
    axis = draw.axis(x.shape)
    return Case(x, draw.rng.integers(x.shape[axis], size=x.shape), axis=axis)


def scatter_elements(draw: Draw) -> Case:
    x = draw.tensor()
    axis = draw.axis(x.shape)
    return Case(x, np.ascontiguousarray(x.argsort(axis)), draw.values(x.shape), axis=axis)


def slices_of(shape: list[int], draw: Draw) -> tuple[np.ndarray, list[int]]:
    """Distinct indices into some leading axes, and the shape of what they name."""
    depth = draw.pick(len(shape), len(shape) - 1)
    places = draw.rng.permutation(math.prod(shape[:depth]))[::2]
    return np.stack(np.unravel_index(places, shape[:depth]), 1), [len(places), *shape[depth:]]


def gather_nd(draw: Draw) -> Case:
    shape = draw.shape()
    return Case(draw.values(shape), slices_of(shape, draw)[0])


def scatter_nd(draw: Draw) -> Case:
    shape = draw.shape()
    indices, updates = slices_of(shape, draw)
    return Case(draw.values(shape), indices, draw.values(updates))


def compress(draw: Draw) -> Case:
    x = draw.tensor()
    axis = draw.axis(x.shape)
    return Case(x, np.arange(x.shape[axis]) % 3 != 1, axis=axis)


def one_hot(draw: Draw) -> Case:
    depth = draw.pick(10, 100)
    indices = draw.rng.integers(depth, size=draw.about(draw.size / depth))
    return Case(indices, ints(depth), Fixed(np.array([0, 1], np.float32)))


def space_to_depth(draw: Draw) -> Case:
    batch, channels, height, width = draw.image()
    return Case(draw.values([batch, channels, height // 2 * 2, width // 2 * 2]), blocksize=2)


def depth_to_space(draw: Draw) -> Case:
    return Case(draw.values(draw.image(draw.pick(4, 12, 64))), blocksize=2, mode=draw.pick("DCR", "CRD"))


def resize(draw: Draw) -> Case:
    mode, factor = draw.pick("nearest", "linear", "linear", "cubic"), draw.pick(0.25, 0.5, 0.75, 2)
    shape = [length if axis < 2 else length // 4 * 4 for axis, length in enumerate(draw.image(least=8))]
    x = draw.values(shape, "float32", "float32", "float32" if mode == "cubic" else "uint8")
    is_smoothed = mode != "nearest" and factor < 1 and draw.pick(False, True)
    return Case(x, None, Fixed(np.array([1, 1, factor, factor], np.float32)), mode=mode, antialias=int(is_smoothed))


def grid_sample(draw: Draw) -> Case:
    shape = draw.image()
    grid = draw.between([1, *shape[2:], 2], -1.05, 1.05)
    return Case(draw.values(shape), grid, padding_mode=draw.pick("zeros", "border"))


def roi_align(draw: Draw) -> Case:
    shape = draw.image()
    count = draw.about(shape[2] * shape[3] / 200)
    corners = np.sort(draw.between([count, 2, 2], 0, min(shape[2:]) - 1), 1).reshape(count, 4)
    batches = np.zeros(count, np.int64)
    return Case(draw.values(shape), corners, batches, output_height=7, output_width=7, sampling_ratio=2)


def suppress(draw: Draw) -> Case:
    count = draw.about(draw.size / 30)
    corners = draw.between([1, count, 2], 0, 600)
    boxes = np.concatenate([corners, corners + draw.between(corners.shape, 10, 100)], 2)
    limits = (Fixed(np.array([limit], np.float32)) for limit in (0.5, 0.7))
    return Case(boxes, draw.between([1, 3, count], 0, 1), ints(100), *limits)


def reverse_sequence(draw: Draw) -> Case:
    length = draw.about(draw.size / 64)
    return Case(draw.values([length, 4, 16]), draw.rng.integers(1, length + 1, 4))


MAKERS: Makers = {
    "Compress": compress,
    "Concat": concat,
    "DepthToSpace": depth_to_space,
    "Expand": expand,
    "Flatten": lambda draw: Case(draw.tensor(*ANY_TYPE)),
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "GridSample": grid_sample,
    "NonMaxSuppression": suppress,
    "NonZero": lambda draw: Case(draw.between(draw.shape(), 0, 1) < draw.pick(0.01, 0.5)),
    "OneHot": one_hot,
    "Pad": pad,
    "Resize": resize,
    "ReverseSequence": reverse_sequence,
    "RoiAlign": roi_align,
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "Slice": sliced,
    "SpaceToDepth": space_to_depth,
    "Split": split,
    "Tile": tile,
    "Transpose": transpose,
    "Trilu": lambda draw: Case(draw.values([2, *draw.image(2)[2:]]), upper=draw.below(2)),
    "Unique": lambda draw: Case(draw.values([draw.about(draw.size / 4)], "int64", "float32")),
}
