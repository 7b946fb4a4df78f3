"""Whole models on OpenCL against the CPU, and what a user sees when the device falls short."""

import numpy as np
import pytest
from architecture_cases import CASES, TWINS, output_for
from command import WIDTHS, inspect, json_of, nybble, output_of, refusal, run, workspace
from compare import FP32_TOLERANCE, assert_close, onnx_runtime, relative_error, rms_error
from graphs import Graph, normal, single
from models import MINILM, MODEL_TOLERANCE, hub_file, imagenet_crops, resnet_folder
from random_checkpoints import tiny, write_folder
from random_gguf import BLOCK_TYPES, write_gguf
from test_real_models import sentences

OPENCL = ("--backend", "opencl")
WHOLLY = (*OPENCL, "--no-fallback")
# The CPU then leaves its activations unrounded, as OpenCL always does.
EXACT = ("--precision", "high")
slow = pytest.mark.slow


def all_but_the_first_are_slow(values):
    return [values[0], *(pytest.param(value, marks=slow) for value in values[1:])]


def bits_option(bits):
    return ("--bits", bits) if bits else ()


def small_network():
    rng, graph = np.random.default_rng(0), Graph()
    x = graph.node("Conv", graph.input(normal(rng, 1, 32, 12, 12)), normal(rng, 32, 32, 3, 3) / 17, pads=[1] * 4)
    return graph.output(graph.node("Softmax", graph.node("Relu", x), axis=1))


def test_devices_lists_the_device():
    (backend,) = [entry for entry in json_of("devices")["backends"] if entry["name"] == "opencl"]
    assert backend["available"]
    assert backend["devices"][0]["name"] in output_of("devices")


def test_an_overflow_of_fp16_is_an_error_even_where_a_relu_would_hide_it():
    graph = Graph()
    x = graph.node("MatMul", graph.input(np.full((2, 32), 100, "f")), np.full((32, 32), 100, "f"))
    x = graph.node("Relu", graph.node("Add", graph.node("MatMul", x, np.full((32, 16), -(2**-10), "f")), [1e4 + 3]))
    model = graph.output(x).model()
    assert_close(run(model, graph.inputs, *WHOLLY), {"y": np.full((2, 16), 3)})
    assert "--precision" in refusal(run, model, graph.inputs, *WHOLLY, "--precision", "low")


def test_stories_260k_tells_its_story(data):
    story = ("generate", data / "models/stories260K.gguf", "-p", "Once upon a time", "-n", 300, "--temperature", 0)
    assert output_of(*story, *WHOLLY) == output_of(*story)


@pytest.mark.parametrize("memory", all_but_the_first_are_slow(["1200000", "100000", "600000", "2000000"]))
def test_a_model_too_large_for_its_device_tells_the_same_story(data, memory):
    model, limits = data / "models/stories260K.gguf", {"NYBBLE_GPU_LIMITS": f"memory={memory}"}
    story = ("generate", model, "-p", "Once upon a time", "-n", 300, "--temperature", 0)
    assert output_of(*story, *OPENCL, env=limits) == output_of(*story)
    backends = [step["backend"] for step in json_of("inspect", model, *OPENCL, env=limits)["steps"] if step["bits"]]
    assert backends[-1] == "cpu"
    assert backends[1:] == sorted(backends[1:], reverse=True)
    assert "opencl" in backends or memory == "100000"


@pytest.mark.parametrize("bits", all_but_the_first_are_slow([4, None, 2, 3, 5, 6, 8]))
@pytest.mark.slow
def test_resnet(data, bits):
    inputs = {"pixel_values": imagenet_crops(data, 1)}
    want = run(resnet_folder(), inputs, *bits_option(bits), *EXACT)
    assert_close(run(resnet_folder(), inputs, *bits_option(bits), *WHOLLY), want, MODEL_TOLERANCE)


