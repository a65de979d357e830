"""The C library through ctypes, and a small layer of each kind that it loads."""

import ctypes
import functools
import os
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p

import numpy as np

import rnnfast as rf

SIGNATURES = {
    "error": (c_char_p,),
    "load": (c_void_p, c_char_p),
    "load_memory": (c_void_p, c_char_p, c_size_t),
    "model_free": (None, c_void_p),
    **dict.fromkeys(("input_size", "output_size", "state_size"), (c_int64, c_void_p)),
    "stream_new": (c_void_p, c_void_p, c_int64, c_int64),
    "stream_free": (None, c_void_p),
    "set_threads": (c_int, c_void_p, c_int),
    "run": (c_int, c_void_p, c_void_p, c_void_p, c_int64),
    "run_rows": (c_int, c_void_p, c_void_p, c_int64, c_void_p, c_void_p, c_int64),
    **dict.fromkeys(("get_state", "set_state"), (c_int, c_void_p, c_int64, c_void_p)),
    "reset": (c_int, c_void_p, c_int64),
}


class CError(Exception):
    pass


@functools.cache
def function(name):
    found = getattr(ctypes.CDLL(rf.get_library()), f"rnnfast_{name}")
    found.restype, *arguments = SIGNATURES[name]
    found.argtypes = arguments
    return found


def call(name, *arguments):
    """Call rnnfast_NAME, and raise its error if it fails."""
    result = function(name)(*(a.ctypes if isinstance(a, np.ndarray) else a for a in arguments))
    if result == -1 or (result is None and SIGNATURES[name][0] is not None):
        raise CError(function("error")().decode(errors="replace"))
    return result


class CModel:
    handle = None

    def __init__(self, source):
        is_bytes = isinstance(source, bytes)
        self.handle = (
            call("load_memory", source, len(source))
            if is_bytes
            else call("load", os.fsencode(source))
        )
        self.sizes = [call(f"{kind}_size", self.handle) for kind in ("input", "output", "state")]

    def __del__(self):
        call("model_free", self.handle)


class CStream:
    handle = None

    def __init__(self, model, batch_size=1, max_steps=1):
        self.handle = call("stream_new", model.handle, batch_size, max_steps)
        self.sizes = model.sizes

    def __del__(self):
        call("stream_free", self.handle)

    def run(self, x, rows=None):
        x = np.ascontiguousarray(x, np.float32)
        y = np.full((*x.shape[:2], self.sizes[1]), np.nan, np.float32)
        if rows is None:
            call("run", self.handle, x, y, len(x))
        else:
            call("run_rows", self.handle, np.array(rows, np.int64), len(rows), x, y, len(x))
        return y

    def state(self, row):
        state = np.full(self.sizes[2], np.nan, np.float32)
        call("get_state", self.handle, row, state)
        return state


class Joined(rf.Cell):
    """Dropout's nodes change its product, and its state starts from a vector."""

    def params(self, input_size, hidden_size, rng):
        return {"w": rng.normal(0, 0.4, (hidden_size, input_size + hidden_size))}

    def start_state(self, hidden_size):
        return np.linspace(-1, 1, hidden_size)

    def step(self, p, x, h):
        h = np.tanh(np.tanh(np.concatenate([x, h], -1)) @ p["w"].T)
        return h, h


def whole_model(**options):
    """Every kind of operation that a whole streaming model adds to a cell's."""
    gru = rf.GRU(4, 3, seed=0)

    def step(p, x, state):
        frame, ids = x
        history, h = state
        y = rf.ops.conv(frame.reshape(-1, 2, 4), p["conv"], p["bias"], stride=2, padding=1)
        y = rf.ops.gelu(rf.ops.batch_norm(y, p["bias"], np.exp(p["bias"])))
        y, history = rf.ops.causal_conv(y, history, p["causal"], dilation=2)
        y = y.reshape(len(y), -1) + rf.ops.embedding(ids[:, 0] > 0, p["table"])
        y, h = rf.ops.recurrent(gru, p, y, h)
        return rf.ops.softmax(y @ p["dense"]), (history, h)

    shapes = {
        "conv": (12, 2, 3),
        "bias": 12,
        "causal": (2, 12, 3),
        "table": (2, 4),
        "dense": (3, 5),
    }
    rng = np.random.default_rng(0)
    params = {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()}
    return rf.scan(step, params | gru.state_dict(), (8, 1), (48, 3), **options)


def _seeded(kind, *sizes, **options):
    return functools.partial(kind, *sizes, seed=0, **options)


LAYERS = {
    "RNN": _seeded(rf.RNN, 3, 5, nonlinearity="relu", order=2, bias=False),
    "GRU": _seeded(rf.GRU, 3, [5, 4], reset_after=False, zoneout=0.1),
    "LSTM": _seeded(rf.LSTM, 1, 20),
    "LSTM-options": _seeded(
        rf.LSTM, 3, 5, 2, proj_size=4, peephole=True, layer_norm=True, zoneout=(0.1, 0.2)
    ),
    "LSTM-bidirectional": _seeded(rf.LSTM, 3, 4, 2, bidirectional=True),
    "HighwayLSTM": _seeded(rf.HighwayLSTM, 3, 4, 3, batch_first=True),
    "ResidualLSTM": _seeded(rf.ResidualLSTM, 3, 4, 2, skip="residual"),
    "RHN": _seeded(rf.RHN, 3, 4, 2, depth=2, coupled=False, skip="highway", skip_coupled=False),
    "GRU-int8": _seeded(rf.GRU, 3, 5, precision="int8"),
    "GRU-bfloat16": _seeded(rf.GRU, 3, 5, precision="bfloat16"),
    "GRU-float64": _seeded(rf.GRU, 3, 5, dtype="float64"),
    "Linear": _seeded(rf.training.Linear, 3, 4),
    "Embedding": _seeded(rf.training.Embedding, 130, 2),
    **{
        name: _seeded(getattr(rf.cells, name), 3, 4, 2)
        for name in ("SLSTM", "LRU", "LIF", "IndRNN")
    },
    "SavedCell": _seeded(Joined, 3, 4, 2, skip="highway", recurrent_dropout=0.1),
    "SavedCell-bidirectional": _seeded(Joined, 3, [4, 2], bidirectional=True),
    "Scan": whole_model,
    "Scan-int8": functools.partial(whole_model, precision="int8"),
}
