"""InferenceSession, beside ONNX Runtime's."""

import gc
import inspect
import logging
import queue

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from command import output_of, run
from compare import FP32_TOLERANCE, relative_error
from graphs import Graph, floats, normal, single
from random_checkpoints import tiny, write_folder
from samples import WIDTH, identity, two_outputs

import nybble


@pytest.fixture(scope="module")
def graph():
    return two_outputs()


@pytest.fixture(scope="module")
def session(graph):
    return nybble.InferenceSession(graph.model().SerializeToString())


def ports(listed):
    return [(port.name, port.type, port.shape) for port in listed]


def test_it_describes_and_runs_a_model_as_onnx_runtime_does(graph, tmp_path):
    model = graph.model()
    model.producer_name, model.domain, model.doc_string, model.model_version = "maker", "a.b", "Two outputs", 7
    onnx.helper.set_model_props(model, {"labels": "é\nb"})
    onnx.save(model, tmp_path / "model.onnx")
    sessions = []
    for library in (nybble, onnxruntime):
        options = library.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.graph_optimization_level = library.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
        sessions.append(library.InferenceSession(tmp_path / "model.onnx", sess_options=options, providers=providers))
    ours, theirs = sessions
    assert ports(ours.get_inputs()) == ports(theirs.get_inputs())
    assert ports(ours.get_outputs()) == ports(theirs.get_outputs())
    assert ours.get_providers() == theirs.get_providers()
    assert ours.get_provider_options() == theirs.get_provider_options()
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name), name
    for names in (None, [], ["hidden"], ["hidden", "y"]):
        for got, want in zip(ours.run(names, graph.inputs), theirs.run(names, graph.inputs), strict=True):
            assert type(got) is np.ndarray
            assert relative_error(got, want) < FP32_TOLERANCE


def test_options_are_those_of_the_command(graph, tmp_path):
    model = graph.model()
    session = nybble.InferenceSession(
        model.SerializeToString(), bits=3, group="channel", symmetric=True, uniform=True, memory_limit="1G"
    )
    want = run(model, graph.inputs, "--bits", 3, "--group", "channel", "--symmetric", "--uniform")
    np.testing.assert_array_equal(session.run(["y"], graph.inputs)[0], want["y"])
    assert session.weight_bytes < WIDTH * WIDTH / 2 < session.peak_bytes({"x": (1000, WIDTH)})

    onnx.save(model, tmp_path / "model.onnx")
    steps = []
    options = {"bits": 3, "group": "channel", "symmetric": True, "uniform": True}
    saved = nybble.quantize(tmp_path / "model.onnx", tmp_path / "m.nyb", progress=lambda *s: steps.append(s), **options)
    assert (saved.weight_bytes, saved.file_bytes) == (session.weight_bytes, (tmp_path / "m.nyb").stat().st_size)
    assert steps[-1][0] == steps[-1][1] > 0
    np.testing.assert_array_equal(nybble.InferenceSession(tmp_path / "m.nyb").run(["y"], graph.inputs)[0], want["y"])
    with pytest.raises(ZeroDivisionError):
        nybble.quantize(tmp_path / "model.onnx", tmp_path / "other.nyb", bits=4, progress=lambda *_: 1 / 0)
    assert not (tmp_path / "other.nyb").exists()


def test_calibration_is_that_of_the_command(graph, tmp_path):
    model, samples = tmp_path / "model.onnx", tmp_path / "samples.npz"
    onnx.save(graph.model(), model)
    np.savez(samples, x=normal(np.random.default_rng(0), 200, WIDTH))
    saved = nybble.quantize(model, tmp_path / "ours.nyb", size=WIDTH * WIDTH, calibrate=samples)
    output_of("quantize", model, "--size", WIDTH * WIDTH, "--calibrate", samples, "-o", tmp_path / "command.nyb")
    assert saved.weight_bytes <= WIDTH * WIDTH
    assert (tmp_path / "ours.nyb").read_bytes() == (tmp_path / "command.nyb").read_bytes()


