"""Files whose headers mislead are read whole, or refused by name."""

import io
import struct

import av
import numpy as np
import pytest
import soundfile

from rnnfast.speech._audio import AudioError, Clip, open_audio, seconds_of

RATE = 16000


def sweep(seconds, start=300):
    """A rising tone, of which no two parts are alike. Its 16-bit samples are exact in float32."""
    time = np.arange(int(seconds * RATE)) / RATE
    return np.round(9000 * np.sin(2 * np.pi * (start + 150 * time) * time)) / 32768


def encoded(samples, kind, rate=RATE, **options):
    memory = io.BytesIO()
    soundfile.write(memory, (samples * 32768).astype("int16"), rate, format=kind, **options)
    return memory.getvalue()


def encoded_by_ffmpeg(samples, path, codec, **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None].astype("f"), "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path.read_bytes()


def id3_tag(body):
    size = bytes((len(body) + 10) >> shift & 127 for shift in (21, 14, 7, 0))
    return b"ID3\3\0\0" + size + b"APIC" + struct.pack(">IH", len(body), 0) + body


@pytest.fixture
def read(tmp_path):
    def read(content, *span):
        (tmp_path / "recording").write_bytes(content)
        with open_audio(Clip(tmp_path / "recording", *span)) as audio:
            return np.concatenate(list(audio.blocks))

    return read


def assert_holds(found, wanted):
    """`found` has `wanted` somewhere, to a lossy codec's accuracy."""
    size = 2 * len(found)
    matches = np.fft.irfft(np.fft.rfft(found, size) * np.fft.rfft(wanted, size).conj())
    part = found[(start := matches.argmax()) : start + len(wanted)]
    assert np.square(part - wanted).mean() < 0.02 * np.square(wanted).mean()


def test_an_mp3_without_a_length_frame(read):
    samples = np.concatenate([np.random.default_rng(1).uniform(-0.4, 0.4, 4000), sweep(6)])
    whole = encoded(samples, "MP3", bitrate_mode="VARIABLE")
    found = read(whole[whole.index(b"\xff\xf3", whole.index(b"LAME")) :])
    assert len(found) == pytest.approx(len(samples), abs=0.15 * RATE)
    assert_holds(found, sweep(6))


@pytest.mark.parametrize("tagged", [False, True])
def test_mp3s_joined_end_to_end(read, tagged):
    parts = [sweep(3), sweep(0.2, 2000), sweep(2, 3000)]
    before = id3_tag(np.random.default_rng(0).bytes(30000)) if tagged else b""
    after = b"TAG".ljust(128, b"\0") if tagged else b""
    found = read(b"".join(before + encoded(part, "MP3") + after for part in parts))
    assert len(found) == pytest.approx(5.2 * RATE, abs=(0.03 if tagged else 0.4) * RATE)
    for part in parts:
        assert_holds(found, part)


@pytest.mark.parametrize(
    ("kind", "subtype"), [("OGG", "VORBIS"), ("OGG", "OPUS"), ("FLAC", None), ("WAV", None)]
)
def test_other_files_joined_end_to_end(read, kind, subtype, tmp_path):
    stereo = np.stack([sweep(1, 900)] * 2, 1)
    parts = [encoded(samples, kind, subtype=subtype) for samples in (sweep(0.5), stereo)]
    content = b"".join([*parts, parts[0]])
    whole = np.concatenate([read(part) for part in (*parts, parts[0])])
    np.testing.assert_array_equal(read(content), whole)
    assert seconds_of(tmp_path / "recording") == 2
    np.testing.assert_array_equal(read(content, 0.75, 1.75), whole[12000:28000])


@pytest.mark.parametrize("kind", ["OGG", "MP3"])
def test_a_change_of_rate_is_refused(read, kind):
    with pytest.raises(AudioError, match=r"recording: the sample rate changes.*16000 and 22050"):
        read(encoded(sweep(1), kind) + encoded(sweep(1), kind, 22050))


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24"])
@pytest.mark.parametrize(
    "sizes",
    [
        lambda size: (size, size),
        lambda size: (size - 8, 10 * size),
        lambda size: (size - 8, 0),
        lambda size: (0, 0),
        lambda size: (36, 0),
        lambda size: (6036, 6000),
        lambda size: (size - 8, 6000),
    ],
)
def test_a_wav_with_a_wrong_size(read, sizes, subtype):
    content = bytearray(encoded(np.stack([sweep(1), sweep(1, 700)], 1), "WAV", subtype=subtype))
    whole = read(content)
    for offset, size in zip((4, 40), sizes(len(content)), strict=True):
        struct.pack_into("<I", content, offset, size)
    np.testing.assert_array_equal(read(content), whole)


