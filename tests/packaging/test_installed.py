"""The C and C++ examples, built against an installed copy or a static core."""

import re
import subprocess

import numpy as np
import pytest
from command import ROOT, output_of
from shell import call

OPTIONAL_PARTS = ("HUB", "IMAGES", "AUDIO", "TEXT", "SERVER", "OPENCL", "CUDA", "METAL")


def check_classifier(program, data):
    with np.load(data / "models/mnist/test_data_1.npz", encoding="bytes") as sample:
        digit, scores = sample["inputs"][0], sample["outputs"][0]
    assert (
        int(call(program, data / "models/mnist/mnist-8.onnx", input=digit.astype(np.float32).tobytes()))
        == scores.argmax()
    )


def check_generator(program, data, **keywords):
    model = data / "models/stories260K.gguf"
    assert call(program, model, "Once", **keywords) == output_of("generate", model, "-p", "Once", "-n", 40)


def library_of(prefix):
    return next(prefix.glob("lib*/**/libnybble.so"))


def test_cmake_finds_the_package(prefix, tmp_path, data):
    call("cmake", "-G", "Ninja", "-S", ROOT / "examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path)
    check_classifier(tmp_path / "classify", data)
    check_generator(tmp_path / "generate", data)


def test_a_project_without_cpp_finds_it_too(prefix, tmp_path, data):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(app C)
        find_package(nybble REQUIRED)
        add_executable(generate "{ROOT}/examples/generate.c")
        target_link_libraries(generate PRIVATE nybble::nybble)
    """)
    call("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path / "build")
    check_generator(tmp_path / "build/generate", data)


def test_pkg_config_builds_strict_c(prefix, tmp_path, data):
    folder = library_of(prefix).parent
    flags = call("pkg-config", "--cflags", "--libs", "nybble", env={"PKG_CONFIG_PATH": folder / "pkgconfig"}).split()
    strict = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
    call("cc", *strict, ROOT / "examples/generate.c", *flags, "-o", tmp_path / "generate")
    check_generator(tmp_path / "generate", data, env={"LD_LIBRARY_PATH": folder})


def test_only_public_symbols_are_exported(prefix):
    headers = "".join(path.read_text() for path in (prefix / "include/nybble").iterdir())
    symbols = [
        line.split(maxsplit=2)[2] for line in call("nm", "-DC", "--defined-only", library_of(prefix)).splitlines()
    ]
    for symbol in symbols:
        name = re.sub(r"^(typeinfo name|typeinfo|vtable) for |\[abi:\w+\]|\(.*", "", symbol)
        assert name.startswith("nybble"), symbol
        for part in name.split("::"):
            assert re.search(rf"\b{re.escape(part.lstrip('~'))}(?!\w)", headers), symbol
    assert set(re.findall(r"NYBBLE_API [^(;]*?\b(nybble_\w+)\(", headers)) == {s for s in symbols if "::" not in s}


def test_a_missing_library_is_named_by_its_package(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "CURL")]
    result = subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path, *hidden], capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "apt-get install libfmt-dev libcurl4-openssl-dev" in result.stderr
    assert "-DNYBBLE_HUB=OFF" in result.stderr


@pytest.mark.slow
def test_the_core_builds_statically_inside_another_project(tmp_path, data):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(app CXX)
        add_subdirectory("{ROOT}" nybble EXCLUDE_FROM_ALL)
        add_executable(classify "{ROOT}/examples/classify.cpp")
        target_link_libraries(classify PRIVATE nybble::nybble)
    """)
    switches = [f"-DNYBBLE_{part}=OFF" for part in OPTIONAL_PARTS]
    call("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", "-DCMAKE_BUILD_TYPE=Release", *switches)
    call("cmake", "--build", tmp_path / "build")
    program = tmp_path / "build/classify"
    call("strip", program)
    check_classifier(program, data)
    assert not re.search("nybble|curl|jpeg|png|pcre|utf8proc|OpenCL", call("readelf", "--dynamic", program))
    documented = re.search(r"([\d.]+) MiB when stripped", (ROOT / "docs/library.md").read_text())[1]
    assert program.stat().st_size / 2**20 == pytest.approx(float(documented), rel=0.15)
