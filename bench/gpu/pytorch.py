"""The peers' times, in microseconds: cuBLAS, cuDNN and PyTorch's own kernels, replayed as CUDA graphs."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
import torchvision
from safetensors.torch import load_file
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right

# Each operand is one of enough copies to fill this, so that none is still in the level-2 cache at its next use.
ROTATED_BYTES = 256 << 20
MOST_COPIES = 64
ROUNDS = 9
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}

Work = Callable[[], object]


def _copies(size: int) -> range:
    return range(min(max(math.ceil(ROTATED_BYTES / size), 2), MOST_COPIES))


def _random(*shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def _graph_of(calls: Sequence[Work]) -> torch.cuda.CUDAGraph:
    for call in calls[:2]:
        call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [call() for call in calls]  # Held, so that each has memory of its own.
    del results
    return graph


def _median_microseconds(work: Work, turns: int) -> float:
    times = []
    for _ in range(ROUNDS + 1):
        start = time.perf_counter()
        for _ in range(turns):
            work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6 / turns)
    return statistics.median(times[1:])


def _time_each(calls: Sequence[Work]) -> float:
    return _median_microseconds(_graph_of(calls).replay, 10) / len(calls)


def copied_bytes_per_microsecond() -> float:
    source, target = _random(2, 4 * ROTATED_BYTES)
    return 2 * int(source.nbytes) / _median_microseconds(lambda: target.copy_(source), 5)


def cublas(outputs: int, depth: int, rows: int) -> float:
    x = _random(rows, depth)
    return _time_each([partial(functional.linear, x, _random(outputs, depth)) for _ in _copies(2 * outputs * depth)])


def int4(outputs: int, depth: int, rows: int, group: int) -> float:
    x = _random(rows, depth, dtype=torch.bfloat16)
    calls = []
    for _ in _copies(outputs * depth // 2):
        codes = torch.randint(0, 256, (outputs, depth // 2), dtype=torch.uint8, device="cuda")
        levels = _random(depth // group, outputs, 2, dtype=torch.bfloat16)
        packed = torch.ops.aten._convert_weight_to_int4pack(codes, 8)
        calls.append(partial(torch.ops.aten._weight_int4pack_mm, x, packed, group, levels))
    return _time_each(calls)


def attention(rows: int, depth: int) -> float:
    """Llama-8B's heads. Unlike nybble's step, it neither applies RoPE nor writes the cache."""
    length = depth + rows
    queries = _random(1, 32, rows, 128)
    mask = causal_lower_right(rows, length) if rows > 1 and depth > 0 else None
    attend = partial(functional.scaled_dot_product_attention, is_causal=rows > 1 and depth == 0, enable_gqa=True)
    caches = [_random(2, 1, 8, length, 128) for _ in _copies(4096 * length)]
    return _time_each([partial(attend, queries, keys, values, mask) for keys, values in caches])


def norm(kind: str, direction: str, dtype: str, rows: int, length: int) -> float:
    aten = torch.ops.aten
    scale, bias = _random(2, length, dtype=TYPES[dtype])
    calls: list[Work] = []
    for _ in _copies(rows * length * TYPES[dtype].itemsize):
        x, dy = _random(2, rows, length, dtype=TYPES[dtype])
        if kind == "layer":
            forward = partial(aten.native_layer_norm, x, [length], scale, bias, 1e-5)
            saved = forward()[1:]
            backward = partial(aten.native_layer_norm_backward, dy, x, [length], *saved, scale, bias, [True] * 3)
        else:
            forward = partial(aten._fused_rms_norm, x, [length], scale, 1e-5)
            backward = partial(aten._fused_rms_norm_backward, dy, x, [length], forward()[1], scale, [True] * 2)
        calls.append(forward if direction == "forward" else backward)
    return _time_each(calls)


def load_resnet(folder: Path) -> torch.nn.Module:
    network = torchvision.models.resnet50()
    network.load_state_dict(load_file(folder / "model.safetensors"))
    return network.eval().cuda()


def resnet(folder: Path, batch: int) -> tuple[float, float]:
    """In fp16, channels last, with its batch norms folded. The second time is from the host's memory and back."""
    from torch.fx.experimental.optimization import fuse

    torch.backends.cudnn.benchmark = True
    network = fuse(load_resnet(folder)).half().to(memory_format=torch.channels_last)
    on_host = torch.randn(batch, 3, 224, 224)
    images = on_host.cuda()
    logits = torch.empty(batch, 1000, device="cuda")
    with torch.no_grad():
        graph = _graph_of([lambda: logits.copy_(network(images.to(torch.float16, memory_format=torch.channels_last)))])

    def from_the_host() -> None:
        images.copy_(on_host)
        graph.replay()
        logits.cpu()

    return _median_microseconds(graph.replay, 10), _median_microseconds(from_the_host, 10)
