"""Tiny vision-language models over a vocabulary of bytes, with transformers' own processors.

As in family_cases.py, CI gets each folder's layout, the two GGUF files that llama.cpp's converter makes of it, and
transformers' answer from a stored archive. After changing a case, store them again:

    PYTHONPATH=LLAMA_CPP:LLAMA_CPP/gguf-py python vision_cases.py [CASE...]
"""

import functools
import json
import sys
import tempfile
from pathlib import Path

import byte_models
import family_cases
import numpy as np
import tokenizers
from PIL import Image
from random_checkpoints import generator, write_folder
from task_cases import as_stored, random_tensor

ARCHIVE = Path(__file__).with_name("vision_samples.npz")
ANSWER_TOKENS = 6
LIKELIEST = 5

QWEN_TOKENS = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>"} | {
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
}
GEMMA_TOKENS = {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"} | {
    "audio_token": "<|audio|>",
    "boa_token": "<|audio>",
    "eoa_token": "<audio|>",
    "video_token": "<|video|>",
}
SMOL_TOKENS = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
TILE_TOKENS = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
SPECIAL = [byte_models.END, "<|turn|>", *QWEN_TOKENS.values(), *GEMMA_TOKENS.values(), *SMOL_TOKENS, *TILE_TOKENS]
# GGUF needs a merge.
TOKENS = [*byte_models.TOKENS[:256], "12", *SPECIAL]
TEXT = {"vocab_size": len(TOKENS), "eos_token_id": TOKENS.index(byte_models.END), "max_position_embeddings": 2048}

QWEN_TOWER = family_cases.VISION | {"depth": 3, "patch_size": 4, "num_position_embeddings": 9}
QWEN_IDS = {f"{name}_id": TOKENS.index(token) for name, token in QWEN_TOKENS.items()}
GEMMA_IDS = {f"{name}_id": TOKENS.index(token) for name, token in GEMMA_TOKENS.items()}
GEMMA_TOWER = (
    family_cases.TOWER
    | {"num_hidden_layers": 2, "num_key_value_heads": 2, "head_dim": 16}
    | {"position_embedding_size": 96}
)
GEMMA_TEXT = family_cases.GEMMA4 | TEXT | {"vocab_size_per_layer_input": len(TOKENS)}
SMOL = {
    "text_config": family_cases.HEADS | TEXT | {"model_type": "llama"},
    "image_token_id": TOKENS.index("<image>"),
} | {
    "vision_config": family_cases.TOWER | {"num_hidden_layers": 2, "image_size": 16, "intermediate_size": 64},
    "pad_token_id": 0,
}

# Each is a class of transformers, and its settings.
CASES = {
    "qwen3_vl": (
        "Qwen3VLForConditionalGeneration",
        QWEN_IDS
        | {"text_config": family_cases.QWEN3_VL | TEXT | {"num_hidden_layers": 3}}
        | {"vision_config": QWEN_TOWER | {"deepstack_visual_indexes": [0, 1]}},
    ),
    "qwen3_5": (
        "Qwen3_5ForConditionalGeneration",
        QWEN_IDS
        | {
            "text_config": family_cases.DELTA_NET | TEXT | {"linear_key_head_dim": 32, "linear_value_head_dim": 32},
            "vision_config": QWEN_TOWER,
        },
    ),
    "gemma4_small": (
        "Gemma4ForConditionalGeneration",
        GEMMA_IDS
        | {"text_config": GEMMA_TEXT | {"hidden_size_per_layer_input": 8, "num_kv_shared_layers": 2}}
        | {"vision_config": GEMMA_TOWER | {"use_clipped_linears": True}},
    ),
    "gemma4_large": (
        "Gemma4ForConditionalGeneration",
        GEMMA_IDS
        | {"text_config": GEMMA_TEXT | {"use_bidirectional_attention": "vision"}}
        | {"vision_config": GEMMA_TOWER | {"standardize": True}},
    ),
    "smolvlm": ("Idefics3ForConditionalGeneration", SMOL),
}
PLACEHOLDERS = {"qwen": "<|vision_start|><|image_pad|><|vision_end|>", "gemm": "<|image|>", "smol": "<image>"}


def template_of(name):
    return (
        "{% for m in messages %}<|turn|>{{ m.role }}: {% if m.content is string %}{{ m.content }}{% else %}"
        "{% for part in m.content %}{% if part.type == 'image' %}"
        + PLACEHOLDERS[name[:4]]
        + "{% else %}{{ part.text }}"
        "{% endif %}{% endfor %}{% endif %}<|endoftext|>{% endfor %}"
        "{% if add_generation_prompt %}<|turn|>assistant: {% endif %}"
    )


def picture(name, width, height):
    return Image.fromarray(generator(name).integers(0, 256, (height, width, 3), np.uint8))


