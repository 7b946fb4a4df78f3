"""Whatever state the cache is in, a model gives the bits that it gives without one."""

import os
import resource
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import NYBBLE, instruction_sets, json_of, nybble, output_of, refusal, run
from graphs import Graph, normal
from numpy.testing import assert_array_equal
from random_checkpoints import random_tensors, tiny, write_folder
from random_gguf import write_gguf

WIDTH = 384
X = {"x": normal(np.random.default_rng(9), 3, WIDTH)}
IDS = {"input_ids": np.arange(7)[None]}
MEBIBYTE = 1 << 20


def write_model(path, seed=0, width=WIDTH, layers=2, **saving):
    rng, graph = np.random.default_rng(seed), Graph()
    value = graph.input(np.zeros((1, width), np.float32), shape=["batch", width])
    graph.constant(normal(rng, width), "bias")
    graph.input(np.zeros(width, np.float32), "bias")
    for _ in range(layers):
        value = graph.node("Tanh", graph.node("MatMul", value, normal(rng, width, width) / np.float32(20)))
    onnx.save(graph.output(graph.node("Add", value, "bias")).model(), path, **saving)
    return path


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model.onnx")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NYBBLE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_hit(model, *options, env=None):
    return json_of("inspect", model, *options, env=env)["cache_hit"]


def assert_right(model, inputs, *options):
    np.testing.assert_equal(run(model, inputs, *options), run(model, inputs, *options, "--cache", "off"))


def entries(cache):
    return sorted(cache.glob("*.model"))