def test_every_typed_option_is_known_natively(graph):
    for key in nybble.ModelOptions.__annotations__.keys() - {"cache_dir"}:
        with pytest.raises(nybble.Error, match="nonsense"):
            nybble.InferenceSession(graph.model().SerializeToString(), **{key: "(nonsense"})


def test_bytes_stay_alive_and_take_their_external_data(graph, tmp_path):
    onnx.save(graph.model(), tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    data = bytearray((tmp_path / "m.onnx").read_bytes())
    session = nybble.InferenceSession(data, files={"weights.bin": (tmp_path / "weights.bin").read_bytes()})
    with pytest.raises(nybble.Error, match=r"weights\.bin"):
        nybble.InferenceSession(data)
    data[:] = bytes(len(data))
    gc.collect()
    got = session.run(None, graph.inputs)[0]
    del session
    np.testing.assert_array_equal(got, nybble.InferenceSession(tmp_path / "m.onnx").run(None, graph.inputs)[0])


@pytest.mark.parametrize("dtype", [*"?bhiqBHIQefd", ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_every_type_crosses(dtype, shape):
    value = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    session = nybble.InferenceSession(identity(value))
    (got,) = session.run(None, {"x": value})
    assert (got.dtype, got.shape, got.tobytes(), got.flags.writeable) == (value.dtype, shape, value.tobytes(), True)
    filled = np.ones_like(value)
    session.run_into({"y": filled}, {"x": value})
    assert filled.tobytes() == value.tobytes()


class OnlyDLPack:
    def __init__(self, array, device=(1, 0)):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = lambda: device


def test_any_layout_gives_the_same_answer(graph, session):
    x = graph.inputs["x"]
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    read_only = np.frombuffer(x.tobytes(), np.float32).reshape(x.shape)
    strided = np.repeat(x, 2, axis=1)[:, ::2]
    reversed_rows = x[::-1].copy()[::-1]
    want = session.run(None, {"x": x})[0]
    layouts = (np.asfortranarray(x), x.astype(">f4"), unaligned, read_only, strided, reversed_rows, x.tolist())
    for value in (*layouts, OnlyDLPack(x), OnlyDLPack(strided)):
        np.testing.assert_array_equal(session.run(None, {"x": value})[0], want)


def test_dense_arrays_are_not_copied(graph, session):
    from nybble._arrays import readable

    x = graph.inputs["x"]
    assert np.shares_memory(readable(x, "x"), x)
    assert np.shares_memory(readable(OnlyDLPack(x), "x"), x)
    y = np.zeros_like(x)
    session.run_into({"y": OnlyDLPack(y)}, {"x": x})
    (got, _) = session.run(None, {"x": x})
    np.testing.assert_array_equal(y, got)
    assert not got.flags.owndata


def test_mistakes_are_ordinary_exceptions(graph, session):
    x = graph.inputs["x"]
    for kind, message, action in [
        (nybble.Error, "absent.onnx", lambda: nybble.InferenceSession("absent.onnx")),
        (nybble.Error, "write hf:", lambda: nybble.InferenceSession("owner/name")),
        (nybble.Error, "in memory", lambda: nybble.InferenceSession(b"")),
        (TypeError, "is a int", lambda: nybble.InferenceSession(4)),
        (TypeError, "'bit'", lambda: nybble.InferenceSession("absent.onnx", bit=4)),
        (nybble.Error, "'x'", lambda: session.run(None, {})),
        (nybble.Error, "'z'", lambda: session.run(None, {"x": x, "z": x})),
        (nybble.Error, "no output 'z'", lambda: session.run(["z"], {"x": x})),
        (nybble.Error, "float64", lambda: session.run(None, {"x": x.astype(np.float64)})),
        (nybble.Error, "255", lambda: session.run(None, {"x": x[:, 1:]})),
        (TypeError, "the input 'x'", lambda: session.run(None, {"x": np.array(["a"])})),
        (TypeError, "the input 'x'", lambda: session.run(None, {"x": None})),
        (ValueError, "host's memory", lambda: session.run(None, {"x": OnlyDLPack(x, (2, 0))})),
        (ValueError, "strided", lambda: session.run_into({"y": np.asfortranarray(x)}, {"x": x})),
    ]:
        with pytest.raises(kind, match=message):
            action()
    assert session.run(None, {"x": x})[0].shape == x.shape


def test_an_unavailable_provider_warns_and_falls_back(graph):
    providers = ["TensorrtExecutionProvider", "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="TensorrtExecutionProvider"):
        session = nybble.InferenceSession(graph.model().SerializeToString(), providers=providers)
    assert session.get_providers() == ["CPUExecutionProvider"] == nybble.get_available_providers()[-1:]
    session.set_providers(["CPUExecutionProvider"])
    assert len(session.run(None, graph.inputs)) == 2


def test_an_initializer_can_be_overridden():
    graph = Graph()
    graph.input(floats([0]), "bias")
    graph.output(graph.node("Add", graph.input(floats([1])), graph.constant(floats([10]), "bias")))
    session = nybble.InferenceSession(graph.model().SerializeToString())
    assert [port.name for port in session.get_overridable_initializers()] == ["bias"]
    assert session.run(None, {"x": [1]})[0] == 11
    assert session.run(None, {"x": [1], "bias": [2]})[0] == 3


def test_notices_go_to_the_logger_unless_silenced(caplog):
    model = single("Exp", np.ones(2, np.float64)).model().SerializeToString()
    with caplog.at_level(logging.WARNING, "nybble"):
        nybble.InferenceSession(model, nybble.SessionOptions(log_severity_level=3))
        assert not caplog.messages
        nybble.InferenceSession(model)
        assert "reference" in caplog.text


def test_run_async_reports_results_and_errors(graph, session):
    calls = queue.SimpleQueue()
    session.run_async(["y"], graph.inputs, lambda *call: calls.put(call), "mine")
    (y,), data, error = calls.get(timeout=60)
    assert (y.shape, data, error) == ((3, WIDTH), "mine", "")
    session.run_async(None, {}, lambda *call: calls.put(call), None)
    assert "'x'" in calls.get(timeout=60)[2]


def test_everything_public_has_a_docstring():
    for module in (nybble, nybble.ops):
        for name in module.__all__:
            value = getattr(module, name)
            assert value.__doc__, name
            for member_name, member in vars(value).items() if inspect.isclass(value) else ():
                if not member_name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)):
                    assert member.__doc__, f"{name}.{member_name}"


@pytest.mark.parametrize(("kind", "count"), [("bert", 3), ("roberta", 2), ("distilbert", 2)])
def test_an_encoder_lists_the_inputs_of_its_export(tmp_path, kind, count):
    session = nybble.InferenceSession(write_folder(tmp_path, tiny(kind)))
    assert [port.name for port in session.get_inputs()] == ["input_ids", "attention_mask", "token_type_ids"][:count]
    ids = np.array([[5, 6, 7]])
    (alone,) = session.run(None, {"input_ids": ids})
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    (fed,) = session.run(None, {port.name: feed[port.name] for port in session.get_inputs()})
    assert relative_error(fed, alone) < FP32_TOLERANCE


def test_an_output_keeps_its_values_while_any_view_of_it_lives_and_then_its_memory_serves_again():
    x = np.zeros(1 << 16, np.float32)
    session = nybble.InferenceSession(single("Neg", x).model().SerializeToString())
    views = [session.run(None, {"x": x + step})[0][::2] for step in range(5)]
    assert [set(view) for view in views] == [{-step} for step in range(5)]

    addresses = {view.ctypes.data for view in views}
    del views
    (output,) = session.run(None, {"x": x + 9})
    assert output.ctypes.data in addresses
    assert set(output) == {-9}
