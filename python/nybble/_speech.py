import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from nybble import _checks, _native
from nybble._arrays import Array
from nybble._options import StrPath, TranscribeOptions, settings_of
from nybble._source import Bytes, Source
from nybble._tasks import LoadedModel


@dataclass(frozen=True)
class Segment:
    """Times are in seconds. The text is as it goes into the whole, which is with the space before it."""

    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Transcript:
    """`language` is None if there was no speech, or the model does not say. `srt` and `vtt` are subtitles."""

    text: str
    language: str | None
    duration: float
    segments: list[Segment]
    srt: str = field(repr=False)
    vtt: str = field(repr=False)


def _frames(audio: Any) -> Array:
    """float32 [samples, channels]."""
    array = np.asarray(audio)
    if array.dtype.kind not in "fi" or array.dtype == np.int64 or array.ndim not in (1, 2):
        raise _checks.wrong_type(audio, "audio", "a path, a file's bytes, or an array of floats, int16 or int32")
    if array.ndim == 2 and array.shape[0] < array.shape[1] and array.shape[0] <= 8:
        array = array.T  # As torchaudio and librosa have it.
    if array.dtype.kind == "i":
        array = array.astype(np.float32) / np.float32(-np.iinfo(array.dtype).min)
    return np.require(array[:, None] if array.ndim == 1 else array, np.float32, ["C", "A"])


class SpeechModel(LoadedModel):
    """Whisper, wav2vec2 or HuBERT. Any number of threads may use it at once. It pickles as its source and options."""

    def __setstate__(self, source: Source) -> None:
        super().__setstate__(source)
        self._recognizer = _native.Recognizer.of(self._model)

    def transcribe(
        self,
        audio: StrPath | Bytes | Array,
        *,
        sample_rate: int = 16_000,
        on_segment: Callable[[Segment], object] | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript:
        """Of a file, its bytes, or samples at `sample_rate`, of any length. `on_segment` gets each as it is heard."""
        settings = settings_of(options)
        report = None if on_segment is None else lambda *fields: on_segment(Segment(*fields))
        if isinstance(audio, str | os.PathLike):
            fields = self._recognizer.of_path(_checks.path(audio, "audio"), settings, report)
        elif isinstance(audio, bytes | bytearray | memoryview):
            fields = self._recognizer.of_bytes(bytes(audio), settings, report)
        else:
            fields = self._recognizer.of_samples(
                _frames(audio), _checks.integer(sample_rate, "sample_rate"), settings, report
            )
        text, language, duration, segments, srt, vtt = fields
        return Transcript(text, language or None, duration, [Segment(*segment) for segment in segments], srt, vtt)
