"""Counts the instructions in the inner loops of the Arm kernels, and asks llvm-mca how busy they keep the multipliers.

This models one core with everything in its level-1 cache. It is not a measurement.
"""

import argparse
import heapq
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench import report

MULTIPLY = re.compile(r"(sdot|smmla|smlal2?|smull2?|fmla)\s+v")
INTEGER_MULTIPLY = re.compile(r"(sdot|smmla|smlal2?|smull2?)\s+v")
BRANCH = re.compile(r"(b|b\.\w+|cbn?z|tbn?z)\s.*?\b([0-9a-f]+) <")
VECTOR_ON_STACK = re.compile(r"(ld|st)(u?r|p)\s+q\d+.*\[sp")
ITERATIONS = 100


@dataclass(frozen=True)
class Kernel:
    title: str
    isa: str
    function: str
    """A pattern for its name, without namespaces."""
    core: str
    source: str = "integer_product"


KERNELS = [
    Kernel("fp32, 6 rows", "neon", r"multiply_tiles<FloatWeights, 6, 4>", "neoverse-n1", "float_product"),
    Kernel("4 bits, 1 row", "neon", r"packed_tile<Codes<4, false>, \w+, 1, 2>", "cortex-a72"),
    Kernel("4 bits, many rows", "neon", r"unpacked_tile<NarrowDot, \d, 2>", "cortex-a72"),
    Kernel("8 bits, many rows", "neon", r"unpacked_tile<Centred<WideDot>, \d, 2>", "cortex-a72"),
    Kernel("4 bits, 1 row", "neon_dotprod", r"packed_tile<Codes<4, false>, \w+, 1, 2>", "neoverse-n1"),
    Kernel("4 bits, many rows", "neon_dotprod", r"unpacked_tile<QuadDot, \d, 2>", "neoverse-n1"),
    Kernel("4 bits, many rows", "neon_dotprod", r"unpacked_tile<QuadDot, \d, 2>", "neoverse-v2"),
    Kernel("4 bits, many rows", "neon_i8mm", r"unpacked_tile<QuadDot, \d, 2>", "neoverse-v2"),
]

Listing = dict[int, str]


def disassemble(build: Path, kernel: Kernel) -> Listing:
    """By address. Of several tiles that match, it is the tallest."""
    file = build / f"src/cpu/CMakeFiles/nybble_micro_{kernel.isa}.dir/micro/{kernel.source}.cpp.o"
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--demangle", "--no-show-raw-insn", str(file)]
    text = re.sub(r"(\w+|\(anonymous namespace\))::", "", subprocess.check_output(command, text=True))
    functions = {
        name[0]: body
        for body in text.split("\n\n")
        if (name := re.search(rf"\b{kernel.function}", body.partition("\n")[0].replace(" >", ">")))
    }
    lines = re.findall(r"^ +([0-9a-f]+):\t(.+)$", functions[max(functions)], re.MULTILINE)
    return {int(address, 16): instruction for address, instruction in lines}


def successors(listing: Listing, address: int) -> list[int]:
    branch = BRANCH.match(listing[address])
    is_final = listing[address].startswith("ret") or (branch is not None and branch[1] == "b")
    found = ([] if is_final else [address + 4]) + ([int(branch[2], 16)] if branch else [])
    return [place for place in found if place in listing]


def shortest_cycle(listing: Listing, start: int) -> list[int]:
    paths, seen = [(1, [start])], set()
    while paths:
        length, path = heapq.heappop(paths)
        for place in successors(listing, path[-1]):
            if place == start:
                return path
            if place not in seen:
                seen.add(place)
                heapq.heappush(paths, (length + 1, [*path, place]))
    return []


def inner_loop(listing: Listing, multiply: re.Pattern[str]) -> list[str]:
    """The loop that is densest in multiplications. Where it branches, it takes the shorter way."""
    cycles = (shortest_cycle(listing, address) for address, line in listing.items() if multiply.match(line))
    loops = [[listing[place] for place in cycle if not BRANCH.match(listing[place])] for cycle in cycles if cycle]
    return max(loops, key=lambda loop: sum(bool(multiply.match(line)) for line in loop) / len(loop))


def modelled(loop: list[str], core: str) -> str:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    return subprocess.check_output(command, input="\n".join(loop), text=True)


def line_of(build: Path, kernel: Kernel) -> report.Cells:
    multiply = MULTIPLY if kernel.source == "float_product" else INTEGER_MULTIPLY
    loop = inner_loop(disassemble(build, kernel), multiply)
    multiplies = [line for line in loop if multiply.match(line)]
    cycles = int(re.findall(r"Total Cycles: +(\d+)", modelled(loop, kernel.core))[0]) / ITERATIONS
    least = float(re.findall(r"Block RThroughput: +([\d.]+)", modelled(multiplies, kernel.core))[0])
    return {
        "kernel": kernel.title,
        "--isa": kernel.isa.replace("_", "-"),
        "core": kernel.core,
        "instructions": str(len(loop)),
        "multiplies": str(len(multiplies)),
        "vector accesses to the stack": str(sum(bool(VECTOR_ON_STACK.match(line)) for line in loop)),
        "cycles": f"{cycles:.0f}",
        "multipliers busy": f"{least / cycles:.0%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.arm_loops", description=__doc__)
    parser.add_argument("--build", type=Path, default=report.BUILD / "arm64", metavar="DIR")
    build = parser.parse_args().build
    report.publish([report.table([line_of(build, kernel) for kernel in KERNELS])], report.BUILD / "bench-arm.md")


if __name__ == "__main__":
    main()
