"""SequenceClassifier with its defaults on the real data sets; on text, beside the RBF pipeline.

RNNFAST_DATA=DIR python bench/sequence_quality.py
"""

from __future__ import annotations

import argparse
import time
from typing import Any

import corpora
import tables

import rnnfast as rf


def measure(corpus: str, kind: Any, options: dict[str, Any], args: argparse.Namespace) -> list[str]:
    accuracies, seconds = [], []
    for seed in range(args.seeds):
        train, test = corpora.splits(corpus, args.held_out, fold=seed)
        started = time.perf_counter()
        model = kind(random_state=seed, **options).fit(*train)
        seconds.append(time.perf_counter() - started)
        accuracies.append(model.score(*test))
    return [corpus, kind.__name__, corpora.spread(accuracies), corpora.spread(seconds, 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpora.add_flags(parser, ["japanese_vowels", "thucnews"], seeds=3)
    args = parser.parse_args()
    lines = [measure(corpus, rf.SequenceClassifier, dict(args.set), args) for corpus in args.corpus]
    if "thucnews" in args.corpus and not args.set:
        lines.append(measure("thucnews", rf.text.TextClassifier, {}, args))
    print(tables.table(["Data", "Model", "Accuracy, %", "Training, s"], lines))


if __name__ == "__main__":
    main()
