"""Usage: check.py PROGRAM. Trains a GRU, and checks that the C++ program streams it alike."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import rnnfast as rf
from rnnfast.training import AdamW, squared_error


def trained_gru(x: np.ndarray) -> rf.GRU:
    """One that repeats its input a step later."""
    layer = rf.GRU(3, [24, 3], zoneout=0.05, seed=0)
    optimizer = AdamW(0.02)
    for step in range(100):
        y, _, backward = layer.vjp(x[1:], rng=step)
        optimizer.step(layer, backward(squared_error(y, x[:-1])[1]).params)
    return layer


def stream(model: Path, frames: np.ndarray) -> subprocess.CompletedProcess[str]:
    text = "\n".join(" ".join(f"{value:.9g}" for value in frame) for frame in frames)
    return subprocess.run([sys.argv[1], model], input=text, capture_output=True, text=True)


x = np.random.default_rng(0).uniform(-0.5, 0.5, (50, 16, 3)).astype(np.float32)
layer = trained_gru(x)
with tempfile.TemporaryDirectory() as folder:
    model = Path(folder, "gru.safetensors")
    rf.save(layer, model)
    done = stream(model, x[:, 0])
    assert done.returncode == 0, done.stderr
    y = np.loadtxt(done.stdout.splitlines(), np.float32)
    np.testing.assert_array_equal(y, layer(x[:, 0])[0])
    assert np.corrcoef(y[1:].ravel(), x[:-1, 0].ravel())[0, 1] > 0.8

    model.write_bytes(model.read_bytes()[:-4])
    assert stream(model, x[:, 0]).stderr == "stream_gru: the file is cut short\n"
print("The C++ program gives the Python layer's outputs, bit for bit.")
