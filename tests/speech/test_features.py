"""The filterbank against a NumPy oracle, and as a stream."""

import dataclasses
import json
import tracemalloc

import numpy as np
import pytest
import soundfile

from rnnfast.speech._audio import AudioError
from rnnfast.speech._features import Features


def noise(*shape):
    return np.random.default_rng(0).uniform(-0.3, 0.3, shape).astype(np.float32)


def oracle(signal, rate, bins):
    width, shift = rate * 25 // 1000, rate // 100
    frames = np.lib.stride_tricks.sliding_window_view(signal.astype(float) * 32768, width)[::shift]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
    size = 2 ** int(np.ceil(np.log2(width)))
    power = np.abs(np.fft.rfft(frames * np.hanning(width) ** 0.85, size)) ** 2
    mels = np.log1p(np.fft.rfftfreq(size, 1 / rate) / 700)
    edges = np.linspace(np.log1p(20 / 700), mels[-1], bins + 2)
    filters = np.array([np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(bins)])
    return np.log(power @ filters.T)


@pytest.mark.parametrize(("rate", "bins"), [(16000, 40), (16000, 80), (8000, 23), (22050, 40)])
def test_against_the_oracle(rate, bins):
    frames = Features(rate, bins).of((noise(rate), rate))
    assert frames.dtype == np.float32
    np.testing.assert_allclose(frames, oracle(noise(rate), rate, bins), atol=5e-3)


@pytest.mark.parametrize("rate", [8000, 44100])
def test_another_rate_is_resampled(tmp_path, rate):
    def tones(rate):
        time = np.arange(rate)[:, None] / rate
        return 0.01 * np.sin(2 * np.pi * time * np.arange(70, 3400, 97) + np.arange(35) ** 2).sum(1)

    soundfile.write(tmp_path / "a.wav", tones(rate), rate, subtype="FLOAT")
    frames, expected = Features().of(tmp_path / "a.wav"), oracle(tones(16000), 16000, 40)
    assert frames.shape == expected.shape
    np.testing.assert_allclose(frames[2:-2, :27], expected[2:-2, :27], atol=0.02)


def test_one_frame_of_digital_silence_is_finite():
    frames = Features().of((np.zeros(400), 16000))
    assert frames.shape == (1, 40)
    assert np.isfinite(frames).all()


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (8000, 2), (44100, 9)])
@pytest.mark.filterwarnings("ignore:.*read as 9 channels")
def test_the_same_bits_however_the_samples_are_cut(rate, channels):
    signal = noise(70000, channels)
    cuts = np.sort(np.r_[0, 1, 2, 2, np.random.default_rng(1).integers(len(signal), size=200)])
    extractor = Features().extractor(rate)
    frames = [*map(extractor.accept, np.split(signal, cuts)), extractor.finish()]
    whole = Features().of((np.asfortranarray(signal), rate))
    np.testing.assert_array_equal(np.concatenate(frames), whole)


def test_a_stream_survives_refused_samples_but_not_its_end():
    extractor = Features().extractor(16000)
    with pytest.raises(AudioError, match="NaN"):
        extractor.accept(np.r_[noise(70000), np.nan])
    np.testing.assert_array_equal(extractor.accept(noise(800)), Features().of((noise(800), 16000)))
    assert extractor.finish().shape == extractor.finish().shape == (0, 40)
    with pytest.raises(ValueError, match="finished"):
        extractor.accept(noise(800))


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(seconds):
        soundfile.write(tmp_path / "a.wav", noise(4000 * seconds), 4000)
        tracemalloc.start()
        try:
            frames = sum(map(len, Features(4000, 20).blocks(tmp_path / "a.wav")))
            assert frames == 100 * seconds - 2
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(160) < 1.15 * peak(40)


def test_ready_features_pass_through():
    ready = noise(2500, 13)
    np.testing.assert_array_equal(Features(None, 13).of(ready.astype(np.float64)), ready)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ((noise(800), 16000), "trained on ready features"),
        (noise(5, 12), "12 wide, but the model takes 13"),
        (noise(0, 13), "not one frame"),
        (np.full((5, 13), np.nan), "NaN"),
        (np.full((5, 13), 1e300), "infinite"),
    ],
)
def test_what_a_model_of_ready_features_refuses(source, cause):
    with pytest.raises(AudioError, match=cause):
        Features(None, 13).of(source)


@pytest.mark.parametrize(
    "settings", [(0, 40), (10**9, 40), (16000.0, 40), (16000, 2), (16000, 128), (None, 0)]
)
def test_bad_settings(settings):
    with pytest.raises((TypeError, ValueError), match=r"sample_rate|bins"):
        Features(*settings)


@pytest.mark.parametrize("rate", [4000, 8000, 16000, 44100])
def test_the_most_bins_allowed_leave_no_filter_empty(rate):
    with pytest.raises(ValueError, match="try") as caught:
        Features(rate, 512)
    features = Features(rate, int(str(caught.value).split()[-1]))
    assert (features.of((noise(rate // 4), rate)).max(axis=0) > -10).all()


def test_settings_survive_json():
    features = Features(np.int64(8000), np.int32(23))
    assert Features(**json.loads(json.dumps(dataclasses.asdict(features)))) == features
