"""ONNX's own node tests. One on plain numeric tensors passes or is in failing_node_tests.txt; any other is refused.

A listed test that passes fails here until it leaves the list. Add none to it.
"""

import random
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import engines, load_outputs, output_of, refusal, workspace
from compare import assert_close, onnx_runtime
from onnx import numpy_helper

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
NAMES = sorted(path.name for path in FOLDER.iterdir())
QUICK = set(random.Random(0).sample(NAMES, 150))
PLAIN_TYPES = {*range(1, 8), *range(9, 14), onnx.TensorProto.BFLOAT16}
LINES = Path(__file__).with_name("failing_node_tests.txt").read_text().splitlines()
# Why each fails, by name.
FAILING = dict(line.split() for line in LINES if line and not line.startswith("#"))


def is_plain(graph):
    return all(port.type.tensor_type.elem_type in PLAIN_TYPES for port in [*graph.input, *graph.output])


def tensors(name, role, ports):
    folder = FOLDER / name / "test_data_set_0"
    return {
        port.name: numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{i}.pb")) for i, port in enumerate(ports)
    }


def assert_matches(got, want):
    assert got.shape == want.shape
    if want.dtype.name == "bfloat16":  # npy has no such type.
        np.testing.assert_allclose(got, want.astype(np.float32), rtol=2.0**-6)
        return
    assert got.dtype == want.dtype
    if want.dtype.kind == "f":  # The tolerances of ONNX's own runner.
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-7)
    else:
        np.testing.assert_array_equal(got, want)


def outputs_of(name, path, ports, engine):
    given = [f"--input={port}={FOLDER / name}/test_data_set_0/input_{i}.pb" for i, port in enumerate(ports) if port]
    with workspace(path) as (folder, argument):
        output_of("run", argument, *given, "-o", folder / "out.npz", *engine)
        return load_outputs(folder / "out.npz")


def assert_all_match(got, want):
    assert list(got) == list(want)
    for output in want:
        assert_matches(got[output], want[output])


def check_failure(name, path, graph, got):
    """The answer is not the stored one, but it is right for the listed reason."""
    want = tensors(name, "output", graph.output)
    with pytest.raises(AssertionError):
        assert_all_match(got, want)
    if FAILING[name] == "disputed":
        assert_all_match(got, onnx_runtime(path, tensors(name, "input", graph.input)))
    elif FAILING[name] == "rounding":
        assert_close(got, want, 1e-6)
    else:
        assert FAILING[name] == "random"
        assert [(y.shape, y.dtype) for y in got.values()] == [(y.shape, y.dtype) for y in want.values()]


def check_node(name, engine):
    path = FOLDER / name / "model.onnx"
    model = onnx.load(path)
    graph, ports = model.graph, [port.name for port in model.graph.input]
    if not is_plain(graph) or FAILING.get(name) == "refused":
        assert "model.onnx" in refusal(outputs_of, name, path, ports, engine)
        return
    got = outputs_of(name, path, ports, engine)
    if name in FAILING:
        check_failure(name, path, graph, got)
        return
    want = tensors(name, "output", graph.output)
    assert_all_match(got, want)
    # Real models have constant axes, which are lowered in another way.
    if "axes" in ports:
        graph.initializer.append(numpy_helper.from_array(tensors(name, "input", graph.input)["axes"], "axes"))
        assert_all_match(outputs_of(name, model, [port if port != "axes" else None for port in ports], engine), want)


@pytest.mark.parametrize("name", NAMES)
def test_node(name):
    check_node(name, engines()[-1])


@pytest.mark.parametrize("name", [pytest.param(n, marks=[] if n in QUICK else [pytest.mark.slow]) for n in NAMES])
def test_node_on_the_other_engines(name):
    for engine in engines()[:-1]:
        check_node(name, engine)


def test_the_list_names_few_plain_node_tests():
    plain = {name for name in NAMES if is_plain(onnx.load(FOLDER / name / "model.onnx").graph)}
    assert plain.issuperset(FAILING)
    assert len(FAILING) <= 0.03 * len(plain)
