"""Tiny models of pictures, speech and text to text, as transformers and timm themselves lay them out.

As in family_cases.py, CI gets each config.json, the tensors' shapes and a sample of the outputs from a stored archive.
After changing a case, store them again:

    python task_cases.py [CASE...]
"""

import functools
import json
import sys
import tempfile
from pathlib import Path

import byte_models
import family_cases
import numpy as np
from architecture_cases import sample_of
from command import run
from random_checkpoints import generator, write_folder

ARCHIVE = Path(__file__).with_name("task_samples.npz")
VOCABULARY = len(byte_models.TOKENS)
END = byte_models.TOKENS.index(byte_models.END)
TIMM = "timm"

LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
VIT = LAYERS | {"image_size": 24, "patch_size": 8}
DINO = {key: value for key, value in VIT.items() if key != "intermediate_size"} | {"image_size": 32}
TEXT_TOWER = LAYERS | {"vocab_size": VOCABULARY, "max_position_embeddings": 24, "eos_token_id": END}
CONVNEXT = {"hidden_sizes": [8, 16, 32], "depths": [1, 2, 1], "num_stages": 3, "patch_size": 2}
TEXT_TOKENS = {
    "vocab_size": VOCABULARY,
    "eos_token_id": END,
    "pad_token_id": END + 1,
    "decoder_start_token_id": END + 1,
}
T5 = TEXT_TOKENS | {"d_model": 32, "d_kv": 12, "d_ff": 64, "num_layers": 2, "num_heads": 4}
NEAR_BUCKETS = {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12}
SEQ2SEQ = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 3, "encoder_ffn_dim": 64, "decoder_ffn_dim": 32} | {
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 2,
}
BART = SEQ2SEQ | TEXT_TOKENS | {"max_position_embeddings": 64, "bos_token_id": 0, "forced_eos_token_id": None}
WHISPER = SEQ2SEQ | TEXT_TOKENS | {"num_mel_bins": 10, "max_source_positions": 35, "bos_token_id": END}
WAV2VEC = (
    LAYERS
    | {"conv_dim": [16, 16, 24], "conv_kernel": [10, 3, 2], "conv_stride": [5, 2, 2]}
    | {
        "num_conv_pos_embeddings": 6,
        "num_conv_pos_embedding_groups": 4,
    }
)
LARGE_WAV2VEC = WAV2VEC | {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}

