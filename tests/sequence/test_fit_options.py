"""Weights, a validation set, stacked frames and automatic epochs."""

import inspect
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

import rnnfast as rf
from support import assert_close, assert_same_bits, normal

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

QUICK = {"hidden_size": 4, "epochs": 2, "lr": 0.03, "dropout": 0.0, "random_state": 0}
X = [normal(3 + row % 5, 2, seed=row) for row in range(24)]
TOKENS = [(3 * x[:, 0]).astype(int) % 7 for x in X]
Y = {
    "Classifier": ["b" if row % 4 else "a" for row in range(24)],
    "Regressor": list(normal(24, 2, dtype="float64")),
    "Tagger": [x[:, 0] > 0.5 for x in X],
}
WEIGHTS = np.arange(24) % 5 + 0.5
every_kind = pytest.mark.parametrize("kind", Y)


def new(kind, **options):
    return getattr(rf, f"Sequence{kind}")(**QUICK | options)


def state_of(model):
    return model.network_.state_dict()


@every_kind
@pytest.mark.parametrize("tokens", [False, True])
def test_rows_of_no_weight_might_as_well_be_absent(kind, tokens):
    given, y = TOKENS if tokens else X, Y[kind]
    model = new(kind, batch_size=4, validation_fraction=0.25, dropout=0.2)
    without = clone(model).fit(given[4:], y[4:], sample_weight=WEIGHTS[4:])
    outliers = [x + 1000 for x in given[:4]]
    model.fit(outliers + given[4:], y, sample_weight=np.r_[np.zeros(4), WEIGHTS[4:]])
    assert_same_bits(state_of(model), state_of(without))
    assert_same_bits(model.predict(given), without.predict(given))


@every_kind
def test_equal_weights_change_nothing(kind):
    plain, weighted = (new(kind).fit(X, Y[kind], sample_weight=w) for w in (None, 1e308))
    assert_same_bits(state_of(weighted), state_of(plain))


@pytest.mark.parametrize("batch_size", [1, 8])
def test_weights_settle_a_contradiction(batch_size):
    same, y, weights = [[0.0]] * 8, [0, 1] * 4, [1, 3] * 4
    options = {"epochs": 60, "batch_size": batch_size, "clip_norm": 0}
    by_row = new("Classifier", **options).fit(same, y, sample_weight=weights)
    by_class = new("Classifier", class_weight={1: 3}, **options).fit(same, y)
    tagger = new("Tagger", class_weight={1: 3}, **options).fit(same, [[label] for label in y])
    found = [model.predict_proba(same)[0].ravel()[1] for model in (by_row, by_class, tagger)]
    found.append(new("Regressor", **options).fit(same, y, sample_weight=weights).predict(same)[0])
    assert found == pytest.approx([0.75] * 4, abs=0.04)


@pytest.mark.parametrize("kind", ["Classifier", "Tagger"])
def test_both_losses_are_scikit_learns_weighted_log_loss(kind):
    y, labels = Y[kind], np.hstack(Y[kind])
    # At this rate the weights stay as they began, so every loss is of one network.
    model = new(kind, class_weight="balanced", lr=1e-12, stack=2)
    model.fit(X, y, X_val=X, y_val=y, sample_weight_val=WEIGHTS)
    probabilities, epoch = np.vstack(model.predict_proba(X)), model.history_.epochs[-1]
    balanced = compute_sample_weight("balanced", labels)
    by_row = np.repeat(WEIGHTS, [np.size(row) for row in y])
    wanted = [log_loss(labels, probabilities, sample_weight=balanced * w) for w in (1, by_row)]
    assert [epoch.train_loss, epoch.valid_loss] == pytest.approx(wanted, 1e-5)


def test_balanced_counts_the_sample_weights():
    y = np.array(Y["Classifier"])
    factors = {label: 1 / WEIGHTS[y == label].sum() for label in "ab"}
    models = [new("Classifier", class_weight=given) for given in ("balanced", factors)]
    assert_close(*(state_of(model.fit(X, y, sample_weight=WEIGHTS)) for model in models), 1e-4)


def test_a_class_of_no_weight_keeps_its_column():
    y = [*"abc"] * 8
    by_class = new("Classifier", class_weight={"c": 0}).fit(X, y)
    by_row = new("Classifier").fit(X, y, sample_weight=[1, 1, 0] * 8)
    assert by_class.predict_proba(X).shape == (24, 3)
    assert_same_bits(state_of(by_class), state_of(by_row))


def test_the_tagger_scores_with_weights():
    model, y = new("Tagger").fit(X, Y["Tagger"]), Y["Tagger"]
    assert model.score(X, y, sample_weight=np.arange(24) < 3) == model.score(X[:3], y[:3])
    assert model.score(X[:3], y[:3]) != model.score(X, y)


@every_kind
@pytest.mark.parametrize("given", [X, TOKENS], ids=["features", "tokens"])
def test_a_validation_set_is_not_learnt_from(kind, given):
    y, other = Y[kind], [x + 100 for x in given[16:]]
    model = new(kind, validation_fraction=0.5).fit(given[:16], y[:16], X_val=other, y_val=y[16:])
    assert_same_bits(state_of(model), state_of(new(kind).fit(given[:16], y[:16])))
    assert model.history_.best_epoch is not None


