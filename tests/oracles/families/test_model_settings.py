"""A key of config.json or of a GGUF file is read, known to be harmless, or refused."""

import json

import numpy as np
import pytest
from architecture_cases import FULL, LLAMA3, SLIDING
from command import inspect, json_of, output_of, refusal, run
from compare import FP32_TOLERANCE, relative_error
from random_checkpoints import random_tensors, tiny, write_folder
from random_gguf import write_gguf

TOKENS = {"input_ids": np.arange(5, 45)[None]}
GEMMA3 = tiny("gemma3_text", head_dim=16, num_hidden_layers=6, sliding_window=4)
CLASSIFIER = {"architectures": ["XForSequenceClassification"]}


def output(model):
    (value,) = run(model, TOKENS).values()
    return value


def first_key(value):
    return next(iter(value)) if isinstance(value, dict) and value else None


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("llama", {"unsloth_version": "2025.1", "is_llama_config": True, "transformers.js_config": {"dtype": "q4"}}),
        ("llama", {"pretraining_tp": 2, "_attn_implementation_autoset": True, "renormalize_logits": True}),
        ("llama", {"num_experts_per_tok": 2, "router_aux_loss_coef": 0.001, "n_heads": 4, "logit_scale": 1.0}),
        ("llama", {"sliding_window": 8, "use_sliding_window": False, "max_window_layers": 1, "use_mrope": False}),
        ("llama", {"sliding_window": 64, "layer_types": [FULL, FULL], "mlp_layer_types": ["dense"] * 2}),
        ("llama", {"rope_scaling": {"rope_type": "default", "factor": 1.0, "attn_factor": 0.88}}),
        ("qwen2", {"attention_dropout": 0.1, "qkv_bias": True}),
        (
            "phi3",
            {
                "auto_map": {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"},
                "full_attn_mod": 1,
                "architectures": ["Phi3ForCausalLM"],
                "interpolate_factor": 1,
                "lm_head_bias": False,
            },
        ),
        ("gemma2", {"sliding_window_size": 4096, "sliding_window": 4096, "cache_implementation": "hybrid"}),
        ("gemma", {"hidden_act": "gelu", "hidden_activation": "gelu_pytorch_tanh"}),
        ("gpt2", {"summary_activation": "tanh", "attn_pdrop": 0.1, "reorder_and_upcast_attn": True, "n_ctx": 64}),
        ("bert", {"pooler_num_attention_heads": 12, "sbert_ce_default_activation_function": "torch.nn.Identity"}),
        ("distilbert", {"sinusoidal_pos_embds": True, "position_embedding_type": "absolute", "pruned_heads": {}}),
    ],
    ids=first_key,
)
def test_harmless_config_keys_change_nothing(tmp_path, kind, keys):
    plain, labelled = (write_folder(tmp_path / str(len(more)), tiny(kind) | more) for more in ({}, keys))
    assert np.array_equal(output(labelled), output(plain))


@pytest.mark.parametrize(
    ("kind", "keys", "named"),
    [
        ("llama", {"embedding_multiplier": 12.0}, "embedding_multiplier"),
        ("llama", {"attention_multiplier": 1.0}, "attention_multiplier"),
        ("llama", {"sliding_window": 8}, "sliding_window"),
        ("llama", {"layer_types": [FULL, "linear_attention"]}, "layer_types"),
        ("llama", {"per_layer_config": {"1": {"rms_norm_eps": 0.1}}}, "per_layer_config"),
        ("llama", {"n_heads": 8}, "n_heads"),
        ("llama", {"rope_scaling": LLAMA3 | {"alpha": 1000}}, "rope_scaling.alpha"),
        ("gemma3_text", {"rope_parameters": {SLIDING: {"wobble": 2}}}, f"rope_parameters.{SLIDING}.wobble"),
        ("phi3", {"sliding_window": 8, "layer_types": [FULL, SLIDING]}, "layer_types"),
        ("qwen3", {"attention_chunk_size": 8}, "attention_chunk_size"),
        ("roberta", {"attention_window": [16, 16]}, "attention_window"),
        ("llama", {"quantization_config": {"quant_method": "gptq", "rotation": "hadamard"}}, "config.rotation"),
        (
            "llama",
            {"architectures": ["LlamaBidirectionalModel"], "auto_map": {"A": "m.LlamaBidirectionalModel"}},
            "auto_map",
        ),
    ],
    ids=first_key,
)
def test_config_keys_that_may_shape_the_arithmetic_are_refused(tmp_path, kind, keys, named):
    assert named in refusal(inspect, write_folder(tmp_path, tiny(kind) | keys)).replace(str(tmp_path), "")


