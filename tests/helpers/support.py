"""Comparisons, ready-made layers, and strategies that draw layers and calls."""

import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

import rnnfast as rf
from rnnfast.layers._cells import CELLS
from rnnfast.layers._recurrent import Recurrent

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TOLERANCE = {"float32": 1e-4, "float64": 1e-10}
every_cell = list(CELLS)
lstm_cells = ["LSTM", "HighwayLSTM", "ResidualLSTM"]
every_engine = pytest.mark.parametrize(
    "vjp", [Recurrent.vjp, rf.reference.vjp], ids=["kernels", "numpy"]
)


def leaves(tree):
    if isinstance(tree, dict):
        return leaves([tree[key] for key in sorted(tree)])
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [] if tree is None else [np.asarray(tree)]


def map_tree(function, tree):
    if isinstance(tree, tuple | list):
        return type(tree)(map_tree(function, branch) for branch in tree)
    return function(tree)


def random_like(tree, rng):
    return map_tree(lambda leaf: rng.standard_normal(leaf.shape).astype(leaf.dtype), tree)


def assert_close(actual, expected, tolerance, floor=0.0):
    """max|a - b| / max|b|, tensor by tensor. `floor` bounds the divisor from below."""
    for index, (a, b) in enumerate(zip(leaves(actual), leaves(expected), strict=True)):
        assert a.shape == b.shape, f"tensor {index}"
        error = np.abs(a - b).max(initial=0)
        assert error <= tolerance * np.abs(b).max(initial=floor), f"tensor {index}: {error}"


