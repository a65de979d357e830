"""Files that releases wrote. Each must open whole for ever: add to saved/, and never change it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rnnfast as rf
from rnnfast._files import _PACKAGES
from rnnfast._storage import FORMAT_VERSION
from support import assert_close, leaves
from toy_task import Echo, train

SAVED = Path(__file__).with_name("saved")
VERSIONS = range(1, FORMAT_VERSION + 1)
# These have tests of their own.
ELSEWHERE = ("Checkpoint-custom", "KMeans", "RBF", "TextClassifier")
TEXT = "the cat sat on the mat\n猫 sat too\n" * 8
LM_RUN = {"hidden_size": 3, "embedding_size": 2, "window": 8, "batch_size": 2, "epochs": 2}
LM_RUN |= {"num_layers": 1, "lr": 0.01, "dropout": 0.1, "seed": 0, "progress": False}


def outputs_of(model):
    if isinstance(model, rf.lm.LanguageModel):
        outputs = model.evaluate(TEXT).loss
    elif isinstance(model, rf.speech.AcousticModel):
        tone = np.sin(np.arange(1200) ** 1.3 / 9), 8000
        outputs = model._scores([model._features.of(tone)])[0], [*map(ord, model.transcribe(tone))]
    elif isinstance(model, rf.SequenceRegressor):
        outputs = model.predict(np.sin(np.arange(18)).reshape(3, 2, 3))
    elif isinstance(model, rf.SequenceClassifier | rf.SequenceTagger):
        outputs = model.predict_proba(["cat", "猫 sat?"]), model.classes_ == "yes"
    elif isinstance(model, rf.training.Embedding):
        outputs = model([2, 0])
    else:
        x = np.sin(np.arange(18)).reshape(3, 2, 3)
        outputs = model(x)
        if hasattr(model, "initial_state"):  # the rates of dropout show only in training
            outputs = outputs, model.vjp(x, rng=0)[0]
    return np.concatenate([leaf.ravel() for leaf in leaves(outputs)])


def resumed(folder, tmp_path):
    """The results of finishing the two interrupted runs."""
    for name in ("custom", "lm"):
        shutil.copy(folder / f"Checkpoint-{name}.safetensors", tmp_path / name)
    model = Echo(seed=9)
    history = train(model, validate=model.validate, checkpoint=tmp_path / "custom", resume=True)
    result = rf.lm.train(TEXT, checkpoint=tmp_path / "lm", resume=True, **LM_RUN)
    return np.concatenate([history.losses, [model.validate()], result.history.losses])


def expected(version, name):
    return np.array(json.loads((SAVED / f"v{version}" / "expected.json").read_text())[name])


@pytest.mark.parametrize("version", VERSIONS)
def test_models_give_the_same_outputs(version):
    paths = [p for p in SAVED.glob(f"v{version}/*.safetensors") if not p.stem.startswith(ELSEWHERE)]
    assert paths
    for path in paths:
        assert_close(outputs_of(rf.load(path)), expected(version, path.stem), 1e-4)


@pytest.mark.parametrize("version", VERSIONS)
def test_checkpoints_resume_to_the_same_end(version, tmp_path):
    assert_close(resumed(SAVED / f"v{version}", tmp_path), expected(version, "resumed"), 1e-3)


def test_every_kind_has_a_file_in_the_current_format():
    kinds = {path.stem.split("-")[0] for path in SAVED.glob(f"v{FORMAT_VERSION}/*.safetensors")}
    assert kinds == {*_PACKAGES, "Checkpoint"}
