"""`nybble tokenize` against the tokenizers and sentencepiece packages, and against published vectors."""

import itertools
import json
import resource
import shutil
import struct

import gguf
import pytest
import sentencepiece
import trained_tokenizers as kinds
from command import json_of, refusal
from models import hub_file
from texts import SENTENCES, fuzzed
from tokenizers import AddedToken, Regex, Tokenizer, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
WORDS = pre.ByteLevel(add_prefix_space=False)


@pytest.fixture
def ids_of(tmp_path):
    def tokenize(model, text, *options):
        (tmp_path / "text").write_bytes(text.encode())
        return json_of("tokenize", model, "-f", tmp_path / "text", *options)["ids"]

    return tokenize


def texts(spellings=()):
    """The short ones are for what happens at a text's ends."""
    return ["\n".join(SENTENCES) + fuzzed(0, 1500, spellings), "  Hello  world \n", ""]


@pytest.fixture
def expect_same(tmp_path, ids_of):
    def check(tokenizer, spellings=()):
        path = tmp_path / "tokenizer.json"
        tokenizer.save(str(path))
        for text in texts(spellings):
            assert ids_of(tmp_path, text) == Tokenizer.from_file(str(path)).encode(text).ids

    return check


@pytest.mark.parametrize("kind", kinds.MODELS)
def test_models(kind, expect_same):
    expect_same(kinds.MODELS[kind](), kinds.SPECIAL)


@pytest.mark.parametrize("normalizer", kinds.NORMALIZERS, ids=lambda step: type(step).__name__)
def test_normalizers(normalizer, expect_same):
    tokenizer = kinds.word_marker()
    tokenizer.normalizer = normalizer
    expect_same(tokenizer)


@pytest.mark.parametrize("splitter", kinds.SPLITTERS, ids=lambda step: type(step).__name__)
def test_pre_tokenizers(splitter, expect_same):
    tokenizer = kinds.word_marker()
    tokenizer.pre_tokenizer = pre.Sequence([splitter, BYTES])
    tokenizer.add_special_tokens(["<s>"])
    expect_same(tokenizer, ["<s>"])


@pytest.mark.parametrize(
    "normalizer", [norm.Sequence([norm.NFKC(), norm.Lowercase()]), norm.Prepend("▁")], ids=["a", "b"]
)
def test_added_tokens_with_every_set_of_flags(normalizer, expect_same):
    flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
    tokens = [
        AddedToken(f"<T{index}" if index % 3 else f"É{index} ﬁ", **dict(zip(flags, values, strict=True)))
        for index, values in enumerate(itertools.product((False, True), repeat=len(flags)))
    ]
    tokenizer = kinds.word_marker()
    tokenizer.normalizer = normalizer
    tokenizer.add_tokens(tokens)
    expect_same(tokenizer, [spelling for token in tokens for spelling in (token.content, token.content.lower())])


TEMPLATE = processors.TemplateProcessing("<s> <s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)])


@pytest.mark.parametrize(
    "processor",
    [
        TEMPLATE,
        processors.BertProcessing(("</s>", 2), ("<s>", 1)),
        processors.RobertaProcessing(("</s>", 2), ("<s>", 1)),
        processors.Sequence([processors.ByteLevel(), TEMPLATE]),
    ],
    ids=lambda step: type(step).__name__,
)
def test_post_processors(processor, expect_same, ids_of, tmp_path):
    tokenizer = kinds.byte_level()
    tokenizer.post_processor = processor
    expect_same(tokenizer)
    assert ids_of(tmp_path, "Hello", "--no-special") == tokenizer.encode("Hello", add_special_tokens=False).ids


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "bpe", "user_defined_symbols": ["<b>", "llo", "\n"]},
        {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"},
        {"model_type": "bpe", "add_dummy_prefix": False, "remove_extra_whitespaces": False},
        {"model_type": "unigram"},
    ],
)
def test_sentencepiece_models(options, ids_of, tmp_path):
    model = kinds.sentencepiece_model(**options)
    (tmp_path / "tokenizer.model").write_bytes(model)
    reference = sentencepiece.SentencePieceProcessor(model_proto=model)
    for text in [*SENTENCES, *texts()[1:], fuzzed(1, 100)]:
        assert ids_of(tmp_path, text) == reference.encode(text, add_bos=True)


