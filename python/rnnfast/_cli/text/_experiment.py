"""Trains, scores and times several classifiers on the same features, for `text compare`."""

from __future__ import annotations

import dataclasses
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC
from tqdm import tqdm

from rnnfast._cli.text._metrics import Report, score
from rnnfast.text import TextClassifier

_TIMING_SECONDS = 0.5  # a step that is quicker is repeated
_MAX_REPEATS = 9
_MAX_EPOCHS = 1000  # with few features, the MLP needs more than scikit-learn's default of 200

Labelled = tuple[Sequence[str], Sequence[str]]  # texts and labels


@dataclasses.dataclass(frozen=True)
class MethodResult:
    report: Report
    train_seconds: float
    predict_seconds: float


@dataclasses.dataclass(frozen=True)
class ExperimentResult:
    features: int
    feature_seconds: float  # to vectorise both sets, which is done once for all the methods
    methods: dict[str, MethodResult]


def run_experiment(
    model: TextClassifier, train: Labelled, test: Labelled, methods: Sequence[str], progress: bool
) -> ExperimentResult:
    """Train each method on the features that `model` would use, and score it on `test`."""
    started = time.perf_counter()
    vocabulary, rows, _ = model._learn(*train)
    test_rows = vocabulary.vectors("texts", test[0])[0]
    feature_seconds = time.perf_counter() - started
    results = {}
    with tqdm(methods, disable=None if progress else True, leave=False, unit="method") as bar:
        for method in bar:
            bar.set_description(method)
            classifier = _classifier(method, model._network())
            with warnings.catch_warnings():
                warnings.filterwarnings("once", category=ConvergenceWarning)
                train_seconds, _ = _timed(classifier.fit, rows, train[1])
            predict_seconds, predicted = _timed(classifier.predict, test_rows)
            report = score(test[1], predicted.tolist())
            results[method] = MethodResult(report, train_seconds, predict_seconds)
    return ExperimentResult(rows.shape[1], feature_seconds, results)


def _classifier(method: str, network: Any) -> Any:
    seed = network.random_state
    if method == "mlp":
        return MLPClassifier(max_iter=_MAX_EPOCHS, random_state=seed)
    if method == "linear-svc":
        return LinearSVC(class_weight=network.class_weight, random_state=seed)
    changes = {"rbf-all": {"centers": "all"}, "rbf-random": {"centers": "random"}, "rbf-kmeans": {}}
    return clone(network).set_params(**changes[method])


def _timed(step: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """Return the step's median time, which discounts a cold first run, and its result."""
    times: list[float] = []
    while len(times) < _MAX_REPEATS and sum(times) < _TIMING_SECONDS:
        started = time.perf_counter()
        result = step(*arguments)
        times.append(time.perf_counter() - started)
    return statistics.median(times), result
