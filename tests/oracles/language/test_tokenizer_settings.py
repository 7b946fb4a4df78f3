"""Where tokenizer_config.json outranks tokenizer.json, and which other settings of a tokenizer are refused."""

import json

import pytest
import trained_tokenizers as kinds
from command import json_of, refusal
from tokenizers import Tokenizer, models
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

TEXT = "The Café 中文</s>and  more"
# For each: the kind of tokenizer.json, the model's type, tokenizer_config.json, and the parts that this replaces.
CASES = {
    "lower case": ("cased", "bert", {"do_lower_case": True}, {"normalizer": norm.BertNormalizer()}),
    "lower case by default": (
        "cased",
        "x",
        {"tokenizer_class": "BertTokenizerFast"},
        {"normalizer": norm.BertNormalizer()},
    ),
    "accents": (
        "cased",
        "mpnet",
        {"do_lower_case": False, "strip_accents": True, "tokenize_chinese_chars": False},
        {"normalizer": norm.BertNormalizer(lowercase=False, strip_accents=True, handle_chinese_chars=False)},
    ),
    "case of no class": ("cased", "bert", {"tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": True}, {}),
    "byte-level space": ("bytes", "roberta", {"add_prefix_space": True}, {"pre_tokenizer": pre.ByteLevel(True)}),
    "space of no class": (
        "bytes",
        "gpt2",
        {"tokenizer_class": "PreTrainedTokenizerFast", "add_prefix_space": True},
        {},
    ),
    "no Llama space": (
        "llama",
        "llama",
        {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False},
        {"normalizer": norm.Sequence([]), "pre_tokenizer": pre.Metaspace(prepend_scheme="never", split=False)},
    ),
    "first Llama space": (
        "llama",
        "llama",
        {"tokenizer_class": "LlamaTokenizer", "legacy": False},
        {"normalizer": norm.Sequence([]), "pre_tokenizer": pre.Metaspace(prepend_scheme="first", split=False)},
    ),
    "Phi-3's own spaces": ("llama", "phi3", {"tokenizer_class": "LlamaTokenizer", "legacy": False}, {}),
    "no Unigram space": (
        "unigram",
        "xlm-roberta",
        {"add_prefix_space": False},
        {"pre_tokenizer": pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace(prepend_scheme="never")])},
    ),
    "split special tokens": ("bytes", "gpt2", {"split_special_tokens": True}, {"encode_special_tokens": True}),
}


def make(kind):
    if kind == "cased":
        words = ["[UNK]", "[CLS]", "[SEP]", "The", "the", "Café", "Cafe", "cafe", "中", "文", "中文", "and", "more"]
        tokenizer = Tokenizer(models.WordPiece({word: index for index, word in enumerate(words)}, unk_token="[UNK]"))
        tokenizer.normalizer, tokenizer.pre_tokenizer = norm.BertNormalizer(lowercase=False), pre.BertPreTokenizer()
        tokenizer.add_special_tokens(["</s>"])
    elif kind == "bytes":
        tokenizer = kinds.byte_level()
        tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False)
    elif kind == "llama":
        tokenizer = kinds.with_byte_fallback(kinds.character_bpe())
        tokenizer.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
        tokenizer.pre_tokenizer = pre.Sequence([])
    else:
        tokenizer = kinds.with_byte_fallback(kinds.unigram())
        tokenizer.pre_tokenizer = pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])
    return tokenizer


def write(folder, kind, model_type, config):
    tokenizer = make(kind)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    return tokenizer


def ids_of(folder, text=TEXT):
    return json_of("tokenize", folder, "-p", text, "--no-special")["ids"]


@pytest.mark.parametrize("case", CASES)
def test_the_config_replaces_these_parts(tmp_path, case):
    *files, parts = CASES[case]
    tokenizer = write(tmp_path, *files)
    before = tokenizer.encode(TEXT).ids
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    assert ids_of(tmp_path) == tokenizer.encode(TEXT).ids
    assert (before != tokenizer.encode(TEXT).ids) == bool(parts)


@pytest.mark.torch
@pytest.mark.parametrize("case", CASES)
def test_transformers_agrees(tmp_path, case):
    transformers = pytest.importorskip("transformers")
    write(tmp_path, *CASES[case][:3])
    text = "The cat</s>and  more" if CASES[case][0] == "unigram" else TEXT  # Its class has no byte fallback.
    reference = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert ids_of(tmp_path, text) == reference(text, add_special_tokens=False)["input_ids"]


def test_a_conflict_that_is_not_settled_is_refused(tmp_path):
    write(tmp_path, "unigram", "albert", {"do_lower_case": True})
    assert "do_lower_case" in refusal(ids_of, tmp_path)


@pytest.mark.parametrize("part", ["model", "normalizer", "pre_tokenizer"])
def test_an_unknown_field_is_refused_unless_it_is_off(tmp_path, part):
    file = json.loads(write(tmp_path, "cased", "x", {}).to_str())
    want = ids_of(tmp_path)
    (tmp_path / "tokenizer.json").write_text(json.dumps(file | {part: file[part] | {"wobble": False}}))
    assert ids_of(tmp_path) == want
    (tmp_path / "tokenizer.json").write_text(json.dumps(file | {part: file[part] | {"wobble": True}}))
    assert f"'{part}.wobble'" in refusal(ids_of, tmp_path)