def test_patience_keeps_the_epoch_that_is_best_on_the_validation_set():
    y = np.array(Y["Regressor"])
    model = new("Regressor", epochs=200, patience=3)
    history = model.fit(X[:16], y[:16], X_val=X[16:], y_val=y[16:]).history_
    assert len(history.epochs) == history.best_epoch + 3 < 200
    loss = np.square((model.predict(X[16:]) - y[16:]) / y[:16].std(0)).mean()
    assert history.epochs[history.best_epoch - 1].valid_loss == pytest.approx(loss, 1e-5)


@pytest.mark.parametrize("given", [X, TOKENS], ids=["features", "tokens"])
def test_a_stacking_tagger_labels_each_frame(given):
    y = [x.reshape(len(x), -1)[:, 0] > (0 if x.ndim == 2 else 3) for x in given]
    model = new("Tagger", stack=3, hidden_size=16, epochs=80).fit(given, y)
    assert model.score(given, y) > 0.95
    assert [p.shape for p in model.predict_proba([given[1], [], given[4]])] == [
        (4, 2),
        (0, 2),
        (7, 2),
    ]


def test_stacking_is_reshaping():
    frames, y = normal(24, 6, 2), Y["Classifier"]
    stacking = new("Classifier", stack=3, normalize=False).fit(frames, y)
    reshaped = new("Classifier", normalize=False).fit(wide := frames.reshape(24, 2, 6), y)
    assert_same_bits(stacking.predict_proba(frames), reshaped.predict_proba(wide))
    tuned = new("Classifier", stack=3, pretrained=stacking.network_.rnn).fit(frames, y)
    message = r"2 features in stacks of 2, but pretrained takes 6.*stack=3"
    with pytest.raises(ValueError, match=message):
        tuned.set_params(stack=2).fit(frames, y)


@every_kind
def test_files_keep_the_stack_and_the_class_weights(kind, tmp_path):
    extra = {"Classifier": {"class_weight": "balanced"}, "Tagger": {"class_weight": {True: 2.0}}}
    model = new(kind, stack=2, **extra.get(kind, {})).fit(X, Y[kind])
    rf.save(model, tmp_path / "model")
    for copy in (rf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        assert_same_bits(copy.set_params(stack=5).predict(X), model.predict(X))


def test_the_estimators_share_every_argument_but_class_weight():
    with_classes = dict(inspect.signature(rf.SequenceClassifier).parameters)
    del with_classes["class_weight"]
    assert with_classes == dict(inspect.signature(rf.SequenceRegressor).parameters)


def test_a_small_set_gets_as_many_updates_as_a_larger_one():
    model = new("Classifier", epochs="auto", batch_size=6).fit(X, Y["Classifier"])
    assert len(model.history_.losses) == 1500


@pytest.mark.parametrize(
    ("kind", "options", "arguments", "message"),
    [
        ("Regressor", {}, {"sample_weight": [1, 2]}, r"sample_weight has shape \(2,\)"),
        ("Regressor", {}, {"sample_weight": -WEIGHTS}, "sample_weight is -0.5 in row 0"),
        ("Tagger", {}, {"sample_weight": 0}, "zero in every row"),
        ("Tagger", {"class_weight": {False: 0, True: 0}}, {}, "zero for every label"),
        ("Classifier", {"class_weight": {"z": 2}}, {}, "names 'z', which is not a class"),
        ("Classifier", {"class_weight": "even"}, {}, "class_weight must be one of"),
        ("Tagger", {"stack": 0}, {}, "stack must be at least 1"),
        ("Tagger", {"stack": 101}, {}, "stack must be at most 100"),
        ("Classifier", {}, {"X_val": X}, "must be given together"),
        ("Classifier", {}, {"sample_weight_val": 1}, "needs X_val"),
        ("Classifier", {}, {"X_val": [], "y_val": []}, "X_val has no sequence"),
        ("Classifier", {}, {"X_val": X[:1], "y_val": ["z"]}, "y_val holds 'z'"),
        ("Classifier", {}, {"X_val": X[:1], "y_val": [*"ab"]}, "X_val has 1 sequences, but y_val"),
        ("Classifier", {}, {"X_val": ["ab"], "y_val": ["a"]}, r"X_val\[0\] has token ids"),
        ("Tagger", {}, {"X_val": X[:1], "y_val": [[True]]}, r"y_val\[0\] has 1 labels"),
        ("Regressor", {}, {"X_val": X[:1], "y_val": [1.0]}, "y_val has shape"),
        ("Tagger", {}, {"X_val": X, "y_val": Y["Tagger"], "sample_weight_val": -1}, "_val is -1"),
    ],
)
def test_a_mistake_is_named_and_loses_no_model(kind, options, arguments, message):
    model = new(kind).fit(X, Y[kind])
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, Y[kind], **arguments)
    assert_same_bits(model.predict(X), before)
