"""Published language models against transformers.

CI has no torch, so it compares with a sample of those outputs. To store them, run this file with NYBBLE_TEST_DATA
set, and tests/oracles on PYTHONPATH.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from architecture_cases import inputs_of, output_for, sample_of, transformers_output, without_padding
from compare import FP32_TOLERANCE, relative_error
from models import hub_file

SAMPLES = Path(__file__).with_name("trained_samples.npz")
STORIES = "stories260K"
QUICK = ["HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"]
SLOW = [
    "answerdotai/ModernBERT-base",
    "distilbert/distilgpt2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "sentence-transformers/all-mpnet-base-v2",
]


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def hub_folder(repository):
    hub_file(repository, "model.safetensors")
    return Path(hub_file(repository, "config.json")).parent


def expected_output(folder):
    inputs = inputs_of(config_of(folder))
    return without_padding(transformers_output(folder, config_of(folder), inputs), inputs)


def assert_as_stored(name, output):
    with np.load(SAMPLES) as samples:
        assert relative_error(sample_of(output), samples[Path(name).name]) <= FP32_TOLERANCE


@pytest.mark.parametrize("repository", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_stored_outputs_of_transformers(repository):
    folder = hub_folder(repository)
    assert_as_stored(repository, output_for(folder, config_of(folder)))


@pytest.mark.parametrize("suffix", ["", ".gguf"])
def test_stories_from_the_folder_and_the_gguf(data, suffix):
    assert_as_stored(STORIES, output_for(data / f"models/{STORIES}{suffix}", config_of(data / "models" / STORIES)))


@pytest.mark.torch
@pytest.mark.slow
@pytest.mark.parametrize("repository", QUICK + SLOW)
def test_all_outputs_of_transformers(repository):
    folder = hub_folder(repository)
    assert relative_error(output_for(folder, config_of(folder)), expected_output(folder)) <= FP32_TOLERANCE


if __name__ == "__main__":
    folders = {Path(repository).name: hub_folder(repository) for repository in QUICK + SLOW}
    folders[STORIES] = Path(os.environ["NYBBLE_TEST_DATA"], "models", STORIES)
    np.savez(SAMPLES, **{name: sample_of(expected_output(folder)) for name, folder in folders.items()})
