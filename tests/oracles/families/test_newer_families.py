"""Experts, recurrent layers, and decoders and encoders that read whole texts, against transformers."""

import numpy as np
import pytest
from architecture_cases import sample_of
from byte_models import add_tokenizer, ids_of
from command import REFERENCE, engines, inspect, json_of, run
from compare import FP32_TOLERANCE, on_every_gpu, relative_error
from family_cases import (
    CASES,
    FOLDERS_ONLY,
    TEXT_READERS,
    archive,
    inputs_of,
    layout_of,
    output_of_case,
    transformers_output,
    write_case,
    write_converted,
)
from test_saved_models import check_saved

# Between them they have every block.
EVERY_BLOCK = ["qwen3_5_moe", "gemma4_per_layer", "gpt_oss", "lfm2_moe", "nemotron_h_moe", "glm4_moe_lite"]
FOUR_BITS = ("--bits", 4, "--uniform")


def error_from_transformers(model, name, *options):
    return relative_error(sample_of(output_of_case(model, name, *options)), archive()[f"{name}.sample"])


@pytest.mark.parametrize("name", CASES)
def test_folder_gives_stored_outputs_of_transformers(tmp_path, name):
    write_case(tmp_path, name)
    for engine in (REFERENCE, ()):
        assert error_from_transformers(tmp_path, name, *engine) <= FP32_TOLERANCE, engine


@pytest.mark.parametrize("name", [name for name in CASES if name not in FOLDERS_ONLY])
def test_converted_gguf_gives_stored_outputs_of_transformers(tmp_path, name):
    assert error_from_transformers(write_converted(tmp_path / "m.gguf", name), name) <= FP32_TOLERANCE


@pytest.mark.parametrize(
    ("name", "settings", "tensors"),
    [
        ("modernbert", {"position_embedding_type": "sans_pos"}, []),
        ("lfm2", {"theta": 1e6}, []),
        ("deberta_v3", {}, ["position_embeddings.weight", "position_embeddings._weight", "word_embeddings._weight"]),
    ],
)
def test_leftovers_in_published_files_change_nothing(tmp_path, name, settings, tensors):
    layout = layout_of(name)
    layout["config"] |= settings
    layout["shapes"] |= {f"deberta.embeddings.{tensor}": [8, 32] for tensor in tensors}
    assert error_from_transformers(write_case(tmp_path, name, layout), name) <= FP32_TOLERANCE


@pytest.mark.torch
@pytest.mark.parametrize("name", CASES)
def test_folder_gives_all_outputs_of_transformers(tmp_path, name):
    want = transformers_output(write_case(tmp_path, name), name)
    assert relative_error(archive()[f"{name}.sample"], sample_of(want)) <= FP32_TOLERANCE, "the sample is out of date"
    for engine in engines():
        assert relative_error(output_of_case(tmp_path, name, *engine), want) <= FP32_TOLERANCE, engine


@pytest.mark.parametrize("bits", [(), FOUR_BITS])
@pytest.mark.parametrize("name", EVERY_BLOCK)
def test_same_bits_at_any_batch_chunk_and_thread_count(tmp_path, name, bits):
    write_case(tmp_path, name)
    ids = np.tile(inputs_of(name)["input_ids"], 13)
    want = run(tmp_path, {"input_ids": ids}, *bits, "--threads", 1)["logits"]
    for texts, chunk, threads in [(slice(2), 1, 2), (slice(1, 2), 7, 3), (slice(2), 600, 5)]:
        got = run(tmp_path, {"input_ids": ids[texts]}, *bits, "--chunk", chunk, "--threads", threads)["logits"]
        np.testing.assert_array_equal(got, want[texts], err_msg=f"chunks of {chunk}")


@on_every_gpu
@pytest.mark.parametrize(
    "name",
    [
        name if name == "qwen3_5_moe" else pytest.param(name, marks=pytest.mark.slow)
        for name in [*EVERY_BLOCK, "modernbert", "qwen3_embedding"]
    ],
)
def test_wholly_on_a_gpu(tmp_path, name, backend):
    options = ("--backend", backend, "--no-fallback", "--chunk", 16)
    assert error_from_transformers(write_case(tmp_path, name), name, *options) <= FP32_TOLERANCE


@pytest.mark.parametrize("name", [*EVERY_BLOCK, "qwen3_embedding", "deberta_v3"])
def test_quantised_and_saved(tmp_path, name):
    check_saved(write_case(tmp_path / "source", name), tmp_path / "m.nyb", inputs_of(name), *FOUR_BITS)


@pytest.mark.parametrize("name", ["qwen3_moe", "gpt_oss", "gemma4_experts"])
def test_experts_are_quantised_and_routers_are_not(tmp_path, name):
    steps = [step for step in inspect(write_case(tmp_path, name), *FOUR_BITS)["steps"] if step.get("weights")]
    routers = [step["weights"] for step in steps if step["name"].endswith((".gate", ".router", ".router.proj"))]
    experts = [step["weights"] for step in steps if step["op"] == "experts"]
    assert routers
    assert experts
    assert not any(weights.startswith("q") for weights in routers)
    assert all(weights.startswith("q4") for weights in experts)


@pytest.mark.parametrize("name", TEXT_READERS)
def test_padding_changes_nothing(tmp_path, name):
    inputs = inputs_of(name)
    (padded,) = run(write_case(tmp_path, name), inputs).values()
    (alone,) = run(tmp_path, {"input_ids": inputs["input_ids"][1:, :17]}).values()
    assert relative_error(alone, padded[1:, :17] if padded.ndim == 3 else padded[1:]) <= FP32_TOLERANCE


def test_a_decoder_embeds_by_its_last_token(tmp_path):
    texts = ["CAB", "A-B-C!"]
    (tmp_path / "lines.txt").write_text("\n".join(texts))
    model = add_tokenizer(write_case(tmp_path / "model", "qwen3_embedding"))
    vectors = json_of("embed", model, "-f", tmp_path / "lines.txt")["vectors"]
    for text, vector in zip(texts, vectors, strict=True):
        states = run(model, {"input_ids": np.array([ids_of(text)])})["last_hidden_state"]
        np.testing.assert_array_equal(np.float32(vector), states[0, -1])
