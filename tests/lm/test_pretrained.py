"""Training a finished language model further."""

import numpy as np
import pytest

import rnnfast as rf
from support import assert_same_bits

OLD, NEW = "the quick brown fox\n" * 30, "the lazy dog\n" * 40
QUICK = {"window": 16, "batch_size": 4, "epochs": 3, "lr": 0.03, "holdout": 0, "seed": 0}
STILL = {"lr": 1e-12, "epochs": 1}
pytestmark = pytest.mark.filterwarnings("error")


class Leaky(rf.Cell):
    leak: float = 0.5

    def params(self, input_size, hidden_size, rng):
        return {"w": rng.normal(0, 0.1, (input_size, hidden_size))}

    def step(self, p, x, h):
        h = self.leak * h + np.tanh(x @ p["w"])
        return h, h


def train(text, **options):
    return rf.lm.train(text, progress=False, **QUICK | options).model


def first(**options):
    return train(OLD, hidden_size=16, num_layers=1, **options)


@pytest.fixture(scope="module")
def base():
    return first()


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"tied": True, "unit": "word"}, {"cell": "SLSTM", "heads": 2}, {"cell": Leaky, "leak": 0}],
    ids=["LSTM", "tied", "SLSTM", "own"],
)
def test_new_tokens_leave_the_old_ones_probabilities(options, is_saved, tmp_path):
    base = first(**options)
    if is_saved:
        rf.save(base, tmp_path / "base")
        base = rf.load(tmp_path / "base")
    tuned = train(NEW, pretrained=base, input_dropout=0.1, **STILL)
    assert tuned.tokens[: len(base.tokens)] == base.tokens and tuned.evaluate(NEW).unknown == 0
    assert (type(tuned.rnn), tuned.rnn.input_dropout) == (type(base.rnn), 0.1)
    assert tuned.evaluate(OLD).loss == pytest.approx(base.evaluate(OLD).loss, rel=1e-5)


@pytest.mark.parametrize("precision", [None, "int8"])
def test_a_new_text_is_learnt_and_the_given_model_is_unchanged(base, precision):
    given = rf.with_precision(base, precision)
    before = given.state_dict()
    tuned = train(NEW, pretrained=given, epochs=8)
    assert tuned.sample("the l", length=7, temperature=0) == "the lazy dog"
    assert (tuned.rnn.precision, given.rnn.precision) == (None, precision)
    assert_same_bits(given.state_dict(), before)


def test_tokens_that_stay_unknown_keep_their_share(base):
    text = "Z" * 20 + "".join(map(chr, range(0x4E00, 0x4E00 + 39))) + OLD
    tuned = train(text, pretrained=base, min_count=2, **STILL)
    bias = dict(zip(tuned.tokens, tuned.output.state_dict()["bias"], strict=True))
    assert np.exp(bias["<unk>"] - bias["Z"]) == pytest.approx((39 + 1) / 20, rel=1e-4)


def test_a_full_vocabulary_is_kept_whole_with_a_warning(base):
    with pytest.warns(UserWarning, match="240 of the text's 520 tokens are read as <unk>"):
        assert train(NEW, pretrained=base, max_vocabulary=3, **STILL).tokens == base.tokens


def test_the_architecture_may_be_repeated(base):
    same = {"cell": "LSTM", "hidden_size": 16, "dtype": np.float32, "embedding_size": None}
    assert train(NEW, pretrained=base, **same, **STILL).rnn.hidden_size == 16


@pytest.mark.parametrize(
    "option",
    [{"hidden_size": 8}, {"cell": "GRU"}, {"unit": "word"}, {"depth": 2}, {"init_scale": 0.1}],
    ids=str,
)
def test_another_architecture_is_refused(base, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} does not apply"):
        train(NEW, pretrained=base, **option)


def test_a_path_is_no_model():
    with pytest.raises(TypeError, match="pretrained must be an instance of LanguageModel"):
        train(NEW, pretrained="model.safetensors")


def test_a_run_resumes_to_the_same_bits_and_only_from_the_same_model(base, tmp_path):
    def interrupt(epoch):
        raise KeyboardInterrupt

    path = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(NEW, pretrained=base, checkpoint=path, callbacks=[interrupt])
    for other in (None, first(seed=1)):
        with pytest.raises(ValueError, match="the pretrained model's hash was"):
            train(NEW, pretrained=other, checkpoint=path, resume=True)
    resumed = train(NEW, pretrained=base, checkpoint=path, resume=True)
    assert_same_bits(resumed.state_dict(), train(NEW, pretrained=base).state_dict())
