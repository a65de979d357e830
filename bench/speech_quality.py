"""Acoustic models with their defaults on the real data sets, and the speed of transcription.

RNNFAST_DATA=DIR python bench/speech_quality.py

rnnfast's training time includes reading the audio, the features and validation. PyTorch's is its
training loop's alone.
"""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import time
from collections import defaultdict
from typing import Any

import corpora
import tables
from corpora import Split

import rnnfast as rf
from rnnfast.speech import seconds_of


def real_time_factor(model: Any, audio: list[Any], **decoding: Any) -> float:
    """On one thread, file by file, from the path to the result."""
    rf.set_num_threads(1)
    started = time.perf_counter()
    for path in audio:
        model.transcribe(path, **decoding)
    seconds = time.perf_counter() - started
    rf.set_num_threads(None)
    return seconds / sum(map(seconds_of, audio))


def run(corpus: str, train: Split, test: Split, options: dict[str, Any]) -> dict[str, float]:
    options = options | {"texts" if corpus == "an4" else "labels": train.targets}
    started = time.perf_counter()
    model = rf.speech.train(train.inputs, **options).model
    figures = {"training, s": time.perf_counter() - started}
    decodings: dict[str, dict[str, Any]] = {"": {}}
    if corpus == "an4":
        decodings = {"greedy ": {}, "beam and words ": {"words": model.words}}
    for name, decoding in decodings.items():
        scores = model.evaluate(*test, **decoding)
        figures |= {f"{name}{key}, %": 100 * value for key, value in scores.items()}
        figures[f"{name}real-time factor × 1000"] = 1000 * real_time_factor(
            model, test.inputs, **decoding
        )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpora.add_flags(parser, ["fsdd", "an4"], seeds=1)
    parser.add_argument("--baseline", action="store_true", help="also train PyTorch's on an4")
    args = parser.parse_args()
    found = defaultdict(list)
    for corpus in args.corpus:
        for seed in range(args.seeds):
            train, test = corpora.splits(corpus, args.held_out, fold=seed)
            figures = run(corpus, train, test, {"seed": seed, "progress": False} | dict(args.set))
            if args.baseline and corpus == "an4":
                import torch_speech

                figures |= torch_speech.run(train, test, seed)
            for name, value in figures.items():
                found[corpus, name].append(value)
    lines = [[*key, corpora.spread(values, 1)] for key, values in found.items()]
    print(tables.table(["Data", "Measure", "Result"], lines))


if __name__ == "__main__":
    main()
