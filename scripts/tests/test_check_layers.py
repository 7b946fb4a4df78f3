import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "check_layers.py"
HEADERS = [
    "include/nybble/model.h",
    "include/nybble/tensor.h",
    "src/base/error.h",
    "src/cpu/simd/simd.h",
    "src/formats/onnx.h",
    "src/ir/function.h",
    "src/ir/graph.h",
]


def check(root, file, included):
    for name in [*HEADERS, file]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / file).write_text(f"// A comment.\n#include {included}\n")
    return subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("file", "included"),
    [
        ("src/runtime/a.cpp", '"base/error.h"'),
        ("src/base/a.cpp", '"nybble/tensor.h"'),
        ("src/base/a.cpp", "<vector>"),
        ("src/base/a.cpp", '<vector>  // "/proc/cpuinfo"'),
        ("src/api/a.cpp", '"nybble/model.h"'),
        ("src/cpu/micro/a.cpp", '"cpu/simd/simd.h"'),
        ("src/cpu/micro/a.cpp", '"ir/function.h"'),
        ("src/cpu/simd/a.h", "<cstdint>"),
    ],
)
def test_allowed(tmp_path, file, included):
    result = check(tmp_path, file, included)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "included"),
    [
        ("src/base/a.cpp", '"ir/graph.h"'),
        ("src/base/a.cpp", "<ir/graph.h>"),
        ("src/base/a.cpp", '"../ir/graph.h"'),
        ("src/ir/a.cpp", '"formats/onnx.h"'),
        ("src/tasks/a.cpp", '"nybble/model.h"'),
        ("include/nybble/tensor.h", '"base/error.h"'),
        ("include/nybble/tensor.h", '"nybble/model.h"'),
        ("include/nybble/model.h", '"base/error.h"'),
        ("src/cpu/micro/a.cpp", '"base/error.h"'),
        ("src/cpu/simd/a.h", "<vector>"),
        ("src/ir/function.h", "<string>"),
        ("src/runtime/a.cpp", '<vector>  // "/proc/cpuinfo"'),
    ],
)
def test_refused(tmp_path, file, included):
    result = check(tmp_path, file, included)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{file}:2: ")


def test_a_new_folder_must_be_given_a_layer(tmp_path):
    result = check(tmp_path, "src/new/a.cpp", "<vector>")
    assert result.returncode == 1
    assert "not a layer" in result.stderr
