"""What the classes for texts, images and speech share."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar, Unpack

from nybble import _native
from nybble._options import ModelOptions, Settings, StrPath, settings_of
from nybble._source import Bytes, Source

Task = TypeVar("Task")

_MOST_KEPT = 8


class KeptTasks(Generic[Task]):
    """A task reads more of a model's files, so it is made when it is first needed, and kept with its options."""

    def __init__(self, make: Callable[[Settings], Task]) -> None:
        self._make = make
        self._tasks: dict[tuple[tuple[str, bytes], ...], Task] = {}

    def with_options(self, options: Mapping[str, object]) -> Task:
        settings = settings_of(options)
        task = self._tasks.get(tuple(settings))
        if task is None:
            if len(self._tasks) >= _MOST_KEPT:
                self._tasks.clear()
            task = self._tasks[tuple(settings)] = self._make(settings)
        return task


class LoadedModel:
    """Any number of threads may use it at once. It pickles as its source and options, so a copy loads it again."""

    def __init__(
        self, model: StrPath | Bytes, *, files: Mapping[str, Bytes] | None = None, **options: Unpack[ModelOptions]
    ) -> None:
        """Loads a model's file or its bytes, a Hugging Face folder, or "[hf:]owner/name[@revision][:file]".

        A local path wins over a hub name. `files` holds what would lie beside a model that is given as bytes.
        """
        self.__setstate__(Source.of(model, files, options, bare_hub_names=True))

    def __getstate__(self) -> Source:
        return self._source

    def __setstate__(self, source: Source) -> None:
        self._source = source
        self._model = source.load()

    @property
    def weight_bytes(self) -> int:
        """The size of every weight and constant, quantised or not."""
        return self._model.weight_bytes()


@dataclass(frozen=True)
class Label:
    """A class with its score. An entity also has its `text`, which is `whole[start:end]`."""

    label: str
    score: float
    index: int
    text: str | None = None
    start: int | None = None
    end: int | None = None


def labels_of(results: "_native._Labels") -> list[list[Label]]:
    return [[Label(*fields) if fields[-1] >= 0 else Label(*fields[:3]) for fields in labels] for _, labels in results]


def warn_of_truncation(truncated: list[int], count: int, limit: int) -> None:
    if truncated:
        message = "%d of %d texts were cut to the model's %d tokens, first the one at index %d."
        logging.getLogger("nybble").warning(message, len(truncated), count, limit, truncated[0])
