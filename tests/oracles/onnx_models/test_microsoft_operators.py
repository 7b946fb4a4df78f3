"""The operators that ONNX Runtime's optimisers fuse, against ONNX Runtime."""

import numpy as np
import pytest
from command import inspect, operations, refusal, run
from compare import assert_close, check, onnx_runtime
from graphs import Graph, floats, ints, normal

BATCH, LENGTH, HEADS, SIZE = 2, 5, 4, 16
WIDTH = HEADS * SIZE


def with_outputs(graph, operator, operands, count, **attributes):
    for name in graph.node(
        f"com.microsoft::{operator}", *operands, outputs=["y", "second", "third", "fourth"][:count], **attributes
    ):
        graph.output(name, name)
    return graph


def key_masks(keys):
    flags = np.ones((BATCH, keys), np.int32)
    flags[1, -2:] = 0
    each = np.tril(np.ones((BATCH, LENGTH, keys), np.int32), 1)
    return {
        "none": None,
        "lengths": np.int32([keys, 2]),
        "spans": np.int32([keys, 4, 1, 2]),
        "flags": flags,
        "each": each,
    }


@pytest.mark.parametrize("mask", key_masks(LENGTH))
@pytest.mark.parametrize(("past", "unidirectional"), [(0, 0), (0, 1), (3, 1)])
def test_attention(mask, past, unidirectional):
    if mask == "spans" and unidirectional:
        mask = "flags"  # Its first rows would see no key.
    rng, graph, given = np.random.default_rng(0), Graph(), key_masks(LENGTH + past)[mask]
    operands = [graph.input(normal(rng, BATCH, LENGTH, 24)), normal(rng, 24, 3 * WIDTH) / 5, normal(rng, 3 * WIDTH)]
    operands += [None if given is None else graph.input(given, "mask")]
    operands += (
        [graph.input(normal(rng, 2, BATCH, HEADS, past, SIZE), "past")]
        if past
        else [None, normal(rng, 1, HEADS, LENGTH, LENGTH)]
    )
    check(with_outputs(graph, "Attention", operands, 2 if past else 1, num_heads=HEADS, unidirectional=unidirectional))
    assert "attention" in operations(graph.model())


def test_attention_with_narrower_values():
    rng, graph = np.random.default_rng(0), Graph()
    operands = [graph.input(normal(rng, BATCH, LENGTH, 24)), normal(rng, 24, 76) / 5, normal(rng, 76)]
    check(with_outputs(graph, "Attention", operands, 1, num_heads=HEADS, qkv_hidden_sizes=[32, 32, 12], scale=0.7))


def test_quantised_attention():
    rng, graph = np.random.default_rng(0), Graph()
    operands = [
        graph.input(rng.integers(0, 256, (BATCH, LENGTH, WIDTH), np.uint8)),
        rng.integers(0, 256, (WIDTH, 3 * WIDTH), np.uint8),
    ]
    operands += [
        normal(rng, 3 * WIDTH),
        floats(0.01),
        floats(0.003),
        np.int32([LENGTH, 3]),
        np.array(120, np.uint8),
        np.array(131, np.uint8),
    ]
    check(with_outputs(graph, "QAttention", operands, 1, num_heads=HEADS))


@pytest.mark.parametrize("mask", ["none", "lengths", "flags", "each"])
@pytest.mark.parametrize("form", ["cross", "past", "ready"])
def test_multi_head_attention(mask, form):
    rng, graph, past = np.random.default_rng(0), Graph(), 3 if form == "past" else 0
    keys = LENGTH if past else 7
    shape = (BATCH, HEADS, keys, SIZE) if form == "ready" else (BATCH, keys, WIDTH)
    operands = [
        graph.input(normal(rng, BATCH, LENGTH, WIDTH)),
        *(graph.input(normal(rng, *shape), name) for name in "kv"),
    ]
    operands += [normal(rng, 3 * WIDTH), key_masks(keys + past)[mask], normal(rng, BATCH, 1, LENGTH, keys + past)]
    operands += [graph.input(normal(rng, BATCH, HEADS, past, SIZE), name) for name in ("pk", "pv") if past]
    check(
        with_outputs(
            graph, "MultiHeadAttention", operands, 3 if past else 1, num_heads=HEADS, unidirectional=int(past > 0)
        )
    )


