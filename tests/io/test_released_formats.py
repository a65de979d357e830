"""Files that releases wrote. Each must open whole for ever: add to saved/, and never change it."""

import json
import shutil

import numpy as np
import pytest

import rnnfast as rf
from rnnfast._io.models import PACKAGES
from rnnfast._io.tensor_file import FORMAT_VERSION
from saved_files import SAVED, TEXT, outputs_of
from support import assert_close
from toy_task import Echo, train

VERSIONS = range(1, FORMAT_VERSION + 1)
# These have tests of their own.
ELSEWHERE = ("Checkpoint-custom", "KMeans", "RBF", "TextClassifier", "LanguageModel-large")
LM_RUN = {"hidden_size": 3, "embedding_size": 2, "window": 8, "batch_size": 2, "epochs": 2}
LM_RUN |= {"num_layers": 1, "lr": 0.01, "dropout": 0.1, "seed": 0, "progress": False}


def resumed(folder, tmp_path):
    """The results of finishing the two interrupted runs."""
    for name in ("custom", "lm"):
        shutil.copy(folder / f"Checkpoint-{name}.safetensors", tmp_path / name)
    model = Echo(seed=9)
    history = train(model, validate=model.validate, checkpoint=tmp_path / "custom", resume=True)
    result = rf.lm.train(TEXT, checkpoint=tmp_path / "lm", resume=True, **LM_RUN)
    return np.concatenate([history.losses, [model.validate()], result.history.losses])


def expected(name):
    """Each version's files hold the same models, whose outputs are beside their first file."""
    outputs = {}
    for path in SAVED.glob("v*/expected.json"):
        outputs |= json.loads(path.read_text())
    return np.array(outputs[name])


@pytest.mark.parametrize("version", VERSIONS)
def test_models_give_the_same_outputs(version):
    paths = [p for p in SAVED.glob(f"v{version}/*.safetensors") if not p.stem.startswith(ELSEWHERE)]
    assert paths
    for path in paths:
        assert_close(outputs_of(rf.load(path)), expected(path.stem), 1e-4)


@pytest.mark.parametrize("version", VERSIONS)
def test_checkpoints_resume_to_the_same_end(version, tmp_path):
    assert_close(resumed(SAVED / f"v{version}", tmp_path), expected("resumed"), 1e-3)


def test_every_kind_has_a_file_in_the_current_format():
    kinds = {path.stem.split("-")[0] for path in SAVED.glob(f"v{FORMAT_VERSION}/*.safetensors")}
    assert kinds == {*PACKAGES, "Checkpoint"}


def test_a_header_that_is_stored_as_a_tensor():
    path = SAVED / "v2/LanguageModel-large.safetensors"
    assert b"rnnfast.header" in path.read_bytes()
    assert rf.load(path).tokens[:400] == tuple(f"词{number}" for number in range(400))


@pytest.mark.parametrize("path", sorted(SAVED.glob("v1/[!C]*.safetensors")), ids=lambda p: p.stem)
def test_every_version_of_a_model_is_the_same_model(path, tmp_path):
    for version in ("v1", "v2"):
        rf.save(rf.load(SAVED / version / path.name), tmp_path / version)
    assert (tmp_path / "v1").read_bytes() == (tmp_path / "v2").read_bytes()
