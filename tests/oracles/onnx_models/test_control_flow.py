"""Loop, Scan, local functions and recurrent layers, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from command import engines, operations, refusal, run
from compare import assert_close, check, onnx_runtime
from graphs import Graph, floats, ints, normal
from onnx import AttributeProto, helper
from test_saved_models import check_saved

TRUE = np.array(True)


def loop_body(carried, prefix="body_"):
    """Its inputs are `turn`, `goes_on` and `carried`, after the prefix."""
    body = Graph(prefix=prefix)
    body.input(ints(0), f"{prefix}turn")
    body.input(TRUE, f"{prefix}goes_on")
    body.input(carried, f"{prefix}carried", [None] * carried.ndim)
    return body


def doubling_loop(limit, bound):
    """Doubles x while its sum is below the bound, and stacks what each turn was given."""
    graph, x = Graph(), floats([1, 2])
    body = loop_body(x)
    doubled = body.node("Add", "body_carried", "body_carried")
    body.output(body.node("Less", body.node("ReduceSum", doubled, keepdims=0), "bound"), "again", bool)
    body.output(doubled, "next").output("body_carried", "seen")
    graph.input(floats(bound), "bound")
    count = None if limit is None else graph.input(ints(limit), "limit")
    graph.node("Loop", count, TRUE, graph.input(x), body=body.proto(), outputs=["y", "stack"])
    return graph.output("y").output("stack", "stack")


@pytest.mark.parametrize(("limit", "bound"), [(None, 100), (3, 100), (2**63 - 1, 5), (1, 0), (60, 1e15)])
def test_loop_ends_at_its_limit_or_its_condition(limit, bound):
    check(doubling_loop(limit, bound))


@pytest.mark.parametrize("limit", [0, -3])
def test_loop_of_no_turns_gives_its_first_values(limit):
    check(doubling_loop(limit, 100), {"y": floats([1, 2]), "stack": np.zeros((0, 2), np.float32)})


def test_carried_value_grows():
    graph, x = Graph(), floats([[1, 2]])
    body = loop_body(x)
    row = body.node("Mul", body.node("ReduceSum", "body_carried", ints([0])), floats(0.75))
    body.output("body_goes_on", "again", bool).output(body.node("Concat", "body_carried", row, axis=0), "next")
    grown = graph.node("Loop", graph.input(ints(9), "limit"), TRUE, graph.input(x), body=body.proto())
    check(graph.output(graph.node("MatMul", grown, floats([[1, 2, 3], [4, 5, 6]]))))


def nested_loops(rng):
    """The inner one's length is the outer one's turn, and its layer's weights belong to the main graph."""
    graph, x = Graph(), normal(rng, 3, 64)
    graph.constant(normal(rng, 64, 64) / 8, "weights")
    inner = loop_body(x, "inner_")
    inner.output("inner_goes_on", "inner_again", bool)
    inner.output(inner.node("Tanh", inner.node("MatMul", "inner_carried", "weights")), "inner_next")
    outer = loop_body(x, "outer_")
    result = outer.node("Loop", "outer_turn", TRUE, "outer_carried", body=inner.proto())
    outer.output("outer_goes_on", "outer_again", bool).output(outer.node("Add", result, "x"), "outer_next")
    return graph.output(graph.node("Loop", ints(4), TRUE, graph.input(x), body=outer.proto()))


def test_nested_loops_see_the_graphs_around_them():
    check(nested_loops(np.random.default_rng(0)))


def test_loops_are_saved(tmp_path):
    graph = nested_loops(np.random.default_rng(0))
    onnx.save(graph.model(), tmp_path / "m.onnx")
    check_saved(tmp_path / "m.onnx", tmp_path / "m.nyb", graph.inputs, "--bits", 4, "--uniform")