# Each is a class of transformers and its settings, or one of timm's architectures.
PICTURE_MODELS = {
    "vit": ("ViTForImageClassification", VIT | {"num_labels": 7}),
    "vit_backbone": ("ViTModel", VIT | {"qkv_bias": False}),
    "dinov2": ("Dinov2Model", DINO),
    "dinov2_gated_classifier": ("Dinov2ForImageClassification", DINO | {"use_swiglu_ffn": True, "num_labels": 7}),
    "dinov2_registers": ("Dinov2WithRegistersModel", DINO | {"num_register_tokens": 3}),
    "dinov2_registers_classifier": ("Dinov2WithRegistersForImageClassification", DINO | {"num_labels": 7}),
    "clip": ("CLIPModel", {"vision_config": VIT, "text_config": TEXT_TOWER, "projection_dim": 16}),
    "clip_pictures": ("CLIPVisionModelWithProjection", VIT | {"projection_dim": 16, "hidden_act": "gelu"}),
    "clip_backbone": ("CLIPVisionModel", VIT),
    "siglip": ("SiglipModel", {"vision_config": VIT, "text_config": TEXT_TOWER}),
    "siglip_backbone": ("SiglipVisionModel", VIT),
    "convnext": ("ConvNextForImageClassification", CONVNEXT | {"num_labels": 7}),
    "convnext_backbone": ("ConvNextModel", CONVNEXT | {"layer_scale_init_value": 0.0}),
    "convnextv2": ("ConvNextV2ForImageClassification", CONVNEXT | {"num_labels": 7}),
    "resnet18": (TIMM, "resnet18"),
    "resnet26d": (TIMM, "resnet26d"),
    "resnet10t": (TIMM, "resnet10t"),
    "resnext50": (TIMM, "resnext50_32x4d"),
}
TEXT_TO_TEXT = {
    "t5": ("T5ForConditionalGeneration", T5 | NEAR_BUCKETS),
    "flan_t5": ("T5ForConditionalGeneration", T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "mt5": ("MT5ForConditionalGeneration", T5 | {"num_decoder_layers": 3}),
    "bart": ("BartForConditionalGeneration", BART),
    "bart_scaled": ("BartForConditionalGeneration", BART | {"scale_embedding": True, "activation_function": "relu"}),
}
TEXT_READERS = {
    "t5_encoder": ("T5EncoderModel", T5 | NEAR_BUCKETS),
    "bart_classifier": ("BartForSequenceClassification", BART | {"num_labels": 3}),
    "clip_texts": ("CLIPTextModelWithProjection", TEXT_TOWER | {"projection_dim": 16}),
}
SPEECH_MODELS = {
    "whisper": ("WhisperForConditionalGeneration", WHISPER),
    "wav2vec2": ("Wav2Vec2ForCTC", WAV2VEC),
    "wav2vec2_large": ("Wav2Vec2ForCTC", LARGE_WAV2VEC | {"num_conv_pos_embeddings": 5}),
    "hubert": ("HubertForCTC", WAV2VEC | {"feat_proj_layer_norm": False}),
    "hubert_backbone": ("HubertModel", LARGE_WAV2VEC),
}
CASES = PICTURE_MODELS | TEXT_TO_TEXT | TEXT_READERS | SPEECH_MODELS

PROMPTS = ["A", "Summarise-this-text,-please.", "0123456789" * 3]
# As generation_config.json has them.
SEARCHES = {
    "greedy": {},
    "beams": {"num_beams": 3},
    "summary": {"num_beams": 4, "length_penalty": 2.0, "early_stopping": True, "no_repeat_ngram_size": 2}
    | {"min_length": 6, "forced_bos_token_id": 5, "forced_eos_token_id": END},
    "short": {"num_beams": 2, "length_penalty": 0.3, "early_stopping": "never", "repetition_penalty": 1.3},
}
# Many tokens end an answer, so that beams end at different lengths.
SEARCH_TOKENS = {"eos_token_id": [END, *range(200, 225)], "pad_token_id": END + 1, "decoder_start_token_id": END + 1}
MOST_ANSWER_TOKENS = 14


def inputs_of(name):
    draw = generator("inputs")
    if name in PICTURE_MODELS:
        size = (24, 24) if name.startswith(("vit", "clip", "siglip")) else (43, 24)
        return {"pixel_values": draw.standard_normal((2, 3, *size), np.float32)}
    ids = draw.integers(0, 256, (2, 23))
    answers = {"decoder_input_ids": draw.integers(0, 256, (2, 17))}
    if name == "whisper":
        return {"input_features": draw.standard_normal((2, 10, 70), np.float32)} | answers
    if name in SPEECH_MODELS:
        return {"input_values": draw.standard_normal((2, 701), np.float32)}
    if name in TEXT_TO_TEXT:
        return {"input_ids": ids} | answers
    mask = np.ones_like(ids)
    if name != "t5_encoder":
        ids[0, -1], ids[1, 16], ids[1, 17:], mask[1, 17:] = END, END, END + 1, 0
    return {"input_ids": ids} | ({} if name == "clip_texts" else {"attention_mask": mask})


def random_tensor(name, shape):
    if len(shape) > 2 and name.endswith("weight"):
        return generator(name).standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[1:])))
    tensor = np.asarray(family_cases.random_tensor(name, tuple(shape)))
    return np.abs(tensor) + np.float32(0.5) if name.endswith("running_var") else tensor


