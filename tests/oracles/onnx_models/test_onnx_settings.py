"""An ONNX model's opsets, attributes and inputs are read, known to be harmless, or refused."""

import functools
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from command import ROOT, inspect, output_of, refusal, run
from compare import assert_close, onnx_runtime
from graphs import Graph, floats, ints, normal, single
from onnx import TensorProto, helper, version_converter
from onnxruntime.capi._pybind_state import get_all_operator_schema
from test_onnx_nodes import FAILING, FOLDER, NAMES, assert_all_match, is_plain, outputs_of, tensors
from test_saved_models import rewritten

X = floats([[-1, 2, 3], [4, -5, 6]])
IMPORTERS = ROOT / "src/import/onnx"


def refusal_of(graph):
    return refusal(inspect, graph.model())


def test_an_unknown_attribute_is_refused_by_name():
    message = refusal_of(single("Relu", X, made_up=1, also_new="a"))
    assert all(word in message for word in ("model.onnx", "relu0", "'also_new', 'made_up'"))
    assert "input shapes" not in message


def test_an_unknown_input_is_refused_by_name():
    graph = Graph()
    assert "'gate'" in refusal_of(graph.output(graph.node("Relu", graph.input(X), graph.constant(X, "gate"))))


def test_an_operator_made_of_others_refuses_what_none_of_them_reads():
    x, weights = np.ones((1, 2, 4), np.float32), np.ones((2, 1, 2), np.float32)
    assert "'made_up'" in refusal_of(single("com.microsoft::FusedConv", x, weights, group=2, made_up=1))
    assert "'group'" in refusal_of(single("CausalConvWithState", x, weights, opset=27, group=1))


def in_a_branch(node):
    def branch(inner):
        return helper.make_graph([inner], "branch", [], [helper.make_tensor_value_info("b", TensorProto.FLOAT, None)])

    graph = Graph()
    graph.input(X, "a")
    other = branch(helper.make_node("Neg", ["a"], ["b"]))
    chosen = graph.node("If", graph.input(np.array(True), "flag"), then_branch=branch(node), else_branch=other)
    return graph.output(chosen).model()


def in_a_function(node, opset=21):
    model = single("local::Wrapped", X).model()
    model.opset_import.append(helper.make_opsetid("local", 7))
    opsets = [helper.make_opsetid("", opset)]
    model.functions.append(helper.make_function("local", "Wrapped", ["a"], ["b"], [node], opsets))
    return model


@pytest.mark.parametrize("nest", [in_a_branch, in_a_function])
def test_nested_nodes_are_checked(nest):
    assert "'made_up'" in refusal(inspect, nest(helper.make_node("Relu", ["a"], ["b"], made_up=1)))


@pytest.mark.parametrize(
    ("operator", "operands", "attributes"),
    [
        ("Abs", [], {"consumed_inputs": [0], "__note": "of a tool"}),
        ("Dropout", [floats(0.5)], {"seed": 1}),
        ("Gemm", [np.eye(3, dtype=np.float32), floats(7)], {"beta": 0.0}),
        ("Pad", [ints([0] * 4), floats(7)], {}),
        ("Resize", [floats([]), floats([]), ints([2, 3])], {"cubic_coeff_a": -0.5, "nearest_mode": "floor"}),
    ],
)
def test_what_cannot_change_the_result_is_accepted(operator, operands, attributes):
    graph = single(operator, abs(X), *operands, **attributes)
    np.testing.assert_array_equal(run(graph.model(), graph.inputs)["y"], abs(X))


IMAGE = normal(np.random.default_rng(0), 1, 2, 4, 4)
CODES = np.random.default_rng(0).integers(0, 9, (2, 2, 4, 4), np.uint8)
LEVELS = [floats(0.5), np.array(3, np.uint8)]
WINDOW = {"kernel_shape": [4, 4], "pads": [2] * 4, "strides": [2, 2]}