@slow
@pytest.mark.parametrize(
    "options", [("--memory", "low"), ("--memory", "high"), ("--symmetric",), ("--group", "channel")]
)
def test_resnet_in_other_modes(data, options):
    inputs = {"pixel_values": imagenet_crops(data, 2)}
    want = run(resnet_folder(), inputs, "--bits", 4, *options, *EXACT)
    assert_close(run(resnet_folder(), inputs, "--bits", 4, *options, *WHOLLY), want, MODEL_TOLERANCE)


@slow
def test_resnet_stored_as_halves(data):
    inputs, low = {"pixel_values": imagenet_crops(data, 2)}, ("--precision", "low")
    # Fifty layers each round weights and activations by 2^-11, and the errors add in squares.
    assert 0 < rms_error(*(run(resnet_folder(), inputs, *o)["logits"] for o in [(*WHOLLY, *low), ()])) < 0.01
    sizes = [inspect(resnet_folder(), *WHOLLY, "--memory", "low", *o) for o in (low, ())]
    assert sizes[0]["peak_bytes"] < 0.6 * sizes[1]["peak_bytes"]


@pytest.mark.parametrize("bits", all_but_the_first_are_slow([None, 3, 8]))
@pytest.mark.slow
def test_minilm(bits):
    path, inputs = hub_file(MINILM, "onnx/model.onnx"), sentences(3, 16)
    want = run(path, inputs, "--bits", bits, *EXACT) if bits else onnx_runtime(path, inputs)
    assert_close(run(path, inputs, *bits_option(bits), *WHOLLY), want, MODEL_TOLERANCE)


@slow
@pytest.mark.torch
@pytest.mark.parametrize("bits", [None, 2, 5])
def test_mobilenet_v2(tmp_path, bits):
    import torch
    import torchvision
    from test_pytorch_models import images, with_real_statistics

    torch.manual_seed(0)
    network, path = with_real_statistics(torchvision.models.mobilenet_v2()), tmp_path / "model.onnx"
    torch.onnx.export(network, (torch.zeros(2, 3, 96, 96),), path, input_names=["x"], dynamo=False)
    inputs = {"x": images(2, 3, 96, 96)}
    want = run(path, inputs, "--bits", bits, *EXACT) if bits else onnx_runtime(path, inputs)
    assert_close(run(path, inputs, *bits_option(bits), *WHOLLY), want, MODEL_TOLERANCE)


@slow
@pytest.mark.parametrize("kind", ["F16", "BF16", *BLOCK_TYPES])
def test_llama_in_every_gguf_type(tmp_path, kind):
    config = tiny("llama", tie_word_embeddings=True, hidden_size=256, intermediate_size=512, num_hidden_layers=1)
    path = write_gguf(tmp_path / "m.gguf", config, kind)
    assert relative_error(output_for(path, config, *WHOLLY, *EXACT), output_for(path, config, *EXACT)) <= FP32_TOLERANCE


@slow
@pytest.mark.parametrize("bits", WIDTHS)
def test_llama_at_every_width_with_halves(tmp_path, bits):
    config = CASES["llama_tied"]
    options = (write_folder(tmp_path, config), config, "--bits", bits, "--uniform")
    assert rms_error(output_for(*options, *WHOLLY, "--precision", "low"), output_for(*options, *EXACT)) < 0.01


@slow
@pytest.mark.parametrize("name", TWINS)
def test_every_architecture(tmp_path, name):
    config = TWINS[name]
    folder = write_folder(tmp_path, config)
    assert relative_error(output_for(folder, config, *WHOLLY), output_for(folder, config)) <= FP32_TOLERANCE


