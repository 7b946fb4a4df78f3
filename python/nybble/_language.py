import functools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, SupportsIndex, TypeAlias, Unpack, overload

from nybble import _checks, _native
from nybble._arrays import Array
from nybble._generation import Generation, generation_of
from nybble._images import ImageLike, pictures_of
from nybble._options import ChatOptions, ClassifyOptions, GenerateOptions, ModelOptions, StrPath, settings_of
from nybble._pool import Pool
from nybble._source import Bytes, Source
from nybble._tasks import KeptTasks, Label, LoadedModel, labels_of, warn_of_truncation
from nybble._tokenizer import Message, Tokenizer, Tools, message_fields, template_options, token_list

Prompt: TypeAlias = str | Iterable[SupportsIndex]
Prompts: TypeAlias = list[str] | tuple[str, ...] | Sequence[Sequence[int]]
Chats: TypeAlias = list[str] | Sequence[Sequence[Message]]
Pooling: TypeAlias = Literal["cls", "max", "mean", "mean-sqrt-len", "weighted-mean", "last-token"]


Pieces: TypeAlias = Generator[Generation, None, None]


def _pieces(stream: _native.Stream) -> Pieces:
    try:
        while (piece := stream.next()) is not None:
            yield generation_of(piece)
    finally:
        stream.close()


def _finished(streams: list[_native.Stream]) -> list[Generation]:
    return [generation_of(fields) for fields in _native.Stream.finish_all(streams)]


def _results(
    start: Callable[[Any], _native.Stream], given: Any, *, stream: bool
) -> Generation | Pieces | list[Generation]:
    if not _is_batch(given):
        return _pieces(start(given)) if stream else _finished([start(given)])[0]
    if stream:
        raise TypeError("a batch cannot be streamed. Make a stream for each, and read them in turn or on threads.")
    streams = []
    for index, item in enumerate(given):
        try:
            streams.append(start(item))
        except (TypeError, _native.Error) as error:
            raise type(error)(f"item {index} of the batch: {error}") from None
    return _finished(streams)


def _is_batch(given: object) -> bool:
    """A list of texts, lists or arrays, and not of ids or messages."""
    if not isinstance(given, list | tuple) or not given:
        return False
    return isinstance(given[0], str | list | tuple) or getattr(given[0], "ndim", 0) > 0


def _texts(texts: str | Iterable[str]) -> list[str]:
    listed = [texts] if isinstance(texts, str) else _checks.items(texts, "texts", "a str, or a list of them")
    return [_checks.text(text, f"texts[{index}]") for index, text in enumerate(listed)]


def embed_texts(
    embedders: KeptTasks[_native.Embedder], options: Mapping[str, object], texts: str | Iterable[str]
) -> Array:
    listed = _texts(texts)
    embedder = embedders.with_options(options)
    vectors, truncated = embedder.embed(listed)
    warn_of_truncation(truncated, len(vectors), embedder.max_tokens())
    return vectors.reshape(-1) if isinstance(texts, str) else vectors


class TokenSequence:
    """Tokens with their KV cache, from LanguageModel.sequence. One thread uses it at a time."""

    def __init__(self, sequence: _native.Sequence, decoders: Pool[_native.Decoder]) -> None:
        self._sequence = sequence
        self._decoders = decoders
        self._lock = threading.Lock()

    @contextmanager
    def _alone(self) -> Iterator[_native.Sequence]:
        if not self._lock.acquire(blocking=False):
            raise RuntimeError("another thread is using this sequence. Give each thread its own fork().")
        try:
            yield self._sequence
        finally:
            self._lock.release()

    @property
    def token_ids(self) -> list[int]:
        """The tokens so far."""
        with self._alone() as sequence:
            return sequence.tokens()

    def advance(self, token_ids: Iterable[SupportsIndex], logit_rows: int = 1) -> Array:
        """Appends the tokens, and gives float32 logits [logit_rows, vocabulary] for the last of them."""
        decoder = self._decoders.take()
        try:
            with self._alone() as sequence:
                return decoder.advance(sequence, token_list(token_ids), _checks.integer(logit_rows, "logit_rows"))
        finally:
            self._decoders.give_back(decoder)

    def fork(self) -> "TokenSequence":
        """A copy that goes its own way. The two share the cache of their common tokens."""
        with self._alone() as sequence:
            return TokenSequence(sequence.fork(), self._decoders)

    def truncate(self, length: int) -> None:
        """Forgets all but the first `length` tokens."""
        with self._alone() as sequence:
            sequence.truncate(_checks.integer(length, "length"))