@pytest.mark.parametrize(
    ("opset", "operator", "operands", "attributes"),
    [
        (7, "BatchNormalization", [IMAGE, *[floats([1, 2])] * 4], {"spatial": 1, "momentum": 0.5}),
        (7, "Clip", [IMAGE], {"min": -0.5, "max": 0.5}),
        (7, "Dropout", [IMAGE], {"ratio": 0.3}),
        (7, "Pad", [IMAGE], {"pads": [0, 0, 1, 0] * 2, "value": 2.0}),
        (7, "Pad", [IMAGE], {"pads": [0] * 8, "value": 2.0}),
        (7, "ReduceSum", [IMAGE], {"axes": [1]}),
        (7, "Slice", [IMAGE], {"axes": [2], "starts": [1], "ends": [3]}),
        (7, "Split", [IMAGE], {"axis": 1, "split": [2]}),
        (7, "Squeeze", [IMAGE], {"axes": [0]}),
        (7, "Unsqueeze", [IMAGE], {"axes": [0]}),
        (7, "Upsample", [IMAGE], {"scales": [1.0, 1.0, 2.0, 2.0], "mode": "nearest"}),
        (10, "Resize", [IMAGE, floats([1, 1, 1, 1])], {"mode": "linear"}),
        (11, "MaxPool", [IMAGE], {"kernel_shape": [2, 2], "auto_pad": "VALID", "pads": [0] * 4}),
        (13, "QLinearConv", [CODES, *LEVELS, CODES, *LEVELS, *LEVELS, np.int32([1, 2])], WINDOW),
        (13, "com.microsoft::FusedConv", [IMAGE, IMAGE], {"activation": "Relu", **WINDOW}),
        (
            13,
            "com.microsoft::GridSample",
            [IMAGE, IMAGE[..., :2].copy()],
            {"mode": "bilinear", "padding_mode": "border"},
        ),
        (
            13,
            "com.microsoft::QLinearAveragePool",
            [CODES, *LEVELS, *LEVELS],
            {"kernel_shape": [3, 3], "channels_last": 0},
        ),
        (13, "com.microsoft::QLinearLeakyRelu", [CODES, *LEVELS, *LEVELS], {"alpha": 0.4}),
        (28, "SpaceToDepth", [IMAGE], {"blocksize": 2, "mode": "CRD"}),
    ],
)
def test_forms_that_the_node_tests_lack(opset, operator, operands, attributes):
    graph = single(operator, *operands, opset=opset, **attributes)
    assert_close(run(graph.model(), graph.inputs), onnx_runtime(graph.model(), graph.inputs))


def with_opsets(graph, opsets):
    model = graph.model()
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*item) for item in opsets.items())
    return model


@pytest.mark.parametrize(("operator", "domain"), [("Relu", ""), ("Gelu", "com.microsoft"), ("Binarizer", "ai.onnx.ml")])
def test_the_newest_opset_is_that_of_the_schemas(operator, domain):
    newest = max(schema.since_version for schema in schemas() if schema.domain == domain)
    graph = Graph()
    graph.node(f"{domain}::{operator}", graph.input(X), outputs=["y"])
    graph.output("y")
    inspect(with_opsets(graph, {domain: newest}))
    message = refusal(inspect, with_opsets(graph, {domain: newest + 1}))
    assert all(words in message for words in (f"opset {newest + 1}", f"opset {newest} or earlier", domain))


def test_only_the_opsets_that_operators_use_count():
    inspect(with_opsets(single("Relu", X), {"": 17, "com.microsoft": 1000, "ai.onnx.ml": 99, "other": 3}))
    assert "opset 99" in refusal(inspect, in_a_function(helper.make_node("Relu", ["a"], ["b"]), opset=99))


def test_the_remedy_for_an_old_opset_works():
    model = single("Relu", X, opset=6).model()
    target = int(re.search(r"convert_version\(model, (\d+)\)", refusal(inspect, model))[1])
    np.testing.assert_array_equal(run(version_converter.convert_version(model, target), {"x": X})["y"], X.clip(0))


