"""Transcribing espeak-ng's speech with trained models."""

import json
import re
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np
import openai
import pytest
from command import NYBBLE, output_of, refusal
from command import nybble as command
from models import hub_folder
from servers import serving
from speech import RATE, SENTENCES, WAV2VEC, WHISPER, encoded, silence, spoken, word_errors, words_of

import nybble

EIGHT_BITS = ("--bits", 8)
GERMAN = "Das ist ein großes Problem für unsere Familie."


@pytest.fixture(scope="module")
def whisper():
    return nybble.SpeechModel(hub_folder(WHISPER), bits=8)


@pytest.fixture
def talk(tmp_path):
    (tmp_path / "talk.wav").write_bytes(encoded(spoken(SENTENCES[0])))
    return tmp_path / "talk.wav"


def with_pauses(seconds):
    """The sentences, each of which starts `seconds` after the one before."""
    return np.concatenate([np.pad(spoken(text), (0, seconds * RATE))[: seconds * RATE] for text in SENTENCES])


@pytest.mark.parametrize(
    "form",
    [
        {"subtype": "PCM_U8", "rate": 11_025},
        {"subtype": "PCM_24", "rate": 48_000, "channels": 6},
        {"format": "FLAC", "rate": 96_000, "channels": 2},
        {"format": "MP3", "rate": 44_100, "channels": 2},
        {"format": "OGG", "subtype": "OPUS", "rate": 48_000},
    ],
    ids=str,
)
def test_any_format_rate_and_channel_count(whisper, form):
    transcript = whisper.transcribe(encoded(spoken(SENTENCES[0]), **form))
    assert (words_of(transcript.text), transcript.language) == (words_of(SENTENCES[0]), "en")
    assert transcript.duration == pytest.approx(len(spoken(SENTENCES[0])) / RATE, abs=0.1)


def test_a_recording_of_several_windows_keeps_its_words_and_times(whisper):
    heard = []
    transcript = whisper.transcribe(np.concatenate([silence(65), with_pauses(14)]), on_segment=heard.append)
    assert heard == transcript.segments
    assert "".join(segment.text for segment in heard) == transcript.text
    assert word_errors(transcript.text, " ".join(SENTENCES)) <= 4
    assert all(before.start < before.end <= after.start for before, after in pairwise(heard))
    for index, word in enumerate(["morning", "window", "hospital", "week", "water"]):
        (segment,) = (segment for segment in heard if word in segment.text)
        assert segment.start - 1 < 65 + 14 * index + 2 < segment.end + 1


@pytest.mark.parametrize(
    "samples",
    [
        silence(0.01),
        silence(40),
        np.random.default_rng(0).normal(0, 0.05, 8 * RATE),
        np.random.default_rng(0).normal(0, 0.01, 12 * RATE) * np.minimum(np.arange(12 * RATE) / (3 * RATE), 1),
        0.3 * np.sin(np.arange(5 * RATE) / 5),
    ],
    ids=["a moment", "silence", "hiss", "rising hiss", "a tone"],
)
def test_no_speech_gives_no_text(whisper, samples):
    transcript = whisper.transcribe(samples)
    assert (transcript.text, transcript.segments, transcript.language) == ("", [], None)


def test_a_language_is_told_or_given_and_translated(whisper):
    samples = spoken(GERMAN, "de")
    told = whisper.transcribe(samples)
    assert (told.language, words_of(told.text)[-2:]) == ("de", ["unsere", "familie"])
    assert whisper.transcribe(samples, language="German") == told
    assert "family" in whisper.transcribe(samples, translate=True).text
    with pytest.raises(nybble.Error, match="'xx'"):
        whisper.transcribe(samples, language="xx")


def test_the_command_writes_text_subtitles_and_json_from_a_file_or_a_pipe(whisper, talk):
    want, asked = whisper.transcribe(talk), ("transcribe", hub_folder(WHISPER), *EIGHT_BITS)
    assert re.fullmatch(r"1\n00:00:00,000 --> 00:00:0\d,\d{3}\nGood morning .*\n\n", want.srt, re.DOTALL)
    assert want.vtt.startswith("WEBVTT\n\n00:00:00.000 --> ")
    assert output_of(*asked, "-i", talk, "--format", "srt") == want.srt
    piped = subprocess.run(
        [NYBBLE, *map(str, asked), "-i", "-", "--json"], input=talk.read_bytes(), capture_output=True, check=True
    )
    result = json.loads(piped.stdout)
    assert (result["text"], result["language"]) == (want.text, "en")
    assert result["segments"] == [vars(segment) for segment in want.segments]


