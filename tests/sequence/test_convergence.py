"""The warning of a network that has not fitted its training rows."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import rnnfast as rf
from support import normal

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

QUICK = {"hidden_size": 4, "epochs": 2, "lr": 0.03, "dropout": 0.0, "random_state": 0}
X = [normal(3 + row % 5, 2, seed=row) for row in range(24)]
Y = {
    "Classifier": ["b" if row % 4 else "a" for row in range(24)],
    "Regressor": list(normal(24, 2, dtype="float64")),
    "Tagger": [x[:, 0] > 0.5 for x in X],
}
WEIGHTS = np.arange(24) % 5 + 0.5
every_kind = pytest.mark.parametrize("kind", Y)


def new(kind, **options):
    return getattr(rf, f"Sequence{kind}")(**QUICK | options)


@every_kind
def test_a_poor_fit_warns_at_the_callers_line(kind):
    with pytest.warns(ConvergenceWarning, match="more epochs than 2, another lr or") as caught:
        new(kind, lr=1e-6).fit(X, Y[kind])
    assert [warning.filename for warning in caught] == [__file__]


def test_the_advice_suits_the_fit():
    long, y = normal(8, 150, 1), np.arange(8) % 2
    with pytest.warns(ConvergenceWarning, match="more patience.*larger stack"):
        new("Classifier", lr=1e-12, epochs=9, patience=1).fit(long, y, X_val=long, y_val=y)


@every_kind
def test_a_good_fit_does_not_warn(kind):
    new(kind, hidden_size=16, epochs=60, dropout=0.2).fit(X, Y[kind], sample_weight=WEIGHTS)


def test_noisy_rare_or_constant_targets_do_not_warn():
    x, noise = normal(1500, 2, 1), normal(1500, seed=1)
    signal = x[:, 0, 0] + 2 * noise
    assert new("Regressor").fit(x, signal).score(x, signal) < 0.3
    new("Classifier").fit(x, signal > 0)
    new("Classifier", class_weight="balanced").fit(x, signal > 4)
    new("Regressor").fit(X, np.full(24, 0.1))


def test_a_half_fit_warns_only_where_the_rows_are_few_enough_to_learn_by_heart():
    x, y = np.float32([[0]] * 4 + [[1]] * 4), np.array([0, 0, 0, 1, 1, 1, 1, 0])
    with pytest.warns(ConvergenceWarning, match="loss is 8.% of"):
        new("Classifier", epochs=60).fit(x, y)
    new("Classifier", epochs=8).fit(np.tile(x, (40, 1)), np.tile(y, 40))