def test_loop_may_not_change_its_number_of_axes():
    graph, body = Graph(), loop_body(floats([1]))
    body.output("body_goes_on", "again", bool).output(body.node("Unsqueeze", "body_carried", ints([0])), "next")
    graph.output(graph.node("Loop", ints(2), TRUE, graph.input(floats([1])), body=body.proto()))
    assert "number of axes" in refusal(run, graph.model(), graph.inputs)


@pytest.mark.parametrize(("axis", "backwards", "length"), list(itertools.product([0, -1], [0, 1], [1, 5])))
def test_scan_axes_and_directions(axis, backwards, length):
    rng, graph, body = np.random.default_rng(0), Graph(), Graph(prefix="body_")
    total = body.node(
        "Add", body.node("Mul", body.input(normal(rng, 3), "sum"), floats(0.5)), body.input(normal(rng, 3), "item")
    )
    body.output(total, "next").output(body.node("Neg", total), "slice")
    x = graph.input(normal(rng, length, 3) if axis == 0 else normal(rng, 3, length))
    graph.node(
        "Scan",
        floats([1, 2, 3]),
        x,
        body=body.proto(),
        num_scan_inputs=1,
        outputs=["y", "stack"],
        scan_input_axes=[axis],
        scan_input_directions=[backwards],
        scan_output_axes=[-1 - axis],
        scan_output_directions=[1 - backwards],
    )
    check(graph.output("y").output("stack", "stack"))


def function_of(name, nodes, inputs=("a",), **more):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, ["b"], nodes, opsets, **more)


def referring(node, **references):
    node.attribute.extend(
        AttributeProto(name=name, ref_attr_name=to, type=AttributeProto.FLOAT) for name, to in references.items()
    )
    return node


def with_functions(graph, *functions):
    model = graph.model()
    model.functions.extend(functions)
    model.opset_import.append(helper.make_opsetid("local", 1))
    return model


def test_functions_take_attributes_defaults_and_absent_inputs():
    leaky = referring(helper.make_node("LeakyRelu", ["a"], ["t"]), alpha="slope")
    inner = function_of(
        "Inner",
        [leaky, helper.make_node("Clip", ["t", "low"], ["b"])],
        ["a", "low"],
        attribute_protos=[helper.make_attribute("slope", 0.5)],
    )
    outer = function_of(
        "Outer",
        [referring(helper.make_node("Inner", ["a"], ["b"], domain="local"), slope="passed")],
        attributes=["passed"],
    )
    graph = Graph()
    x = graph.input(floats([-8, 4]))
    graph.output(graph.node("local::Outer", x, passed=0.25)).output(graph.node("local::Outer", x), "usual")
    graph.output(graph.node("local::Inner", x, floats(-3)), "clipped")
    got = run(with_functions(graph, inner, outer), graph.inputs)
    assert {name: list(values) for name, values in got.items()} == {"y": [-2, 4], "usual": [-4, 4], "clipped": [-3, 4]}


def test_overloads_are_different_functions():
    graph = Graph()
    graph.output(graph.node("local::F", graph.input(floats([-2]))))
    model = with_functions(
        graph, *(function_of("F", [helper.make_node(op, ["a"], ["b"])], overload=op) for op in ("Neg", "Relu"))
    )
    for overload, want in [("Neg", 2), ("Relu", 0)]:
        model.graph.node[0].overload = overload
        assert run(model, graph.inputs)["y"] == want


def test_layers_in_functions_are_fused_quantised_and_saved(tmp_path):
    rng, graph = np.random.default_rng(0), Graph()
    own = helper.make_node("Constant", [], ["own"], value=onnx.numpy_helper.from_array(normal(rng, 64, 64)))
    nodes = [
        own,
        helper.make_node("MatMul", ["a", "w"], ["t"]),
        helper.make_node("Relu", ["t"], ["u"]),
        helper.make_node("MatMul", ["u", "own"], ["b"]),
    ]
    hidden = graph.node("local::Block", graph.input(normal(rng, 2, 64)), normal(rng, 64, 64))
    model = with_functions(
        graph.output(graph.node("local::Block", hidden, normal(rng, 64, 64))), function_of("Block", nodes, ["a", "w"])
    )
    assert_close(run(model, graph.inputs), onnx_runtime(model, graph.inputs))
    assert len(operations(model)) == 4
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="data", convert_attribute=True)
    check_saved(tmp_path / "m.onnx", tmp_path / "m.nyb", graph.inputs, "--bits", 4, "--uniform")


