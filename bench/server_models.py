"""GGUF files that both servers open: a Llama with random weights and a tokenizer, and MiniLM."""

import json
from collections.abc import Callable
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

from bench.engines import output_of
from bench.language_models import LLAMA_1B
from bench.llama_programs import add_vocabulary, finish_gguf
from bench.models import kept


def quantized(quantizer: Path, path: Path, kind: str, write: Callable[[Path], None]) -> Path:
    def quantize(target: Path) -> None:
        source = path.with_suffix(".floats")
        write(source)
        output_of(quantizer, source, target, kind)
        source.unlink()

    return kept(path, quantize)


def llama(quantizer: Path, folder: Path) -> Path:
    def add_tokens(writer: gguf.GGUFWriter) -> None:
        files = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["config.json", "tokenizer*"])
        add_vocabulary(writer, Path(files), LLAMA_1B.vocabulary)

    path = folder / f"{LLAMA_1B.name}-chat-Q4_K_M.gguf"
    return quantized(quantizer, path, "Q4_K_M", lambda source: LLAMA_1B.write_halves(source, add_tokens))


def write_minilm(path: Path) -> None:
    wanted = ["config.json", "vocab.txt", "model.safetensors"]
    folder = Path(snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=wanted))
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])

    words = (folder / "vocab.txt").read_text().removesuffix("\n").split("\n")
    is_special = [word.startswith("[") and word.endswith("]") and word.isupper() for word in words]
    # GGUF marks the start of a word, where WordPiece marks its other parts.
    marked = [word.removeprefix("##") if word.startswith("##") else f"▁{word}" for word in words]
    writer.add_tokenizer_model("bert")
    writer.add_token_list(
        [word if special else own for word, own, special in zip(words, marked, is_special, strict=True)]
    )
    writer.add_token_types([gguf.TokenType.CONTROL if special else gguf.TokenType.NORMAL for special in is_special])
    writer.add_bos_token_id(words.index("[CLS]"))
    writer.add_sep_token_id(words.index("[SEP]"))
    writer.add_unk_token_id(words.index("[UNK]"))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        if not name.startswith(("pooler.", "embeddings.position_ids")):
            writer.add_tensor(str(names.get_name(name, [".weight", ".bias"])), tensor)
    finish_gguf(writer)


def minilm(quantizer: Path, folder: Path) -> Path:
    return quantized(quantizer, folder / "MiniLM-L6-Q8_0.gguf", "Q8_0", write_minilm)
