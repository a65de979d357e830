"""Samples that a model would mishear are named."""

import numpy as np
import pytest
import soundfile

from rnnfast.speech._audio import AudioError
from rnnfast.speech._features import Features
from support import normal

RATE = 8000
SOUND = 0.1 * normal(RATE)


def whole(samples):
    return Features(RATE).of((samples, RATE))


def live(samples):
    extractor = Features(RATE).extractor(RATE)
    return np.concatenate([*map(extractor.accept, np.split(samples, 50)), extractor.finish()])


@pytest.mark.parametrize("features_of", [whole, live])
@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (SOUND * 32768, "divide 16-bit samples by 32768"),
        (SOUND * 127, "far larger"),
        (SOUND / 32768, "nearly zero"),
        ((SOUND * 32768).astype("int32"), "pass 16-bit samples as int16"),
        (np.stack([SOUND, -SOUND], 1), "channels cancel"),
        (np.stack([SOUND, -0.9 * SOUND], 1)[:1000], "channels cancel"),
    ],
)
def test_one_warning_names_the_cause(features_of, samples, cause):
    with pytest.warns(UserWarning, match=cause) as caught:
        features_of(samples)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("features_of", [whole, live])
@pytest.mark.parametrize(
    "samples",
    [
        SOUND * 5,
        SOUND / 1000,
        np.zeros((RATE, 2)),
        np.stack([SOUND, 0 * SOUND], 1),
        normal(RATE, 64) / 9,
    ],
)
def test_sound_recordings_give_no_warning(features_of, samples):
    assert features_of(samples).shape == (98, 40)


def test_a_file_whose_channels_cancel_is_named(tmp_path):
    soundfile.write(tmp_path / "miswired.flac", np.stack([SOUND, -SOUND], 1), RATE)
    with pytest.warns(UserWarning, match=r"miswired\.flac: the channels cancel"):
        Features(RATE).of(tmp_path / "miswired.flac")


@pytest.mark.parametrize("shape", [(1, 80), (2, 160), (2, 8000)])
def test_channels_first_is_refused(shape):
    with pytest.raises(AudioError, match="if the channels come first, transpose"):
        Features(RATE).extractor(RATE).accept(np.zeros(shape))


def test_a_chunk_that_may_have_its_channels_first():
    with pytest.warns(UserWarning, match=r"shape \(1, 16\) are read as 16 channels"):
        Features(RATE).extractor(RATE).accept(np.zeros((1, 16)))


@pytest.mark.filterwarnings("error")
def test_a_short_chunk_of_many_channels_is_taken():
    samples, extractor = normal(405, 16) / 9, Features(RATE).extractor(RATE)
    frames = [extractor.accept(part) for part in (samples[:0], samples[:400], samples[400:])]
    np.testing.assert_array_equal(np.concatenate(frames), whole(samples))