def assert_same_bits(actual, expected):
    for a, b in zip(leaves(actual), leaves(expected), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def make(cell, input_size=5, hidden_size=7, num_layers=2, **options):
    """A layer that uses every part of its cell."""
    extras = {"RHN": {"depth": 2}, "ResidualLSTM": {"peephole": True}}.get(cell, {})
    return CELLS[cell](input_size, hidden_size, num_layers, **{"seed": 0, **extras, **options})


def make_elaborate(cell, input_size=5, hidden_size=9, num_layers=2, **options):
    """A layer with the options that give its cell the most stages. It draws no masks."""
    lstm = {"proj_size": hidden_size - 1, "peephole": True}
    own = {"RNN": {"order": 2}, "GRU": {"reset_after": False}, "RHN": {"coupled": False}}
    own |= dict.fromkeys(lstm_cells, lstm)
    shared = {"layer_norm": True, "skip": "highway", "skip_coupled": False}
    return make(cell, input_size, hidden_size, num_layers, **shared | own.get(cell, {}) | options)


def tamed(layer):
    """At full gain, layer norm makes the recurrence chaotic, and rounding grows with every step."""
    weights = layer.state_dict()
    layer.load_state_dict({name: w * 0.3 if "gain" in name else w for name, w in weights.items()})
    return layer


every_maker = [make, make_elaborate]
ALL_MASKS = dict.fromkeys(
    ["dropout", "input_dropout", "recurrent_dropout", "weight_dropout", "zoneout"], 0.25
)


def set_weights(layer, **weights):
    """Give the named weights these values, broadcast, and make all others zero."""
    zeros = {name: np.zeros_like(array) for name, array in layer.state_dict().items()}
    layer.load_state_dict(zeros | {name: zeros[name] + value for name, value in weights.items()})
    return layer


def rows_of(tree, rows):
    """These rows of each time-first sequence or state in the tree."""
    return map_tree(lambda leaf: leaf[:, rows], tree)


# A start for `run_python`'s code: `is_interrupted(call)` presses Ctrl-C inside the call.
IS_INTERRUPTED = """
    import itertools, signal, sys, threading

    # A shell starts its background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def start_alarms(handler):
        # It returns the function that stops them. Windows has no timer that sends a signal.
        if sys.platform != "win32":
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
            return lambda: signal.setitimer(signal.ITIMER_REAL, 0)

        def ring():
            while not stopped.wait(0.02):
                signal.raise_signal(signal.SIGBREAK)

        stopped = threading.Event()
        signal.signal(signal.SIGBREAK, handler)
        threading.Thread(target=ring, daemon=True).start()
        return stopped.set

    def is_interrupted(call):
        # Alarms that wait for a call to end count as one: the second must be handled inside it.
        alarms = itertools.count(1)

        def on_alarm(*_):
            assert sys.float_info.min / 4 > 0, "a handler ran in the kernels' floating-point mode"
            if next(alarms) == 2:
                signal.raise_signal(signal.SIGINT)

        stop = start_alarms(on_alarm)
        try:
            call()
            stop()
        except KeyboardInterrupt:
            stop()
            return True
        return False
"""


def run_python(code, **environment):
    """What the code prints in a process of its own, where a crash or a hang fails one test."""
    result = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, f"status {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout.strip()


def without_overrides(stderr):
    """Many tests override a flag of a shared command line, which gives a warning."""
    return re.sub(r"rnnfast: warning: -.* is ignored, as -.* comes later\n", "", stderr)


def examples_of(page, language="python"):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def normal(*shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def run(layer, x, *, vjp=None, seed=1, **arguments):
    """Outputs, final state and all gradients, for a random but repeatable dy and dstate."""
    vjp = layer.vjp if vjp is None else lambda *a, vjp=vjp, **k: vjp(layer, *a, **k)
    y, state, backward = vjp(x, **arguments)
    dy, dstate = random_like((y, state), np.random.default_rng(seed))
    return y, state, backward(dy, dstate)


def run_reference(layer, x, **arguments):
    return run(layer, x, vjp=rf.reference.vjp, **arguments)


@dataclass
class Case:
    layer: object
    steps: int
    rows: int
    ragged: bool
    resets: bool
    cells: bool
    training: bool
    seed: int

    def arguments(self):
        rng = np.random.default_rng(self.seed)
        layer = self.layer
        axes = (self.rows, self.steps) if layer.batch_first else (self.steps, self.rows)
        return {
            "x": rng.standard_normal((*axes, layer.input_size)).astype(layer.dtype),
            "state": random_like(layer.initial_state(self.rows), rng),
            "lengths": rng.integers(0, self.steps + 1, self.rows) if self.ragged else None,
            "resets": rng.random(axes) < 0.25 if self.resets else None,
            "return_cells": self.cells,
            "training": self.training,
            "rng": self.seed,
        }


def _cell_options(draw, cell, widths):
    if cell == "RNN":
        nonlinearity = draw(st.sampled_from(["tanh", "relu", "sigmoid"]))
        return {"nonlinearity": nonlinearity, "order": draw(st.sampled_from([1, 1, 2, 3]))}
    if cell == "GRU":
        return {"reset_after": draw(st.booleans())}
    if cell == "RHN":
        return {"depth": draw(st.integers(1, 4)), "coupled": draw(st.booleans())}
    if cell in lstm_cells:
        return {"proj_size": draw(st.just(0) | widths), "peephole": draw(st.booleans())}
    return {}


def _shared_options(draw, cell):
    rates = st.sampled_from([0.0, 0.3])
    names = ["dropout", "input_dropout", "recurrent_dropout", "weight_dropout"]
    names += ["highway_dropout"] * (cell == "HighwayLSTM")
    return {
        **{name: draw(rates) for name in names},
        **{name: draw(st.booleans()) for name in ("bidirectional", "batch_first", "skip_coupled")},
        "zoneout": draw(st.tuples(rates, rates) if cell in lstm_cells else rates),
        "skip": draw(st.sampled_from([None, "residual", "highway"])),
        "layer_norm": draw(st.booleans()),
    }


@st.composite
def cases(draw, cell, dtype, widest=70, longest=12, most_rows=20):
    """Any shape, with any combination of options."""
    options = _shared_options(draw, cell)
    # Over a handful of units, layer norm magnifies rounding far beyond any fixed tolerance.
    widths = st.integers(min(8, widest - 1) if options["layer_norm"] else 1, widest)
    options |= _cell_options(draw, cell, widths)
    layers = draw(st.integers(1, 3))
    hidden = draw(widths)
    if options["skip"] is None and cell != "HighwayLSTM" and draw(st.booleans()):
        hidden = [draw(widths) for _ in range(layers)]
    input_size = draw(widths | st.just(np.ravel(hidden)[0].item()))
    seed = draw(st.integers(0, 2**16))
    options["init"] = "orthogonal" if seed % 4 == 1 else "uniform"
    bias = draw(st.booleans())
    layer = CELLS[cell](input_size, hidden, layers, bias=bias, dtype=dtype, seed=seed, **options)
    # Gains start at one, where a gain that is left out would go unseen.
    rng = np.random.default_rng(seed)
    layer.load_state_dict(
        {
            name: weight * rng.uniform(0.3, 0.7, weight.shape) if "gain" in name else weight
            for name, weight in layer.state_dict().items()
        }
    )
    return Case(
        layer,
        steps=draw(st.integers(1, longest)),
        rows=draw(st.integers(1, most_rows)),
        ragged=draw(st.booleans()),
        resets=draw(st.booleans()),
        cells=cell in lstm_cells and draw(st.booleans()),
        training=draw(st.booleans()),
        seed=seed,
    )