def conversation(image_part):
    """Two pictures of other proportions, in two turns. `image_part` makes the part for one."""
    first, second = image_part(picture("wide", 67, 41)), image_part(picture("tall", 30, 50))
    return [
        {"role": "user", "content": [{"type": "text", "text": "Look: "}, first, {"type": "text", "text": "What?"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Noise."}]},
        {"role": "user", "content": [second, {"type": "text", "text": "And this?"}]},
    ]


@functools.cache
def archive():
    with np.load(ARCHIVE) as stored:
        return dict(stored)


def tensor_of(name, shape):
    """Clipping must leave something."""
    if name.endswith(("_min", "_max")):
        return np.full(shape, 1.5 if name.endswith("_max") else -1.25, np.float32)
    if len(shape) > 2 and "conv1d" not in name:
        return generator(name).choice(np.float32([-0.3, -0.1, 0.15, 0.25]), shape)
    return random_tensor(name, shape)


def write_case(folder, name, layout=None):
    layout = layout or json.loads(archive()[f"{name}.layout"].tobytes())
    write_folder(folder, layout["config"], {key: tensor_of(key, shape) for key, shape in layout["shapes"].items()})
    for path, text in layout["files"].items():
        (folder / path).write_text(text)
    return folder


def write_converted(folder, name):
    """With its projector beside it."""
    for path, key in (("model.gguf", "gguf"), ("mmproj-model-f32.gguf", "projector")):
        (folder / path).write_bytes(archive()[f"{name}.{key}"].tobytes())
    return folder / "model.gguf"


def new_processor(name):
    import transformers

    words = tokenizers.Tokenizer(
        tokenizers.models.BPE({token: index for index, token in enumerate(TOKENS[:257])}, [("1", "2")])
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    words.decoder = tokenizers.decoders.ByteLevel()
    words.add_special_tokens(SPECIAL)
    ends = {"eos_token": byte_models.END, "pad_token": byte_models.END}
    named = {"qwen": QWEN_TOKENS, "gemm": GEMMA_TOKENS, "smol": {}}[name[:4]]
    parts = {
        "tokenizer": transformers.PreTrainedTokenizerFast(tokenizer_object=words, extra_special_tokens=named, **ends),
        "chat_template": template_of(name),
    }
    halves = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.5, 0.3, 0.4]}
    if name.startswith("qwen"):
        size = {"shortest_edge": 256, "longest_edge": 2048}
        images = transformers.Qwen2VLImageProcessorPil(patch_size=4, size=size, **halves)
        return transformers.Qwen3VLProcessor(images, video_processor=transformers.Qwen3VLVideoProcessor(), **parts)
    if name == "smolvlm":
        sizes = {"size": {"longest_edge": 48}, "max_image_size": {"longest_edge": 16}}
        return transformers.Idefics3Processor(
            transformers.Idefics3ImageProcessorPil(**sizes, **halves), image_seq_len=16, **parts
        )
    return transformers.Gemma4Processor(
        feature_extractor=transformers.Gemma4AudioFeatureExtractor(),
        image_processor=transformers.Gemma4ImageProcessorPil(patch_size=2),
        video_processor=transformers.Gemma4VideoProcessor(),
        **parts,
    )


def saved_layout(name):
    import transformers
    from safetensors.numpy import load_file

    class_name, settings = CASES[name]
    kind = getattr(transformers, class_name)
    with tempfile.TemporaryDirectory() as folder:
        new_processor(name).save_pretrained(folder)
        files = {path.name: path.read_text() for path in Path(folder).iterdir()}
        kind(kind.config_class(**json.loads(json.dumps(settings)))).save_pretrained(folder)
        shapes = {name: tensor.shape for name, tensor in load_file(f"{folder}/model.safetensors").items()}
        return {"config": json.loads(Path(folder, "config.json").read_text()), "shapes": shapes, "files": files}


def transformers_answer(folder, name):
    """The length of the prompt, and the likeliest tokens' log-probabilities at each step of the greedy answer."""
    import torch
    import transformers

    model = getattr(transformers, CASES[name][0]).from_pretrained(
        folder, dtype=torch.float64, attn_implementation="eager"
    )
    messages = conversation(lambda image: {"type": "image", "image": image})
    inputs = new_processor(name).apply_chat_template(
        messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )
    answer = model.generate(
        **inputs, max_new_tokens=ANSWER_TOKENS, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    logprobs = torch.cat(answer.logits).log_softmax(1).topk(LIKELIEST).values
    return {"prompt_tokens": inputs["input_ids"].shape[1], "logprobs": logprobs.tolist()}


def convert(folder, is_projector):
    import conversion
    import gguf

    config = json.loads((folder / "config.json").read_text())
    is_llama = not is_projector and config["model_type"] == "idefics3"
    kind = conversion.get_model_class(
        "LlamaForCausalLM" if is_llama else config["architectures"][0], mmproj=is_projector
    )
    if not is_projector:
        kind.set_vocab = conversion.TextModel._set_vocab_gpt2
    conversion.TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
    kind.no_mtp = True
    kind(folder, gguf.LlamaFileType.ALL_F32, folder / "m.gguf", eager=True, model_name="tiny").write()
    return np.frombuffer((folder / "m.gguf").read_bytes(), np.uint8)


def store(names):
    stored = archive() if names else {}
    for name in names or CASES:
        layout = saved_layout(name)
        stored[f"{name}.layout"] = as_stored(layout)
        with tempfile.TemporaryDirectory() as temporary:
            folder = write_case(Path(temporary), name, layout)
            stored[f"{name}.answer"] = as_stored(transformers_answer(folder, name))
            stored[f"{name}.gguf"] = convert(folder, is_projector=False)
            stored[f"{name}.projector"] = convert(folder, is_projector=True)
    np.savez_compressed(ARCHIVE, **stored)


if __name__ == "__main__":
    store(sys.argv[1:])