def test_legacy_decides_whether_a_space_follows_a_special_token(ids_of, tmp_path):
    model = kinds.sentencepiece_model(model_type="bpe")
    (tmp_path / "tokenizer.model").write_bytes(model)
    reference = sentencepiece.SentencePieceProcessor(model_proto=model)
    for legacy, text in ((True, "▁a</s>▁b"), (False, "▁a</s>b")):
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"legacy": legacy}))
        assert "".join(reference.id_to_piece(ids_of(tmp_path, "a</s>b", "--no-special"))) == text


def write_vocabulary(path, tokenizer, splitter, flags=()):
    """The byte-level `tokenizer` as a GGUF file, in which `flags` are true."""
    vocabulary = tokenizer.get_vocab()
    added = tokenizer.get_added_tokens_decoder()
    types = {i: gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED for i, token in added.items()}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    if splitter:
        writer.add_tokenizer_pre(splitter)
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([types.get(index, gguf.TokenType.NORMAL) for index in range(len(vocabulary))])
    writer.add_token_merges([" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]])
    writer.add_bos_token_id(vocabulary["<s>"])
    for flag in flags:
        writer.add_bool(f"tokenizer.ggml.{flag}", True)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def splits(*expressions):
    return [pre.Split(Regex(expression), "isolated") for expression in expressions]


CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SYMBOLS, SPACES = r" ?[^\s\p{L}\p{N}]+", r"\s*[\r\n]+|\s+(?!\S)|\s+"
CASED = (f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*")
# Enough of DeepSeek's letters for the texts.
DEEPSEEK_LETTERS = r"\s?[[\p{Lu}\p{Ll}\p{Lt}]&&[^\x{561}-\x{587}\x{10D0}-\x{10FF}\x{1D400}-\x{1D7FF}]]+"
NAMED_SPLITTERS = {
    "gpt-2": [WORDS],
    "mpt": [WORDS],
    "smollm": [pre.Digits(individual_digits=True), WORDS],
    "starcoder": [pre.Digits(individual_digits=True), WORDS],
    "falcon": [*splits(r"[\p{P}\$\+<=>\^~\|`]+"), WORDS, *splits("[0-9]{3}")],
    "llama-bpe": [*splits(rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n]*|{SPACES}"), BYTES],
    "qwen2": [*splits(rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}|{SYMBOLS}[\r\n]*|{SPACES}"), BYTES],
    "tekken": [*splits(rf"{CASED[0]}|{CASED[1]}|\p{{N}}|{SYMBOLS}[\r\n/]*|{SPACES}"), BYTES],
    "gpt-4o": [
        *splits(rf"{CASED[0]}{CONTRACTION}?|{CASED[1]}{CONTRACTION}?|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n/]*|{SPACES}"),
        BYTES,
    ],
    "deepseek-llm": [
        *splits(r"[\r\n]", DEEPSEEK_LETTERS, r"\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+"),
        *splits(r"\s+$", r"[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+", r"\p{N}+"),
        BYTES,
    ],
    "deepseek-coder": [
        *splits(r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", r"[\u0800-\u9FA5\uAC00-\uD7FF]+", r"\p{N}"),
        BYTES,
    ],
    "bloom": [*splits(r" ?[^(\s|.,!?\u2026\u3002\uFF0C\u3001\u0964\u06D4\u060C)]+"), BYTES],
    "superbpe": [*splits(r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"), BYTES],
}
NAMED_SPLITTERS |= dict.fromkeys(["smaug-bpe", "dbrx", "glm4"], NAMED_SPLITTERS["llama-bpe"])
NAMED_SPLITTERS["tiny_aya"] = [*splits(r"\d{1,3}(?=(?:\d{3})*\b)"), *NAMED_SPLITTERS["gpt-4o"]]


@pytest.mark.parametrize("name", NAMED_SPLITTERS)
def test_gguf_splitters(name, ids_of, tmp_path):
    is_tiktoken = name in ("llama-bpe", "tekken")
    tokenizer = kinds.byte_level(ignore_merges=is_tiktoken or name == "glm4")
    tokenizer.pre_tokenizer = pre.Sequence(NAMED_SPLITTERS[name])
    user_defined = ["<tool_call>", "\t\t", "größer als"]
    tokenizer.add_tokens(user_defined)
    model = write_vocabulary(tmp_path / "vocab.gguf", tokenizer, name)
    for text in texts(kinds.SPECIAL + user_defined):
        assert ids_of(model, text) == [1] * is_tiktoken + tokenizer.encode(text).ids


def test_gguf_merges_of_characters_with_space_marks(ids_of, tmp_path):
    tokenizer = kinds.with_byte_fallback(kinds.character_bpe())
    tokenizer.normalizer, tokenizer.pre_tokenizer = norm.Replace(" ", "▁"), None
    model = write_vocabulary(tmp_path / "vocab.gguf", tokenizer, "gemma4")
    for text in texts(kinds.SPECIAL):
        assert ids_of(model, text) == tokenizer.encode(text).ids


@pytest.mark.parametrize(
    ("name", "cause"), [("wibble", "'wibble'"), (None, "does not name"), ("default", "does not name")]
)
def test_other_gguf_splitters_are_refused(name, cause, ids_of, tmp_path):
    message = refusal(ids_of, write_vocabulary(tmp_path / "vocab.gguf", kinds.byte_level(), name), "a")
    assert "vocab.gguf" in message
    assert cause in message


def test_gguf_tokenizer_keys_are_read_harmless_or_refused(ids_of, tmp_path):
    tokenizer = kinds.byte_level()
    tokenizer.normalizer, tokenizer.pre_tokenizer = norm.Lowercase(), WORDS
    flags = ["normalizer.lowercase", "add_padding_token", "clean_spaces"]
    model = write_vocabulary(tmp_path / "vocab.gguf", tokenizer, "gpt-2", flags)
    assert ids_of(model, "The CAT") == tokenizer.encode("The CAT").ids
    assert "dna_auto_tags" in refusal(ids_of, write_vocabulary(model, tokenizer, "gpt-2", ["dna_auto_tags"]), "a")


@pytest.mark.parametrize(
    ("architecture", "scheme", "want"),
    [
        ("llama", None, "▁a</s>▁a"),
        ("llama", "first", "▁a</s>a"),
        ("llama", "never", "a</s>a"),
        ("gemma3", None, "a</s>a"),
    ],
)
def test_where_a_gguf_puts_a_space(architecture, scheme, want, ids_of, tmp_path):
    tokens, writer = ["<unk>", "<s>", "</s>", "▁", "a"], gguf.GGUFWriter(tmp_path / "vocab.gguf", architecture)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.NORMAL] * 2)
    if scheme:
        writer.add_string("tokenizer.ggml.metaspace.prepend_scheme", scheme)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert "".join(tokens[index] for index in ids_of(tmp_path / "vocab.gguf", "a</s>a", "--no-special")) == want


def test_damaged_gguf_vocabularies_are_refused(ids_of, tmp_path):
    model = write_vocabulary(tmp_path / "vocab.gguf", kinds.byte_level(), "gpt-2")
    whole, bos = model.read_bytes(), b"bos_token_id" + struct.pack("<I", gguf.GGUFValueType.UINT32)
    for damaged, cause in [
        (whole[: len(whole) // 2], "truncated"),
        (whole.replace(b"gpt2", b"rwkv"), "'rwkv'"),
        (whole.replace(b"ggml.merges", b"ggml.merged"), "tokenizer.ggml.merges"),
        (whole.replace(bos + struct.pack("<I", 1), bos + struct.pack("<I", 70000)), "is 70000"),
    ]:
        model.write_bytes(damaged)
        message = refusal(ids_of, model, "a")
        assert "vocab.gguf" in message
        assert cause in message


def child_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@pytest.mark.parametrize(
    "name",
    ["gpt-2", "llama-bpe", "deepseek-llm", "gpt-4o", "tiny_aya", "superbpe", "byte fallback", "unigram", "word piece"],
)
def test_long_runs_take_linear_time(name, ids_of, tmp_path):
    if name in NAMED_SPLITTERS:
        model = write_vocabulary(tmp_path / "vocab.gguf", kinds.byte_level(), name)
    else:
        model, tokenizer = tmp_path, kinds.MODELS[name]()
        tokenizer.normalizer = norm.NFC()
        tokenizer.add_special_tokens([AddedToken("<m>", lstrip=True, rstrip=True, normalized=True)])
        tokenizer.save(str(tmp_path / "tokenizer.json"))
    # Were any of these runs quadratic, it would take 10^10 steps.
    runs = ["a", "A", " ", "\n", "1", "!", "\u0316\u0301", "<", " <m>"]
    before = child_seconds()
    assert ids_of(model, "x ".join(run * (150_000 // len(run)) for run in runs))
    assert child_seconds() - before < 3


def expect_vectors(ids_of, model, vectors):
    cases = vectors.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = vectors.with_suffix(".gguf.out").read_text().splitlines()
    assert cases
    for text, line in zip(cases, lines, strict=True):
        assert ids_of(model, text, "--no-special") == [int(word) for word in line.split()], text


def hub_folder(folder, repository, *names):
    folder.mkdir()
    for name in ("config.json", "tokenizer_config.json", *names):
        shutil.copyfile(hub_file(repository, name), folder / name)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "repository", "files"),
    [
        ("bert-bge", "sentence-transformers/all-MiniLM-L6-v2", ["tokenizer.json"]),
        ("bert-bge", "sentence-transformers/all-MiniLM-L6-v2", ["vocab.txt"]),
        ("roberta-bpe", "FacebookAI/roberta-base", ["tokenizer.json"]),
        ("roberta-bpe", "FacebookAI/roberta-base", ["vocab.json", "merges.txt"]),
    ],
)
def test_vectors_of_hub_tokenizers(name, repository, files, data, ids_of, tmp_path):
    model = hub_folder(tmp_path / "model", repository, *files)
    expect_vectors(ids_of, model, data / "tokenizers" / f"ggml-vocab-{name}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "repository",
    [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "distilbert/distilgpt2",
        "google-bert/bert-base-multilingual-cased",
        "google-t5/t5-small",
        "FacebookAI/xlm-roberta-base",
    ],
)
def test_hub_tokenizers(repository, ids_of, tmp_path):
    model = hub_folder(tmp_path / "model", repository, "tokenizer.json")
    reference = Tokenizer.from_file(str(model / "tokenizer.json"))
    reference.no_truncation()
    for text in texts([token.content for token in reference.get_added_tokens_decoder().values()]):
        assert ids_of(model, text) == reference.encode(text).ids


@pytest.mark.parametrize(
    ("folder", "file"),
    [("tokenizers/phi-3-mini", "tokenizers/ggml-vocab-phi-3.gguf"), ("models/stories260K", "models/stories260K.gguf")],
)
def test_a_folder_and_its_gguf_agree_with_the_package(folder, file, data, ids_of):
    reference = Tokenizer.from_file(str(data / folder / "tokenizer.json"))
    for text in texts(["<s>", "</s>", "<|user|>", "<|end|>", "<|endoftext|>"]):
        expected = reference.encode(text, add_special_tokens=False).ids
        assert ids_of(data / folder, text, "--no-special") == expected
        assert ids_of(data / file, text, "--no-special") == expected
