"""The extension makes its own checks: it is private, but must not crash whoever calls it."""

import numpy as np
import pytest

from rnnfast import _core
from support import every_cell, make, normal, run_python

REFUSED = (TypeError, ValueError)


def spoiled(array):
    """Everything like the array that the kernels cannot read as it."""
    wrong = [array[..., :-1].copy(), array[None], np.repeat(array, 2, -1)[..., ::2], array[::-1]]
    wrong += [array.astype(dtype) for dtype in ("float64", "float16", "int32", object, "U1")]
    if array.itemsize > 1:
        shifted = np.frombuffer(bytes(array.nbytes + 1), array.dtype, offset=1)
        wrong += [shifted.reshape(array.shape), array.astype(array.dtype.newbyteorder())]
    return [*wrong, array.tolist(), np.zeros((), array.dtype), "text", 1]


def spoiled_lists(arrays):
    wrong = [[*arrays[:-1], last] for last in [*spoiled(arrays[-1]), None]]
    return [*wrong, arrays[:-1], arrays * 2, 1]


def good_arguments(layer):
    return {
        "x": normal(4, 3, 5),
        "states": [normal(slots, 3, width) for slots, width in layer._stack.state_shapes()],
        "lengths": np.array([4, 0, 2]),
        "resets": np.zeros((4, 3), bool),
        "cells": False,
        "record": True,
        "seed": 0,
    }


@pytest.mark.parametrize("cell", every_cell)
def test_forward(cell):
    layer = make(cell)
    forward, good = layer._version.bound.forward, good_arguments(layer)
    wrong = {
        "x": [*spoiled(good["x"]), None],
        "states": spoiled_lists(good["states"]),
        "lengths": [*spoiled(good["lengths"]), *np.array([[4, 5, 0], [-1, 0, 0], [0, 0, 2**32]])],
        "resets": spoiled(good["resets"]),
        "seed": [-1, 2**64, "1"],
    }
    for name, values in wrong.items():
        for value in values:
            with pytest.raises(REFUSED, match=name.removesuffix("s") + r"|len\(\)"):
                forward(**good | {name: value})
    assert forward(**good)[0].shape == (4, 3, 7)


def test_backward():
    layer = make("LSTM")
    y, cells, states, recording = layer._version.bound.forward(
        **good_arguments(layer) | {"cells": True}
    )
    wrong = [(dy, cells, states) for dy in [*spoiled(y), None]]
    wrong += [(y, dcells, states) for dcells in [*spoiled(cells), None]]
    wrong += [(y, cells, dstates) for dstates in spoiled_lists(states)]
    for arguments in wrong:
        with pytest.raises(REFUSED, match=r"dy|dstate|len\(\)"):
            recording.backward(*arguments)
    assert recording.backward(y, cells, states)[0].shape == (4, 3, 5)


@pytest.mark.parametrize("cell", every_cell)
def test_bind(cell):
    layer = make(cell)
    for arrays in spoiled_lists(list(layer.state_dict().values())):
        with pytest.raises(REFUSED):
            layer._stack.bind(arrays)


def make_spec(**fields):
    return {"cell": "RNN", "input_size": 3, "hidden_sizes": [4, 4]} | fields


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("cell", ["", "other"]),
        ("skip", ["other"]),
        ("nonlinearity", ["other"]),
        ("hidden_sizes", [[], [0], [-1], [2**62], [4, 5], [4] * 1025]),
        ("input_size", [0, -1, 2**62]),
        ("proj_size", [-1, 2**62]),
        ("order", [0, -1, 2**31 - 1]),
        ("depth", [0, -1, 2**31 - 1]),
        ("dropout", [np.nan, -1, 2]),
        ("zoneout", [[0, np.nan], [], [0, 0, 0]]),
    ],
)
def test_spec(field, values):
    assert _core.make_stack(make_spec(), False, 4).state_shapes() == [(2, 4)]
    for value in values:
        with pytest.raises(REFUSED):
            _core.make_stack(make_spec(**{field: value}), False, 4)


@pytest.mark.parametrize("element_bytes", [0, -4, 2, 16])
def test_element_size(element_bytes):
    with pytest.raises(ValueError, match="float32 or float64"):
        _core.make_stack(make_spec(), False, element_bytes)


@pytest.mark.parametrize(
    "statement",
    [
        "_core.Stack.bind(None, [])",
        "_core.Weights32.forward(None, x, None, None, None, False, False, None)",
        "_core.Stack.__new__(_core.Stack).state_shapes()",
        "_core.Recording32.__new__(_core.Recording32).backward(x, None, None)",
        "_core.Stack.__base__.__new__(_core.Stack).state_shapes()",
        "_core.Stepper32.run(None, rf.RNN(1, 1)._version.bound, x, None)",
        "rf.RNN(1, 1).stream()._stepper.run(None, x, None, 0)",
        "rf.RNN(1, 1).stream()._stepper.run(rf.RNN(1, 9)._version.bound, x, None, 0)",
        "pickle.dumps(rf.RNN(1, 1)._stack, 0)",
    ],
)
def test_objects_that_were_never_made(statement):
    code = f"""
        import pickle
        import numpy as np
        import rnnfast as rf
        from rnnfast import _core

        x = np.zeros((1, 1, 1), "float32")
        try:
            {statement}
        except (TypeError, ValueError, RuntimeError):
            print("refused")
    """
    assert run_python(code) == "refused"
