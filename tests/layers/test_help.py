"""What `help` says of each cell agrees with the class."""

import inspect
import re

import pytest

import rnnfast as rf
from support import every_cell

EVERY_WEIGHT = {"num_layers": 2, "layer_norm": True, "skip": "highway", "skip_coupled": False}


@pytest.mark.parametrize("cell", every_cell)
def test_arguments_are_described_in_signature_order_with_their_defaults(cell):
    kind = getattr(rf, cell)
    section = kind.__doc__.partition("\nParameters\n")[2].partition("\nAttributes\n")[0]
    described = re.findall(r"^(\w+) : (.*)", section, re.MULTILINE)
    parameters = inspect.signature(kind).parameters
    assert [name for name, _ in described] == list(parameters)
    for name, text in described:
        default = parameters[name].default
        if default is None:
            assert text.endswith(("optional", "default None"))
        elif default is not inspect.Parameter.empty:
            assert text.replace('"', "'").endswith(f"default {default!r}")


@pytest.mark.parametrize("cell", every_cell)
def test_every_weight_is_named(cell):
    kind = getattr(rf, cell)
    own = {"proj_size": 2, "peephole": True} if cell.endswith("LSTM") else {}
    stems = {re.sub(r"_l\d.*", "", name) for name in kind(3, 4, **EVERY_WEIGHT, **own).state_dict()}
    notes = kind.__doc__.partition("\nNotes\n")[2].partition("\nExamples\n")[0]
    assert {stem for stem in stems if stem not in notes} == set()
