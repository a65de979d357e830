"""The RBF networks against scikit-learn's RBF-kernel SVC and SVR. `letter` needs RNNFAST_DATA."""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from corpora import folder_of
from sklearn import base, datasets, metrics, model_selection, preprocessing, svm
from tables import table

import rnnfast as rf

TEST_ROWS = 5000


def digits(rows: int) -> Any:
    X, y = datasets.load_digits(return_X_y=True)
    return model_selection.train_test_split(X, y, stratify=y, random_state=0)


def letter(rows: int) -> Any:
    fields = np.loadtxt(folder_of("letter") / "letter.csv", str, delimiter=",")
    X, y = fields[:, :-1].astype(float), fields[:, -1]
    X = preprocessing.StandardScaler().fit(X[:rows]).transform(X)
    return X[:rows], X[rows:], y[:rows], y[rows:]


def friedman(rows: int) -> Any:
    X, y = datasets.make_friedman1(rows + TEST_ROWS, noise=1.0, random_state=0)
    return model_selection.train_test_split(X, y, test_size=TEST_ROWS, random_state=0)


def clusters(rows: int) -> Any:
    """As wide as the digits, and with as many classes; there are only 1,797 real ones."""
    X, y = datasets.make_classification(
        rows + TEST_ROWS, 64, n_informative=16, n_classes=10, class_sep=2.0, random_state=0
    )
    return model_selection.train_test_split(X, y, test_size=TEST_ROWS, random_state=0)


PROBLEMS: dict[str, tuple[Callable[[int], Any], int]] = {
    "digits": (digits, 0),
    "letter": (letter, 16_000),
    "friedman": (friedman, 5000),
    "clusters-50000": (clusters, 50_000),
    "friedman-50000": (friedman, 50_000),
}


def measure(
    model: Any, seed: int, X: Any, X_test: Any, y: Any, y_test: Any
) -> tuple[float, float, float]:
    """The accuracy or R², and the seconds to fit and to predict."""
    model = base.clone(model)
    model.random_state = seed
    time.sleep(0.3)  # lets the other contender's threads go idle
    start = time.perf_counter()
    model.fit(X, y)
    fitted = time.perf_counter()
    predicted = model.predict(X_test)
    end = time.perf_counter()
    score = metrics.r2_score if y.dtype.kind == "f" else metrics.accuracy_score
    return score(y_test, predicted), fitted - start, end - fitted


def compare(name: str, repeats: int) -> list[list[str]]:
    make, rows = PROBLEMS[name]
    X, X_test, y, y_test = make(rows)
    models = [rf.RBFClassifier(), svm.SVC()]
    if y.dtype.kind == "f":
        models = [rf.RBFRegressor(), svm.SVR()]
    elif name == "letter":
        models[1:] = [rf.RBFClassifier(tune=False), rf.RBFClassifier(200)]
        models += [rf.RBFClassifier(200, tune=False), svm.SVC(), svm.SVC(C=10, gamma=0.25)]
    for model in models:
        base.clone(model).fit(X[:300], y[:300])
    runs = [
        [measure(model, seed, X, X_test, y, y_test) for model in models] for seed in range(repeats)
    ]
    lines = []
    for model, results in zip(models, zip(*runs, strict=True), strict=True):
        score, fit, predict = map(statistics.median, zip(*results, strict=True))
        figures = f"{len(y):,}", f"{score:.4f}", f"{fit:.2f}", f"{predict:.3f}"
        lines.append([f"{name}, `{model}`", *figures])
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PROBLEMS), default=list(PROBLEMS))
    parser.add_argument("--repeats", type=int, default=3, help="runs, of which medians are shown")
    arguments = parser.parse_args()
    lines = [line for name in arguments.only for line in compare(name, arguments.repeats)]
    print(table(["Data, model", "Training rows", "Accuracy or R²", "Fit s", "Predict s"], lines))


if __name__ == "__main__":
    main()
