"""Training a finished acoustic model further, on ready features in which a letter is a column."""

import numpy as np
import pytest

import rnnfast as rf
from support import assert_same_bits, normal

QUICK = {"epochs": 40, "lr": 0.03, "holdout": 0, "seed": 0, "progress": False}
QUICK |= {"time_masks": 0, "frequency_masks": 0}
STILL = {"lr": 1e-12, "epochs": 1}
pytestmark = pytest.mark.filterwarnings("ignore:the pretrained model lacks")


def clip(letter):
    return np.eye(4)[["abcd".index(letter)] * 12] + 0.01 * normal(12, 4, seed=0)


def target(kind, letter):
    return [ord(letter)] * 12 if kind == "alignments" else letter


def train(kind, letters, **options):
    targets = {kind: [target(kind, letter) for letter in letters]}
    return rf.speech.train([*map(clip, letters)], **targets, **QUICK | options).model


def first(kind, **options):
    return train(kind, "bd", hidden_size=8, num_layers=1, **options)


def knows(model, kind, letters):
    # CTC may spread a letter so thinly over a steady sound that greedy decoding misses it.
    beam = {"beam_size": 8} if kind == "texts" else {}
    return all(np.array_equal(model.transcribe(clip(x), **beam), target(kind, x)) for x in letters)


@pytest.mark.parametrize("kind", ["texts", "labels", "alignments"])
def test_new_symbols_are_added_and_learnt(kind):
    base = first(kind)
    before = base.state_dict()
    with pytest.warns(UserWarning, match="lacks these symbols, which are added: ('c'|99)$"):
        still = train(kind, "c", pretrained=base, **STILL)
    assert len(still.symbols) == 3 and knows(still, kind, "bd")
    assert still.words == (tuple("bcd") if kind == "texts" else ())
    assert_same_bits(still.input.state_dict(), base.input.state_dict())
    assert knows(train(kind, "abcd", pretrained=base, epochs=80), kind, "abcd")
    assert_same_bits(base.state_dict(), before)


@pytest.mark.parametrize("cell", ["RHN", "SRU"])
def test_an_int8_model_trains_in_float32(cell):
    base = rf.with_precision(first("labels", cell=cell), "int8")
    tuned = train("labels", "bd", pretrained=base, dropout=0.2, **STILL)
    assert (tuned.rnn.precision, tuned.rnn.dropout) == (None, 0.2) and knows(tuned, "labels", "bd")


def test_labels_take_the_models_type():
    audio, options = [clip("a"), clip("b")], QUICK | STILL
    base = rf.speech.train(audio, labels=[1, 2], hidden_size=4, **options).model
    tuned = rf.speech.train(audio, labels=["2", "3"], pretrained=base, **options).model
    assert tuned.symbols == (1, 2, 3)
    with pytest.raises(ValueError, match=r"labels are integers.*'two'"):
        rf.speech.train(audio, labels=["1", "two"], pretrained=base, **options)


def test_what_does_not_fit_the_model_is_refused():
    base = first("labels", epochs=1)
    for name, value in {"stack": 1, "bins": 5, "bidirectional": False, "skip": "highway"}.items():
        with pytest.raises(ValueError, match=f"{name} does not apply to the pretrained model"):
            train("labels", "bd", pretrained=base, **{name: value})
    with pytest.raises(ValueError, match="learnt from labels, so it cannot go on with texts"):
        train("texts", "bd", pretrained=base)
    for recording in (np.zeros((12, 5)), (0.1 * normal(800, seed=0), 8000)):
        with pytest.raises(ValueError, match="features"):
            rf.speech.train([recording], labels=["b"], pretrained=base, **QUICK)
    with pytest.raises(TypeError, match="pretrained must be an instance of AcousticModel"):
        train("labels", "bd", pretrained=base.rnn)


def test_a_run_resumes_to_the_same_bits_and_only_from_the_same_model(tmp_path):
    def interrupt(epoch):
        raise KeyboardInterrupt

    options = {"pretrained": first("texts", epochs=1), "epochs": 3}
    unbroken = train("texts", "ab", **options)
    options["checkpoint"] = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train("texts", "ab", callbacks=[interrupt], **options)
    with pytest.raises(ValueError, match="the pretrained model's hash was"):
        train("texts", "ab", resume=True, **options | {"pretrained": unbroken})
    resumed = train("texts", "ab", resume=True, **options)
    assert_same_bits(resumed.state_dict(), unbroken.state_dict())
