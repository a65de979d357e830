"""The whole streaming models that bench/streaming.py times, and their recording."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import corpora
import numpy as np
import soundfile
import torch
from numpy.lib.stride_tricks import sliding_window_view

import rnnfast as rf

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "find_speech"))
from silero import FRAME, STATE_SIZES, load_silero, native_layer


class Model(NamedTuple):
    """A layer, the same step as an ONNX file, and a recording's frames of shape (T, input_size)."""

    layer: Any
    onnx_file: Path
    frames: Any


def recording() -> Any:
    """Return some seconds of speech at 16 kHz, with the pauses between its utterances."""
    files = sorted((corpora.folder_of("an4") / "audio" / "an4test_clstk").glob("*/*"))[:4]
    return np.concatenate([soundfile.read(file, dtype="float32")[0] for file in files])


def dtln() -> Model:
    """The first stage of DTLN takes the magnitude spectrum of 512 samples, once in 128."""
    file = corpora.folder_of("pretrained") / "dtln" / "model_1.onnx"
    spectra = np.abs(np.fft.rfft(sliding_window_view(recording(), 512)[::128]))
    layer = rf.onnx.load_step(file, state={"input_3": "tf_op_layer_stack_2"})
    return Model(layer, file, spectra.astype(np.float32))


def silero_vad(folder: Path) -> Model:
    """ONNX Runtime gets the graph that PyTorch exports for the same module, with a free batch."""
    module = load_silero(
        corpora.folder_of("pretrained") / "silero_vad" / "silero_vad_16k.safetensors"
    )
    file = folder / "silero_vad.onnx"
    inputs, outputs = ["x", "context", "h", "c"], ["y", "new_context", "new_h", "new_c"]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (torch.zeros(1, FRAME), tuple(torch.zeros(1, size) for size in STATE_SIZES)),
            file,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in inputs + outputs},
            dynamo=False,
        )
    samples = recording()
    return Model(
        native_layer(module), file, samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    )


def amplifier() -> Any:
    """Return a guitar amplifier's usual shape: an LSTM(1, 20) and a dense layer."""
    lstm = rf.LSTM(1, 20, seed=0)

    def step(p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        y, state = rf.ops.recurrent(lstm, p, x, state)
        return y @ p["dense.weight"].T + p["dense.bias"], state

    dense: dict[str, Any] = {
        "dense.weight": np.random.default_rng(0).normal(size=(1, 20)),
        "dense.bias": [0.1],
    }
    return rf.scan(step, lstm.state_dict() | dense, 1, (20, 20))
