import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import rnnfast as rf
from support import assert_close, assert_same_bits, every_cell, normal

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

QUICK = {"hidden_size": 8, "epochs": 15, "lr": 0.03, "dropout": 0.0, "random_state": 0}


def ramps(count, seed=0):
    """Rising or falling: only the order of the steps tells which."""
    rng = np.random.default_rng(seed)
    labels = np.array(["up", "down"])[np.arange(count) % 2]
    sorted_rows = (np.sort(rng.normal(size=(rng.integers(4, 9), 2)), 0) for _ in labels)
    return [
        row[:: 1 if up else -1] for row, up in zip(sorted_rows, labels == "up", strict=True)
    ], labels


def tags_of(X):
    """Whether the step before was positive."""
    return [np.r_[False, row[:-1, 0] > 0] for row in X]


@pytest.mark.parametrize("cell", every_cell)
def test_every_cell_learns_order(cell):
    model = rf.SequenceClassifier(cell, **QUICK).fit(*ramps(100))
    X, y = ramps(50, seed=1)
    assert model.score(X, y) > 0.95
    probabilities = model.predict_proba(X)
    assert_close(probabilities.sum(1), np.ones(50), 1e-12)
    assert (model.classes_[probabilities.argmax(1)] == model.predict(X)).all()


@pytest.mark.parametrize("pooling", ["mean", "max", "last"])
def test_a_prediction_does_not_depend_on_its_batch(pooling):
    X, y = ramps(70)
    model = rf.SequenceClassifier(pooling=pooling, **QUICK | {"epochs": 1}).fit(X, y)
    X.append(np.zeros((0, 2)))
    assert_close(np.vstack([model.predict_proba([row]) for row in X]), model.predict_proba(X), 1e-6)


def test_regression_at_any_offset_and_scale():
    X = normal(300, 5, 2, dtype="float64")
    y = np.stack([X[:, 0, 0], X[:, -1, 1]], 1) * [1e4, 1e-4] + 1e3
    model = rf.SequenceRegressor(pooling="last", **QUICK).fit(X[:200] * 1e-3 + 1e3, y[:200])
    assert model.score(X[200:] * 1e-3 + 1e3, y[200:]) > 0.9
    assert model.set_params(epochs=1).fit(X, y[:, 0]).predict(X).shape == (300,)


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9 + 60, 1), (0, 1e-50), (0, 1e40)])
def test_float64_features_at_any_offset_or_scale(offset, scale):
    X, y = ramps(60)
    X = [row * scale + offset for row in X]
    assert rf.SequenceClassifier(**QUICK | {"epochs": 30}).fit(X, y).score(X, y) > 0.95


def test_whole_numbers_among_floats_are_features_but_strings_are_not():
    model = rf.SequenceClassifier(**QUICK | {"epochs": 1}).fit([[1, 2], [3.5]], [0, 1])
    assert_same_bits(model.predict_proba([[1, 2]]), model.predict_proba([[1.0, 2.0]]))
    with pytest.raises(ValueError, match="has token ids, but must have 1 feature"):
        model.predict(["ab"])
    assert model.fit(pd.DataFrame({"text": ["ab", "c"]}), [0, 1]).predict(["a"]).shape == (1,)


@pytest.mark.parametrize(
    "options",
    [
        {
            "layer_options": {
                "proj_size": np.int64(3),
                "zoneout": np.float32(0.5),
                "dtype": np.float64,
            }
        },
        {"hidden_size": [np.int64(4)]},
        {"pretrained": rf.GRU(2, 5, reset_after=False)},
    ],
)
def test_a_file_rebuilds_the_same_kind_of_layer(options, tmp_path):
    model = rf.SequenceClassifier(epochs=1, **options).fit(*ramps(6))
    rf.save(model, tmp_path / "m.safetensors")
    again = clone(rf.load(tmp_path / "m.safetensors")).fit(*ramps(6))
    assert repr(again.network_.rnn) == repr(model.network_.rnn)


def test_tagging():
    X = [normal(3 + index % 9, 1, seed=index) for index in range(150)]
    model = rf.SequenceTagger(**QUICK | {"epochs": 40}).fit(X[:100], tags_of(X[:100]))
    assert model.score(X[100:], tags_of(X[100:])) > 0.95
    assert [p.shape for p in model.predict_proba([X[0], [], X[1]])] == [(3, 2), (0, 2), (4, 2)]
    assert model.predict(X[:1])[0].dtype == bool


def test_tokens_may_be_any_integers_or_characters():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.permutation([*"猫狗ab"])) for _ in range(120)]
    y = [text.index("猫") < text.index("狗") for text in texts]
    by_text = rf.SequenceClassifier(**QUICK).fit(texts, y)
    ids = np.array([[10**12 * ord(character) - 5 for character in text] for text in texts])
    by_id = rf.SequenceClassifier(**QUICK).fit(ids, y)
    assert by_text.score(texts, y) > 0.95
    assert_same_bits(by_text.predict_proba(texts), by_id.predict_proba(ids))
    assert_same_bits(by_text.predict_proba(["猫!狗"]), by_text.predict_proba(["猫𠀀狗"]))