def test_smollm3_follows_layer_types_without_use_sliding_window(tmp_path):
    windows = tiny("smollm3", sliding_window=4, layer_types=[SLIDING, FULL])
    got = output(write_folder(tmp_path / "a", windows))
    assert np.array_equal(got, output(write_folder(tmp_path / "b", windows | {"use_sliding_window": True})))
    assert not np.allclose(got, output(write_folder(tmp_path / "c", tiny("smollm3"))))


@pytest.mark.parametrize(("shards", "file"), [(1, "model.safetensors"), (2, "model.safetensors.index.json")])
def test_transformers_weights_names_the_file(tmp_path, shards, file):
    config, other = tiny("llama"), file.replace("model", "other")
    want = output(write_folder(tmp_path, config, shards=shards))
    (tmp_path / file).rename(tmp_path / other)
    decoy = {name: tensor / 2 for name, tensor in random_tensors(config).items()}
    write_folder(tmp_path, config | {"transformers_weights": other}, decoy)
    assert np.array_equal(output(tmp_path), want)
    assert not np.allclose(output(tmp_path / "model.safetensors"), want)
    (tmp_path / other).unlink()
    assert other in refusal(inspect, tmp_path)
    assert "inside" in refusal(inspect, write_folder(tmp_path, config | {"transformers_weights": f"../{other}"}))


def test_an_adapter_is_refused_even_when_the_model_is_cached(tmp_path):
    inspect(write_folder(tmp_path, tiny("llama")))
    assert inspect(tmp_path)["cache_hit"]
    (tmp_path / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA"}))
    assert "adapter_config.json" in refusal(inspect, tmp_path)


@pytest.mark.parametrize(
    "keys",
    [
        {"model_type": "mamba", "architectures": ["MambaForCausalLM"]},
        {"hidden_act": "xielu"},
        {"rope_scaling": {"type": "wibble"}},
        {"num_hidden_layers": 1},
    ],
    ids=first_key,
)
def test_a_text_generator_is_not_sent_to_onnx(tmp_path, keys):
    assert "ONNX" not in refusal(inspect, write_folder(tmp_path, tiny("llama") | keys, random_tensors(tiny("llama"))))


def test_a_model_with_no_output_layer_opens_by_the_remedy(tmp_path):
    tensors = {name: tensor for name, tensor in random_tensors(tiny("llama")).items() if name != "lm_head.weight"}
    assert "tie_word_embeddings" in refusal(inspect, write_folder(tmp_path, tiny("llama"), tensors))
    assert output(write_folder(tmp_path, tiny("llama", tie_word_embeddings=True), tensors)).shape == (1, 40, 101)


def test_harmless_gguf_keys_change_nothing(tmp_path):
    def label(writer):
        writer.add_string("mradermacher.quantized_by", "someone")
        writer.add_uint32("quantize.imatrix.entries_count", 7)

    keys = {"attention.head_dim": 16, "expert_used_count": 0, "logit_scale": 1.0, "rope.scaling.finetuned": True}
    keys |= {"hidden_activation": "silu", "attention.sliding_window": 64, "tensor_data_layout": "reference"}
    labelled = write_gguf(tmp_path / "a.gguf", tiny("qwen2"), metadata=keys, edit=label)
    assert np.array_equal(output(labelled), output(write_gguf(tmp_path / "b.gguf", tiny("qwen2"))))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("qwen2.logit_scale", 2),
        ("qwen2.attention.sliding_window", 8),
        ("qwen2.wobble", 3),
        ("prism.givens.version", 1),
        ("maker.rotation.seed", 5),
    ],
)
def test_gguf_keys_that_may_shape_the_arithmetic_are_refused(tmp_path, key, value):
    model = write_gguf(tmp_path / "m.gguf", tiny("qwen2"), edit=lambda writer: writer.add_uint32(key, value))
    assert f"'{key}'" in refusal(inspect, model)


