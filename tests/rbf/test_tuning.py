"""Gradient descent on the units, the hinge loss, given centres and `transform`."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC

import rnnfast as rf
from rnnfast._rbf._descent import TUNABLE, gradients
from saved_files import SAVED


def rings(rows, seed=0):
    """Returns rows whose class depends on two of their eight columns."""
    X = np.random.default_rng(seed).normal(size=(rows, 8))
    return X, (2 * np.hypot(X[:, 0], X[:, 1])).astype(int) % 3


X, y = rings(3000)
NEW, TRUTH = rings(1000, seed=1)


def by_formula(X, centres, widths, metric):
    offsets = X[:, None] - centres
    offsets = offsets if metric is None else offsets @ metric
    return np.exp(-np.square(offsets).sum(-1) / (2 * widths**2))


@pytest.fixture(scope="module")
def tuned():
    return rf.RBFClassifier(60, random_state=0).fit(X, y)


@pytest.mark.parametrize("hinge", [False, True])
@pytest.mark.parametrize("parts", [TUNABLE, ("centers",), ("widths",), ("metric",), ()])
def test_gradients_match_finite_differences(parts, hinge):
    rng = np.random.default_rng(0)
    shapes = {"centers": (5, 3), "widths": 5, "metric": (3, 3), "weights": (5, 2), "bias": 2}
    network = {name: rng.normal(0, 0.7, shape) for name, shape in shapes.items()}
    network["direct"], x = rng.normal(size=(3, 2)), rng.normal(size=(20, 3))
    targets = rng.choice([-1.0, 1.0], (20, 2))

    def loss(n):
        metric = n["metric"] if "metric" in parts else None
        hidden = by_formula(x, n["centers"], np.exp(n["widths"]), metric)
        scores = hidden @ n["weights"] + x @ n["direct"] + n["bias"]
        return np.square((1 - targets * scores).clip(0) if hinge else scores - targets).sum() / 2

    found = gradients(network, x, targets, frozenset(parts), hinge)
    assert found.keys() == {"weights", "direct", "bias", *parts}
    for name, gradient in found.items():
        step = 1e-6 * rng.normal(size=gradient.shape)
        above, below = (loss(network | {name: network[name] + sign * step}) for sign in (1, -1))
        assert (gradient * step).sum() == pytest.approx((above - below) / 2, rel=1e-5)


def test_the_default_tunes_where_that_clearly_pays(tuned):
    plain = rf.RBFClassifier(60, tune=False, random_state=0).fit(X, y)
    assert plain.metric_ is None
    assert tuned.score(NEW, TRUTH) > plain.score(NEW, TRUTH) + 0.2
    lengths = np.linalg.norm(tuned.metric_, axis=1)
    assert lengths[:2].min() > 2 * lengths[2:].max()
    assert tuned.predict_proba(NEW).max(1).mean() == pytest.approx(
        tuned.score(NEW, TRUTH), abs=0.07
    )


def test_the_default_is_the_plain_network_on_noise():
    noise = np.random.default_rng(0).integers(2, size=len(X))
    models = (rf.RBFClassifier(20, tune=tune, random_state=0) for tune in ("auto", False))
    np.testing.assert_array_equal(*(model.fit(X, noise).predict_proba(NEW) for model in models))


@pytest.mark.parametrize(
    "fixed", [{"width": 2.0}, {"alpha": 0.1}, {"centers": "random"}, {"centers": X[:20]}]
)
def test_the_default_leaves_alone_what_was_fixed(fixed):
    assert rf.RBFClassifier(20, random_state=0, **fixed).fit(X, y).metric_ is None


@pytest.mark.parametrize("part", TUNABLE)
def test_only_the_named_part_is_tuned(part):
    options = {"centers": X[:15], "width": 2.0, "alpha": 0.01, "random_state": 0}
    target = np.sin(2 * X[:, 0])
    model = rf.RBFRegressor(tune=[part], **options).fit(X, target)
    changed = (
        (model.centers_ != X[:15]).any(),
        (model.widths_ != 2).any(),
        model.metric_ is not None,
    )
    assert changed == tuple(name == part for name in TUNABLE)
    assert model.score(X, target) > rf.RBFRegressor(**options).fit(X, target).score(X, target)


def test_the_hinge_loss_comes_near_linear_svcs():
    labels = X[:, 0] + X[:, 1] ** 2 > 1
    options = {"centers": X[:10], "width": 3.0, "alpha": 0.5, "random_state": 0}
    ridge = rf.RBFClassifier(**options).fit(X, labels)
    hinge = rf.RBFClassifier(loss="hinge", tune_steps=2000, **options).fit(X, labels)
    hidden = hinge.transform(X)
    oracle = LinearSVC(C=1, intercept_scaling=100, dual=False, tol=1e-8).fit(hidden, labels)

    def loss(model):
        margins = np.where(labels, 1, -1) * (hidden @ model.coef_[0] + model.intercept_)
        return np.square((1 - margins).clip(0)).sum() + 0.5 * np.square(model.coef_).sum()

    assert loss(hinge) - loss(oracle) < 0.1 * (loss(ridge) - loss(oracle))


def test_transform_and_the_scores_follow_the_formula(tuned):
    hidden = by_formula(NEW, tuned.centers_, tuned.widths_, tuned.metric_)
    np.testing.assert_allclose(tuned.transform(sparse.csr_array(NEW)), hidden, atol=1e-9)
    scores = hidden @ tuned.coef_.T + tuned.intercept_
    np.testing.assert_allclose(tuned.decision_function(NEW), scores, atol=1e-7)
    assert len(tuned.get_feature_names_out()) == 60


@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e15, 0), (1, 1e4)])
@pytest.mark.parametrize("direct", [False, True])
def test_tuning_suits_any_units(scale, offset, direct):
    rows, new = (np.float32(scale * part + offset) for part in (X[:1500], NEW))
    model = rf.RBFRegressor(20, tune=True, direct=direct, random_state=0)
    model.fit(rows, scale * np.sin(2 * X[:1500, 0]) + offset)
    assert model.score(new, scale * np.sin(2 * NEW[:, 0]) + offset) > 0.95


def test_tuning_gives_the_same_bits_on_any_threads_and_for_repeated_rows():
    weights = np.arange(400) % 3
    model = rf.RBFClassifier(20, tune=True, tune_steps=30, random_state=0)
    rf.set_num_threads(1)
    expected = model.fit(X[:400], y[:400], weights).predict_proba(NEW)
    rf.set_num_threads(3)
    model.fit(*(np.repeat(part[:400], weights, 0)[::-1] for part in (X, y)))
    np.testing.assert_array_equal(model.predict_proba(NEW), expected)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.csr_array])
@pytest.mark.parametrize("padding", [0, 600])
def test_given_centres_are_kept_and_saved(tmp_path, form, padding):
    rows = np.pad(X[:200], ((0, 0), (0, padding)))
    data = sparse.csr_array(rows) if padding else rows
    model = rf.RBFClassifier(3, centers=form(rows[:7] / 2), random_state=0).fit(data, y[:200])
    np.testing.assert_array_equal(sparse.csr_array(model.centers_).toarray(), rows[:7] / 2)
    rf.save(model, tmp_path / "m")
    refitted = rf.load(tmp_path / "m").fit(data, y[:200])
    np.testing.assert_array_equal(refitted.predict_proba(data), model.predict_proba(data))


def test_a_tuned_network_is_saved_whole(tmp_path, tuned):
    rf.save(pickle.loads(pickle.dumps(tuned)).set_params(tune={"metric"}), tmp_path / "m")
    loaded = rf.load(tmp_path / "m")
    np.testing.assert_allclose(loaded.predict_proba(NEW), tuned.predict_proba(NEW), atol=1e-9)
    assert loaded.tune == ["metric"]


def test_a_released_file_with_a_metric():
    model = rf.load(SAVED / "v2" / "RBFRegressor-tuned.safetensors")
    np.testing.assert_allclose(
        model.predict([[0.5, 0.5], [-1, 1]]), [0.479476, -0.853844], atol=1e-5
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tune": "centres"}, "tune must be 'auto'"),
        ({"tune": 1}, "tune must be 'auto'"),
        ({"tune_steps": 0}, "tune_steps"),
        ({"loss": "log"}, "loss must be one of"),
        ({"centers": X[:3, :2]}, "centers has shape"),
        ({"centers": X[:3] * np.inf}, "centers"),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rf.RBFClassifier(**options).fit(X[:50], y[:50])


@pytest.mark.parametrize("options", [{"tune": True}, {"loss": "hinge"}])
def test_wide_sparse_rows_are_refused_a_descent(options):
    with pytest.raises(ValueError, match="at most 512 sparse columns"):
        rf.RBFClassifier(**options).fit(sparse.eye_array(600).tocsr(), y[:600])
