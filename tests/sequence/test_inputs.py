"""Data frames, and arrays that probably mean something else than they are read as."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import rnnfast as rf
from support import normal

FRAMES = [pd.DataFrame(normal(5, 3, seed=seed), columns=[*"abc"]) for seed in range(6)]
RNG = np.random.default_rng(0)


def fitted(X):
    model = rf.SequenceRegressor(hidden_size=2, embedding_size=2, epochs=1, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, np.arange(len(X)))


@pytest.mark.parametrize("columns", ["cab", "ab", "abd"])
def test_column_names_are_checked_after_loading_too(columns, tmp_path):
    rf.save(model := fitted(FRAMES), tmp_path / "model")
    other = FRAMES[0].assign(d=0)[[*columns]]
    for each in (model, rf.load(tmp_path / "model")):
        assert each.feature_names_in_.tolist() == [*"abc"]
        with pytest.raises(ValueError, match="feature names should match"):
            each.predict([*FRAMES, other])
    with pytest.raises(ValueError, match="feature names should match"):
        fitted([*FRAMES, other])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_missing_names_give_scikit_learns_warning():
    model = fitted(FRAMES)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        found = model.predict(np.array(FRAMES))
    np.testing.assert_array_equal(found, model.predict(FRAMES))
    assert not hasattr(model.fit(np.array(FRAMES), np.arange(6)), "feature_names_in_")


def test_the_steps_of_one_frame_keep_their_order(tmp_path):
    rf.save(fitted(FRAMES[0]), tmp_path / "model")
    model = rf.load(tmp_path / "model")
    assert model.predict(FRAMES[0][["b", "c"]]).shape == (5,)
    with pytest.warns(UserWarning, match="not those that were seen in fit"):
        model.predict(FRAMES[0].assign(id=1.0))
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAMES[0][[*"cba"]])


@pytest.mark.parametrize("types", [["Float64", "Int64", "boolean"], ["float32", "uint8", "bool"]])
def test_mixed_and_nullable_dtypes(types):
    numbers = [frame.assign(b=[1, 0, 3, 2, 9], c=frame.c > 0).astype(float) for frame in FRAMES]
    mixed = [frame.astype(dict(zip("abc", types, strict=True))) for frame in numbers]
    np.testing.assert_array_equal(fitted(mixed).predict(mixed), fitted(numbers).predict(numbers))


@pytest.mark.parametrize("column", [pd.array([1, 2, None, 4, 5]), [1, 2, "3", 4, 5]])
def test_a_value_that_is_no_number_is_located(column):
    with pytest.raises(
        ValueError, match=r"X\[1\] (holds .* at step 2 of column 'b'|.*NaN.*step 2)"
    ):
        fitted([FRAMES[0], FRAMES[1].assign(b=column)])


@pytest.mark.parametrize(
    ("X", "advice"),
    [
        (np.abs(RNG.integers(-3, 4, (20, 30)).cumsum(1) + RNG.integers(0, 99, (20, 1))), "float"),
        (RNG.integers(-50, 50, (20, 10)), "float"),
        (pd.DataFrame(RNG.integers(1000, 1040, (20, 10))).convert_dtypes(), "float"),
        (normal(4, 6, 128), r"transpose\(0, 2, 1\)"),
        (normal(4, 1, 24), "channels, time"),
    ],
)
def test_doubtful_data_gives_a_warning(X, advice):
    with pytest.warns(UserWarning, match=advice) as caught:
        fitted(X)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "X",
    [
        RNG.zipf(1.3, (20, 30)) % 30000,
        RNG.integers(-1, 500, (20, 30)),
        np.pad(RNG.integers(1, 9000, (20, 20)), ((0, 0), (0, 40))),
        ["abcdefghijklmnopqrstuvwxyz"] * 2,
        normal(4, 128, 6),
        list(normal(4, 6, 128)),
    ],
)
def test_usual_data_gives_none(X):
    assert len(fitted(X).predict(X)) == len(X)