def calling(name, callee, times):
    names = ["a", *(f"t{i}" for i in range(times - 1)), "b"]
    return function_of(name, [helper.make_node(callee, [a], [b], domain="local") for a, b in itertools.pairwise(names)])


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ([calling("F0", "F1", 1), calling("F1", "F0", 1)], "call themselves"),
        (
            [
                *(calling(f"F{i}", f"F{i + 1}", 10) for i in range(30)),
                function_of("F30", [helper.make_node("Neg", ["a"], ["b"])]),
            ],
            "2000000 nodes",
        ),
        (
            [function_of("F0", [helper.make_node("Wibble", ["a"], ["t"]), helper.make_node("Wobble", ["t"], ["b"])])],
            "Wibble, Wobble",
        ),
    ],
)
def test_bad_functions_are_refused(functions, cause):
    graph = Graph()
    graph.output(graph.node("local::F0", graph.input(floats([1]))))
    assert cause in refusal(run, with_functions(graph, *functions), graph.inputs)


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(kind, rng, steps=6, inputs=20, hidden=17, has_options=True, **attributes):
    graph, batch = Graph(), 3
    directions, rows = 2 if attributes.get("direction") == "bidirectional" else 1, GATES[kind] * hidden
    operands = [graph.input(normal(rng, steps, batch, inputs), shape=["steps", batch, inputs] if steps > 1 else None)]
    operands += [normal(rng, directions, rows, inputs) / 4, normal(rng, directions, rows, hidden) / 4]
    if has_options:
        operands += [normal(rng, directions, 2 * rows), graph.input(np.int32([steps, 1, steps // 2 + 1]), "lengths")]
        operands += [graph.input(normal(rng, directions, batch, hidden), "first")]
        operands += (
            [normal(rng, directions, batch, hidden), normal(rng, directions, 3 * hidden)] if kind == "LSTM" else []
        )
    for name in graph.node(
        kind, *operands, hidden_size=hidden, outputs=["y", "h", "c"][: 2 + (kind == "LSTM")], **attributes
    ):
        graph.output(name, name)
    return graph


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("steps", "has_options"), [(6, True), (6, False), (1, True)])
def test_recurrent_layers(kind, direction, steps, has_options):
    check(recurrent(kind, np.random.default_rng(0), steps, has_options=has_options, direction=direction))


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1, "direction": "bidirectional"}),
        (
            "GRU",
            {
                "clip": 0.5,
                "activations": ["HardSigmoid", "Softsign"],
                "activation_alpha": [0.3],
                "activation_beta": [0.4],
            },
        ),
        ("LSTM", {"clip": 0.7}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.1, 0.8],
                "activation_beta": [1.5],
            },
        ),
        ("RNN", {"activations": ["Relu", "Tanh"], "direction": "bidirectional"}),
    ],
)
def test_recurrent_attributes(kind, attributes):
    check(recurrent(kind, np.random.default_rng(1), **attributes))


@pytest.mark.parametrize("kind", GATES)
def test_recurrent_layers_are_quantised_and_saved(tmp_path, kind):
    graph = recurrent(kind, np.random.default_rng(2), inputs=64, hidden=32, direction="bidirectional")
    want = onnx_runtime(graph.model(), graph.inputs)
    for engine in engines():
        assert_close(run(graph.model(), graph.inputs, "--bits", 8, "--uniform", *engine), want, 0.15, engine)
    onnx.save(graph.model(), tmp_path / "m.onnx")
    check_saved(tmp_path / "m.onnx", tmp_path / "m.nyb", graph.inputs, "--bits", 4, "--uniform")