class LanguageModel(LoadedModel):
    """A model that generates, embeds, classifies or reranks text.

    Any number of threads may use it at once, and their texts are then batched. It pickles as its source and
    options, so a copy loads the model again.
    """

    def __init__(
        self, model: StrPath | Bytes, *, files: Mapping[str, Bytes] | None = None, **options: Unpack[ModelOptions]
    ) -> None:
        """Loads a GGUF or .nyb file or its bytes, a Hugging Face folder, or "[hf:]owner/name[@revision][:file]".

        A local path wins over a hub name. `files` holds what would lie beside a model that is given as bytes.
        """
        super().__init__(model, files=files, **options)
        if options.get("draft") not in (None, "auto", "off"):
            self._engine()  # It loads the draft model, whose faults should show now.

    def __setstate__(self, source: Source) -> None:
        super().__setstate__(source)
        self._decoders = Pool(functools.partial(_native.Decoder.of, self._model))
        # These read the tokenizer, so they are made when they are first needed.
        self._engines: dict[None, _native.Engine] = {}
        self._tokenizer: Tokenizer | None = None
        self._reranker: _native.Reranker | None = None
        self._embedders = KeptTasks(functools.partial(_native.Embedder.of, self._model))
        self._classifiers = KeptTasks(functools.partial(_native.TextClassifier.of, self._model))

    def _engine(self) -> _native.Engine:
        # Threads that come first together must end up with the same one, or they would not be batched.
        return self._engines.get(None) or self._engines.setdefault(None, _native.Engine.of(self._model))

    @overload
    def generate(
        self, prompt: Prompt = "", *, stream: Literal[False] = False, **options: Unpack[GenerateOptions]
    ) -> Generation: ...
    @overload
    def generate(self, prompt: Prompt = "", *, stream: Literal[True], **options: Unpack[GenerateOptions]) -> Pieces: ...
    @overload
    def generate(self, prompt: Prompts, **options: Unpack[GenerateOptions]) -> list[Generation]: ...
    def generate(
        self, prompt: Prompt | Prompts = "", *, stream: bool = False, **options: Unpack[GenerateOptions]
    ) -> Generation | Pieces | list[Generation]:
        """Continues a text or a list of token ids, with no chat template. A list of those is a batch, and gives a list.

        With `stream`, it gives an iterator over the pieces. Closing or dropping that stops the generation.
        """
        settings = settings_of(options)

        def start(one: Prompt) -> _native.Stream:
            if isinstance(one, str):
                return self._engine().continue_text(_checks.text(one, "prompt"), settings)
            return self._engine().continue_tokens(token_list(one, "prompt"), settings)

        return _results(start, prompt, stream=stream)

    @overload
    def chat(
        self,
        messages: str | Iterable[Message],
        *,
        stream: Literal[False] = False,
        images: ImageLike | Sequence[ImageLike] = (),
        tools: Tools | None = None,
        template_vars: Mapping[str, Any] | None = None,
        **options: Unpack[ChatOptions],
    ) -> Generation: ...
    @overload
    def chat(
        self,
        messages: str | Iterable[Message],
        *,
        stream: Literal[True],
        images: ImageLike | Sequence[ImageLike] = (),
        tools: Tools | None = None,
        template_vars: Mapping[str, Any] | None = None,
        **options: Unpack[ChatOptions],
    ) -> Pieces: ...
    @overload
    def chat(
        self,
        messages: Chats,
        *,
        images: ImageLike | Sequence[ImageLike] = (),
        tools: Tools | None = None,
        template_vars: Mapping[str, Any] | None = None,
        **options: Unpack[ChatOptions],
    ) -> list[Generation]: ...
    def chat(
        self,
        messages: str | Iterable[Message] | Chats,
        *,
        stream: bool = False,
        images: ImageLike | Sequence[ImageLike] = (),
        tools: Tools | None = None,
        template_vars: Mapping[str, Any] | None = None,
        **options: Unpack[ChatOptions],
    ) -> Generation | Pieces | list[Generation]:
        """Gives the assistant's answer to a list of {"role": ..., "content": ...}, or to one user's text.

        A content may also be a list of parts, or None. `images` go with the last message. Batches and `stream` are as
        for `generate`. The part of the chat that an earlier call read is not read again.
        """
        settings = settings_of({**options, **template_options(tools, template_vars)})

        def start(one: str | Iterable[Message]) -> _native.Stream:
            fields = message_fields([{"role": "user", "content": one}] if isinstance(one, str) else one)
            if fields:
                fields[-1][3].extend(pictures_of(images)[0])
            return self._engine().answer(fields, settings)

        return _results(start, messages, stream=stream)

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        pooling: Pooling | None = None,
        normalize: bool | None = None,
        prompt_name: str | None = None,
    ) -> Array:
        """Gives float32 [texts, dimensions], or one vector for one string, with the model's own pooling by default.

        A text past the model's limit is cut, with a warning to the "nybble" logger.
        """
        options = {"pooling": pooling, "normalize": normalize, "prompt_name": prompt_name}
        return embed_texts(self._embedders, options, texts)

    @overload
    def classify(
        self, texts: str, *, labels: Sequence[str] | None = None, **options: Unpack[ClassifyOptions]
    ) -> list[Label]: ...
    @overload
    def classify(
        self,
        texts: list[str] | tuple[str, ...],
        *,
        labels: Sequence[str] | None = None,
        **options: Unpack[ClassifyOptions],
    ) -> list[list[Label]]: ...
    def classify(
        self, texts: str | Iterable[str], *, labels: Sequence[str] | None = None, **options: Unpack[ClassifyOptions]
    ) -> list[Label] | list[list[Label]]:
        """Gives a text's labels, best first, or its entities in order. A list of texts gives a list of those.

        A model that tells entailment chooses among `labels`, and for others those name the classes.
        """
        classifier = self._classifiers.with_options({"label": labels, **options})
        results = classifier.classify(_texts(texts))
        truncated = [index for index, (is_cut, _) in enumerate(results) if is_cut]
        warn_of_truncation(truncated, len(results), classifier.max_tokens())
        return labels_of(results)[0] if isinstance(texts, str) else labels_of(results)

    def rerank(self, query: str, documents: Iterable[str]) -> Array:
        """Gives a cross-encoder's float32 logit for each document. Higher is more relevant.

        A pair past the model's limit is cut, with a warning to the "nybble" logger.
        """
        listed = _checks.items(documents, "documents", "a list of str")
        listed = [_checks.text(text, f"documents[{index}]") for index, text in enumerate(listed)]
        self._reranker = self._reranker or _native.Reranker.of(self._model)
        scores, truncated = self._reranker.rerank(_checks.text(query, "query"), listed)
        warn_of_truncation(truncated, len(scores), self._reranker.max_tokens())
        return scores

    def logits(self, token_ids: Iterable[SupportsIndex]) -> Array:
        """Gives float32 [tokens, vocabulary]: the scores of the token that follows each. It needs no tokenizer."""
        ids = token_list(token_ids)
        return self.sequence().advance(ids, len(ids))

    def sequence(self) -> TokenSequence:
        """An empty sequence, to be read token by token."""
        return TokenSequence(_native.Sequence(self._model), self._decoders)

    @property
    def tokenizer(self) -> Tokenizer:
        """The model's vocabulary and chat template."""
        if self._tokenizer is None:
            self._tokenizer = Tokenizer._of(self._source, self._model)
        return self._tokenizer

    @property
    def context(self) -> int:
        """The most tokens that a prompt and its continuation may have together."""
        return self._engine().context()
