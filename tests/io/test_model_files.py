import errno
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import rnnfast as rf
from rnnfast._io.atomic import remove_partials
from saved_files import rewrite
from support import assert_same_bits, cases, every_cell, run
from toy_task import Echo


@pytest.fixture
def path(tmp_path):
    rf.save(rf.LSTM(3, 4, seed=0), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("cell", every_cell)
@given(data=st.data(), dtype=st.sampled_from(["float32", "float64"]))
def test_any_layer_comes_back_whole(path, cell, data, dtype):
    case = data.draw(cases(cell, dtype, widest=9))
    rf.save(case.layer, path)
    loaded = rf.load(path)
    assert repr(loaded) == repr(case.layer)
    assert_same_bits(run(loaded, **case.arguments()), run(case.layer, **case.arguments()))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header, _: header.update(version=99), "version 99.*upgrade"),
        (lambda header, _: header.update(version="one"), "damaged"),
        (lambda header, _: header.update(kind="os.system"), "holds a 'os.system'"),
        (lambda header, _: header.update(kind=[]), "damaged"),
        (lambda header, _: header.pop("config"), "lacks 'config'"),
        (lambda header, _: header["config"].update(colour=1), "colour"),
        (lambda header, _: header["config"].update(hidden_size=4_000_000), "must be F32 .16000000"),
        (lambda header, _: header["config"].update(hidden_size=10**30), "must be at most"),
        (lambda header, _: header["config"].update(num_layers=1000), "missing: "),
        (lambda _, tensors: tensors.pop("bias_hh_l0"), "missing: bias_hh_l0"),
        (lambda _, tensors: tensors.update(extra=np.zeros(1)), "unused: extra"),
        (lambda _, tensors: tensors.update(bias_hh_l0=np.zeros(16, "int8")), "bias_hh_l0 is I8"),
    ],
)
def test_a_file_that_lies(path, edit, message):
    rewrite(path, edit)
    with pytest.raises(ValueError, match=f"model.*{message}"):
        rf.load(path)


def test_a_file_cut_short_anywhere(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 37):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="model is cut short"):
            rf.load(path)


def test_files_of_other_kinds(path):
    save_file({"weight": np.zeros(1)}, path)
    with pytest.raises(ValueError, match="not saved by rnnfast"):
        rf.load(path)
    path.write_bytes(b"\xff" * 100)
    with pytest.raises(ValueError, match="not a safetensors file"):
        rf.load(path)
    with pytest.raises(PermissionError if sys.platform == "win32" else IsADirectoryError):
        rf.load(path.parent)
    with pytest.raises(FileNotFoundError, match="absent"):
        rf.load(path.parent / "absent")


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "no space left")

    before = path.read_bytes()
    with pytest.raises(TypeError, match="got Echo"):
        rf.save(Echo(), path)
    with pytest.raises(TypeError, match="the model first"):
        rf.save(path, rf.GRU(1, 1))
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"no space.*[/\\]model'"):
        rf.save(rf.GRU(1, 1), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_file_is_replaced_once_another_program_closes_it(path):
    with path.open("rb") as held:
        closer = threading.Timer(0.3, held.close)
        closer.start()
        rf.save(rf.GRU(1, 1), path)
        closer.join()
    assert isinstance(rf.load(path), rf.GRU)


@pytest.mark.skipif(sys.platform != "win32", reason="other systems replace an open file")
def test_a_file_that_stays_open_is_kept(path):
    with path.open("rb"), pytest.raises(PermissionError, match=r"has it open.*model'"):
        rf.save(rf.GRU(1, 1), path)
    assert isinstance(rf.load(path), rf.LSTM)
    assert list(path.parent.iterdir()) == [path]


def test_a_loaded_model_does_not_hold_its_file(path):
    loaded = rf.load(path)
    rf.save(loaded, path)
    path.unlink()
    assert not list(path.parent.iterdir())


def test_a_read_only_file_is_not_replaced(path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda name, _: name != path)  # root may write any file
    with pytest.raises(PermissionError, match="model is read-only"):
        rf.save(rf.GRU(1, 1), path)
    assert isinstance(rf.load(path), rf.LSTM)


def test_a_process_killed_while_saving(path):
    before = path.read_bytes()
    script = (
        "import os, sys, rnnfast as rf; os.fsync = os._exit; rf.save(rf.GRU(1, 1), sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", script, path], check=False)
    assert path.read_bytes() == before
    assert len(list(path.parent.iterdir())) == 2
    remove_partials(path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("points_to", ["link", "absent/model"])
@pytest.mark.posix
def test_a_link_that_leads_nowhere(tmp_path, points_to):
    (tmp_path / "link").symlink_to(points_to)
    with pytest.raises(OSError, match="link"):
        rf.save(rf.GRU(1, 1), tmp_path / "link")


@pytest.mark.posix
def test_saving_again_keeps_a_link_and_the_permissions(path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    rf.save(rf.GRU(1, 1), link)
    assert isinstance(rf.load(path), rf.GRU)
    assert path.stat().st_mode & 0o777 == 0o600
