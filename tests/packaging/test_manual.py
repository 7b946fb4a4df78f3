"""Runs the examples in the README and the manual, in a folder that has the files that they name."""

import json
import os
import re
import shutil
import sys

import numpy as np
import onnx
import pytest
from command import ROOT
from graphs import Graph, normal
from models import MINILM, RESNET, hub_file
from shell import call
from speech import SENTENCES, encoded, spoken

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These build, install or test the project itself. CI is made of them, and test_pip.py has pip's.
PROJECT_COMMANDS = re.compile(r"(sudo |\w+=\S+ )?(make|pip|git|cd|pytest|apt-get|python examples/embed_with_ray\.py)\b")
CPP_START = """#include <nybble/nybble.h>
#include <iostream>
#include <thread>
int main() {
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.name)


def small_classifier():
    rng, graph = np.random.default_rng(0), Graph()
    x = graph.input(normal(rng, 1, 3, 224, 224), "pixel_values", ["batch", 3, 224, 224])
    features = graph.node("GlobalAveragePool", graph.node("Conv", x, normal(rng, 64, 3, 8, 8), strides=[8, 8]))
    return graph.output(graph.node("MatMul", graph.node("Flatten", features), normal(rng, 64, 1000)), "logits").model()


@pytest.fixture(scope="module", autouse=True)
def hub_can_be_reached():
    for repository in (RESNET, MINILM):
        hub_file(repository, "config.json")


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def folder(tmp_path, data, prefix, shared_cache, monkeypatch, cache_of_one_test):
    onnx.save(small_classifier(), tmp_path / "model.onnx")
    np.save(tmp_path / "input.npy", np.zeros((1, 3, 224, 224), np.float32))
    shutil.copyfile(data / "models/stories260K.gguf", tmp_path / "model.gguf")
    shutil.copyfile(data / "photos/cat.jpg", tmp_path / "photo.jpg")
    (tmp_path / "talk.mp3").write_bytes(encoded(spoken(SENTENCES[0]), "MP3"))
    (tmp_path / "story.txt").write_text((data / "models/stories260K-greedy-200.txt").read_text() * 4)
    (tmp_path / "lines.txt").write_text("The cat sleeps.\nA dog barks.\n")
    (tmp_path / "tools.json").write_text(json.dumps([{"type": "function", "function": {"name": "clock"}}]))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    libraries = next(prefix.glob("lib*/**/libnybble.so")).parent
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries))
    monkeypatch.setenv("PKG_CONFIG_PATH", str(libraries / "pkgconfig"))
    monkeypatch.setenv("NYBBLE_CACHE_DIR", str(shared_cache))
    return tmp_path


@pages_with("sh")
def test_commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if not PROJECT_COMMANDS.match(line)]
    call("bash", "-euo", "pipefail", "-c", "\n".join(lines))


@pages_with("python")
def test_python(page, folder):
    (folder / "page.py").write_text("\n".join(blocks(page, "python")))
    call(sys.executable, "-W", "error", "page.py")


@pages_with("cpp")
def test_cpp(page, folder):
    # Each example sees the variables of those before it.
    examples = blocks(page, "cpp")
    (folder / "page.cpp").write_text(CPP_START + "{\n".join(examples) + "}" * len(examples))
    call("bash", "-c", "c++ -std=c++20 page.cpp $(pkg-config --cflags --libs nybble) -o page && ./page")


@pages_with("c")
def test_c(page, folder):
    for example in blocks(page, "c"):
        (folder / "page.c").write_text(example)
        call("bash", "-c", "cc -Wall -Werror page.c $(pkg-config --cflags --libs nybble) -o page && ./page")


def test_the_tables_of_options_are_current():
    call(sys.executable, ROOT / "scripts/write_option_docs.py", "--check")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        assert not re.search(r"^(<{7}|>{7})", page.read_text(), re.MULTILINE), page
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"