@functools.cache
def archive():
    with np.load(ARCHIVE) as stored:
        return dict(stored)


def stored_json(key):
    return json.loads(archive()[key].tobytes())


def as_stored(value):
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def write_case(folder, name, layout=None):
    layout = layout or stored_json(f"{name}.layout")
    write_folder(folder, layout["config"], {key: random_tensor(key, shape) for key, shape in layout["shapes"].items()})
    side = {"height": 24, "width": 24}
    if name in PICTURE_MODELS and CASES[name][0] != TIMM:
        processor = {"image_processor_type": "ViTImageProcessor", "size": side}
        byte_models.write_files(folder, {"preprocessor_config.json": processor})
    if name in TEXT_TO_TEXT or name in TEXT_READERS or name in ("clip", "siglip"):
        byte_models.add_tokenizer(folder)
    return folder


def samples_of(outputs):
    return np.concatenate([sample_of(output) for _, output in sorted(outputs.items())])


def outputs_of_case(model, name, *options):
    return run(model, inputs_of(name), *options)


def saved_layout(name):
    import timm
    import transformers
    from safetensors.numpy import load_file

    class_name, settings = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        if class_name == TIMM:
            timm.models._hub.save_for_hf(timm.create_model(settings, num_classes=7), folder, safe_serialization=True)
        else:
            kind = getattr(transformers, class_name)
            kind(kind.config_class(**json.loads(json.dumps(settings)))).save_pretrained(folder)
        shapes = {name: tensor.shape for name, tensor in load_file(f"{folder}/model.safetensors").items()}
        return {"config": json.loads(Path(folder, "config.json").read_text()), "shapes": shapes}


def oracle_model(folder, name):
    import timm
    import torch
    import transformers

    if CASES[name][0] == TIMM:
        return timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    model, report = getattr(transformers, CASES[name][0]).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"], report
    return model.eval()


def oracle_outputs(folder, name):
    """By the names that we give them."""
    import torch

    model = oracle_model(folder, name)
    inputs = {key: torch.from_numpy(value) for key, value in inputs_of(name).items()}
    with torch.no_grad():
        if CASES[name][0] == TIMM:
            return {"logits": model(inputs["pixel_values"]).numpy()}
        outputs = dict(model.get_image_features(**inputs) if name in ("clip", "siglip") else model(**inputs))
    if name in ("clip", "siglip", "siglip_backbone"):
        outputs["image_embeds"] = outputs.pop("pooler_output")
    names = ("logits", "last_hidden_state", "pooler_output", "image_embeds", "text_embeds")
    return {key: outputs[key].numpy() for key in names if key in outputs}


def with_search(folder, search):
    return byte_models.write_files(folder, {"generation_config.json": SEARCH_TOKENS | SEARCHES[search]})


def oracle_answers(folder, name, search):
    """Without the tokens that start and end them."""
    import torch

    model, answers = oracle_model(with_search(folder, search), name), []
    for prompt in PROMPTS:
        tokens = model.generate(
            torch.tensor([byte_models.ids_of(prompt)]), max_new_tokens=MOST_ANSWER_TOKENS, use_cache=False
        )[0, 1:].tolist()
        answers.append(tokens[:-1] if tokens[-1] in SEARCH_TOKENS["eos_token_id"] else tokens)
    return answers


def store(names):
    stored = archive() if names else {}
    for name in names or CASES:
        layout = saved_layout(name)
        stored[f"{name}.layout"] = as_stored(layout)
        with tempfile.TemporaryDirectory() as temporary:
            folder = write_case(Path(temporary), name, layout)
            stored[f"{name}.sample"] = samples_of(oracle_outputs(folder, name))
            if name in TEXT_TO_TEXT:
                stored[f"{name}.answers"] = as_stored(
                    {search: oracle_answers(folder, name, search) for search in SEARCHES}
                )
    np.savez_compressed(ARCHIVE, **stored)


if __name__ == "__main__":
    store(sys.argv[1:])
