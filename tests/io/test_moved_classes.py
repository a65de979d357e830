"""Pickles that the first release made still load, although some of their classes have moved."""

import pickle

import pytest

import rnnfast as rf
from saved_files import SAVED
from support import run_python

PICKLE = SAVED / "v1/models.pickle"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_each_model_equals_the_file_that_it_was_loaded_from(tmp_path):
    models = pickle.loads(PICKLE.read_bytes())
    assert len(models) == 8
    for name, model in models.items():
        rf.save(model, tmp_path / "from_pickle")
        rf.save(rf.load(SAVED / f"v1/{name}.safetensors"), tmp_path / "from_file")
        written = [(tmp_path / file).read_bytes() for file in ("from_pickle", "from_file")]
        assert written[0] == written[1], name
    assert models["TextClassifier"].predict(["足球 冠军"]).tolist() == ["体育"]


def test_a_former_module_is_found_before_rnnfast_is_imported():
    code = r"import pickle; print(pickle.loads(b'crnnfast.sequence._network\nNetwork\n.').__name__)"
    assert run_python(code) == "SequenceNetwork"


def test_gradients_that_the_first_release_pickled():
    # Protocol 0 is text: this calls the class by its former name, on three arguments.
    gradients = pickle.loads(b"crnnfast._module\nGradients\n(I1\nN(dtR.")
    assert (gradients.x, gradients.state, gradients.params) == (1, None, {})
