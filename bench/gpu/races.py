"""Single steps against cuBLAS and PyTorch's kernels."""

import itertools
import json
from dataclasses import dataclass

from bench import report
from bench.gpu import pytorch
from bench.gpu.bundle import output_of, program

LARGE = (28672, 8192)
LLAMA_SHAPES = ((14336, 4096), (4096, 14336), (4096, 4096))


@dataclass(frozen=True)
class Timing:
    kernel: str
    microseconds: float
    size: int
    best: str

    def cells(self, bandwidth: float, peer: str, peer_microseconds: float) -> report.Cells:
        return {
            "kernel": self.kernel,
            "µs": report.figure(self.microseconds),
            "of bandwidth": f"{self.size / self.microseconds / bandwidth:.0%}",
            f"{peer}, µs": report.figure(peer_microseconds),
            f"{peer} / ours": f"{peer_microseconds / self.microseconds:.2f}",
            "best": self.best,
        }


def time_steps(steps: list[str]) -> list[Timing]:
    """By the kernels that a model would get untuned."""
    timings = []
    for line in map(json.loads, output_of(program("nybble-gpu-kernels"), "--every", *steps).splitlines()):
        untuned, best = line["kernels"][0], min(line["kernels"], key=lambda kernel: kernel["us"])
        winner = f"{best['name']} in groups of {best['group']}, {report.figure(best['us'])} µs"
        timings.append(Timing(untuned["name"], untuned["us"], line["bytes"], winner))
    return timings


def products(bandwidth: float) -> list[report.Cells]:
    cases = [(f"{bits}/32", *LARGE, 1) for bits in (2, 3, 4, 8)]
    cases += [("4/128", *LARGE, rows) for rows in (1, 4, 8, 16, 512)]
    cases += [("Q4_K", *shape, rows) for shape in LLAMA_SHAPES for rows in (1, 16, 512)]
    lines = []
    timings = time_steps([f"linear {weights} {outputs} {depth} {rows}" for weights, outputs, depth, rows in cases])
    for (weights, outputs, depth, rows), ours in zip(cases, timings, strict=True):
        has_int4 = weights[0] in "4Q" and rows <= 16
        int4 = pytorch.int4(outputs, depth, rows, 128 if weights == "4/128" else 32) if has_int4 else None
        lines.append(
            {"weights": f"{weights}, {outputs}x{depth}", "rows": str(rows)}
            | ours.cells(bandwidth, "cuBLAS", pytorch.cublas(outputs, depth, rows))
            | {"int4 / ours": f"{int4 / ours.microseconds:.2f}" if int4 else ""}
        )
    return lines


def attention(bandwidth: float) -> list[report.Cells]:
    cases = ((1, 4000), (1, 32000), (512, 0), (512, 4000))
    timings = time_steps([f"attention {rows} {depth}" for rows, depth in cases])
    return [
        {"rows": str(rows), "depth": str(depth)} | ours.cells(bandwidth, "PyTorch", pytorch.attention(rows, depth))
        for (rows, depth), ours in zip(cases, timings, strict=True)
    ]


def norms(bandwidth: float) -> list[report.Cells]:
    sizes = (("f16", 8192, 4096), ("f32", 8192, 4096), ("bf16", 32768, 768))
    cases = list(itertools.product(("layer", "rms"), ("forward", "backward"), sizes))
    names = [f"{kind} {direction} {dtype} {rows} {length}" for kind, direction, (dtype, rows, length) in cases]
    timings = time_steps([f"norm {name}" for name in names])
    return [
        {"norm": name} | ours.cells(bandwidth, "PyTorch", pytorch.norm(kind, direction, *size))
        for name, (kind, direction, size), ours in zip(names, cases, timings, strict=True)
    ]


def race() -> None:
    bandwidth = pytorch.copied_bytes_per_microsecond()
    print(f"A copy reads and writes {bandwidth / 1000:.0f} GB/s.")
    for lines_of in (products, attention, norms):
        print(f"\n{report.table(lines_of(bandwidth))}")