def test_the_same_data_in_any_container():
    X, y = normal(20, 6), np.arange(20) % 2
    forms = [X, X[..., None], list(X), pd.DataFrame(X), pd.Series(list(X), index=range(5, 25))]
    model = rf.SequenceClassifier(**QUICK | {"epochs": 1})
    results = [model.fit(form, pd.Series(y)).predict_proba(form) for form in forms]
    assert_same_bits(results, results[:1] * len(forms))


def test_patience_stops_on_the_held_out_loss_and_keeps_the_best_epoch():
    X, y = normal(60, 4, 3), np.arange(60) % 2
    options = QUICK | {"epochs": 200, "validation_fraction": 0.3, "patience": 3}
    history = rf.SequenceClassifier(**options).fit(X, y).history_
    assert len(history.epochs) == history.best_epoch + 3 < 200


def test_fine_tuning_starts_from_the_given_layer_and_leaves_it_alone():
    pytest.importorskip("torch")
    import torch

    layer = rf.from_torch(torch.nn.GRU(2, 5, 2).state_dict(), batch_first=True)
    before = layer.state_dict()
    model = rf.SequenceClassifier(pretrained=layer, epochs=1, lr=1e-3).fit(*ramps(40))
    tuned = model.network_.rnn.state_dict()
    assert_close(tuned, before, 0.02)
    assert all((tuned[name] != before[name]).any() for name in before)
    assert_same_bits(layer.state_dict(), before)
    assert not model.network_.input.state_dict()["mean"].any()
    with pytest.raises(ValueError, match="X has 3 features, but pretrained takes 2"):
        clone(model).fit(normal(4, 2, 3), [0, 1, 0, 1])


def test_it_works_in_a_grid_search():
    search = GridSearchCV(rf.SequenceClassifier(**QUICK), {"lr": [1e-9, 0.03]}, cv=2)
    assert search.fit(*ramps(80)).best_params_ == {"lr": 0.03}


@pytest.mark.parametrize("tokens", [False, True])
@pytest.mark.parametrize("kind", ["Classifier", "Regressor", "Tagger"])
def test_files_and_pickles(kind, tokens, tmp_path):
    X, labels = ramps(12)
    y = {"Classifier": labels, "Regressor": normal(12, 2), "Tagger": tags_of(X)}[kind]
    X = [(3 * row[:, 0]).astype(int) for row in X] if tokens else X
    options = QUICK | {"epochs": 1, "layer_options": {"depth": 2}}
    model = getattr(rf, f"Sequence{kind}")("RHN", **options).fit(X, y)
    rf.save(model, tmp_path / "m.safetensors")
    for copy in (rf.load(tmp_path / "m.safetensors"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        assert_same_bits(copy.predict(X), model.predict(X))


X, Y = ramps(6)


@pytest.mark.parametrize(
    ("options", "given", "y", "error", "message"),
    [
        ({}, [*X[:5], normal(3, 4)], Y, ValueError, r"X\[5\] has 4 features, but must have 2"),
        ({}, [*X[:5], [1, 2]], Y, ValueError, r"X\[5\] has token ids"),
        ({}, [*X[:5], [[0, 1], [np.nan, 0]]], Y, ValueError, r"X\[5\] contains NaN .* at step 1"),
        ({}, normal(6), Y, ValueError, r"X\[0\] has shape \(\)"),
        ({}, [["a", "b"]] * 6, Y, TypeError, r"X\[0\] must be an array of real numbers"),
        ({}, "abcdef", Y, TypeError, "X must be an array or a list"),
        ({}, [[]] * 6, Y, ValueError, "no sequence with any steps"),
        ({}, X, Y[:5], ValueError, "X has 6 sequences, but y has 5"),
        ({}, X, ["a"] * 6, ValueError, "only one class"),
        ({}, X, [*Y[:5], None], ValueError, "y is None in row 5"),
        ({"cell": "lstm"}, X, Y, ValueError, "cell must be one of"),
        ({"layer_options": {"depth": 2}}, X, Y, ValueError, "depth does not apply to LSTM"),
        ({"layer_options": {"dropout": 0.1}}, X, Y, ValueError, "an argument of the estimator"),
        ({"patience": 2}, X, Y, ValueError, "patience needs data to validate on"),
        ({"pooling": "sum"}, X, Y, ValueError, "pooling must be one of"),
        ({"pretrained": {}}, X, Y, TypeError, "pretrained must be a native layer"),
    ],
)
def test_a_mistake_is_named_and_loses_no_model(options, given, y, error, message):
    model = rf.SequenceClassifier(**QUICK | {"epochs": 1}).fit(X, Y)
    before = model.predict_proba(X)
    with pytest.raises(error, match=message):
        model.set_params(**options).fit(given, y)
    assert_same_bits(model.predict_proba(X), before)


def test_other_mistakes():
    with pytest.raises(NotFittedError):
        rf.SequenceClassifier().predict(X)
    with pytest.raises(ValueError, match=r"y\[0\] has 1 labels, but X\[0\] has \d steps"):
        rf.SequenceTagger().fit(X, [[0]] * 6)
    with pytest.raises(ValueError, match="y contains NaN or infinity in row 2"):
        rf.SequenceRegressor().fit(X, [0, 1, np.inf, 0, 1, 2])
