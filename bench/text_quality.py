"""The text classifier's accuracy and time on the real data sets, beside LinearSVC's.

RNNFAST_DATA=DIR python bench/text_quality.py
"""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import functools
import os
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import rjieba
from corpora import read, splits, spread
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from rnnfast.text import TextClassifier
from rnnfast.text._encoders import encode
from rnnfast.text._folding import fold
from rnnfast.text._stop_words import FILTERS, remover, stop_list
from rnnfast.text._words import Segmenter

CORPORA = {"fudan": "auto", "thucnews": "auto", "r8": "auto", "fudan3": 10}  # and n_features
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "RBF units alone": {"direct": False},
    "direct weights alone": {"n_centers": 0},
}
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FEW_HEADLINES = 2000
FILTERED_DOCUMENTS = 40  # the list scan would take minutes over them all


def yardstick(corpus: str) -> Any:
    """TF-IDF of all terms, and a class-balanced LinearSVC."""
    terms: dict[str, Any] = {"analyzer": rjieba.cut}
    if corpus == "thucnews":
        terms = {"analyzer": "char", "ngram_range": (1, 2)}
    elif corpus == "r8":
        terms = {}
    classifier = LinearSVC(class_weight="balanced", random_state=0)
    return make_pipeline(TfidfVectorizer(sublinear_tf=True, **terms), classifier)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row("---", *["---:"] * (len(names) - 1))


def quality(arguments: argparse.Namespace) -> None:
    """Test accuracy / macro-F1."""
    print_header("Corpus", "Features", *VARIANTS, "TF-IDF + LinearSVC")
    for corpus in arguments.corpus or CORPORA:
        (texts, labels), (test_texts, truth) = read(corpus, "train"), read(corpus, "test")
        model = TextClassifier(n_features=CORPORA[corpus])  # type: ignore[arg-type]
        variants = [clone(model).set_params(**changes) for changes in VARIANTS.values()]
        cells = []
        for contender in (*variants, yardstick(corpus)):
            predicted = contender.fit(texts, labels).predict(test_texts)
            macro_f1 = f1_score(truth, predicted, average="macro")
            cells.append(f"{accuracy_score(truth, predicted):.2%} / {macro_f1:.3f}")
        print_row(corpus, f"{len(variants[0].vocabulary_):,}", *cells)


def encoder_gain(arguments: argparse.Namespace) -> None:
    """Test accuracy from a few training headlines, over three draws of them."""
    (texts, labels), (test_texts, truth) = splits("thucnews", arguments.held_out)
    rng = np.random.default_rng(0)
    draws = [rng.choice(len(texts), FEW_HEADLINES, replace=False) for _ in range(3)]
    if arguments.held_out:
        test_texts, truth = test_texts[:3000], truth[:3000]
    needed = [*test_texts, *(texts[row] for row in np.concatenate(draws))]
    vectors = dict(zip(needed, encode(ENCODER, needed), strict=True))

    def encoder(batch: list[str]) -> list[Any]:
        return [vectors[text] for text in batch]

    print_header(f"{FEW_HEADLINES:,} headlines of thucnews", "Accuracy, %")
    forms: dict[str, dict[str, Any]] = {
        "terms alone": {},
        "with the encoder (the default)": {"encoder": encoder},
        "with the encoder, linear: `n_centers=0`": {"encoder": encoder, "n_centers": 0},
    }
    for name, options in forms.items():
        models = (
            TextClassifier(**options).fit([texts[i] for i in rows], [labels[i] for i in rows])
            for rows in draws
        )
        print_row(name, spread([model.score(test_texts, truth) for model in models]))


def median_seconds(contenders: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            started = time.perf_counter()
            contender()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def training_time(arguments: argparse.Namespace) -> None:
    """From strings to a fitted model."""
    texts, labels = read("fudan", "train")
    contenders = {
        "TextClassifier": lambda: TextClassifier().fit(texts, labels),
        "rjieba + TfidfVectorizer + LinearSVC": lambda: yardstick("fudan").fit(texts, labels),
    }
    print_header("Training on fudan", "Seconds")
    for name, seconds in median_seconds(contenders, arguments.rounds).items():
        print_row(name, f"{seconds:.1f}")


def filter_times(arguments: argparse.Namespace) -> None:
    texts, stop_words = read("fudan", "train")[0], stop_list("zh")
    words = Segmenter([])(fold(" ".join(texts[:: len(texts) // FILTERED_DOCUMENTS])))
    removers = {kind: remover(stop_words, kind) for kind in FILTERS}
    if len({tuple(remove(words)) for remove in removers.values()}) != 1:
        raise RuntimeError("the filters disagree")
    contenders = {kind: functools.partial(remove, words) for kind, remove in removers.items()}
    print_header(f"Filter ({len(stop_words)} stop words, {len(words):,} words)", "ns a word")
    for kind, seconds in median_seconds(contenders, 3 * arguments.rounds).items():
        print_row(kind, f"{seconds / len(words) * 1e9:,.0f}")


PARTS = {
    "quality": quality,
    "encoder": encoder_gain,
    "time": training_time,
    "filters": filter_times,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--corpus", action="append", choices=CORPORA, help="for quality")
    parser.add_argument("--rounds", type=int, default=3, help="of each timing")
    parser.add_argument(
        "--held-out", action="store_true", help="for encoder: no test data, to tune"
    )
    arguments = parser.parse_args()
    if "RNNFAST_DATA" not in os.environ:
        parser.error("RNNFAST_DATA must name the folder of the real data sets")
    for part in arguments.only or PARTS:
        PARTS[part](arguments)


if __name__ == "__main__":
    main()
