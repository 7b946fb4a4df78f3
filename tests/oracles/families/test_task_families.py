"""Models of pictures, speech and text to text, against transformers and timm."""

import numpy as np
import pytest
from command import REFERENCE, engines, run
from compare import FP32_TOLERANCE, assert_close, on_every_gpu, relative_error
from task_cases import CASES, archive, inputs_of, oracle_outputs, outputs_of_case, samples_of, write_case
from test_saved_models import check_saved

# Between them they have every block.
EVERY_BLOCK = ["vit", "dinov2_registers", "siglip", "convnextv2", "resnet10t", "t5", "bart", "whisper", "wav2vec2"]
FOUR_BITS = ("--bits", 4, "--uniform")


def error_from_oracle(model, name, *options):
    return relative_error(samples_of(outputs_of_case(model, name, *options)), archive()[f"{name}.sample"])


@pytest.mark.parametrize("name", CASES)
def test_folder_gives_stored_outputs(tmp_path, name):
    write_case(tmp_path, name)
    for engine in [()] if name.startswith("res") else [REFERENCE, ()]:
        assert error_from_oracle(tmp_path, name, *engine) <= FP32_TOLERANCE, engine


@pytest.mark.torch
@pytest.mark.parametrize("name", CASES)
def test_folder_gives_all_outputs(tmp_path, name):
    want = oracle_outputs(write_case(tmp_path, name), name)
    assert relative_error(archive()[f"{name}.sample"], samples_of(want)) <= FP32_TOLERANCE, "the sample is out of date"
    for engine in engines():
        assert_close(outputs_of_case(tmp_path, name, *engine), want, context=engine)


@pytest.mark.parametrize("bits", [(), FOUR_BITS])
@pytest.mark.parametrize("name", EVERY_BLOCK)
def test_same_bits_at_any_batch_and_thread_count(tmp_path, name, bits):
    want = outputs_of_case(write_case(tmp_path, name), name, *bits, "--threads", 1)
    alone = run(tmp_path, {key: value[1:] for key, value in inputs_of(name).items()}, *bits, "--threads", 3)
    for key, output in want.items():
        np.testing.assert_array_equal(alone[key], output[1:], err_msg=key)


@on_every_gpu
@pytest.mark.parametrize(
    "name", [name if name == "t5" else pytest.param(name, marks=pytest.mark.slow) for name in EVERY_BLOCK]
)
def test_wholly_on_a_gpu(tmp_path, name, backend):
    assert error_from_oracle(write_case(tmp_path, name), name, "--backend", backend, "--no-fallback") <= FP32_TOLERANCE


@pytest.mark.parametrize("name", [*EVERY_BLOCK, "clip", "flan_t5", "t5_encoder", "bart_classifier"])
def test_quantised_and_saved(tmp_path, name):
    check_saved(write_case(tmp_path / "source", name), tmp_path / "m.nyb", inputs_of(name), *FOUR_BITS)