def test_the_page_that_a_refusal_names_lists_every_operator():
    page = (ROOT / re.search(r"docs/\w+\.md", refusal_of(single("Wibble", X)))[0]).read_text()
    assert {name.rpartition("::")[2] for name in operators()} <= set(re.findall(r"\w+", page))


def test_an_ort_file_is_named_for_what_it_is(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(single("Relu", X).model().SerializeToString(), options)
    for model in (tmp_path / "m.ort", tmp_path):
        message = refusal(inspect, model)
        assert all(words in message for words in (".ort format", "the .onnx file"))
        assert "truncated" not in message


def test_a_model_that_was_saved_with_unknown_settings_still_opens(tmp_path):
    source, saved = tmp_path / "m.onnx", tmp_path / "m.nyb"
    graph = single("MatMul", X, normal(np.random.default_rng(0), 3, 4))
    onnx.save(graph.model(), source)
    output_of("quantize", source, "--bits", 8, "-o", saved)
    want = run(saved, graph.inputs)["y"]

    def add_unknowns(model):
        model.opset_import[0].version = 99
        model.graph.node[0].attribute.append(helper.make_attribute("made_up", 1))
        return model.SerializeToString()

    def edit(file):
        model = onnx.load_from_string(file.arrays["|description"].tobytes())
        file.arrays["|description"] = np.frombuffer(add_unknowns(model), np.uint8)

    saved.write_bytes(rewritten(saved, edit))
    np.testing.assert_array_equal(run(saved, graph.inputs)["y"], want)
    source.write_bytes(add_unknowns(graph.model()))
    assert "opset 99" in refusal(output_of, "quantize", source, "--bits", 8, "-o", saved)


@functools.cache
def schemas():
    """ONNX's and ONNX Runtime's, in every version."""
    return [*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema()]


def full_name(schema):
    return f"{schema.domain}::{schema.name}".removeprefix("::")


@functools.cache
def importers_text():
    return "".join(path.read_text() for path in sorted(IMPORTERS.glob("*.cpp")))


def operators():
    return set(re.findall(r'\{"([\w.:]+)",', importers_text())) & set(map(full_name, schemas()))


def test_the_importers_name_every_attribute_in_the_schemas():
    """So a newer onnx or onnxruntime package shows here what has to be read, or listed as harmless."""
    supported, named = operators(), set(re.findall(r'"(\w+)"', importers_text()))
    last_of_the_old = {full_name(s): s.since_version for s in sorted(schemas(), key=version_of) if s.since_version <= 7}
    in_use = [
        s for s in schemas() if full_name(s) in supported and s.since_version >= last_of_the_old.get(full_name(s), 0)
    ]
    unnamed = {name for schema in in_use for name in schema.attributes} - named
    assert unnamed == {"sparse_value", "value_string", "value_strings"}  # Such tensors are refused.


def version_of(schema):
    return schema.since_version


def with_every_default(model):
    """As ONNX Runtime saves a model: each node states the attributes that it left out. None if there are none."""
    opsets, before = {opset.domain: opset.version for opset in model.opset_import}, model.ByteSize()
    for node in model.graph.node:
        schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
        given = {attribute.name for attribute in node.attribute}
        node.attribute.extend(
            a.default_value for a in schema.attributes.values() if a.default_value.name and a.name not in given
        )
    return model if model.ByteSize() != before else None


@pytest.mark.parametrize("count", [1, pytest.param(None, marks=pytest.mark.slow)], ids=["one each", "all"])
def test_node_tests_pass_with_their_defaults_stated(count):
    by_operator = {}
    for name in (name for name in NAMES if "_expanded" not in name):
        model = onnx.load(FOLDER / name / "model.onnx")
        if name not in FAILING and len(model.graph.node) == 1 and is_plain(model.graph) and with_every_default(model):
            by_operator.setdefault(model.graph.node[0].op_type, []).append((name, model))
    assert len(by_operator) > 50
    for name, model in (case for cases in by_operator.values() for case in cases[:count]):
        got = outputs_of(name, model, [port.name for port in model.graph.input], ())
        assert_all_match(got, tensors(name, "output", model.graph.output))
