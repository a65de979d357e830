"""Keeps a corpus's features on disk, so that it need not fit in memory.

A cache is one file: every frame as float32, each source's length as int64, then the digest.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, Self, overload

import av
import kaldi_native_fbank
import numpy as np
import soundfile
import soxr
from tqdm import tqdm

from rnnfast._base.types import Array, PathLike
from rnnfast._base.workers import in_parallel
from rnnfast._io.atomic import replacing
from rnnfast._io.tensor_file import FileFormatError
from rnnfast.speech._audio import AudioError, Clip, Samples, Source, typed_source
from rnnfast.speech._features import Features

_VERSION = 2  # raise this whenever the file's layout or the extraction changes
_DIGEST_BYTES = 8
_LISTED_FAULTS = 20


class UnreadableError(ValueError):
    """Some recordings cannot be used. `faults` has each one's index and the reason."""

    def __init__(self, faults: list[tuple[int, str]]) -> None:
        super().__init__(faults)
        self.faults = faults

    def __str__(self) -> str:
        count = len(self.faults)
        noun = "recording" if count == 1 else "recordings"
        lines = [f"{count:,} {noun} cannot be used:"]
        lines += [f"  item {index}: {reason}" for index, reason in self.faults[:_LISTED_FAULTS]]
        if count > _LISTED_FAULTS:
            lines.append(f"  and {count - _LISTED_FAULTS:,} more")
        return "\n".join(lines)


class FeatureCache(Sequence[Array]):
    """Each source's float32 (frames, bins), read on demand, from any thread.

    `lengths` holds the numbers of frames, and `digest` identifies the content.
    """

    def __init__(self, file: BinaryIO, count: int, bins: int) -> None:
        self._file, self._bins, self._lock = file, bins, threading.Lock()
        frame_bytes = os.fstat(file.fileno()).st_size - 8 * count - _DIGEST_BYTES
        if frame_bytes < 0:
            raise FileFormatError(f"the feature cache {file.name} is cut short")
        self.lengths = self._read(np.empty(count, np.int64), frame_bytes)
        self.lengths.flags.writeable = False
        self._offsets = 4 * bins * np.concatenate([[0], self.lengths.cumsum()])
        if (self.lengths < 1).any() or self._offsets[-1] != frame_bytes:
            raise FileFormatError(f"the feature cache {file.name} is damaged")
        self.digest = self._read(
            np.empty(_DIGEST_BYTES, np.uint8), frame_bytes + 8 * count
        ).data.hex()

    def __len__(self) -> int:
        return len(self.lengths)

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> list[Array]: ...
    def __getitem__(self, index: int | slice) -> Array | list[Array]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[item] for item in chosen]
        frames = np.empty((self.lengths[chosen], self._bins), np.float32)
        return self._read(frames, int(self._offsets[chosen]))

    def _read(self, array: Array, offset: int) -> Array:
        # The file is not mapped, as every page that was touched would count as process memory.
        if hasattr(os, "preadv"):  # Forked workers share the file's position, and this ignores it.
            count = os.preadv(self._file.fileno(), [array.data], offset)
        else:
            with self._lock:
                self._file.seek(offset)
                count = self._file.readinto(array.data)  # type: ignore[attr-defined]
        if count != array.nbytes:
            raise FileFormatError(f"the feature cache {self._file.name} is cut short")
        return array

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def cached_features(
    sources: Sequence[Source],
    features: Features,
    folder: PathLike | None = None,
    progress: bool = False,
) -> FeatureCache:
    """Extract every source's features to disk, or raise UnreadableError once all were tried.

    A cache in `folder` is used again while the sources and the settings stay the same. Without a
    folder it is a temporary file.
    """
    if folder is None:
        with contextlib.ExitStack() as on_failure:
            temporary = on_failure.enter_context(tempfile.TemporaryFile(prefix="rnnfast-"))
            _write(temporary, sources, features, progress)
            cache = FeatureCache(temporary, len(sources), features.bins)
            on_failure.pop_all()
        return cache
    if Path(folder).is_file():
        raise NotADirectoryError(f"{folder} is a file: name a folder for the feature cache")
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder, f"{_key(sources, features)}.features")
    with contextlib.suppress(FileNotFoundError, FileFormatError):
        return _open(path, len(sources), features.bins)
    with replacing(path) as partial, partial.open("wb") as file:
        _write(file, sources, features, progress)
    return _open(path, len(sources), features.bins)


def _open(path: Path, count: int, bins: int) -> FeatureCache:
    with contextlib.ExitStack() as on_failure:
        cache = FeatureCache(on_failure.enter_context(path.open("rb")), count, bins)
        on_failure.pop_all()
    return cache


def _key(sources: Sequence[Source], features: Features) -> str:
    libraries = [library.__version__ for library in (av, soxr, kaldi_native_fbank)]
    libraries.append(soundfile.__libsndfile_version__)
    key = hashlib.sha256(repr((_VERSION, libraries, features)).encode())
    for source in sources:
        key.update(repr(_identity(source)).encode())
    return key.hexdigest()[:32]


def _identity(source: Source) -> object:
    """Return a value that changes whenever the source's features may have changed."""
    source = typed_source(source)
    if isinstance(source, Samples):
        return source.sample_rate, _identity(np.asarray(source.values))
    if isinstance(source, np.ndarray):
        return source.shape, source.dtype.str, hashlib.sha256(source.tobytes()).hexdigest()
    try:
        path = Path(source.path)
        status = path.stat()
    except (OSError, ValueError):
        return None  # extraction will report this source with the other faults
    part = source[1:] if isinstance(source, Clip) else source.location
    return os.fspath(path.resolve()), status.st_size, status.st_mtime_ns, part


def _write(file: BinaryIO, sources: Sequence[Source], features: Features, progress: bool) -> None:
    lengths = np.zeros(len(sources), np.int64)
    digest = hashlib.sha256()
    faults = []

    def extract(source: Source) -> Array | AudioError:
        try:
            return features.of(source)
        except AudioError as error:
            return error

    # The decoders, soxr and the filterbank all release the GIL. Kaldi's matrix reader does not.
    results = in_parallel(extract, sources, holds_gil=features.sample_rate is None)
    disable = None if progress else True
    with contextlib.closing(results):
        bar = tqdm(results, "features", len(sources), leave=False, unit="clip", disable=disable)
        for index, frames in enumerate(bar):
            if isinstance(frames, AudioError):
                faults.append((index, str(frames)))
            elif not faults:
                lengths[index] = len(frames)
                digest.update(frames.data)
                file.write(frames.data)
    if faults:
        raise UnreadableError(faults)
    digest.update(lengths.data)
    file.write(lengths.tobytes() + digest.digest()[:_DIGEST_BYTES])
    file.flush()
