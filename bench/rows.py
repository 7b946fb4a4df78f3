"""What is measured, and the targets."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from bench import checks, models
from bench.engines import Job, output_of
from bench.models import SIDE, MatrixChain


class Limit(Enum):
    """Each value is a key in the output of nybble-limits."""

    read = "read_gb_s"
    fp32 = "fp32_gflop_s"
    int8 = "int8_gop_s"


@dataclass(frozen=True)
class Race:
    name: str
    title: str
    job: Callable[[], Job]
    check: checks.Check
    limit: Limit
    target: float
    target_with_vnni: float | None = None
    parts: int = 1
    """Times are given for one of this many equal parts of the model."""


@dataclass(frozen=True)
class Width:
    """A row of our own, as ONNX Runtime reads only some of the widths."""

    bits: int
    rows: int = 1

    @property
    def name(self) -> str:
        return f"bits{self.bits}" + (f"-rows{self.rows}" if self.rows > 1 else "")


WIDTHS = [*(Width(bits) for bits in (2, 3, 4, 5, 6, 8)), Width(4, rows=4)]


def chain_job(chain: MatrixChain, folder: Path, rows: int) -> Job:
    return Job(chain.file(folder), {"x0": models.normal(rows, SIDE)}, runs=max(3, 30 // rows))


def races(folder: Path, photo: Path | None) -> list[Race]:
    def resnet(*options: str) -> Job:
        image = models.photo_input(photo or Path(output_of(Path(__file__).parents[1] / "scripts/sample-photo.sh")))
        return Job(models.classifier(folder, "resnet50"), image, runs=15, options=options)

    def mobilenet() -> Job:
        return Job(models.classifier(folder, "mobilenet_v2"), {"image": models.normal(1, 3, 224, 224)}, runs=100)

    def minilm() -> Job:
        return Job(models.minilm(), models.token_input(128), runs=30)

    def matmul(name: str, title: str, rows: int, limit: Limit) -> Race:
        chain = MatrixChain(bits=4)
        check = checks.rounded_chain(chain.length)
        return Race(name, title, lambda: chain_job(chain, folder, rows), check, limit, target=1.2, parts=chain.length)

    fp32 = checks.within(checks.FP32_ERROR)
    return [
        Race("resnet", "ResNet-50 fp32", resnet, fp32, Limit.fp32, target=1.0),
        Race(
            "resnet4",
            "ResNet-50 at 4 bits, against their fp32",
            lambda: resnet("--bits", "4"),
            checks.same_label,
            Limit.int8,
            target=1.0,
            target_with_vnni=1.6,
        ),
        Race("mobilenet", "MobileNetV2 fp32", mobilenet, fp32, Limit.fp32, target=0.9),
        Race("minilm", "MiniLM-L6 fp32, 128 tokens", minilm, fp32, Limit.fp32, target=1.0),
        matmul("matmul1", "4096x4096 4-bit MatMulNBits, 1 row, out of cache", 1, Limit.read),
        matmul("matmul128", "the same, 128 rows", 128, Limit.int8),
    ]
