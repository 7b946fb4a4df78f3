"""The oracle, and comparison with it."""

import numpy as np
import onnxruntime
import pytest
from command import engines, run

# Sums of a few thousand fp32 terms, and Winograd's transforms, lose about three of fp32's seven digits.
FP32_TOLERANCE = 1e-4
# One step of fp16, for results that were rounded to it.
FP16_TOLERANCE = 2.0**-10

# `make test` has only the quickest.
on_every_gpu = pytest.mark.parametrize(
    "backend",
    ["cuda-emulated", *(pytest.param(name, marks=pytest.mark.slow) for name in ("opencl", "metal-emulated"))],
)


def onnx_runtime(model, inputs):
    """ONNX Runtime's outputs, with its own rewrites off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def relative_error(got, want):
    """The largest difference, as a share of the largest expected value."""
    want = np.asarray(want, np.float64)
    assert got.shape == want.shape
    return np.abs(got - want).max(initial=0) / (np.abs(want).max(initial=0) or 1)


def rms_error(got, want):
    assert got.shape == want.shape
    return np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want.astype(np.float64))


def assert_close(got, want, tolerance=FP32_TOLERANCE, context=""):
    assert set(got) == set(want)
    for name in want:
        assert relative_error(got[name], want[name]) <= tolerance, f"{name} {context}"


def check(graph, want=None, *options, tolerance=FP32_TOLERANCE):
    """Runs on every engine. `want` is the output y, all outputs by name, or None for ONNX Runtime's."""
    model = graph.model()
    if want is None:
        want = onnx_runtime(model, graph.inputs)
    elif not isinstance(want, dict):
        want = {"y": want}
    for engine in engines():
        assert_close(run(model, graph.inputs, *engine, *options), want, tolerance, engine)
