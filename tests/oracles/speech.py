"""Speech from espeak-ng, and how far a transcript is from its text."""

import functools
import io
import re
import subprocess

import numpy as np
import soundfile
import soxr

RATE = 16_000
WHISPER = "openai/whisper-tiny"
WAV2VEC = "facebook/wav2vec2-base-960h"
SENTENCES = [
    "Good morning everyone, and welcome to the meeting.",
    "Please remember to close the window before you leave the house.",
    "My brother works in a hospital in the north of the country.",
    "There are seven days in a week, and twelve months in a year.",
    "It is important to drink a lot of water in the summer.",
]


@functools.cache
def spoken(text, voice="en-us"):
    """float32 samples at RATE."""
    wav = subprocess.run(
        ["espeak-ng", "-v", voice, "-s", "140", "--stdout", text], capture_output=True, check=True
    ).stdout
    samples, rate = soundfile.read(io.BytesIO(wav), dtype="float32")
    return soxr.resample(samples, rate, RATE)


def silence(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def encoded(samples, format="WAV", subtype=None, rate=RATE, channels=1):
    file = io.BytesIO()
    frames = np.repeat(soxr.resample(samples, RATE, rate)[:, None], channels, 1)
    soundfile.write(file, frames, rate, subtype, format=format)
    return file.getvalue()


def words_of(text):
    return re.findall(r"[\w']+", text.lower())


def word_errors(text, truth):
    """The edit distance, in words."""
    costs = list(range(len(words_of(truth)) + 1))
    for row, word in enumerate(words_of(text), 1):
        previous, costs = costs, [row]
        for column, true_word in enumerate(words_of(truth)):
            costs.append(min(previous[column] + (word != true_word), previous[column + 1] + 1, costs[-1] + 1))
    return costs[-1]
