from pathlib import Path

import numpy as np
import pytest

import rnnfast as rf
from rnnfast._io.tensor_file import FileFormatError, write_tensors

pytest.importorskip("sklearn")

from scipy import sparse

SAVED = Path(__file__).parents[1] / "files/saved/v1"
X = np.sin(np.arange(120.0) ** 2).reshape(40, 3)
WIDE = sparse.csr_array(np.pad(X, ((0, 0), (510, 0))), dtype=np.float32)
y = X.argmax(1)


@pytest.mark.parametrize("rows", [X, WIDE], ids=["dense", "wide"])
@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (rf.RBFClassifier(6, class_weight={np.int64(1): 2.0}, direct=True), y.astype(np.uint8)),
        (rf.RBFClassifier(6, spherical=True), np.array(["体育", "b", "ccc"])[y]),
        (rf.RBFClassifier(0, direct=True), np.array(["a", "b", "b"], object)[y]),
        (rf.RBFClassifier(centers="all", class_weight={True: 3}), y == 1),
        (rf.RBFRegressor(6, width="radius"), X[:, 0]),
        (rf.RBFRegressor(6, direct=True), X[:, :1]),
    ],
)
def test_a_loaded_network_is_the_saved_one(tmp_path, model, targets, rows):
    rf.save(model.set_params(random_state=0).fit(rows, targets), tmp_path / "m")
    loaded = rf.load(tmp_path / "m")
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    for method in "predict", "predict_proba", "decision_function":
        if hasattr(model, method):
            found, expected = getattr(loaded, method)(rows), getattr(model, method)(rows)
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("widths", lambda widths: 0 * widths),
        ("bias", lambda bias: np.nan * bias),
        ("unit_weights", lambda weights: weights[1:]),
        ("direct_weights", lambda weights: weights[1:]),
        ("center_columns", lambda columns: columns + 3),
        ("center_columns", lambda columns: columns + 0.5),
        ("center_starts", lambda starts: starts[[0, 2, 1, 3]]),
        ("classes", lambda classes: classes[1:]),
        ("classes", lambda classes: [10**30, 1, 2]),
        ("label_type", lambda _: "U1000000000"),
        ("temperature", lambda _: 0),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, name, spoil):
    config, tensors = rf.RBFClassifier(3, direct=True).fit(WIDE, y)._to_file()
    holder = tensors if name in tensors else config["fitted"]
    holder[name] = spoil(holder[name])
    write_tensors(tmp_path / "m", {"kind": "RBFClassifier", "config": config}, tensors)
    with pytest.raises(FileFormatError, match=f"is damaged: .*{name.split('_')[0]}"):
        rf.load(tmp_path / "m")


def test_released_files_give_their_outputs():
    classifier = rf.load(SAVED / "RBFClassifier.safetensors")
    assert classifier.predict(WIDE[:2]).tolist() == ["b", "a"]
    np.testing.assert_allclose(
        classifier.predict_proba(WIDE[:1]), [[0.04457, 0.945956, 0.009474]], atol=1e-5
    )
    regressor = rf.load(SAVED / "RBFRegressor.safetensors")
    np.testing.assert_allclose(regressor.predict(X[:3]), [0.574647, 0.574709, 0.574783], atol=1e-5)
