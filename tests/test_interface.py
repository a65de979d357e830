"""Programs rely on the public names, arguments and flags, so none may go or change its meaning."""

import importlib

import pytest

import interface
import public_api
import rnnfast as rf
from support import PAGES, run_python


def test_nothing_that_was_released_has_changed():
    assert list(interface.breaks(interface.recorded(), interface.current())) == []


def test_whatever_is_new_is_recorded():
    cure = "if this is meant to be public for ever, run tests/helpers/interface.py"
    assert interface.current() == interface.recorded(), cure


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        (None, "is gone"),
        ({"by position": ["y=1", "x"], "by name": ["z=2"]}, "by position"),
        ({"by position": ["x", "y=0"], "by name": ["z=2"]}, "by position"),
        ({"by position": ["x"], "by name": ["y=1", "z=2"]}, "by position"),
        ({"by position": ["x", "y=1"], "by name": ["z=3"]}, "no longer takes z=2"),
        ({"by position": ["x", "y=1"], "by name": ["z=2", "w"]}, "without a default: w"),
        ({"by position": ["x", "y=1", "z=2"], "by name": ["w=0", "**more"]}, None),
        ({"by position": ["x=None", "y=1"], "by name": ["z=2"]}, None),
    ],
)
def test_which_changes_count_as_breaks(entry, fault):
    released = {"f": {"by position": ["x", "y=1"], "by name": ["z=2"]}}
    found = list(interface.breaks(released, {"f": entry} if entry else {}))
    assert fault in found[0] if fault else found == []


def test_dir_lists_the_public_packages_and_no_others():
    names = ["cells", "lm", "onnx", "ops", "reference", "speech", "text", "torch", "training"]
    assert ["rnnfast", *(f"rnnfast.{name}" for name in names)] == public_api.PACKAGES
    assert [name for name in dir(rf) if name.startswith("_")] == ["__version__"]


def test_help_works_without_the_extras():
    code = """
        import pydoc, sys
        sys.modules.update(dict.fromkeys(["sklearn", "torch", "onnx", "soundfile"]))
        import rnnfast
        print("class LSTM" in pydoc.render_doc(rnnfast, renderer=pydoc.plaintext), *dir(rnnfast))
    """
    is_documented, *names = run_python(code).split()
    assert (is_documented, names) == ("True", sorted([*rf.__all__, "__version__"]))


@pytest.mark.parametrize(("package", "name"), [("layers", "LSTM"), ("cluster", "kmeans")])
def test_the_second_paths_of_the_first_release_still_import(package, name):
    assert getattr(importlib.import_module(f"rnnfast.{package}"), name) is getattr(rf, name)


def test_the_docs_name_everything_public():
    docs = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [path for path in public_api.importable() if path.rpartition(".")[2] not in docs] == []
