"""A file that the C library cannot run gives a message that says why."""

import json
import re

import numpy as np
import pytest
from safetensors.numpy import save_file

import rnnfast as rf
from c_library import LAYERS, CError, CModel, CStream
from saved_files import SAVED, rewrite
from support import normal


@pytest.fixture
def path(tmp_path):
    return tmp_path / "模型 1.safetensors"


def test_a_missing_file_and_a_folder(path):
    for wrong in (path, path.parent):
        with pytest.raises(CError, match=f"cannot read {re.escape(str(wrong))}: ."):
            CModel(wrong)


def test_files_of_other_kinds(path):
    save_file({"w": np.ones(3)}, path)
    with pytest.raises(CError, match=re.escape(f"{path} holds only weights")):
        CModel(path)
    with pytest.raises(CError, match="is not a safetensors file"):
        CModel(b"\x08\x07\x12\x04onnx, or any other format")
    for kind in ("KMeans", "Checkpoint-lm", "LanguageModel-large"):
        with pytest.raises(CError, match=f"has the kind {kind.partition('-')[0]}, .* only layers"):
            CModel(SAVED / "v2" / f"{kind}.safetensors")


@pytest.mark.parametrize("name", ["GRU-int8", "Scan"])
def test_every_cut_and_changed_bit_is_refused_or_harmless(name, path):
    rf.save(LAYERS[name](), path)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    x = normal(2, 1, CModel(whole).sizes[0])
    y = CStream(CModel(whole)).run(x)
    for place in [*range(12), *rng.integers(len(whole), size=300)]:
        with pytest.raises(CError, match="cut short"):
            CModel(whole[:place])
        changed = bytearray(whole)
        changed[place] ^= 1 << rng.integers(8)
        try:
            model = CModel(bytes(changed))
        except CError:
            continue
        np.testing.assert_array_equal(CStream(model).run(x), y)


def configured(**changes):
    return lambda header, tensors: header["config"].update(changes)


def with_row_node(node):
    return lambda header, tensors: header["config"]["graphs"]["layers"][0]["rows"].append(node)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("LSTM", lambda header, _: header.update(version=3), "version 3.*upgrade"),
        ("LSTM", lambda _, tensors: tensors.pop("bias_hh_l0"), "lacks the tensor bias_hh_l0"),
        ("LSTM", configured(hidden_size=2**22), r"is F32\[80, 1\], but must be F32\[16777216, 1\]"),
        ("LSTM", configured(hidden_size=20.0), "in place of an integer"),
        ("LSTM", configured(num_layers=10**9), "num_layers is 1000000000"),
        ("LSTM", configured(bias=False), "leaves the tensor bias_hh_l0 unused"),
        ("LSTM", configured(precision="int4"), "unknown precision"),
        ("LSTM", configured(dtype="float64"), r"must be F64"),
        ("LRU", configured(), "was edited.*save it again"),
        ("LRU", with_row_node(["vector", [4], [], [99, 0], ""]), "an index is 99"),
        ("LRU", with_row_node(["tanh", [4], [999], [], ""]), "not an earlier node"),
    ],
)
def test_a_header_that_is_at_odds_with_its_file(name, edit, message, path):
    rf.save(LAYERS[name](), path)
    rewrite(path, edit)
    with pytest.raises(CError, match=message):
        CModel(path)


def test_deep_nesting_does_not_overflow_the_stack():
    nested = "[" * 200_000 + "]" * 200_000
    header = (
        f'{{"version": 2, "kind": "GRU", "config": {{"dtype": "float32", "input_size": {nested}}}}}'
    )
    table = json.dumps({"__metadata__": {"rnnfast": header}}).encode()
    with pytest.raises(CError, match="in place of an integer"):
        CModel(len(table).to_bytes(8, "little") + table)


def test_saving_an_edited_file_again_brings_its_computed_arrays_up_to_date(path):
    rf.save(LAYERS["LRU"](), path)
    rewrite(path, lambda _, tensors: tensors.update({k: a / 2 for k, a in tensors.items()}))
    rf.save(layer := rf.load(path), path)
    x = normal(3, 1, 3)
    np.testing.assert_array_equal(CStream(CModel(path)).run(x), layer(x)[0])
