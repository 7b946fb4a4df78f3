"""The tuner, through the command. Which kernel wins is a matter of timing, and is not tested here."""

import os
import pty
import subprocess

import numpy as np
import pytest
from command import NYBBLE, json_of, run, workspace
from graphs import Graph, normal
from random_checkpoints import tiny, write_folder


@pytest.fixture
def layers():
    rng = np.random.default_rng(0)
    graph = Graph()
    hidden = graph.node("MatMul", graph.input(normal(rng, 70, 96), shape=["rows", 96]), normal(rng, 96, 200))
    graph.output(graph.node("MatMul", hidden, normal(rng, 200, 33)))
    with workspace(graph.model()) as (folder, path):
        yield path, graph.inputs, ("--bits", 4, "--threads", 2, "--cache-dir", folder / "cache")


def tuned(path, rows, *options):
    """How many kinds of step were measured now, and how many steps have a measured kernel."""
    report = json_of("inspect", path, "--shape", f"x={rows}x96", *options)
    assert report["tuning"]["wrong_answers"] == 0
    return report["tuning"]["measured"], sum("tuned" in step for step in report["steps"])


def test_tunes_only_when_asked_and_reuses_what_it_found(layers):
    path, inputs, options = layers
    assert tuned(path, 70, *options) == (0, 0)
    assert json_of("compile", path, "--shape", "x=70x96", *options)["tuning"]["measured"] == 2
    assert tuned(path, 70, *options) == (0, 2)
    assert tuned(path, 120, *options, "--tune", "full") == (0, 2)
    assert tuned(path, 70, *options, "--tune", "off") == (0, 0)
    assert tuned(path, 70, *options, "--isa", "portable") == (0, 0)
    assert tuned(path, 9, *options, "--tune", "quick") == (2, 2)
    np.testing.assert_array_equal(run(path, inputs, *options)["y"], run(path, inputs, *options, "--tune", "off")["y"])


def test_a_read_only_cache_keeps_no_finding(layers):
    path, _, options = layers
    assert tuned(path, 70, *options, "--tune", "quick", "--cache", "read-only") == (2, 2)
    assert tuned(path, 70, *options) == (0, 0)


def test_compile_tunes_a_language_model_at_every_size_of_step(tmp_path):
    write_folder(tmp_path / "model", tiny("llama"))
    options = (tmp_path / "model", "--threads", 2, "--context", 8, "--cache-dir", tmp_path / "cache", "--tune", "quick")
    assert json_of("compile", *options, "--tune-budget", 100)["tuning"]["measured"] > 0
    for prompt in (3, 7):
        assert json_of("bench", *options, "--prompt-tokens", prompt, "--runs", 1)["tuning"]["measured"] == 0


def test_a_terminal_shows_progress(layers):
    path, _, options = layers
    reader, terminal = pty.openpty()
    command = [NYBBLE, "compile", path, "--tune", "quick", *map(str, options)]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"] Tuning 1 of 2" in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
