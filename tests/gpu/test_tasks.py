"""The tasks, whose recurrent layer alone runs on the GPU."""

import numpy as np
import pytest

import rnnfast as rf
from support import assert_close, normal

X = [normal(2 + row % 3, 3, seed=row) for row in range(6)]


@pytest.mark.filterwarnings("ignore:the network has not fitted")
def test_a_sequence_estimator(tmp_path):
    options = {"hidden_size": 4, "epochs": 2, "random_state": 0}
    ours, theirs = (
        rf.SequenceClassifier(device=device, **options).fit(X, np.arange(6) % 2)
        for device in ("cuda", "cpu")
    )
    assert_close(ours.predict_proba(X), theirs.predict_proba(X), 1e-3)
    rf.save(ours, tmp_path / "m.safetensors")
    loaded = rf.load(tmp_path / "m.safetensors")
    assert (ours.network_.rnn.device, loaded.network_.rnn.device) == ("cuda", "cpu")
    assert_close(loaded.set_params(device="cuda").predict_proba(X), ours.predict_proba(X), 0)
    assert loaded.network_.rnn.device == "cuda"


def test_an_acoustic_model():
    pytest.importorskip("kaldi_native_fbank")
    options = {"hidden_size": 4, "epochs": 2, "seed": 0, "progress": False}
    ours, theirs = (
        rf.speech.train(X, texts=["a", "b"] * 3, device=device, **options)
        for device in ("cuda", "cpu")
    )
    assert ours.model.rnn.device == "cuda"
    assert_close(ours.history.losses, theirs.history.losses, 1e-3)
    assert ours.score == theirs.score


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_lower_precision_is_refused(precision):
    message = f"runs only float32, not precision {precision}"
    with pytest.raises(ValueError, match=message):
        rf.GRU(2, 3, precision=precision).to("cuda")
    with pytest.raises(ValueError, match=message):
        rf.with_precision(rf.GRU(2, 3, device="cuda"), precision)