@pytest.mark.parametrize(
    "after",
    [
        b"LIST\x40\0\0\0INFO".ljust(72, b"x"),
        b"cue \x20\0\0\0" + bytes(32),
        b"TAG".ljust(128),
        b"\0",
    ],
)
def test_metadata_after_a_wavs_samples_is_not_audio(read, after):
    np.testing.assert_array_equal(read(encoded(sweep(1), "WAV") + after), sweep(1))


@pytest.mark.parametrize("kind", ["AIFF", "AU", "W64", "RF64", "NIST", "CAF"])
def test_samples_beyond_the_stated_size_of_other_formats_are_not_lost(read, kind):
    content = encoded(sweep(1), kind)
    np.testing.assert_array_equal(read(content), sweep(1))
    with pytest.raises(AudioError, match="recording: the file holds more audio than its header"):
        read(content + content[-8000:])


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.m4a", "alac"), ("a.mp3", "mp3")])
def test_ffmpegs_formats_whole_and_in_clips(read, tmp_path, name, codec):
    content = encoded_by_ffmpeg(sweep(6), tmp_path / name, codec)
    whole = read(content)
    assert len(whole) == pytest.approx(6 * RATE, abs=1024)
    # Some FFmpeg builds write too short a delay in an MP3's header, which every decoder then keeps.
    expected = soundfile.read(tmp_path / name)[0] if codec == "mp3" else sweep(6)
    assert np.square(whole[: 6 * RATE] - expected[: 6 * RATE]).mean() < 1e-3
    for start, end in (0.25, 1), (3.5, 4.75):
        wanted = whole[int(start * RATE) : int(end * RATE)]
        np.testing.assert_allclose(read(content, start, end), wanted, atol=0.01)
    for span in (7, None), (5, 8):
        with pytest.raises(AudioError, match="outside the file"):
            read(content, *span)


def test_an_m4a_that_is_cut_short(read, tmp_path):
    content = encoded_by_ffmpeg(sweep(6), tmp_path / "a.m4a", "aac", movflags="faststart")
    with pytest.raises(AudioError, match="cut short"):
        read(content[: len(content) // 2])


def test_a_playlist_is_not_followed(read, tmp_path):
    (tmp_path / "other.wav").write_bytes(encoded(sweep(1), "WAV"))
    with pytest.raises(AudioError, match="not audio"):
        read(b"ffconcat version 1.0\nfile other.wav\n")


def test_one_channel_of_a_clip(read):
    content = encoded(np.stack([sweep(1), sweep(1, 900)], 1), "WAV")
    np.testing.assert_array_equal(read(content, 0.5, None, 1), sweep(1, 900)[8000:])
    with pytest.raises(AudioError, match="no channel 2"):
        read(content, 0, None, 2)


@pytest.mark.parametrize("trailer", [bytes(5000), b"made by a recorder " * 3])
@pytest.mark.parametrize("kind", ["WAV", "AIFF", "AU", "RF64", "FLAC"])
def test_padding_and_signatures_are_not_audio(read, kind, trailer):
    np.testing.assert_array_equal(read(encoded(sweep(1), kind) + trailer), sweep(1))


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "mp3"), ("a.webm", "libopus")])
@pytest.mark.parametrize("hole", [(0.5, 1), (0.3, 0.5)])
def test_zeroed_bytes_are_noticed(read, tmp_path, name, codec, hole):
    content = bytearray(encoded_by_ffmpeg(sweep(20), tmp_path / name, codec))
    assert len(read(content)) > 0
    start, end = (int(share * len(content)) for share in hole)
    content[start:end] = bytes(end - start)
    with pytest.raises(AudioError, match=r"damaged|cut short"):
        read(content)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus")])
def test_joined_containers(read, tmp_path, name, codec):
    content = encoded_by_ffmpeg(sweep(1), tmp_path / name, codec)
    np.testing.assert_array_equal(read(content * 2), np.tile(read(content), 2))


def test_mp3s_with_ape_tags_between_them(read):
    items = np.random.default_rng(0).bytes(9000)
    marks = (
        struct.pack("<8s4I8x", b"APETAGEX", 2000, 9032, 1, flags) for flags in (5 << 29, 1 << 31)
    )
    content = encoded(sweep(1), "MP3")
    tagged = content + items.join(marks) + b"TAG".ljust(128, b"\xff")
    np.testing.assert_array_equal(read(tagged * 2), np.tile(read(content), 2))


def test_a_clip_of_a_codec_that_cannot_seek(read):
    content = encoded(sweep(6), "WAV", subtype="GSM610")
    np.testing.assert_array_equal(read(content, 4.5, 5), read(content)[72000:80000])
