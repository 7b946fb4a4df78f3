"""Checks and times nybble on an NVIDIA GPU. Each stage stands alone, and takes under ten minutes."""

import argparse
from collections.abc import Callable

from bench.gpu import checks, whole_models
from bench.gpu.bundle import WORK


def race() -> None:
    from bench.gpu import races  # The other stages do without PyTorch.

    races.race()


STAGES: dict[str, tuple[Callable[[], None], str]] = {
    "check": (lambda: checks.run_tests(is_sample=True), "a sample of the GPU's tests, on all cores"),
    "check-all": (lambda: checks.run_tests(is_sample=False), "all of them"),
    "sanitize": (checks.sanitize, "small models under compute-sanitizer"),
    "language": (whole_models.language, "Llama-8B's shape in Q4_K_M, at three depths"),
    "experts": (whole_models.experts, "a quarter of Qwen3-30B-A3B's layers"),
    "resnet": (whole_models.resnet, "ResNet-50 against PyTorch with cuDNN"),
    "race": (race, "products, attention and norms against cuBLAS and PyTorch"),
    "profile": (checks.profile, "the hot kernels under Nsight Compute"),
    "cpu": (whole_models.cpu_scaling, "Llama-1B's shape on ever more of the machine's cores"),
}


def main() -> None:
    listing = "\n".join(f"  {name:11}{purpose}" for name, (_, purpose) in STAGES.items())
    parser = argparse.ArgumentParser(
        prog="run",
        description=__doc__,
        epilog=f"stages:\n{listing}\n\nModels and the cache take up to 25 GB in {WORK}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("stages", nargs="+", choices=STAGES, metavar="STAGE")
    stages = parser.parse_args().stages
    WORK.mkdir(exist_ok=True)
    for name in stages:
        print(f"## {name}\n")
        STAGES[name][0]()


if __name__ == "__main__":
    main()