def test_multi_head_attention_gives_its_scores():
    rng, graph = np.random.default_rng(0), Graph()
    operands = [graph.input(normal(rng, BATCH, LENGTH, WIDTH), name) for name in "qkv"]
    operands += [None, key_masks(LENGTH)["flags"], normal(rng, BATCH, 1, LENGTH, LENGTH)]
    check(with_outputs(graph, "MultiHeadAttention", operands, 4, num_heads=HEADS, mask_filter_value=-9.0))


def angle_tables(rng, pairs):
    angles = normal(rng, 20, pairs)
    return [np.cos(angles), np.sin(angles)]


def grouped(length, totals, room, is_packed=False, key_count=None, more=None, **attributes):
    """A GroupQueryAttention. `more` has its later inputs, by their places."""
    rng, graph, batch = np.random.default_rng(0), Graph(), len(totals)
    keys = (batch, length if key_count is None else key_count, 2 * SIZE)
    operands = [graph.input(normal(rng, batch, length, 2 * WIDTH if is_packed else WIDTH), "q")]
    operands += [None if is_packed else graph.input(normal(rng, *keys), name) for name in "kv"]
    operands += [graph.input(normal(rng, batch, 2, room, SIZE), name) for name in ("pk", "pv")]
    operands += [graph.input(np.int32(totals) - 1, "last"), graph.input(np.array(max(totals), np.int32), "total")]
    operands += angle_tables(rng, SIZE // 2) if "do_rotary" in attributes else []
    operands += [more.get(place) for place in range(len(operands), max(more) + 1)] if more else []
    return with_outputs(graph, "GroupQueryAttention", operands, 3, num_heads=HEADS, kv_num_heads=2, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"causal": 0},
        {"causal": 1, "k_quant_type": "NONE", "qk_norm_epsilon": 1e-6, "rotary_interleaved": 0},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.4},
        {"local_window_size": 2},
        {"softcap": 1.5},
        {"smooth_softmax": 1},
    ],
)
@pytest.mark.parametrize(
    ("length", "totals", "room", "is_packed"),
    [(5, [5, 5], 0, False), (1, [7, 3], 6, True), (1, [4, 6], 12, False), (3, [7], 4, False)],
    ids=["prompt", "step", "step in a longer cache", "second prompt"],
)
def test_group_query_attention(length, totals, room, is_packed, attributes):
    check(grouped(length, totals, room, is_packed=is_packed, **attributes))


def test_group_query_attention_with_positions_a_bias_and_sinks():
    rng = np.random.default_rng(1)
    more = {9: ints([[9, 2, 5]]), 10: normal(rng, 1, HEADS, 3, 7), 11: normal(rng, HEADS)}
    check(grouped(3, [7], 4, more=more, do_rotary=1, smooth_softmax=1))


def test_group_query_attention_on_another_layers_cache():
    check(grouped(3, [7], 7, key_count=0, do_rotary=1))


@pytest.mark.parametrize("attributes", [{}, {"do_rotary": 1, "local_window_size": 3}])
def test_group_query_attention_on_padded_chunks(attributes):
    counts, totals = [2, 4, 0], [7, 4, 3]
    graph = grouped(4, totals, 10, more={16: np.int32(counts)}, **attributes)
    got, want = run(graph.model(), graph.inputs), onnx_runtime(graph.model(), graph.inputs)
    for outputs in (got, want):  # The rest is unspecified.
        outputs["y"] = np.concatenate([rows[:count] for rows, count in zip(outputs["y"], counts, strict=True)])
        keep_rows(outputs, totals)
    assert_close(got, want)


def keep_rows(outputs, counts):
    for name in ("second", "third"):
        outputs[name] = np.concatenate([cache[:, :n] for cache, n in zip(outputs[name], counts, strict=True)], axis=1)


