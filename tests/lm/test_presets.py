import numpy as np
import pytest

import rnnfast as rf
from rnnfast._tasks.options import split_options
from rnnfast.lm._presets import PRESETS, with_preset
from rnnfast.lm._settings import Recipe
from rnnfast.lm._training import _optimizer

TEXT = "the cat sat on the mat\nthe dog sat on the cat\n" * 200
TINY = {"hidden_size": 12, "epochs": 1, "seed": 0, "progress": False}


def test_the_authors_model_has_their_size():
    _, options = split_options(Recipe, PRESETS["rhn-ptb"])
    model = rf.lm.LanguageModel(map(str, range(9998)), **options)
    gates, table = 2 * 830, 10_000 * (830 + 1)
    assert model.num_parameters == 11 * gates * 830 + 10 * gates + table == 23_482_400


def test_the_authors_rate_falls_after_the_twentieth_epoch():
    rate = _optimizer(split_options(Recipe, PRESETS["rhn-ptb"])[0], epoch_steps=10).lr
    by_epoch = [rate(10 * (epoch - 1)) / 35 for epoch in (1, 20, 21, 22)]
    assert by_epoch == pytest.approx([0.2, 0.2, 0.2 / 1.02, 0.2 / 1.02**2])


def test_the_authors_first_weights():
    weights = rf.lm.train(TEXT, preset="rhn-ptb", lr=1e-20, **TINY).model.state_dict()
    for name, weight in weights.items():
        if "bias_hh" in name:
            assert (weight[12:] == -2).all()
            weight = weight[:12]
        assert 0.02 < np.abs(weight).max() <= 0.04, name


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_learns_and_given_options_win(preset):
    result = rf.lm.train(TEXT, preset=preset, **TINY | {"epochs": 3})
    assert (result.model.rnn.hidden_size, result.model.rnn.depth) == (12, PRESETS[preset]["depth"])
    assert result.history.epochs[-1].train_loss < result.history.losses[0]


def test_an_unknown_preset():
    with pytest.raises(ValueError, match=r"preset must be .*rhn-ptb"):
        rf.lm.train(TEXT, preset="ptb")


def test_a_given_choice_drops_what_suits_only_the_presets():
    options = with_preset("rhn-ptb", {"cell": "LSTM", "optimizer": "adamw", "init": "orthogonal"})
    assert options.keys().isdisjoint({"depth", "lr", "lr_decay", "init_scale"})
    assert options["hidden_size"] == 830
    assert with_preset("rhn-ptb", {"cell": "RHN", "optimizer": "sgd"}) == PRESETS["rhn-ptb"]
    with pytest.raises(ValueError, match="init_scale does not apply to orthogonal"):
        rf.lm.train(TEXT, init="orthogonal", init_scale=0.1)
