"""Every kind of source gives the same samples, and every fault one line that names it."""

import os
import struct

import numpy as np
import pytest
import soundfile

from rnnfast.speech._audio import AudioError, Clip, Samples, open_audio, sample_rate_of, seconds_of
from rnnfast.speech._features import Features

RATE = 16000
PCM = np.random.default_rng(0).integers(-8000, 8000, 5 * RATE).astype(np.int16)
SIGNAL = PCM / np.float32(32768)


def samples_of(source):
    with open_audio(source) as audio:
        return np.concatenate(list(audio.blocks))


def written(path, values=PCM, **options):
    soundfile.write(path, values, RATE, **options)
    return path


def refused(source, cause):
    with pytest.raises(AudioError, match=cause) as caught:
        Features().of(source)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "subtype"),
    [("a.wav", "PCM_16"), ("a.wav", "PCM_24"), ("a.flac", "PCM_24"), ("语 音.nist", "PCM_16")],
)
def test_integer_formats(tmp_path, name, subtype):
    path = written(tmp_path / name, subtype=subtype)
    np.testing.assert_array_equal(samples_of(Clip(path)), SIGNAL)
    assert (sample_rate_of(path), seconds_of(str(path))) == (RATE, 5)


@pytest.mark.parametrize("subtype", ["FLOAT", "DOUBLE"])
def test_float_formats(tmp_path, subtype):
    path = written(tmp_path / "a.wav", SIGNAL, subtype=subtype)
    np.testing.assert_array_equal(samples_of(Clip(path)), SIGNAL)


@pytest.mark.parametrize(
    ("kind", "subtype"), [("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", "MPEG_LAYER_III")]
)
def test_lossy_formats_have_no_seams_between_blocks(tmp_path, kind, subtype):
    path = written(tmp_path / "a", SIGNAL, format=kind, subtype=subtype)
    np.testing.assert_allclose(samples_of(Clip(path)), soundfile.read(path)[0], atol=1e-5)


def test_stereo_is_mixed_down(tmp_path):
    stereo = np.stack([2 * PCM, 0 * PCM], axis=1)
    np.testing.assert_array_equal(samples_of(Clip(written(tmp_path / "a.wav", stereo))), SIGNAL)
    np.testing.assert_array_equal(samples_of(Samples(stereo, RATE)), SIGNAL)


@pytest.mark.parametrize("values", [PCM, PCM.astype(np.int32) << 16, SIGNAL.astype(np.float64)])
def test_samples_in_memory(values):
    np.testing.assert_array_equal(samples_of(Samples(values, RATE)), SIGNAL)
    assert (sample_rate_of((values, RATE)), seconds_of((values, RATE))) == (RATE, 5)


def test_ready_features_have_a_duration_but_no_rate():
    assert (sample_rate_of(np.zeros((50, 3))), seconds_of(np.zeros((50, 3)))) == (None, 0.5)


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
@pytest.mark.parametrize(("start", "end"), [(0.5, 1.25), (4, None), (4, 5.2)])
def test_clips(tmp_path, name, start, end):
    clip = Clip(written(tmp_path / name), start, end)
    expected = SIGNAL[int(start * RATE) : end and int(end * RATE)]
    np.testing.assert_array_equal(samples_of(clip), expected)
    assert seconds_of(clip) == len(expected) / RATE


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        (5, None, "outside"),
        (-1, 1, "outside"),
        (1, 6, "outside"),
        (1, np.inf, "outside"),
        (np.nan, None, "outside"),
        (2, 1, "end after"),
        (1, np.nan, "end after"),
        (1, 1.02, "20 ms of audio is shorter than one frame"),
    ],
)
def test_bad_clips(tmp_path, start, end, cause):
    assert "a.wav" in refused(Clip(written(tmp_path / "a.wav"), start, end), cause)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.wav", lambda path: None, "no such file"),
        ("a.wav", lambda path: path.mkdir(), "a folder"),
        ("a.wav", lambda path: path.touch(), "empty"),
        pytest.param(
            "a.wav", lambda path: os.mkfifo(path), "not a plain file", marks=pytest.mark.posix
        ),
        ("a.wav", lambda path: path.write_text("path,text\n" * 9), "not audio"),
        ("a.raw", lambda path: path.write_bytes(PCM.tobytes()), "not audio"),
        ("a.wav", lambda path: written(path, PCM[:0]), "shorter than one frame"),
        ("a.wav", lambda path: written(path, PCM[:399]), "shorter than one frame"),
        ("a.wav", lambda path: written(path, SIGNAL * np.nan, subtype="FLOAT"), "NaN"),
        ("a.wav", lambda path: soundfile.write(path, PCM, 1), "sample rate"),
        ("cat a.wav |", lambda path: None, "shell pipe"),
    ],
)
def test_bad_files(tmp_path, name, make, cause):
    make(tmp_path / name)
    assert name in refused(tmp_path / name, cause)


@pytest.mark.parametrize(
    "name",
    [
        f"a.{suffix}"
        for suffix in ["wav", "aiff", "flac", "ogg", "mp3", "rf64", "w64", "au", "caf", "nist"]
    ],
)
def test_a_file_cut_short(tmp_path, name):
    path = written(tmp_path / name)
    os.truncate(path, path.stat().st_size // 2)
    assert name in refused(path, "cut short")


@pytest.mark.parametrize("name", ["a.flac", "a.ogg", "a.mp3"])
def test_a_hole_in_a_file(tmp_path, name):
    path = written(tmp_path / name)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(2000))
    refused(path, "damaged")


def test_files_written_to_a_pipe_lack_a_length_but_are_sound(tmp_path):
    wav, flac = written(tmp_path / "a.wav"), written(tmp_path / "a.flac")
    for path, offset, length in (wav, 40, struct.pack("<I", 2**32 - 1)), (flac, 22, bytes(4)):
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(length)
        np.testing.assert_array_equal(samples_of(Clip(path)), SIGNAL)
        assert seconds_of(path) == 5


def test_a_dash_is_a_file_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "-", format="WAV")
    assert seconds_of("-") == 5


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ((np.stack([PCM, PCM]), RATE), r"\(n, channels\)"),
        ((PCM.astype(np.int64), RATE), "int64"),
        ((SIGNAL * 1e30, RATE), "far outside"),
        ((PCM, 16000.5), "sample rate"),
        ((RATE, PCM), "shape"),
        (SIGNAL, r"\(values, sample_rate\)"),
    ],
)
def test_bad_samples(source, cause):
    refused(source, cause)


def test_what_is_no_source():
    with pytest.raises(TypeError, match="got None"):
        seconds_of(None)