@pytest.mark.parametrize("sign", [1, -1])
def test_branches_and_sizes_that_depend_on_data(sign):
    graph, then, otherwise = Graph(), Graph(prefix="then_"), Graph(prefix="else_")
    x = graph.node("Relu", graph.input(normal(np.random.default_rng(0), 4, 6)))
    then.output(then.node("Add", x, x), "doubled")
    otherwise.output(otherwise.node("Neg", x), "negated")
    condition = graph.node("Less", graph.input(np.float32([sign]), "sign"), [0])
    chosen = graph.node("If", condition, then_branch=then.proto(), else_branch=otherwise.proto())
    shape = graph.input(np.int64([3, 8]), "shape")
    graph.output(graph.node("Add", graph.node("Reshape", chosen, shape), graph.node("Reshape", x, shape)))
    assert_close(run(graph.model(), graph.inputs, *WHOLLY), onnx_runtime(graph.model(), graph.inputs))


@pytest.mark.slow
def test_tuning_and_binaries_are_kept_so_a_warm_start_compiles_nothing():
    graph = small_network()
    with workspace(graph.model()) as (_, path):
        cold = json_of("bench", path, *WHOLLY, "--runs", 1, "--tune", "quick", "--tune-budget", 600)
        assert cold["device"]["kernels_compiled"] > 4
        assert cold["tuning"]["measured"] >= 2
        assert cold["tuning"]["wrong_answers"] == cold["tuning"]["left_out"] == 0

        warm = json_of("inspect", path, *WHOLLY, "--tune", "quick")
        assert warm["device"]["kernels_compiled"] == warm["tuning"]["measured"] == 0
        assert warm["device"]["kernels_loaded"] > 0
        assert warm["device"]["synchronisations"] == 1
        assert warm["device"]["transfers"] == 2
        assert all(step["backend"] == "opencl" and "tuned" in step for step in warm["steps"])
        assert_close(run(path, graph.inputs, *WHOLLY), onnx_runtime(path, graph.inputs))

        other = json_of("inspect", path, *WHOLLY, env={"NYBBLE_GPU_LIMITS": "image=0"})
        assert other["device"]["kernels_loaded"] == 0
        assert not any("tuned" in step for step in other["steps"])


def test_a_profile_times_each_step():
    with workspace(small_network().model()) as (_, path):
        profile = json_of("bench", path, *WHOLLY, "--runs", 2, "--profile")["profile"]
    assert {"conv 3x3 + relu", "softmax"} <= {step["op"] for step in profile}
    assert all(step["median_ms"] > 0 for step in profile)


def test_float64_moves_to_the_host_with_a_notice():
    graph = single("Sin", np.arange(5.0))
    with workspace(graph.model()) as (_, path):
        result = nybble("inspect", path, *OPENCL)
        assert result.returncode == 0
        assert "node 'sin0' runs on the" in result.stderr
    assert_close(run(graph.model(), graph.inputs, *OPENCL), {"y": np.sin(np.arange(5.0))})
    assert "sin0" in refusal(inspect, graph.model(), *WHOLLY)


@pytest.mark.parametrize(
    ("options", "env", "cause"),
    [
        (OPENCL, {"NYBBLE_OPENCL_LIBRARY": "/no/such/library.so"}, "library"),
        (OPENCL, {"OCL_ICD_VENDORS": "/no/such/folder"}, "device"),
        ((*OPENCL, "--device", 99), {}, "no device 99"),
        (("--device", 1), {}, "no device 1"),
        (("--backend", "cuda"), {"NYBBLE_CUDA_LIBRARY": "/no/such/library.so"}, "cuda backend is unavailable"),
        (OPENCL, {"NYBBLE_GPU_LIMITS": "wibble=1"}, "wibble"),
        (WHOLLY, {"NYBBLE_GPU_LIMITS": "memory=20000"}, "cannot hold all the weights"),
    ],
)
def test_a_missing_device_is_explained(options, env, cause):
    with workspace(small_network().model()) as (_, path):
        assert cause in refusal(json_of, "bench", path, *options, env=env)
        assert json_of("bench", path, "--backend", "auto", "--runs", 1, env=env)["backend"] == "cpu"
