"""The cache gives what extraction gives, and is never stale or half-written."""

import os
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from rnnfast._data.kaldi_archives import StoredMatrix
from rnnfast.speech._audio import Clip
from rnnfast.speech._cache import UnreadableError, cached_features
from rnnfast.speech._features import Features

FEATURES = Features(8000, 23)


def noise(count, seed=0):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, count)


@pytest.fixture
def sources(tmp_path):
    paths = [tmp_path / f"{index}.wav" for index in range(9)]
    for index, path in enumerate(paths):
        soundfile.write(path, noise(4000 - 300 * index, index), 8000)
    (tmp_path / "m.mat").write_text(f"[ {'1 ' * 23}]")
    stored = StoredMatrix(str(tmp_path / "m.mat"))
    return [*paths, stored, Clip(paths[0], 0.1, 0.3), (noise(900), 16000), noise((4, 23))]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "new" / "cache"


def digest(sources, folder=None, features=FEATURES):
    with cached_features(sources, features, folder) as cache:
        return cache.digest


def test_it_holds_each_sources_features(sources):
    with cached_features(sources, FEATURES) as cache:
        for frames, length, source in zip(cache, cache.lengths, sources, strict=True):
            np.testing.assert_array_equal(frames, FEATURES.of(source), strict=True)
            assert len(frames) == length
        np.testing.assert_array_equal(cache[np.int64(-1)], cache[-2:][1])
    with pytest.raises(ValueError, match="closed"):
        cache[0]


def test_no_sources(folder):
    with cached_features([], FEATURES, folder) as cache:
        assert list(cache) == []


def test_the_digest_is_of_the_content():
    ready = noise((6, 23))
    assert digest([ready]) == digest([ready.astype(np.float32)])
    assert len({digest([ready]), digest([-ready]), digest([ready[:3], ready[3:]])}) == 3


def test_a_folder_is_used_again(sources, folder, monkeypatch):
    expected = digest(sources)
    assert digest(sources, folder) == expected
    monkeypatch.delattr(Features, "of")
    assert digest(sources, folder) == expected


def test_any_change_is_noticed(sources, folder):
    seen = [digest(sources, folder)]
    modified = sources[1].stat().st_mtime_ns
    soundfile.write(sources[1], noise(3700, 99), 8000)
    os.utime(sources[1], ns=(modified, modified + 10**9))
    seen.append(digest(sources, folder))
    sources[-3] = sources[-3]._replace(end=0.4)
    seen.append(digest(sources, folder))
    for array in sources[-2][0], sources[-1]:
        array *= 0.5
        seen.append(digest(sources, folder))
    seen += [digest(sources[::-1], folder), digest(sources, folder, Features(16000, 23))]
    assert len(set(seen)) == len(seen)


@pytest.mark.parametrize("size", [0, 1001])
def test_a_cache_cut_short_is_made_again(sources, folder, size):
    expected = digest(sources, folder)
    os.truncate(*folder.iterdir(), size)
    assert digest(sources, folder) == expected


def test_an_interrupted_run_leaves_nothing(sources, folder, monkeypatch):
    def interrupt(self, source):
        raise KeyboardInterrupt

    monkeypatch.setattr(Features, "of", interrupt)
    with pytest.raises(KeyboardInterrupt):
        digest(sources, folder)
    assert list(folder.iterdir()) == []


def test_runs_at_once_agree(sources, folder):
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(digest, [sources] * 3, [folder] * 3)) == {digest(sources)}
    assert len(list(folder.iterdir())) == 1


def test_every_fault_is_reported(sources, folder, tmp_path):
    sources[2].write_bytes(b"")
    missing = [tmp_path / f"gone{index}.wav" for index in range(24)]
    with pytest.raises(UnreadableError) as caught:
        digest(sources + missing, folder)
    error = pickle.loads(pickle.dumps(caught.value))
    assert [index for index, _ in error.faults] == [2, *range(13, 37)]
    assert error.faults[0][1] == f"{sources[2]}: the file is empty"
    assert str(error).startswith("25 recordings")
    assert str(error).endswith("and 5 more")
    assert list(folder.iterdir()) == []


def test_memory_does_not_grow_with_the_corpus():
    ready = np.ones((1000, 40), np.float32)
    digest([ready], features=Features(None))
    tracemalloc.start()
    try:
        with cached_features([ready] * 100, Features(None)) as cache:
            assert sum(map(len, cache)) == 100_000
        assert tracemalloc.get_traced_memory()[1] < 15 * ready.nbytes
    finally:
        tracemalloc.stop()


def test_mistaken_arguments(sources):
    with pytest.raises(NotADirectoryError, match="name a folder"):
        digest(sources, sources[0])
