"""One turn of one engine at a whole task, as its user would write it. Each loads a model, and gives the work to time.

python -m bench.task_engines FUNCTION MODEL INPUT THREADS [BITS]
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

QUERY = "How does an exception leave a function?"
NEW_TOKENS = 64
# Texts are sorted by length, and small batches then have little padding and stay in the cache.
TEXTS_IN_BATCH = 4

Work = Callable[[], Any]


@dataclass(frozen=True)
class Turn:
    model: str
    input: Path
    threads: int
    bits: int | None = None

    def lines(self) -> list[str]:
        return self.input.read_text().splitlines()

    def photos(self) -> list[Path]:
        return sorted(self.input.iterdir())

    def load(self, class_name: str) -> Any:
        import nybble

        return getattr(nybble, class_name)(self.model, bits=self.bits, threads=self.threads)


def transcribe(turn: Turn) -> Work:
    model = turn.load("SpeechModel")
    return lambda: model.transcribe(turn.input).text


def transcribe_with_faster_whisper(turn: Turn) -> Work:
    import soundfile
    from faster_whisper import WhisperModel

    model = WhisperModel(turn.model, compute_type="int8", cpu_threads=turn.threads)
    greedy = {"beam_size": 1, "temperature": 0, "condition_on_previous_text": False}
    return lambda: "".join(
        segment.text for segment in model.transcribe(soundfile.read(turn.input, dtype="float32")[0], **greedy)[0]
    )


def generate(turn: Turn) -> Work:
    model = turn.load("LanguageModel")
    return lambda: [model.generate(line, max_tokens=NEW_TOKENS).token_ids for line in turn.lines()]


def generate_together(turn: Turn) -> Work:
    model = turn.load("LanguageModel")
    return lambda: [answer.token_ids for answer in model.generate(turn.lines(), max_tokens=NEW_TOKENS)]


def generate_with_ctranslate2(turn: Turn, together: int = 1) -> Work:
    import ctranslate2
    from tokenizers import Tokenizer

    model = ctranslate2.Translator(turn.model, compute_type="int8", intra_threads=turn.threads)
    tokenizer = Tokenizer.from_file(f"{turn.model}/tokenizer.json")

    def work() -> Any:
        prompts = [tokenizer.encode(line).tokens for line in turn.lines()]
        answers = model.translate_batch(prompts, max_batch_size=together, beam_size=1, max_decoding_length=NEW_TOKENS)
        return [[tokenizer.token_to_id(token) for token in answer.hypotheses[0]] for answer in answers]

    return work


def generate_together_with_ctranslate2(turn: Turn) -> Work:
    return generate_with_ctranslate2(turn, together=16)


def embed(turn: Turn) -> Work:
    model = turn.load("LanguageModel")
    return lambda: model.embed(turn.lines())


def rerank(turn: Turn) -> Work:
    model = turn.load("LanguageModel")
    return lambda: model.rerank(QUERY, turn.lines())


def by_length(lines: list[str], run: Callable[[list[str]], Any]) -> Any:
    order = np.argsort([len(line) for line in lines])
    return np.array(list(run([lines[index] for index in order])))[np.argsort(order)]


def onnx_session(turn: Turn) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = turn.threads
    return onnxruntime.InferenceSession(f"{turn.model}/model.onnx", options)


def read_with_onnx_runtime(turn: Turn, query: str | None) -> Work:
    from tokenizers import Tokenizer

    session, tokenizer = onnx_session(turn), Tokenizer.from_file(f"{turn.model}/tokenizer.json")
    tokenizer.enable_truncation(256 if query is None else 512)
    tokenizer.enable_padding()
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}

    def run(lines: list[str]) -> Iterator[Any]:
        for first in range(0, len(lines), TEXTS_IN_BATCH):
            texts = tokenizer.encode_batch(
                [(query, line) if query else line for line in lines[first : first + TEXTS_IN_BATCH]]
            )
            inputs = {name: np.array([getattr(text, field) for text in texts]) for name, field in fields.items()}
            output = session.run(None, inputs)[0]
            sums = (
                output[:, 0] if query else np.einsum("blw,bl->bw", output, inputs["attention_mask"].astype(np.float32))
            )
            yield from sums if query else sums / np.linalg.norm(sums, axis=1, keepdims=True)

    return lambda: by_length(turn.lines(), run)


def embed_with_onnx_runtime(turn: Turn) -> Work:
    return read_with_onnx_runtime(turn, None)


def rerank_with_onnx_runtime(turn: Turn) -> Work:
    return read_with_onnx_runtime(turn, QUERY)


def embed_with_fastembed(turn: Turn) -> Work:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model("raced", PoolingType.MEAN, True, ModelSource(hf="raced"), 384, "model.onnx")
    model = TextEmbedding("raced", threads=turn.threads, specific_model_path=turn.model)
    model.model.tokenizer.enable_truncation(256)
    model.model.tokenizer.enable_padding()
    return lambda: by_length(turn.lines(), lambda lines: model.embed(lines, TEXTS_IN_BATCH))


def rerank_with_fastembed(turn: Turn) -> Work:
    from fastembed.common.model_description import ModelSource
    from fastembed.rerank.cross_encoder import TextCrossEncoder

    TextCrossEncoder.add_custom_model("raced", ModelSource(hf="raced"), "model.onnx")
    model = TextCrossEncoder("raced", threads=turn.threads, specific_model_path=turn.model)
    return lambda: by_length(turn.lines(), lambda lines: model.rerank(QUERY, lines, TEXTS_IN_BATCH))


def classify(turn: Turn) -> Work:
    model = turn.load("VisionModel")
    return lambda: [
        [label.score for label in sorted(labels, key=lambda label: label.index)]
        for labels in model.classify(turn.photos(), top=0)
    ]


def classify_with_onnx_runtime(turn: Turn) -> Work:
    from PIL import Image

    session = onnx_session(turn)

    def pixels_of(path: Path) -> Any:
        resized = Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)
        return np.asarray(resized, np.float32).transpose(2, 0, 1) / 127.5 - 1

    def work() -> Any:
        logits = np.concatenate(
            [session.run(None, {"pixel_values": pixels_of(path)[None]})[0] for path in turn.photos()]
        )
        return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)

    return work


def main() -> None:
    name, model, path, *numbers = sys.argv[1:]
    work = globals()[name](Turn(model, Path(path), *map(int, numbers)))
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "result": result.tolist() if isinstance(result, np.ndarray) else result}))


if __name__ == "__main__":
    main()
