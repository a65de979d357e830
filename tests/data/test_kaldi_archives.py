"""Archives as Kaldi writes them, damaged ones, and pipes, which must never run."""

import gzip
import os
import struct
from pathlib import Path

import kaldi_native_io as kio
import numpy as np
import pytest

from rnnfast._data.kaldi_archives import StoredMatrix, read_alignments, read_matrix, require_plain
from rnnfast.speech._audio import AudioError, seconds_of
from rnnfast.speech._features import Features

MATRIX = np.random.default_rng(0).uniform(-1, 1, (20, 5)).astype(np.float32)
LABELS = {"a": [3, 10, 32, 0], "empty": [], "长": list(range(70000))}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(writer=kio.FloatMatrixWriter, mode="ark", *options):
    matrix = MATRIX.astype(np.float64) if writer is kio.DoubleMatrixWriter else MATRIX
    with writer(f"{mode},scp:m.ark,m.scp") as archive:
        archive.write("first", matrix[:2], *options)
        archive.write("second", matrix, *options)
    return Path("m.scp").read_text().split()[-1]


@pytest.mark.parametrize(
    ("how", "tolerance"),
    [
        ((kio.FloatMatrixWriter, "ark"), 0),
        ((kio.FloatMatrixWriter, "ark,t"), 1e-6),
        ((kio.DoubleMatrixWriter, "ark"), 0),
        ((kio.CompressedMatrixWriter, "ark", kio.CompressionMethod.kSpeechFeature), 1e-2),
        ((kio.CompressedMatrixWriter, "ark", kio.CompressionMethod.kTwoByteAuto), 1e-4),
        ((kio.CompressedMatrixWriter, "ark", kio.CompressionMethod.kOneByteAuto), 1e-2),
    ],
)
def test_matrices(how, tolerance):
    source = StoredMatrix(stored(*how))
    np.testing.assert_allclose(Features(None, 5).of(source), MATRIX, rtol=0, atol=tolerance)
    assert seconds_of(source) == 0.2
    os.truncate("m.ark", Path("m.ark").stat().st_size - 4)
    with pytest.raises(AudioError, match=r"m\.ark.*cut short"):
        Features(None, 5).of(source)


@pytest.mark.parametrize("ranges", ["[2:7]", "[2:7,1:3]", "[:,4:4]", "[18:22]"])
def test_ranges_are_the_librarys(ranges):
    location = stored() + ranges
    expected = kio.FloatMatrix.read(location).numpy()
    np.testing.assert_array_equal(read_matrix(StoredMatrix(location)), expected)


@pytest.mark.parametrize("ranges", ["[7:2]", "[0:23]", "[20:21]", "[0:1,0:5]", "[]", "[3]"])
def test_bad_ranges(ranges):
    with pytest.raises(ValueError, match="range"):
        read_matrix(StoredMatrix(stored() + ranges))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"RIFF....", "no Kaldi matrix"),
        (b"\0BFM \4", "cut short"),
        (b"\0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 40), "claims"),
        (b"\0BDM " + struct.pack("<bibi", 4, -1, 4, -1), "claims"),
        (b"\0BCM " + struct.pack("<ffii", 0, 1, 2**16, 2**16), "claims"),
        (b"\0BCM2 " + struct.pack("<ffii", 0, 1, 0, 2**30), "claims"),
        (b"[ 1 2\n 3 ]", "damaged"),
        (b"[ 1 \xff\xfe ]", "damaged"),
    ],
)
def test_damaged_matrices(content, cause):
    Path("m.mat").write_bytes(content)
    with pytest.raises(ValueError, match=rf"^m\.mat: .*{cause}"):
        read_matrix(StoredMatrix("m.mat"))


@pytest.mark.parametrize("location", ["m.ark:3", "m.ark:" + "9" * 30, "missing.ark:3"])
def test_wrong_locations(location):
    stored()
    with pytest.raises(ValueError, match=location):
        read_matrix(StoredMatrix(location))


def test_a_folder_with_a_chinese_name():
    Path("特征 一").mkdir()
    Path("特征 一/a.txt").write_text("[ 1 2 ]")
    stored = StoredMatrix("特征 一/a.txt")
    if os.name == "posix" or b"?" not in "特征".encode("mbcs", "replace"):
        assert read_matrix(stored).tolist() == [[1, 2]]
    else:
        with pytest.raises(ValueError, match="code page lacks"):
            read_matrix(stored)


@pytest.mark.parametrize("exists", [False, pytest.param(True, marks=pytest.mark.posix)])
@pytest.mark.parametrize(
    "location",
    ["touch ran |", "| touch ran", "touch ran |:12", "touch ran |[0:1]", "ark:touch ran | "],
)
def test_a_pipe_is_refused_and_never_run(location, exists):
    if exists:
        Path(location).write_text("[ 1 ]")
    Path("ali.scp").write_text(f"a {location}\n")
    for read in (
        lambda: require_plain(location),
        lambda: read_matrix(StoredMatrix(location)),
        lambda: read_alignments(location),
        lambda: read_alignments("ali.scp"),
    ):
        with pytest.raises(ValueError, match="shell pipe"):
            read()
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "location",
    [
        "",
        "-",
        "-:3",
        "scp:a.scp",
        "t,ark:-",
        "a\0",
        ".",
        pytest.param("fifo:1", marks=pytest.mark.posix),
    ],
)
def test_what_is_no_plain_file(location):
    if hasattr(os, "mkfifo"):
        os.mkfifo("fifo")
    with pytest.raises(ValueError, match=r"plain file|a folder"):
        require_plain(location)


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
@pytest.mark.parametrize("name", ["ali.ark", "ali.gz", "ali.scp", "moved/ali.scp"])
def test_alignments(mode, name):
    with kio.Int32VectorWriter(f"{mode},scp:ali.ark,ali.scp") as archive:
        for key, labels in LABELS.items():
            archive.write(key, labels)
    Path("ali.gz").write_bytes(gzip.compress(Path("ali.ark").read_bytes(), 1))
    if name.startswith("moved"):
        os.renames("ali.ark", "moved/ali.ark")
        os.renames("ali.scp", name)
    assert {key: labels.tolist() for key, labels in read_alignments(name).items()} == LABELS


def test_alignments_from_a_text_editor():
    Path("ali").write_bytes(b"\xef\xbb\xbfa 1 2\r\n\r\nb\r\nc\t[ 3 ]")
    found = {key: labels.tolist() for key, labels in read_alignments("ali").items()}
    assert found == {"a": [1, 2], "b": [], "c": [3]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no alignments"),
        (b"a 1\na 2\n", "twice"),
        (b"a 1 2\rb 3\r", "lines end in CR alone"),
        (b"a 1 sil\n", "integers"),
        (b"a 99999999999\n", "integers"),
        (b"a \0BFM \4\1\0\0\0", "integers"),
        (b"a \0B" + struct.pack("<bi", 4, 2**31 - 1), "cut short"),
        (b"a \0B" + struct.pack("<bi", 4, -1), "damaged"),
        (bytes(99), "damaged"),
        (gzip.compress(b"a 1 2 3\n", mtime=0)[:-9], "ended"),
    ],
)
def test_damaged_alignments(content, cause):
    Path("ali").write_bytes(content)
    with pytest.raises(ValueError, match=f"^ali: .*{cause}"):
        read_alignments("ali")
