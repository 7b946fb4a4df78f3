"""Times what a schema or a pattern adds to each token, with a real vocabulary and next to no model.

Usage: python -m bench.masks VOCABULARY.gguf, such as llama.cpp's models/ggml-vocab-qwen2.gguf
"""

import sys
import tempfile
import time
from pathlib import Path

import gguf

import nybble
from bench import report
from bench.language_models import LlamaShape

RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "age": {"type": "integer"},
        "city": {"type": "string", "maxLength": 20},
    },
    "required": ["name", "age", "city"],
}
CASES: dict[str, nybble.GenerateOptions] = {
    "records": {"json_schema": {"type": "array", "minItems": 100, "items": RECORD}},
    "a string with no bounds": {"json_schema": {"type": "string"}},
    "a string with a bound on its length": {"json_schema": {"type": "string", "minLength": 3000}},
    "`([a-z]+ ){400}`": {"regex": "([a-z]+ ){400}"},
    "`[a-zA-Z ,.]{2000}`": {"regex": "[a-zA-Z ,.]{2000}"},
}


def write_model(vocabulary: Path, path: Path) -> int:
    fields = {key: field for key, field in gguf.GGUFReader(vocabulary).fields.items() if key.startswith("tokenizer.")}

    def add_tokens(writer: gguf.GGUFWriter) -> None:
        for key, field in fields.items():
            writer.add_key_value(key, field.contents(), *field.types)

    size = len(fields["tokenizer.ggml.tokens"].contents())
    LlamaShape("tiny", size, width=32, inner=32, layers=1, heads=1, key_heads=1).write_halves(path, add_tokens)
    return size


def microseconds(model: nybble.LanguageModel, options: nybble.GenerateOptions) -> float:
    def once() -> float:
        start = time.perf_counter()
        usual: nybble.GenerateOptions = {"max_tokens": 200, "temperature": 1, "top_k": 40}
        tokens = sum(len(model.generate("a", **usual | options | {"seed": seed}).token_ids) for seed in range(4))
        return (time.perf_counter() - start) / tokens * 1e6

    return min(once() for _ in range(5))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        size = write_model(Path(sys.argv[1]), Path(folder, "model.gguf"))
        model = nybble.LanguageModel(Path(folder, "model.gguf"), draft="off", cache="off")
        plain = microseconds(model, {"ignore_eos": True})
        lines = [
            {"constraint": name, "µs more for a token": f"{microseconds(model, case) - plain:.0f}"}
            for name, case in CASES.items()
        ]
    report.publish([f"{size} tokens.", report.table(lines)], report.BUILD / "bench-masks.md")


if __name__ == "__main__":
    main()
