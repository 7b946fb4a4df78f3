"""Small Llamas over a vocabulary of bytes and special tokens, as folders and as GGUF files."""

import json

import numpy as np
from random_checkpoints import tensor_shapes, tiny, write_folder
from random_gguf import write_gguf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

END = "<|endoftext|>"
SPECIAL = [END, "</s>", "<|turn|>", "[TOOL_CALLS]", "[ARGS]", "[THINK]", "<|quote|>", "<|file_sep|>"]
# In this alphabet's order, a printable ASCII character spells itself.
TOKENS = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *SPECIAL]
WIDTH = 272


def ids_of(tokens):
    return [TOKENS.index(token) for token in tokens]


def llama_config(**changes):
    return tiny("llama", vocab_size=len(TOKENS), tie_word_embeddings=False, eos_token_id=TOKENS.index(END), **changes)


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


def add_tokenizer(folder, template=None):
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(TOKENS[:256])}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    return write_files(folder, {"tokenizer_config.json": {"eos_token": END, "chat_template": template}})


def scripted(script):
    """A config and tensors. `script` ranks the tokens that may follow each one; END comes after those."""
    config = llama_config(hidden_size=WIDTH, num_hidden_layers=1, intermediate_size=16)
    tensors = {name: np.full(shape, len(shape) == 1, np.float32) for name, shape in tensor_shapes(config).items()}
    tensors["model.embed_tokens.weight"] = np.eye(len(TOKENS), WIDTH, dtype=np.float32)
    tensors["lm_head.weight"][TOKENS.index(END)] = 0.1
    for token, followers in script.items():
        tensors["lm_head.weight"][ids_of(followers), TOKENS.index(token)] = 0.5 ** np.arange(len(followers))
    return config, tensors


def scripted_folder(folder, script, template=None):
    write_folder(folder, *scripted(script))
    return add_tokenizer(folder, template)


def scripted_gguf(path, script, keys=(), plain=()):
    """`plain` lists the special tokens that this file calls normal."""

    def add_keys(writer):
        writer.kv_data[0].pop("tokenizer.ggml.model")
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list([*TOKENS[:254], "12", *TOKENS[255:]])
        writer.add_token_merges(["1 2"])
        writer.add_token_types([3 if token in SPECIAL and token not in plain else 1 for token in TOKENS])
        writer.add_eos_token_id(TOKENS.index(END))
        adders = {int: writer.add_int32, float: writer.add_float32, str: writer.add_string, list: writer.add_array}
        for key, value in dict(keys).items():
            adders[type(value)](key, value)

    config, tensors = scripted(script)
    names = {"token_embd": "model.embed_tokens", "output": "lm_head", "output_norm": "model.norm"}
    given = {f"{name}.weight": tensors[f"{source}.weight"] for name, source in names.items()}
    given |= {"blk.0.attn_output.weight": np.zeros_like(tensors["model.layers.0.self_attn.o_proj.weight"])}
    given |= {"blk.0.ffn_down.weight": np.zeros_like(tensors["model.layers.0.mlp.down_proj.weight"])}
    return write_gguf(path, config, tensors=given, edit=add_keys)
