"""Builds small ONNX models."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)


def floats(values):
    return np.asarray(values, np.float32)


def ints(values):
    return np.asarray(values, np.int64)


def line(values):
    """One channel of a 1-D signal."""
    return floats(values).reshape(1, 1, -1)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


class Graph:
    """A node's operand is a value's name, None for an absent one, or data that becomes an initializer."""

    def __init__(self, opset=21, prefix=""):
        self.inputs = {}
        self._opset = opset
        self._prefix = prefix
        self._nodes = []
        self._initializers = []
        self._input_types = []
        self._output_types = []

    def input(self, value, name="x", shape=None):
        self.inputs[name] = value
        code = helper.np_dtype_to_tensor_dtype(value.dtype)
        self._input_types.append(helper.make_tensor_value_info(name, code, shape or value.shape))
        return name

    def constant(self, value, name=None):
        name = name or f"{self._prefix}constant{len(self._initializers)}"
        array = value if isinstance(value, np.ndarray) else floats(value)
        self._initializers.append(numpy_helper.from_array(array, name))
        return name

    def node(self, operator, *operands, outputs=None, **attributes):
        names = ["" if v is None else v if isinstance(v, str) else self.constant(v) for v in operands]
        domain, _, kind = operator.rpartition("::")
        name = f"{self._prefix}{kind.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, outputs or [name], name, domain=domain, **attributes))
        return outputs or name

    def output(self, value, name="y", dtype=np.float32):
        if value != name:
            self.node("Identity", value, outputs=[name])
        self._output_types.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)
        )
        return self

    def proto(self):
        return helper.make_graph(self._nodes, "test", self._input_types, self._output_types, self._initializers)

    def model(self):
        opsets = [helper.make_opsetid("", self._opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.proto(), opset_imports=opsets, ir_version=10)


def single(operator, x, *operands, opset=21, **attributes):
    """The graph y = operator(x, operands...)."""
    graph = Graph(opset)
    return graph.output(graph.node(operator, graph.input(x), *operands, **attributes), dtype=x.dtype)
