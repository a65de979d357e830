"""Top-k and top-p, on a model whose probabilities are fixed."""

import numpy as np
import pytest

import rnnfast as rf

SHARES = {"c": 0.15, "a": 0.5, "d": 0.05, "b": 0.3}


@pytest.fixture(scope="module")
def model():
    model = rf.lm.LanguageModel(SHARES, hidden_size=2, num_layers=1, seed=0)
    # The unknown token is the likeliest, but must take no place among those that are kept.
    bias = [*np.log([*SHARES.values()]), 5, -100]
    model.output.load_state_dict({"weight": np.zeros((6, 2)), "bias": bias})
    return model


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"top_k": 1}, "a"),
        ({"top_k": 3}, "abc"),
        ({"top_p": 1e-9}, "a"),
        ({"top_p": 0.79}, "ab"),
        ({"top_p": 0.81}, "abc"),
        ({"top_k": 2, "top_p": 0.6}, "a"),
        ({"top_p": 0.6, "temperature": 0.5}, "a"),
    ],
    ids=str,
)
def test_only_the_likeliest_are_drawn_and_in_proportion(model, options, kept):
    text = model.sample(length=1000, seed=0, **options)
    assert set(text) == set(kept)
    assert text.count("a") / 1000 == pytest.approx(0.5 / sum(map(SHARES.get, kept)), abs=0.05)


@pytest.mark.parametrize("options", [{}, {"top_k": 100}, {"top_p": 1}], ids=str)
def test_without_a_cut_a_seed_gives_its_usual_text(model, options):
    assert model.sample(length=30, seed=0, **options) == "abadaaabbbbaabacbacabababaacba"


@pytest.mark.parametrize("options", [{"top_k": 0}, {"top_k": 0.5}, {"top_p": 0}, {"top_p": 90}])
def test_a_bad_cut_is_named(model, options):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(options))} must be"):
        model.sample(**options)
