import numpy as np
import pytest

import rnnfast as rf
from rnnfast.lm._settings import Recipe
from rnnfast.lm._training import _optimizer
from support import assert_same_bits, every_cell

TEXT = "the quick brown fox jumps over the lazy dog\n" * 60


def train(text=TEXT, **options):
    quick = {"hidden_size": 32, "window": 16, "batch_size": 4, "epochs": 3, "lr": 0.02}
    return rf.lm.train(text, **{**quick, "seed": 0, "progress": False, **options})


@pytest.mark.parametrize(
    "options",
    [
        *({"cell": cell} for cell in every_cell),
        {"tied": True, "lr": 0.04},
        {"optimizer": "sgd", "lr": None},
        {"unit": "word", "epochs": 12},
    ],
    ids=str,
)
def test_a_sentence_is_learnt(options):
    result = train(valid=TEXT[: 3 * 44], **options)
    assert result.score.bits_per_token < 0.5
    assert "lazy dog\nthe quick" in result.model.sample("the quick", length=50, temperature=0)


def test_the_state_is_carried_from_window_to_window():
    # Two tokens cannot tell where in the period they are: that costs over half a bit.
    result = train("aaab" * 300, window=2, dropout=0, holdout=0.2, cell="GRU", num_layers=1)
    assert result.history.epochs[-1].train_loss < 0.05


def test_the_middle_of_a_short_text_is_held_out_and_not_trained_on():
    result = train("ab" * 225 + "z" * 100 + "ab" * 225, holdout=0.1, epochs=1)
    assert "z" not in result.model.tokens
    assert result.score == result.model.evaluate("z" * 100)
    assert result.score.unknown == 100
    assert train(holdout=0, epochs=1).score is None


def test_patience_stops_and_the_best_epoch_is_kept():
    valid = TEXT[:200][::-1]
    result = train(valid=valid, epochs=20, patience=2)
    assert len(result.history.epochs) == result.history.best_epoch + 2 < 20
    assert result.score == result.model.evaluate(valid)
    assert result.score.loss < result.history.epochs[-1].valid_loss


@pytest.mark.parametrize("holdout", [0, 0.1])
def test_a_useless_model_is_pointed_out(holdout):
    with pytest.warns(RuntimeWarning, match="worse than a blind guess"):
        train(lr=100, epochs=1, holdout=holdout)
    unspaced = " ".join(f"第{number}句没有空格。" * 20 for number in range(200))
    with pytest.warns(UserWarning, match="lacks 100% of the words"):
        train(unspaced, unit="word", epochs=1, holdout=holdout)


def test_the_seed_decides_the_model():
    first, again, other = (train(epochs=1, seed=seed) for seed in (1, 1, 2))
    assert_same_bits(first.model.state_dict(), again.model.state_dict())
    assert first.score != other.score


def test_the_rate_decays_each_epoch_after_the_wait():
    rate = _optimizer(Recipe(lr=8, lr_decay=0.5, decay_after=2), epoch_steps=10).lr
    assert [rate(10 * epoch) for epoch in range(5)] == [8, 8, 8, 4, 2]


def test_a_checkpoint_is_resumed_only_by_the_same_run(tmp_path):
    def interrupt(epoch):
        raise KeyboardInterrupt

    path = tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        train(checkpoint=path, callbacks=[interrupt])
    with pytest.raises(FileExistsError, match="resume=True"):
        train(checkpoint=path)
    with pytest.raises(ValueError, match="the text's hash was"):
        train(TEXT.replace("fox", "oxf"), checkpoint=path, resume=True)
    with pytest.raises(ValueError, match=r"lr was 0\.02"):
        train(checkpoint=path, resume=True, lr=0.01)
    resumed = train(checkpoint=path, resume=True)
    assert_same_bits(resumed.model.state_dict(), train().model.state_dict())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": " \n"}, "text is empty"),
        ({"text": "input.txt"}, "too short"),
        ({"valid": ""}, "valid is empty"),
        ({"text": "a " * 20 + "b" * 80 + " a" * 20, "unit": "word"}, "no token to validate on"),
        ({"holdout": 0, "patience": 1}, "patience needs"),
        ({"momentum": 0.9}, "momentum does not apply to adamw"),
        ({"decay_after": 2}, "decay_after does not apply"),
        ({"lr": np.nan}, "lr must be finite"),
        ({"epoch": 2}, "epoch is not an option"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        train(**options)