@pytest.mark.parametrize(("context", "scaling"), [(64, None), (131_072, {"rope_type": "linear", "factor": 8.0})])
def test_gemma3_as_ollama_writes_it(tmp_path, context, scaling):
    config = GEMMA3 | {"max_position_embeddings": context}
    keys = {"rope.freq_base": None, "rope.global.freq_base": 5e5, "rope.local.freq_base": 300.0}
    keys |= {"attention.layer_norm_rms_epsilon": None, "vision.block_count": 1, "mm.tokens_per_image": 256}
    tower = {"v.patch_embedding.weight": np.ones((4, 4)), "mm.mm_soft_emb_norm.weight": np.ones(4)}
    got = output(write_gguf(tmp_path / "m.gguf", config, metadata=keys, tensors=tower))
    stated = {"rope_theta": 5e5, "rope_local_base_freq": 300.0, "rope_scaling": scaling, "query_pre_attn_scalar": 16}
    assert relative_error(got, output(write_folder(tmp_path / "m", config | stated))) < FP32_TOLERANCE


def test_gemma2_windows_take_their_own_rope_base(tmp_path):
    config = tiny("gemma2", head_dim=16, sliding_window=9, query_pre_attn_scalar=16)
    got = output(write_gguf(tmp_path / "m.gguf", config, metadata={"rope.freq_base_swa": 300.0}))
    rope = {"rope_parameters": {FULL: {"rope_theta": 1e4}, SLIDING: {"rope_theta": 300.0}}}
    assert relative_error(got, output(write_folder(tmp_path / "m", config | rope))) < FP32_TOLERANCE


def classifier_twins(folder, kind, metadata=None, without=""):
    """A folder that classifies texts, and the same model as a GGUF file."""
    body, whole = random_tensors(tiny(kind)), random_tensors(tiny(kind, **CLASSIFIER))
    head = dict(list(whole.items())[-4:])
    names = ("cls.weight", "cls.bias", "cls.output.weight", "cls.output.bias")
    tensors = {name: value for name, value in zip(names, head.values(), strict=True) if name != without}
    file = write_gguf(folder / "m.gguf", tiny(kind), metadata=metadata, tensors=tensors)
    return write_folder(folder / "m", tiny(kind, **CLASSIFIER), body | head), file


@pytest.mark.parametrize("kind", ["roberta", "distilbert"])
def test_a_gguf_classifier_gives_its_folders_logits(tmp_path, kind):
    folder, file = classifier_twins(tmp_path, kind, {"pooling_type": 4, "classifier.output_labels": ["a", "b", "c"]})
    assert relative_error(output(file), run(folder, TOKENS)["logits"]) < FP32_TOLERANCE
    np.savez(tmp_path / "in.npz", **TOKENS)
    assert {row["label"] for row in json_of("run", file, "-i", tmp_path / "in.npz")["top"]} == {"a", "b", "c"}
    output_of("quantize", file, "--bits", 8, "-o", tmp_path / "m.nyb")
    assert list(run(tmp_path / "m.nyb", TOKENS)) == ["logits"]


def test_a_gguf_classifier_that_pools_keeps_its_hidden_state(tmp_path):
    assert list(run(classifier_twins(tmp_path, "roberta", {"pooling_type": 2})[1], TOKENS)) == [
        "logits",
        "last_hidden_state",
    ]


def test_half_a_gguf_classifier_is_refused(tmp_path):
    assert "'cls.output.weight'" in refusal(inspect, classifier_twins(tmp_path, "roberta", without="cls.weight")[1])


@pytest.mark.parametrize("normalizes", [None, False])
def test_ollama_says_whether_vectors_are_normalised(tmp_path, normalizes):
    def add_vocabulary(writer):
        del writer.kv_data[0]["tokenizer.ggml.model"]
        writer.add_tokenizer_model("bert")
        writer.add_token_list(["[UNK]", "[CLS]", "[SEP]", "▁a"])

    keys = {"pooling_type": 1, "normalize_embeddings": normalizes}
    model = write_gguf(tmp_path / "m.gguf", tiny("bert"), metadata=keys, edit=add_vocabulary)
    (vector,) = json_of("embed", model, "-p", "a")["vectors"]
    assert np.isclose(np.linalg.norm(vector), 1) == (normalizes is None)
