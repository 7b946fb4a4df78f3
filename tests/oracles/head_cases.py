"""Tiny models with a prediction head, and what transformers' MtpLayer makes of them.

tests/generate/head_test.cpp reads the stored files. After changing a case, store them again:

    PYTHONPATH=LLAMA_CPP:LLAMA_CPP/gguf-py python head_cases.py
"""

import copy
import shutil
import tempfile
from pathlib import Path

import family_cases
import numpy as np

STORED = Path(__file__).parents[1] / "generate/heads"
CASES = ("qwen3_5_moe", "glm4_moe_lite")
KNOWN_TOKENS, GUESSES = 20, 3
QWEN_NAMES = {"enorm": "pre_fc_norm_embedding", "hnorm": "pre_fc_norm_hidden", "eh_proj": "fc", "post_norm": "norm"}


def head_names(config):
    """For each module of an MtpLayer, its name in a checkpoint."""
    if config["model_type"].startswith("qwen"):
        return {module: f"mtp.{name}" for module, name in QWEN_NAMES.items()} | {"mtp_block": "mtp.layers.0"}
    layer = f"model.layers.{config['num_hidden_layers']}"
    own = {module: f"{layer}.{module}" for module in ("enorm", "hnorm", "eh_proj")}
    return own | {"post_norm": f"{layer}.shared_head.norm", "mtp_block": layer}


def last_layer(config):
    return f"model.layers.{config['num_hidden_layers'] - 1}"


def with_head(layout):
    config, shapes = layout["config"], layout["shapes"]
    names, width, last = head_names(config), config["hidden_size"], last_layer(config)
    head = {name.replace(last, names["mtp_block"]): shape for name, shape in shapes.items() if name.startswith(last)}
    head |= {f"{names[norm]}.weight": [width] for norm in ("enorm", "hnorm", "post_norm")}
    head[f"{names['eh_proj']}.weight"] = [width, 2 * width]
    count = "mtp_num_hidden_layers" if names["eh_proj"] == "mtp.fc" else "num_nextn_predict_layers"
    return {"config": config | {count: 1}, "shapes": shapes | head}


def transformers_head(folder, name, layout):
    """Only the main model's layers have a loader, so the head's is read as the last of those."""
    import torch
    import transformers
    from transformers.modeling_layers import MtpLayer

    def load(path):
        kind = getattr(transformers, family_cases.CASES[name][0])
        return kind.from_pretrained(path, dtype=torch.float32, attn_implementation="eager").eval()

    tensors, names = family_cases.tensors_of(layout), head_names(layout["config"])
    last = last_layer(layout["config"])
    swapped = {key: tensors[key.replace(last, names["mtp_block"])] for key in family_cases.layout_of(name)["shapes"]}
    with tempfile.TemporaryDirectory() as other:
        block = copy.deepcopy(load(family_cases.write_case(Path(other), name, tensors=swapped)).model.layers[-1])
    model = load(folder)
    head = MtpLayer(model.config, type(block), type(model.model.norm), len(model.model.layers) - 1)
    head.mtp_block = block
    for module in QWEN_NAMES:
        getattr(head, module).weight.data = torch.from_numpy(tensors[f"{names[module]}.weight"])
    return model, head.eval()


def head_logits(model, head, tokens):
    """After the known tokens, and after each guess, for which its own hidden state stands in for the model's."""
    import torch

    ids = torch.from_numpy(tokens)[None]
    hidden = model.model(ids[:, : KNOWN_TOKENS - 1]).last_hidden_state
    logits = []
    for rows in range(KNOWN_TOKENS - 1, KNOWN_TOKENS + GUESSES):
        places = torch.arange(1, rows + 1)[None]
        mask = torch.full((rows, rows), -torch.inf).triu(1)[None, None]
        angles = model.model.rotary_emb(hidden, places)
        own = head(model.model.embed_tokens(ids[:, 1 : rows + 1]), hidden, angles, mask, places, None)[:, -1:]
        hidden = torch.cat([hidden, own], 1)
        logits.append(model.lm_head(own)[0, 0].detach().numpy())
    return np.stack(logits)


def store():
    tokens = family_cases.generator("head").integers(4, family_cases.VOCABULARY, KNOWN_TOKENS + GUESSES)
    for name in CASES:
        layout = with_head(family_cases.layout_of(name))
        folder = family_cases.write_case(STORED / name, name, layout)
        np.save(folder / "tokens.npy", tokens.astype(np.int32))
        np.save(folder / "logits.npy", head_logits(*transformers_head(folder, name, layout), tokens))
        with tempfile.TemporaryDirectory() as temporary:
            converted = family_cases.convert(shutil.copytree(folder, Path(temporary, name)), with_head=True)
        (STORED / f"{name}.gguf").write_bytes(converted)


if __name__ == "__main__":
    store()
