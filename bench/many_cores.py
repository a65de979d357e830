"""Upper bounds on the speed-up on machines that we lack, from each thread's measured work.

RNNFAST_DATA=DIR python bench/many_cores.py

The engine is told that it has so many cores, and starts that many threads. Each measures its own
processor time between barriers, and csrc/platform/critical_path.h finds the longest chain. Serial
Python counts in full. Barriers, waking and shared memory bandwidth count as free, so a real machine
will gain less. The threads share this machine's caches, which slows each and lowers the bound.
"""

from __future__ import annotations

import os

os.environ["OMP_WAIT_POLICY"] = "passive"  # Spinning threads would slow the serial part.

# isort: split
import argparse
import heapq
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import corpora
import numpy as np
import soundfile
import tables

import rnnfast as rf
from rnnfast import _core
from rnnfast._base.workers import allowing_forks, in_parallel
from rnnfast._cli.bench.contenders import rnnfast_variants
from rnnfast._cli.bench.workload import Workload

# A job calls its argument where the measurement starts, and again where it ends.
Job = Callable[[Callable[..., Any]], object]
_FILES, _CLIPS_PER_FILE = 32, 20


class Times(NamedTuple):
    serial: float
    parallel: float  # the critical path of the parallel regions
    work: float  # of all the threads in those regions

    @property
    def total(self) -> float:
        return self.serial + self.parallel


def _times(job: Job, cores: int) -> Times:
    marks = []
    _core.use_machine((cores, cores, cores, cores, _core.machine()[4], cores))
    rf.set_num_threads(cores)
    job(lambda *_: marks.append((time.perf_counter(), *_core.measure_critical_path(True))))
    _core.measure_critical_path(False)
    _core.use_machine(None)
    (start, *_), (end, in_regions, path, work) = marks[-2:]
    return Times(end - start - in_regions, path, work)


def _second_call(call: Callable[[], object]) -> Job:
    return lambda mark: (call(), mark(), call(), mark())


def _lstm() -> Job:
    work = Workload(rf.LSTM(512, 512, seed=0), 30, 256, training=True)
    return _second_call(rnnfast_variants(work, [1])[0].step)


def _speech_train() -> Job:
    """The second epoch of the default recogniser, on 100 utterances."""
    audio, texts = (part[::9][:100] for part in corpora.read("an4", "train"))
    return lambda mark: rf.speech.train(
        audio, texts=texts, epochs=2, callbacks=[mark], seed=0, progress=False
    )


def _classifier() -> Job:
    """Four epochs with the defaults, on 2,000 headlines."""
    texts, labels = (part[::4][:2000] for part in corpora.read("thucnews", "train"))
    rf.SequenceClassifier(epochs=1).fit(texts[::20], labels[::20])  # This imports what it needs.
    model = rf.SequenceClassifier(epochs=4, random_state=0)
    return lambda mark: (mark(), model.fit(texts, labels), mark())


def _kmeans() -> Job:
    """A whole fit, with its seeding, of at most 100 steps."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((128, 16), "float32")
    x = centres[rng.integers(128, size=10**6)] + 1.5 * rng.standard_normal((10**6, 16), "float32")
    model = rf.KMeans(64, max_iter=100, random_state=0)
    return lambda mark: (mark(), model.fit(x), mark())


JOBS = {
    "lstm": ("LSTM training, N = 256, H = 512", _lstm, 96),
    "train": ("speech train", _speech_train, 16),
    "classifier": ("SequenceClassifier.fit", _classifier, 16),
    "kmeans": ("K-means, 1M × 16, k = 64", _kmeans, 16),
}


def _line(title: str, cores: int, pairs: list[tuple[float, Times]]) -> list[str]:
    alone, many = sorted(pairs, key=lambda pair: pair[0] / pair[1].total)[len(pairs) // 2]
    figures = (f"{seconds:.3g}" for seconds in (alone, many.serial, many.work, many.parallel))
    return [title, str(cores), *figures, f"{alone / many.total:.1f}×"]


def _recordings(folder: Path) -> tuple[Any, list[Path]]:
    """Return a recogniser of the default size, and files of about a minute each."""
    audio, texts = corpora.read("an4", "train")
    model = rf.speech.train(audio[:40], texts=texts[:40], epochs=1, seed=0, progress=False).model
    rf.save(model, folder / "model")
    paths = [folder / f"{index}.flac" for index in range(_FILES)]
    for index, path in enumerate(paths):
        clips = [soundfile.read(clip) for clip in audio[index::_FILES][:_CLIPS_PER_FILE]]
        soundfile.write(path, np.concatenate([samples for samples, _ in clips]), clips[0][1])
    return model, paths


def _transcribe_times(model: Any, paths: list[Path], cores: int) -> tuple[float, Times]:
    """Deal each file's measured time to the first free worker. Starting the workers is serial."""
    rf.set_num_threads(1)
    ends = [0.0] * cores
    for path in paths:
        start = time.perf_counter()
        model.transcribe(path)
        heapq.heapreplace(ends, ends[0] + time.perf_counter() - start)
    rf.set_num_threads(cores)
    start = time.process_time()
    with allowing_forks():
        list(in_parallel(str, paths))
    return sum(ends), Times(time.process_time() - start, max(ends), sum(ends))


def _real_gain(folder: Path, paths: list[Path], repeats: int) -> str:
    def seconds(threads: int) -> tuple[float, float]:
        command = [sys.executable, "-m", "rnnfast", "speech", "transcribe", "--json", "--quiet"]
        start = time.perf_counter()
        printed = subprocess.check_output(
            [*command, folder / "model", *paths], env=os.environ | {"OMP_NUM_THREADS": str(threads)}
        )
        return json.loads(printed)["seconds"], time.perf_counter() - start

    cores = _core.machine()[0]
    gains = [np.divide(seconds(1), seconds(cores)) for _ in range(repeats)]
    work, whole = map(median, zip(*gains, strict=True))
    return (
        f"Measured, not a bound: on these {cores} cores, `speech transcribe` gains {work:.2f}×, "
        f"or {whole:.2f}× with Python's start and the loading of the model."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*JOBS, "transcribe"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--cores", type=int, help="default: 96 for the LSTM, and else 16")
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # These short runs do not converge.
    lines, measured = [], ""
    # This goes first, because a fork takes longer once the process has grown.
    if "transcribe" in args.only:
        with tempfile.TemporaryDirectory() as name:
            cores, (model, paths) = args.cores or 16, _recordings(Path(name))
            pairs = [_transcribe_times(model, paths, cores) for _ in range(args.repeats)]
            lines.append(_line(f"speech transcribe, {_FILES} files", cores, pairs))
            measured = _real_gain(Path(name), paths, args.repeats)
    # Shared cores differ in speed from moment to moment, which would pass for uneven work.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for title, prepare, usual in (JOBS[name] for name in args.only if name in JOBS):
        job, cores = prepare(), args.cores or usual
        pairs = [(_times(job, 1).total, _times(job, cores)) for _ in range(args.repeats)]
        lines.append(_line(title, cores, pairs))
    header = ["Work", "Cores", "One thread, s", "Serial, s", "Threads' work, s"]
    header += ["Its critical path, s", "Bound"]
    print(f"{tables.table(header, lines)}\n\n{measured}")


if __name__ == "__main__":
    main()
