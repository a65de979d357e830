"""Whole models in a lower precision: converting, saving and loading them."""

import numpy as np
import pytest

import rnnfast as rf
from saved_files import SAVED, outputs_of, rewrite
from support import assert_close, assert_same_bits, every_cell, make_elaborate, normal
from toy_task import Echo

KINDS = ["Linear", "Embedding", "LanguageModel-char", "LanguageModel-word", "AcousticModel"]
KINDS += ["SequenceClassifier", "SequenceRegressor", "SequenceTagger"]


def reloaded(model, tmp_path):
    rf.save(model, tmp_path / "model")
    return rf.load(tmp_path / "model")


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
@pytest.mark.parametrize("cell", every_cell)
def test_a_layer_comes_back_whole(tmp_path, cell, precision):
    layer, x = make_elaborate(cell, precision=precision), normal(4, 3, 5)
    loaded = reloaded(layer, tmp_path)
    assert loaded.precision == precision
    assert_same_bits([loaded(x), loaded.state_dict()], [layer(x), layer.state_dict()])


@pytest.mark.parametrize("kind", KINDS)
def test_every_model_converts_and_comes_back_whole(tmp_path, kind):
    model = rf.load(SAVED / "v1" / f"{kind}.safetensors")
    full = outputs_of(model)
    narrow = rf.with_precision(model, "int8")
    assert_same_bits(outputs_of(model), full)
    assert_same_bits(outputs_of(reloaded(narrow, tmp_path)), outputs_of(narrow))
    assert_close(outputs_of(narrow), full, 0.05)
    assert not np.array_equal(outputs_of(narrow), full)


@pytest.mark.parametrize("tied", [False, True])
def test_an_int8_file_is_about_a_quarter(tmp_path, tied):
    model = rf.lm.LanguageModel(map(str, range(2000)), unit="word", tied=tied, seed=0)
    rf.save(model, tmp_path / "full")
    narrow = rf.with_precision(model, "int8")
    rf.save(narrow, tmp_path / "narrow")
    assert 0.25 < (tmp_path / "narrow").stat().st_size / (tmp_path / "full").stat().st_size < 0.28
    assert not tied or narrow.embedding._linear is narrow.output


def test_extreme_rows_come_back_whole(tmp_path):
    layer = rf.training.Embedding(5, 2, precision="int8")
    layer.load_state_dict(
        {"weight": [[0, 0], [1e-40, 0], [2e-36, 1e-36], [3.4e38, -1], [np.nan, 1]]}
    )
    weight = layer.state_dict()["weight"]
    np.testing.assert_allclose(weight[:4, 0], [0, 0, 2e-36, 3.4e38], rtol=1e-4)
    assert np.isnan(weight[4]).all()
    with pytest.warns(RuntimeWarning, match="NaN"):
        assert_same_bits(reloaded(layer, tmp_path).state_dict(), layer.state_dict())


def test_a_model_of_ones_own_converts():
    model = Echo(seed=0)
    narrow = rf.with_precision(model, "bfloat16")
    assert {layer.precision for layer in narrow._children().values()} == {"bfloat16"}
    assert {layer.precision for layer in model._children().values()} == {None}


@pytest.mark.parametrize(
    "edit",
    [
        lambda _, tensors: tensors.pop("weight.scales"),
        lambda _, tensors: tensors.update({"weight.scales": np.ones(1, "f4")}),
        lambda _, tensors: tensors.update(weight=np.ones((3, 2), "f4")),
        lambda header, _: header["config"].update(precision=None),
    ],
)
def test_a_damaged_int8_file_is_refused(tmp_path, edit):
    rf.save(rf.training.Linear(2, 3, precision="int8"), tmp_path / "model")
    rewrite(tmp_path / "model", edit)
    with pytest.raises(ValueError, match=r"model is damaged.*weight"):
        rf.load(tmp_path / "model")


@pytest.mark.parametrize("kind", ["LanguageModel-char", "AcousticModel", "SequenceTagger"])
def test_layers_of_different_precisions_are_not_saved(tmp_path, kind):
    model = rf.load(SAVED / "v1" / f"{kind}.safetensors")
    network = getattr(model, "network_", model)
    network.rnn = rf.with_precision(network.rnn, "bfloat16")
    with pytest.raises(ValueError, match="differ in precision"):
        rf.save(model, tmp_path / "model")


@pytest.mark.parametrize("pretrained", [False, True])
@pytest.mark.filterwarnings("ignore:the network has not fitted")
def test_a_converted_estimator_refits_as_it_first_did(tmp_path, pretrained):
    options = {"precision": "bfloat16"}
    given = {"pretrained": rf.GRU(2, 3, **options)} if pretrained else {"layer_options": options}
    X, y = normal(4, 3, 2), [0, 1, 0, 1]
    estimator = rf.SequenceClassifier(epochs=1, **given).fit(X, y)
    loaded = reloaded(rf.with_precision(estimator, "int8"), tmp_path)
    assert loaded.network_.rnn.precision == "int8"
    assert loaded.fit(X, y).network_.rnn.precision == "bfloat16"