@pytest.mark.parametrize("format", ["WAV", "AIFF", "FLAC", "MP3", "OGG"])
def test_a_cut_file_is_refused_before_the_model_loads(tmp_path, format):
    whole = encoded(spoken(SENTENCES[0]), format)
    for length in (0, 11, len(whole) // 2):
        (tmp_path / "cut").write_bytes(whole[:length])
        result = command("transcribe", tmp_path / "no-model", "-i", tmp_path / "cut")
        assert (result.returncode, result.stdout) == (1, "")
        assert re.search(f"nybble: {tmp_path / 'cut'}: .*(empty|truncated|cut short|not audio)", result.stderr)


def test_other_files_and_models_are_named(whisper, talk):
    for content, cause in [(b"\0\0\0\x20ftypM4A " + bytes(99), "M4A"), (b"Some text. " * 99, "not audio")]:
        with pytest.raises(nybble.Error, match=cause):
            whisper.transcribe(content)
    with pytest.raises(nybble.Error, match="NaN"):
        whisper.transcribe(np.full(RATE, np.nan))
    assert "no speech model" in refusal(output_of, "transcribe", hub_folder("google/flan-t5-small"), "-i", talk)
    assert "transcribe" in refusal(output_of, "generate", hub_folder(WHISPER), "-p", "Hello")


def test_a_saved_model_hears_the_same(whisper, talk, tmp_path):
    output_of("quantize", hub_folder(WHISPER), *EIGHT_BITS, "-o", tmp_path / "m.nyb")
    assert nybble.SpeechModel(tmp_path / "m.nyb").transcribe(talk) == whisper.transcribe(talk)


def test_the_server_answers_openais_client(whisper, talk):
    want = whisper.transcribe(talk)
    with (
        serving(hub_folder(WHISPER), *EIGHT_BITS) as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client,
    ):
        create = client.audio.transcriptions.create
        assert create(model="whisper-1", file=talk).text == want.text
        assert create(model="whisper-1", file=talk, response_format="vtt", language="en") == want.vtt
        verbose = create(
            model="whisper-1", file=talk, response_format="verbose_json", timestamp_granularities=["segment"]
        )
        assert [(segment.start, segment.end) for segment in verbose.segments] == [
            (s.start, s.end) for s in want.segments
        ]
        *deltas, done = create(model="whisper-1", file=talk, stream=True)
        assert "".join(event.delta for event in deltas) == done.text == want.text
        german = ("de.flac", encoded(spoken(GERMAN, "de"), "FLAC"))
        assert "family" in client.audio.translations.create(model="whisper-1", file=german).text
        for given, cause in [
            ({"file": ("cut.wav", talk.read_bytes()[:999])}, "cut.wav"),
            ({"file": talk, "language": "xx"}, "xx"),
        ]:
            with pytest.raises(openai.BadRequestError, match=cause):
                create(model="whisper-1", **given)
        for body in (b"", b"--x\r\n", b"--x\r\nContent-Disposition: form-data; name=file\r\n\r\nRIFF"):
            response = server.ask("/v1/audio/transcriptions", body, {"Content-Type": "multipart/form-data; boundary=x"})
            assert response.status == 400


@pytest.mark.slow
def test_hours_take_no_more_memory_than_minutes(tmp_path):
    def peak_kib(minutes):
        talk = np.concatenate([with_pauses(12), silence(240)])
        (tmp_path / "long.wav").write_bytes(encoded(np.tile(talk, minutes // 5), rate=22_050))
        with subprocess.Popen(
            [NYBBLE, "transcribe", hub_folder(WHISPER), "--bits", "8", "-i", tmp_path / "long.wav"],
            stdout=subprocess.PIPE,
        ) as process:
            text, peak = b"", 0
            for line in process.stdout:
                text += line
                peak = max(
                    [peak, *map(int, re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()))]
                )
        assert text.count(b"hospital") == minutes // 5
        return peak

    peak_kib(5)  # It fills the cache.
    assert peak_kib(120) < peak_kib(10) + 16 * 1024


@pytest.mark.torch
@pytest.mark.parametrize("task", [{}, {"task": "translate"}], ids=str)
@pytest.mark.parametrize("repository", [WHISPER, "openai/whisper-small"])
def test_whispers_segments_are_those_of_transformers(repository, task):
    import transformers

    folder = hub_folder(repository)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    oracle, model = transformers.WhisperForConditionalGeneration.from_pretrained(folder), nybble.SpeechModel(folder)
    for samples in (spoken(GERMAN, "de"), spoken(" ".join(SENTENCES * 2))):
        whole = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
        inputs = processor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **whole)
        tokens = oracle.generate(**inputs, return_timestamps=True, **task)[0]
        got = model.transcribe(samples, translate=bool(task))
        assert got.text == processor.decode(tokens, skip_special_tokens=True).strip()


@pytest.mark.torch
def test_wav2vec2_writes_what_transformers_does(tmp_path):
    import torch
    import transformers

    folder, samples = hub_folder(WAV2VEC), spoken(" ".join(SENTENCES[:3]))
    processor = transformers.AutoProcessor.from_pretrained(folder)
    with torch.no_grad():
        logits = transformers.AutoModelForCTC.from_pretrained(folder)(
            **processor(samples, sampling_rate=RATE, return_tensors="pt")
        ).logits
    assert nybble.SpeechModel(folder).transcribe(samples).text == processor.decode(logits[0].argmax(1))


@pytest.mark.slow
def test_wav2vec2_joins_its_windows_also_once_saved(tmp_path):
    output_of("quantize", hub_folder(WAV2VEC), *EIGHT_BITS, "-o", tmp_path / "m.nyb")
    model, text = nybble.SpeechModel(tmp_path / "m.nyb"), " ".join(SENTENCES)
    errors_alone = word_errors(model.transcribe(spoken(text)).text, text)
    assert (
        word_errors(model.transcribe(spoken(" ".join([text] * 3))).text, " ".join([text] * 3)) <= 3 * errors_alone + 6
    )
    assert model.transcribe(silence(31)).text == ""