@pytest.mark.parametrize("room", [3, 5])
@pytest.mark.parametrize(("length", "totals"), [(2, [2]), (9, [9]), (1, [2, 6, 9, 16]), (4, [13])])
def test_group_query_attention_in_a_cache_that_evicts(length, totals, room):
    graph = grouped(length, totals, room, sliding_window_cache=1, local_window_size=3, do_rotary=1)
    got, want = run(graph.model(), graph.inputs), onnx_runtime(graph.model(), graph.inputs)
    step = room - 2
    for outputs in (got, want):
        keep_rows(outputs, [total + max(total - room, 0) // -step * step for total in totals])
    assert_close(got, want)


def test_group_query_attention_normalises_its_heads():
    """ONNX Runtime's CPU kernel cannot, so it gets queries and keys that are normalised already."""
    scales = dict(zip("qk", normal(np.random.default_rng(1), 2, SIZE), strict=True))
    more = {14: scales["q"], 15: scales["k"]}
    graph = grouped(3, [7], 4, more=more, do_rotary=1, qk_norm_epsilon=0.5, k_norm_epsilon=0.1)
    inputs = dict(graph.inputs)
    for name, epsilon in [("q", 0.5), ("k", 0.1)]:
        heads = inputs[name].reshape(1, 3, -1, SIZE)
        inputs[name] = (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * scales[name]).reshape(1, 3, -1)
    check(graph, onnx_runtime(grouped(3, [7], 4, do_rotary=1).model(), inputs))


@pytest.mark.parametrize("attributes", [{"k_quant_type": "PER_TENSOR"}, {"kv_cache_bit_width": 4}, {"qk_output": 1}])
def test_group_query_attention_refuses_by_name(attributes):
    assert next(iter(attributes)) in refusal(inspect, grouped(1, [3], 4, **attributes).model())


@pytest.mark.parametrize("places", [ints([3]), ints([[0, 1, 2, 3, 4], [9, 2, 7, 7, 19]])])
@pytest.mark.parametrize("shape", [(BATCH, LENGTH, WIDTH), (BATCH, HEADS, LENGTH, SIZE)])
@pytest.mark.parametrize(
    "attributes",
    [{}, {"interleaved": 1, "scale": 2.0, "is_packed_batching": 1}, {"rotary_embedding_dim": 8, "num_heads": HEADS}],
)
def test_rotary_embedding(places, shape, attributes):
    rng, graph = np.random.default_rng(0), Graph()
    tables = angle_tables(rng, attributes.get("rotary_embedding_dim", SIZE) // 2)
    check(
        with_outputs(
            graph,
            "RotaryEmbedding",
            [graph.input(normal(rng, *shape)), graph.input(places, "places"), *tables],
            1,
            **attributes,
        )
    )


def test_embedding_norm():
    rng, graph = np.random.default_rng(0), Graph()
    ids = [
        graph.input(rng.integers(0, count, (BATCH, LENGTH), np.int32), name)
        for count, name in [(30, "ids"), (2, "kinds")]
    ]
    tables = [normal(rng, rows, 24) for rows in (30, 9, 2)]
    operands = [*ids, *tables, normal(rng, 24), normal(rng, 24), graph.input(key_masks(LENGTH)["flags"], "mask")]
    graph.node("com.microsoft::EmbedLayerNormalization", *operands, outputs=["y", "lengths", "sum"])
    check(graph.output("y").output("lengths", "lengths", np.int32).output("sum", "sum"))


@pytest.mark.parametrize(
    "attributes", [{"transA": 1, "alpha": 0.5}, {"transB": 1}, {"transBatchA": 1, "transBatchB": 1, "transB": 1}]
)
def test_fused_matmul(attributes):
    rng, graph = np.random.default_rng(0), Graph()
    check(
        with_outputs(
            graph, "FusedMatMul", [graph.input(normal(rng, 4, 4, 4, 4), name) for name in "ab"], 1, **attributes
        )
    )


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", None), ("LeakyRelu", [0.2]), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.3, 0.4])],
)
def test_fused_conv(activation, parameters):
    rng, graph = np.random.default_rng(0), Graph()
    operands = [
        graph.input(normal(rng, 1, 3, 6, 6)),
        normal(rng, 5, 3, 3, 3),
        normal(rng, 5),
        graph.input(normal(rng, 1, 5, 4, 4), "z"),
    ]
    check(with_outputs(graph, "FusedConv", operands, 1, activation=activation, activation_params=parameters))


@pytest.mark.parametrize("attributes", [{"activation": "LeakyRelu"}, {"activation": "Selu", "activation_gamma": 2.0}])
def test_fused_gemm(attributes):
    rng, graph = np.random.default_rng(0), Graph()
    operands = [graph.input(normal(rng, 3, 6)), normal(rng, 5, 6), normal(rng, 5)]
    check(with_outputs(graph, "FusedGemm", operands, 1, transB=1, activation_alpha=0.3, **attributes))
