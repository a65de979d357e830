"""Files are checked against their checksums, and need little memory beyond their weights."""

import json
import sys

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

import rnnfast as rf
from rnnfast._io.tensor_file import open_tensors, write_tensors
from saved_files import SAVED, rewrite
from support import assert_same_bits, normal, run_python


def refuses_flips(path, first, end):
    """How many of 200 files, each with one bit flipped in these bytes, are refused."""
    whole, refused = path.read_bytes(), 0
    for bit in np.random.default_rng(0).integers(8 * first, 8 * end, 200).tolist():
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            rf.load(path)
        except ValueError as error:
            refused += str(path) in str(error)
    path.write_bytes(whole)
    return refused


@pytest.mark.parametrize("kind", ["LSTM", "LanguageModel-int8", "RBFClassifier", "TextClassifier"])
def test_any_flipped_bit_is_refused(tmp_path, kind):
    rf.save(rf.load(SAVED / f"v1/{kind}.safetensors"), path := tmp_path / "model")
    content = path.read_bytes()
    tensors_start = 8 + int.from_bytes(content[:8], "little")
    assert refuses_flips(path, tensors_start, len(content)) == 200
    assert refuses_flips(path, content.index(b"version"), content.index(b"crc32")) == 200


def test_the_safetensors_package_reads_what_is_written(tmp_path):
    tensors = {
        "strided": normal(3000, 800)[::2, ::-1].T,
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 3), "int16"),
        "flags": np.array([True, False, True]),
        "swapped": np.arange(3, dtype=">i4"),
    }
    write_tensors(tmp_path / "file", {"kind": "test"}, tensors)
    tensors["swapped"] = tensors["swapped"].astype("<i4")
    assert_same_bits(load_file(tmp_path / "file"), tensors)
    with open_tensors(tmp_path / "file") as (_, file):
        assert_same_bits({name: file.read(name) for name in file.entries}, tensors)


def test_a_vocabulary_goes_in_a_tensor(tmp_path):
    tokens = [f"词{number}" for number in range(3000)] + ["\ud83d", "a\0b"]
    model = rf.lm.LanguageModel(tokens, unit="word", hidden_size=1, embedding_size=1)
    rf.save(model, tmp_path / "model")
    with safe_open(tmp_path / "model", "numpy") as file:
        assert json.loads(file.metadata()["rnnfast"]) == {"version": 2, "kind": "LanguageModel"}
    assert rf.load(tmp_path / "model").tokens == model.tokens


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_weights_that_are_not_finite_are_reported(tmp_path, value):
    layer = rf.GRU(2, 3, seed=0)
    weights = layer.state_dict()
    weights["weight_hh_l0"][4, 1] = value
    layer.load_state_dict(weights)
    for call in (lambda path: rf.save(layer, path), rf.load):
        with pytest.warns(RuntimeWarning, match="model: .*NaN or infinite, in weight_hh_l0$"):
            call(tmp_path / "model")


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("RHN", {"hidden_size": 2**22, "num_layers": 32, "depth": 32}),
        ("RNN", {"hidden_size": 2**22, "num_layers": 1, "order": 1024}),
        ("LanguageModel-word", {"hidden_size": 2**22, "num_layers": 1024}),
    ],
)
@pytest.mark.posix
def test_a_header_that_claims_huge_sizes(tmp_path, kind, sizes):
    rf.save(rf.load(SAVED / f"v1/{kind}.safetensors"), path := tmp_path / "model")
    rewrite(path, lambda header, _: header["config"].update(sizes))
    # Planning such a stack would take minutes and gigabytes.
    code = f"""
        import resource, rnnfast as rf
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        try:
            rf.load({str(path)!r})
        except ValueError as error:
            print(error)
    """
    assert "model is damaged" in run_python(code)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("precision", "megabytes"), [(None, 32), ("int8", 48)])
def test_saving_and_loading_in_little_memory(tmp_path, precision, megabytes):
    code = f"""
        import resource, rnnfast as rf

        def allow(megabytes):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), -1))

        path = {str(tmp_path / "model")!r}
        layer = rf.training.Linear(4096, 2048, precision={precision!r})  # 32 MB
        layer.state_dict()
        allow(16)
        rf.save(layer, path)
        try:
            rf.load(path)
        except MemoryError:
            allow({megabytes} + 8)
            print(rf.load(path).num_parameters)
    """
    assert run_python(code, MALLOC_MMAP_THRESHOLD_="131072") == str(4097 * 2048)
