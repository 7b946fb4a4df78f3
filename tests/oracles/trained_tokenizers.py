"""Small tokenizers of every kind, trained on the spot by the tokenizers and sentencepiece packages."""

import io
import json

import sentencepiece
from texts import SENTENCES, fuzzed
from tokenizers import Regex, Tokenizer, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

# The last sentences are left out, so that some characters are unknown.
CORPUS = SENTENCES[:7] * 3 + [fuzzed(seed, 8).encode("latin-1", "ignore").decode("latin-1") for seed in range(60)]
SPECIAL = ["<unk>", "<s>", "</s>"]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]


def trained(model, trainer, pre_tokenizer, **options):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    options = {"vocab_size": 900, "special_tokens": SPECIAL, "show_progress": False, **options}
    tokenizer.train_from_iterator(CORPUS, trainer(**options))
    return tokenizer


def with_byte_fallback(tokenizer):
    file = json.loads(tokenizer.to_str())
    vocabulary = file["model"]["vocab"]
    if isinstance(vocabulary, list):
        vocabulary += [[token, 0.0] for token in BYTE_TOKENS]
    else:
        vocabulary.update({token: len(vocabulary) + byte for byte, token in enumerate(BYTE_TOKENS)})
    file["model"]["byte_fallback"] = True
    return Tokenizer.from_str(json.dumps(file))


def byte_level(**options):
    """Its merges cross words, so that a wrong split changes the ids."""
    splitter = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    return trained(models.BPE(**options), trainers.BpeTrainer, splitter, initial_alphabet=pre.ByteLevel.alphabet())


def character_bpe(**options):
    return trained(models.BPE(unk_token="<unk>", **options), trainers.BpeTrainer, pre.Metaspace(split=False))


def affixed_bpe():
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    return trained(models.BPE(unk_token="<unk>"), trainers.BpeTrainer, pre.Whitespace(), **affixes)


def unigram():
    return trained(models.Unigram(), trainers.UnigramTrainer, pre.Metaspace(), unk_token="<unk>")


def word_piece():
    model = models.WordPiece(unk_token="<unk>", max_input_chars_per_word=12)
    return trained(model, trainers.WordPieceTrainer, pre.BertPreTokenizer())


def word_marker():
    """One token for each byte, and another for the byte at the end of a word: the ids show every split."""
    letters = sorted(pre.ByteLevel.alphabet())
    vocabulary = {token: index for index, token in enumerate(letters + [letter + "</w>" for letter in letters])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], end_of_word_suffix="</w>"))
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    return tokenizer


def sentencepiece_model(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        vocab_size=800,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def character_map():
    """SentencePiece's default rules, out of a NormalizerSpec whose last field they are."""
    spec = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_normalizer_spec()
    start = spec.index(b"\x12") + 1
    size = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(spec[start : start + 3]))
    return spec[start + 3 : start + 3 + size]


MODELS = {
    "byte-level": byte_level,
    "ignore merges": lambda: byte_level(ignore_merges=True),
    "characters": character_bpe,
    "fused unknown": lambda: character_bpe(fuse_unk=True),
    "byte fallback": lambda: with_byte_fallback(character_bpe(fuse_unk=True)),
    "affixes": affixed_bpe,
    "unigram": unigram,
    "unigram with bytes": lambda: with_byte_fallback(unigram()),
    "word piece": word_piece,
    "word level": lambda: trained(models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer, pre.Whitespace()),
}

NORMALIZERS = [
    *(norm.NFC(), norm.NFD(), norm.NFKC(), norm.NFKD(), norm.Lowercase(), norm.Nmt(), norm.ByteLevel()),
    *(norm.Strip(), norm.Strip(left=False), norm.Strip(right=False)),
    norm.Sequence([norm.NFD(), norm.StripAccents()]),
    norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
    norm.Replace(Regex(" {2,}"), " "),
    norm.BertNormalizer(),
    norm.BertNormalizer(lowercase=False),
    norm.BertNormalizer(clean_text=False, handle_chinese_chars=False, strip_accents=False),
    norm.Precompiled(character_map()),
]

# Each has something that PCRE2 would read differently.
EXPRESSIONS = [
    r"\s+$",
    r"^\S|\h+",
    r"\w+|\W\W",
    r"[\w-]+",
    r"\d{1,3}(?=(?:\d{3})*\b)",
    r"\B.",
    r"\p{N}{1,2}+",
    r"\p{L}{,2}",
    r"\p{Han}+|\p{Katakana}|\p{^Latin}",
    r"[\p{L}&&[^\p{Han}a-m]]+",
    r" ?[^(\s|[.,!?…。，、।۔،])]+",  # noqa: RUF001
    r"[^\S\r\n]+|[\u3040-\u30FF]",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++",
    r"(?m:a.)|\x21",
    r"l*",
]

SPLITTERS = [
    *(pre.BertPreTokenizer(), pre.Whitespace(), pre.WhitespaceSplit(), pre.CharDelimiterSplit("e")),
    *(pre.Digits(individual_digits=True), pre.Digits(individual_digits=False), pre.FixedLength(3)),
    *(pre.ByteLevel(add_prefix_space=True), pre.ByteLevel(add_prefix_space=False)),
    *(pre.Metaspace(prepend_scheme=s, split=split) for s in ("always", "first", "never") for split in (True, False)),
    *(pre.Punctuation(behavior) for behavior in BEHAVIORS),
    *(pre.Split(" ", behavior, invert=invert) for behavior in BEHAVIORS for invert in (False, True)),
    *(pre.Split(Regex(expression), "isolated") for expression in EXPRESSIONS),
]