def snapshot(folder):
    return {path.name: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.mark.parametrize("options", [(), ("--bits", 3), ("--backend", "reference")])
def test_a_warm_load_is_the_cold_one(model, cache, options):
    cold = json_of("inspect", model, *options)
    assert not cold["cache_hit"]
    assert json_of("inspect", model, *options) == cold | {"cache_hit": True}
    assert json_of("bench", model, "--runs", 1, *options)["cache_hit"]
    assert_right(model, X, *options)


def test_an_optional_input_is_overridden_after_a_warm_load(model, cache):
    default = run(model, X)["y"]
    for _ in range(2):
        assert_right(model, X | {"bias": np.ones(WIDTH, np.float32)})
    assert_array_equal(run(model, X)["y"], default)
    assert len(entries(cache)) == 2


def test_only_options_that_shape_the_program_miss(model, cache):
    bits = ("--bits", 4)
    shaping = [("--group", 64), ("--symmetric",), ("--uniform",), ("--requantize",), ("--precision", "high")]
    shaping += [("--precision", "low"), ("--memory", "low"), ("--memory", "high"), ("--no-fallback",)]
    shaping += [("--backend", "reference"), *instruction_sets()[:-1]]
    for options in [(), ("--bits", 5), bits, *(bits + more for more in shaping)]:
        assert not is_hit(model, *options), options
    same = ("--threads", 3, "--context", 9, "--chunk", 2, "--tune", "off", "--memory-limit", "1G", "--backend", "auto")
    assert is_hit(model, *bits, *same, *instruction_sets()[-1])


def test_a_model_is_known_by_its_content(model, cache, tmp_path):
    assert not is_hit(model)
    assert is_hit(shutil.copy(model, tmp_path / "copy.onnx"))
    model.touch()
    assert is_hit(model)


@pytest.mark.parametrize("external", [False, True])
def test_other_weights_at_the_same_path_with_the_same_size_and_time(tmp_path, cache, external):
    saving = {"save_as_external_data": True, "location": "weights.bin"} if external else {}
    name = "weights.bin" if external else "model.onnx"
    (tmp_path / "other").mkdir()
    model = write_model(tmp_path / "model.onnx", **saving)
    write_model(tmp_path / "other" / "model.onnx", seed=1, **saving)
    time.sleep(0.1)  # Until the cache trusts the file's times.
    before, status = run(model, X)["y"], (tmp_path / name).stat()
    with (tmp_path / name).open("r+b") as file:
        file.write((tmp_path / "other" / name).read_bytes())
    os.utime(tmp_path / name, ns=(status.st_atime_ns, status.st_mtime_ns))
    time.sleep(0.1)
    assert_right(model, X)
    assert not np.array_equal(run(model, X)["y"], before)


def test_every_file_of_a_language_model_counts(tmp_path, cache):
    config = tiny("llama")
    folder = write_folder(tmp_path / "llama", config, shards=2)
    halved = {name: tensor / 2 for name, tensor in random_tensors(config).items()}
    changes = [
        lambda: None,
        lambda: write_folder(folder, config | {"rope_theta": 77.0}, shards=2),
        lambda: shutil.copy(max(write_folder(tmp_path / "b", config, halved, shards=2).glob("*-of-*")), folder),
        lambda: write_folder(folder, config, halved),
    ]
    for change in changes:
        change()
        assert not is_hit(folder)
        assert is_hit(folder)
        assert_right(folder, IDS)


def test_a_split_gguf_and_its_notices(tmp_path, cache):
    first = write_gguf(tmp_path / "llama.gguf", tiny("llama"), "Q4_0", split_every=8)
    cold = nybble("inspect", first, "--bits", 3, "--context", 10**6).stderr
    assert "no layer has 3 bits" in cold
    assert "was made for" in cold
    assert nybble("inspect", first, "--bits", 3, "--context", 10**6).stderr == cold
    assert "was made for" not in nybble("inspect", first, "--bits", 3).stderr
    assert_right(first, IDS, "--bits", 3)
    max(tmp_path.glob("*.gguf")).unlink()
    assert "missing" in refusal(is_hit, first, "--bits", 3)


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


DAMAGES = {
    "emptied": lambda content: b"",
    "cut in its header": lambda content: content[:20],
    "halved": lambda content: content[: len(content) // 2],
    "a byte short": lambda content: content[:-1],
    "a byte long": lambda content: content + b"\0",
    "zeroed": lambda content: bytes(len(content)),
    "a bit near the start": lambda content: flipped(content, min(300, len(content) - 1)),
    "a bit in the middle": lambda content: flipped(content, len(content) // 2),
    "a bit near the end": lambda content: flipped(content, len(content) - 20),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_costs_only_time(model, cache, damage):
    want = run(model, X)["y"]
    for path in cache.iterdir():
        path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert len(json_of("cache")["entries"]) == 1
    assert not is_hit(model, "--cache", "read-only")
    assert_array_equal(run(model, X)["y"], want)
    assert is_hit(model)


def test_another_entry_a_pipe_or_a_folder_in_an_entrys_place(model, cache):
    mine, other = (Path(json_of("compile", model, "--bits", bits)["entry"]) for bits in (4, 8))
    for make in (other.rename, os.mkfifo, os.mkdir):
        mine.unlink()
        make(mine)
        assert_right(model, X, "--bits", 4)
    assert not list(cache.glob("*.tmp"))


def test_read_only_and_off_change_nothing(model, cache):
    assert not is_hit(model, "--cache", "read-only")
    assert not is_hit(model, "--cache", "off")
    assert not cache.exists()
    output_of("compile", model)
    before = snapshot(cache)
    assert is_hit(model, "--cache", "read-only")
    assert not is_hit(model, "--cache", "read-only", "--bits", 4)
    assert not is_hit(model, "--cache", "off")
    assert snapshot(cache) == before
    assert "--cache" in refusal(output_of, "compile", model, "--cache", "off")


def test_a_folder_that_cannot_be_written(model):
    for env in ({"NYBBLE_CACHE_DIR": str(model / "cache")}, {"HOME": str(model)}, {"HOME": ""}):
        env = {"NYBBLE_CACHE_DIR": "", "XDG_CACHE_HOME": ""} | env
        result = nybble("inspect", model, env=env)
        assert (result.returncode, result.stderr) == (0, "")
        assert "--cache-dir" in refusal(output_of, "compile", model, env=env)


def test_no_room_for_the_entry(model, cache):
    def limited(verb):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

        return subprocess.run([NYBBLE, verb, model], capture_output=True, text=True, check=False, preexec_fn=limit)

    assert limited("inspect").returncode == 0
    assert "ulimit" in limited("compile").stderr
    small = {"NYBBLE_CACHE_SIZE": "100K"}
    assert not is_hit(model, env=small)
    assert "Raise NYBBLE_CACHE_SIZE" in refusal(output_of, "compile", model, env=small)
    assert {path.suffix for path in cache.iterdir()} == {".record"}
    assert "NYBBLE_CACHE_SIZE is 'lots'" in refusal(is_hit, model, env={"NYBBLE_CACHE_SIZE": "lots"})


def test_a_load_over_the_memory_limit_leaves_no_entry(model, cache):
    nybble("inspect", model, "--memory-limit", "100K")
    assert not entries(cache)


def test_the_least_recently_used_goes_first(tmp_path, cache):
    bound = {"NYBBLE_CACHE_SIZE": "3M"}  # Room for two.
    a, b, c = (write_model(tmp_path / f"{seed}.onnx", seed) for seed in range(3))
    hits = []
    for model in (a, b, a, c, a, c, b):
        hits.append(is_hit(model, env=bound))
        assert sum(path.stat().st_size for path in cache.iterdir()) <= 3_000_000
        time.sleep(0.02)  # More than a tick of the files' clock.
    assert hits == [False, False, True, False, True, True, False]


def test_processes_race_each_other_and_clear(model, cache):
    want = run(model, X, "--bits", 4, "--cache", "off")["y"]

    def act(index):
        if index % 4 == 3:
            return output_of("cache", "clear")
        return assert_array_equal(run(model, X, "--bits", 4)["y"], want)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(act, range(23)))
    output_of("compile", model, "--bits", 4)
    assert len(entries(cache)) == 1
    assert not list(cache.glob("*.tmp"))


def test_where_the_cache_is(model, tmp_path):
    home, named = str(tmp_path / "home"), "NYBBLE_CACHE_DIR"
    for folder, env, *options in [
        ("home/.cache/nybble", {"XDG_CACHE_HOME": "relative"}),
        ("xdg/nybble", {}),
        ("home/named", {named: "~/named"}),
        ("flag", {named: "~/named"}, "--cache-dir", tmp_path / "flag"),
    ]:
        env = {"HOME": home, "XDG_CACHE_HOME": str(tmp_path / "xdg"), named: ""} | env
        assert Path(json_of("compile", model, *options, env=env)["entry"]).parent == tmp_path / folder
        assert json_of("cache", *options, env=env)["folder"] == str(tmp_path / folder)


@pytest.mark.parametrize("clear", ["clear", "--clear"])
def test_compile_list_and_clear(model, cache, clear):
    assert json_of("cache")["entries"] == []
    compiled = json_of("compile", model, "--bits", 4, "--shape", f"x=5x{WIDTH}")
    assert not compiled["cache_hit"]
    assert "already cached" in output_of("compile", model, "--bits", 4)
    assert "'x'" in refusal(output_of, "compile", model, "--bits", 4, "--shape", "x=5x7")

    ours = sum(path.stat().st_size for path in cache.iterdir())
    strangers = {"notes.txt", "my.model", "nybble-1.record", f"nybble-{'0' * 32}.model.bak"}
    for name in strangers:
        (cache / name).write_text("keep")
    listing = json_of("cache", "list")
    (entry,) = listing["entries"]
    assert (entry["model"], entry["path"], entry["bytes"]) == (str(model), compiled["entry"], compiled["entry_bytes"])
    assert entry["options"].startswith("--bits 4 ")
    assert listing["bytes"] == ours
    assert str(model) in output_of("cache")
    assert json_of("cache", clear)["removed_bytes"] == ours
    assert {path.name for path in cache.iterdir()} == strangers
    assert nybble("cache", "wibble").returncode == 2


@pytest.mark.parametrize(("side", "layers"), [(1024, 24), pytest.param(4096, 16, marks=pytest.mark.slow)])
def test_no_load_holds_the_weights_twice(tmp_path, cache, side, layers):
    def peak_mib(model, *options):
        return json_of("bench", model, "--runs", 1, "--threads", 2, *options)["peak_rss_mib"]

    base = peak_mib(write_model(tmp_path / "small.onnx", width=16))
    model = write_model(tmp_path / "large.onnx", width=side, layers=layers)
    weights = 4 * side * side * layers / MEBIBYTE
    for _ in ("cold", "warm"):
        assert peak_mib(model) - base < 1.5 * weights
    assert len(entries(cache)) == 2


def modes(folder):
    return {path.stat().st_mode & 0o777 for path in folder.glob("nybble-*")}, folder.stat().st_mode & 0o777


def test_the_cache_is_private_and_an_open_one_is_closed(model, cache):
    subprocess.run([NYBBLE, "inspect", model], capture_output=True, check=True, umask=0)
    assert modes(cache) == ({0o600}, 0o700)
    for has_another_use in (False, True):
        if has_another_use:
            (cache / "notes.txt").touch()
        subprocess.run(["chmod", "-R", "go+rX", cache], check=True)
        assert is_hit(model, "--cache", "read-only")
        assert modes(cache) == ({0o644}, 0o755)
        assert is_hit(model)
        assert modes(cache) == ({0o600}, 0o755 if has_another_use else 0o700)
