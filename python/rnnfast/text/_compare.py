"""The paper's experiment: several classifiers on the same features."""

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

from rnnfast.text._classifier import TextClassifier
from rnnfast.text._report import Report, score

_TIMING_SECONDS = 0.5  # a step that is quicker is repeated
_MAX_REPEATS = 9
_MAX_EPOCHS = 1000  # few features need more than scikit-learn's 200

Labelled = tuple[Sequence[str], Sequence[str]]  # texts and labels


@dataclasses.dataclass(frozen=True)
class Outcome:
    report: Report
    train_seconds: float
    predict_seconds: float


@dataclasses.dataclass(frozen=True)
class Comparison:
    features: int
    feature_seconds: float  # for both sets; every method would pay them
    outcomes: dict[str, Outcome]


def compare(
    model: TextClassifier, train: Labelled, test: Labelled, methods: Sequence[str], progress: bool
) -> Comparison:
    """Each method learns from the features that `model` would."""
    started = time.perf_counter()
    vocabulary, rows, _ = model._learn(*train)
    test_rows = vocabulary.vectors("texts", test[0])[0]
    feature_seconds = time.perf_counter() - started
    outcomes = {}
    with tqdm(methods, disable=None if progress else True, leave=False, unit="method") as bar:
        for method in bar:
            bar.set_description(method)
            classifier = _classifier(method, model._network())
            with warnings.catch_warnings():
                warnings.filterwarnings("once", category=ConvergenceWarning)
                train_seconds, _ = _timed(classifier.fit, rows, train[1])
            predict_seconds, predicted = _timed(classifier.predict, test_rows)
            report = score(test[1], predicted.tolist())
            outcomes[method] = Outcome(report, train_seconds, predict_seconds)
    return Comparison(rows.shape[1], feature_seconds, outcomes)


def _classifier(method: str, network: Any) -> Any:
    seed = network.random_state
    if method == "mlp":
        return MLPClassifier(max_iter=_MAX_EPOCHS, random_state=seed)
    if method == "linear-svc":
        return LinearSVC(class_weight=network.class_weight, random_state=seed)
    changes = {"rbf-all": {"centers": "all"}, "rbf-random": {"centers": "random"}, "rbf-kmeans": {}}
    return clone(network).set_params(**changes[method])


def _timed(step: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The median time, which leaves out the cold first run of a quick step, and the result."""
    times: list[float] = []
    while len(times) < _MAX_REPEATS and sum(times) < _TIMING_SECONDS:
        started = time.perf_counter()
        result = step(*arguments)
        times.append(time.perf_counter() - started)
    return statistics.median(times), result
