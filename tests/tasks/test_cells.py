"""The tasks take the ready-made cells by name, and a user's cell as its class."""

import numpy as np
import pytest
from sklearn.base import clone

import rnnfast as rf
from saved_files import TEXT
from support import assert_same_bits

LM = {"hidden_size": 16, "window": 8, "batch_size": 2, "lr": 0.02, "seed": 0, "progress": False}
WORDS, LABELS = ["ab", "ba", "abb", "bba"] * 4, ["first", "last"] * 8


class Leaky(rf.Cell):
    rate: float = 0.5

    def params(self, input_size, hidden_size, rng):
        return {"w": rng.normal(0, 0.2, (hidden_size, input_size + hidden_size))}

    def step(self, p, x, h):
        h = h + self.rate * (np.tanh(np.concatenate([x, h], -1) @ p["w"].T) - h)
        return h, h


def reloaded(model, tmp_path):
    rf.save(model, tmp_path / "model")
    return rf.load(tmp_path / "model")


@pytest.mark.parametrize("cell", ["SLSTM", "MinGRU", "SRU", "IndRNN", "LRU", "CfC", Leaky])
def test_a_language_model_learns(cell, tmp_path):
    model = rf.lm.train(TEXT, cell=cell, epochs=15, tied=True, **LM).model
    assert model.evaluate(TEXT).bits_per_token < 2  # The letters' frequencies alone give 3.2.
    assert reloaded(model, tmp_path).sample("the", seed=0) == model.sample("the", seed=0)


def test_a_run_resumes_only_with_the_same_cell(tmp_path):
    options = LM | {"cell": Leaky, "epochs": 3, "checkpoint": tmp_path / "run"}
    whole = rf.lm.train(TEXT, **options | {"checkpoint": None}).model

    def interrupt(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rf.lm.train(TEXT, callbacks=[interrupt], **options)
    with pytest.raises(ValueError, match="the cell's step was"):
        rf.lm.train(TEXT, resume=True, rate=0.9, **options)
    resumed = rf.lm.train(TEXT, resume=True, **options).model
    assert_same_bits(resumed.state_dict(), whole.state_dict())


def test_an_acoustic_model(tmp_path):
    tones = [(np.sin(np.arange(2000) * pitch), 8000) for pitch in (0.2, 2.0)]
    options = {"hidden_size": 8, "epochs": 40, "holdout": 0, "seed": 0, "progress": False}
    model = rf.speech.train(
        tones, labels=["low", "high"], cell=Leaky, rate=0.3, lr=0.02, **options
    ).model
    assert model.rnn.rate == 0.3
    assert [reloaded(model, tmp_path).transcribe(tone) for tone in tones] == ["low", "high"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"cell": Leaky, "layer_options": {"rate": 0.8}},
        {"cell": "SLSTM", "layer_options": {"heads": 2}},
        {"pretrained": Leaky(4, 8, seed=0)},
        {"pretrained": rf.cells.MinGRU(4, 8, seed=0)},
        {"pretrained": rf.scan(Leaky(4, 8).step, {"w": np.eye(8, 12)}, 4, 8)},
    ],
)
def test_a_sequence_estimator(arguments, tmp_path):
    model = rf.SequenceClassifier(hidden_size=8, epochs=60, lr=0.05, random_state=0, **arguments)
    model = clone(model).fit(WORDS, LABELS)
    assert model.score(WORDS, LABELS) == 1
    assert_same_bits(reloaded(model, tmp_path).predict_proba(WORDS), model.predict_proba(WORDS))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fitting_a_loaded_estimator_again_needs_the_class(tmp_path):
    loaded = reloaded(rf.SequenceClassifier(Leaky, epochs=1).fit(WORDS, LABELS), tmp_path)
    with pytest.raises(ValueError, match="pass its class as cell"):
        loaded.fit(WORDS, LABELS)
    assert type(loaded.set_params(cell=Leaky).fit(WORDS, LABELS).network_.rnn) is Leaky


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell": Leaky(3, 4)}, "not a layer"),
        ({"cell": Leaky, "heads": 2}, "heads does not apply to Leaky, only to SLSTM"),
        ({"cell": "MinGRU", "layer_norm": True}, "layer_norm does not apply to MinGRU"),
        ({"cell": "LSTM", "rate": 0.5}, "rate is not an option"),
        ({"cell": dict}, "cell must be one of"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rf.lm.LanguageModel("ab", **options)
