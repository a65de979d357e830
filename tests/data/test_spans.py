"""Manifests and Kaldi directories that list parts of recordings."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import rnnfast as rf
from rnnfast.speech._audio import open_audio, typed_source

RATE = 1000
LEFT = np.arange(3 * RATE) / 32768
RIGHT = LEFT[::-1]


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stereo = (np.stack([LEFT, RIGHT], 1) * 32768).astype("int16")
    soundfile.write("mono.wav", stereo[:, 0], RATE)
    soundfile.write("stereo.wav", stereo, RATE)


def samples_in(path):
    def samples_of(source):
        with open_audio(typed_source(source)) as audio:
            return np.concatenate(list(audio.blocks)).tolist()

    return [samples_of(source) for source in rf.speech.read_corpus(path).audio]


@pytest.mark.parametrize(
    ("offset", "duration", "span"),
    [
        ("1.5", "0.25", slice(1500, 1750)),
        ("1,5", "0,250", slice(1500, 1750)),
        ("2", "", slice(2000, None)),
        ("2", "0", slice(2000, None)),
        ("", "0.5", slice(500)),
        ("", "3000", slice(None)),
        ("", "00:03", slice(None)),
        ("", "", slice(None)),
        ("NA", "NA", slice(None)),
        ("2", "-1", slice(2000, None)),
    ],
)
def test_a_manifests_offset_and_duration(offset, duration, span):
    Path("m.csv").write_text(f"Duration;path;OFFSET;text\n{duration};mono.wav;{offset};a\n")
    assert samples_in("m.csv") == [LEFT[span].tolist()]


def test_only_some_json_rows_have_an_offset():
    rows = '{"path": "mono.wav", "text": "a"}\n{"path": "mono.wav", "text": "b", "offset": 1.0}\n'
    Path("m.jsonl").write_text(rows)
    assert samples_in("m.jsonl") == [LEFT.tolist(), LEFT[RATE:].tolist()]


@pytest.mark.parametrize("fields", ["-1;1", "0:01;1", "1;long", "1,500;1"])
def test_a_span_that_is_not_seconds(fields):
    Path("m.csv").write_text(f"path;text;offset;duration\nmono.wav;a;{fields}\n")
    with pytest.raises(ValueError, match=r"m\.csv, line 2: the \w+ must be seconds"):
        rf.speech.read_corpus("m.csv")


def test_kaldis_fifth_field_is_the_channel():
    Path("wav.scp").write_text("call stereo.wav\n")
    Path("text").write_text("a one\nb two\n")
    Path("segments").write_text("a call 0 1 0\nb call 2 -1 1\n")
    assert samples_in(".") == [LEFT[:RATE].tolist(), RIGHT[2 * RATE :].tolist()]
    Path("segments").write_text("a call 0 1 A\n")
    with pytest.raises(ValueError, match=r"line 1 must be.*A channel, from 0"):
        rf.speech.read_corpus(".")


def test_a_header_is_not_taken_for_a_row():
    Path("m.csv").write_text("file,transcript\nmono.wav,a\n")
    with pytest.raises(ValueError, match=r"line 1 may be a header.*header=True"):
        rf.speech.read_corpus("m.csv", path_column=0, text_column=1)
    Path("t.csv").write_text("label,text\nsport,A goal\n")
    with pytest.raises(ValueError, match="line 1 may be a header"):
        rf.text.read_corpus("t.csv", text_column=0, label_column=1)


def test_json_is_known_without_its_suffix():
    Path("train.manifest").write_text('{"path": "mono.wav", "text": "a"}\n')
    assert samples_in("train.manifest") == [LEFT.tolist()]
