"""Times whole streaming models on one thread, from Python and from C.

RNNFAST_DATA=DIR python bench/streaming.py [--only frames|amplifier]
"""

from __future__ import annotations

import argparse
import ctypes
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import streaming_models
from streaming_models import Model

import rnnfast as rf

ROOT = Path(__file__).parents[1]
ROUNDS = 15
STREAMS = 64
BLOCK = 512
# A contender runs on its input, and returns its outputs and the nanoseconds of each timed group.
Contender = Callable[[], tuple[Any, Any]]


def compile_timer(folder: Path) -> Any:
    source, timer = ROOT / "bench" / "streaming_timer.cpp", folder / "timer.so"
    library = Path(rf.get_library())
    flags = [f"-I{rf.get_include()}", library, f"-Wl,-rpath,{library.parent}"]
    command = ["c++", "-std=c++20", "-O3", "-shared", "-fPIC", source, "-o", timer, *flags]
    subprocess.run(list(map(str, command)), check=True)
    return ctypes.CDLL(str(timer)).time_file


def in_c(function: Any, first: list[Any], x: Any, width: int, steps: int, calls: int) -> Any:
    """Run x of shape (T, N, input_size), with `steps` in a call and `calls` in a timed group."""
    y = np.empty((*x.shape[:2], width), np.float32)
    times = np.empty(len(x) // steps // calls)
    counts = map(ctypes.c_int64, (steps, len(times), calls))
    if function(*first, x.ctypes, y.ctypes, *counts, times.ctypes):
        raise RuntimeError("the C library failed")
    return y, times


def by_frame(step: Callable[[Any], Any], x: Any) -> tuple[Any, Any]:
    outputs, times = [], []
    for frame in x:
        start = time.perf_counter_ns()
        outputs.append(step(frame))
        times.append(time.perf_counter_ns() - start)
    return np.reshape(outputs, (*x.shape[:2], -1)), times


def in_onnx_runtime(session: Any, x: Any) -> tuple[Any, Any]:
    """A graph with a fixed batch of one is called once for each stream."""
    first, *others = session.get_inputs()
    calls = x.shape[1] if first.shape[0] == 1 else 1
    rows = x.shape[1] // calls
    feeds = [
        {one.name: np.zeros((rows, *one.shape[1:]), np.float32) for one in others}
        for _ in range(calls)
    ]
    name, names = first.name, [one.name for one in others]

    def step(frames: Any) -> Any:
        outputs = []
        for feed, frame in zip(feeds, frames, strict=True):
            feed[name] = frame
            y, *state = session.run(None, feed)
            feed.update(zip(names, state, strict=True))
            outputs.append(y)
        return outputs

    y, times = by_frame(step, x.reshape(len(x), calls, rows, *first.shape[1:]))
    return y.reshape(*x.shape[:2], -1), times


def race(
    title: str, contenders: dict[str, Contender], tolerances: dict[str, float], per: int
) -> None:
    """Print each contender's time for one of the `per` items in a group, against the first's."""
    outputs = {name: run()[0] for name, run in contenders.items()}
    first = next(iter(contenders))
    errors = {
        name: np.abs(y - outputs[first]).max() / np.abs(outputs[first]).max()
        for name, y in outputs.items()
    }
    for name, error in errors.items():
        if not error <= tolerances.get(name, 1e-4):
            raise AssertionError(f"{name} differs from {first} by {error}")
    rounds = [
        {name: np.divide(run()[1], per) for name, run in contenders.items()} for _ in range(ROUNDS)
    ]
    print(f"\n| {title} | Median, µs | 99.9th percentile | Speed | Its quartiles | Error |")
    print("|---|---:|---:|---:|---:|---:|")
    for name in contenders:
        median, tail = np.percentile([one[name] for one in rounds], [50, 99.9]) / 1000
        ratios = [np.median(one[first]) / np.median(one[name]) for one in rounds]
        low, speed, high = np.percentile(ratios, [25, 50, 75])
        print(
            f"| {name} | {median:.3g} | {tail:.3g} | {speed:.2f}× | {low:.2f} to {high:.2f} "
            f"| {errors[name]:.1e} |",
            flush=True,
        )


def time_frames(name: str, model: Model, folder: Path, time_file: Any) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.onnx_file, options)
    layers = {"": model.layer, ", int8": rf.with_precision(model.layer, "int8")}

    def in_python(layer: Any, x: Any) -> Any:
        return by_frame(layer.stream(x.shape[1]).step, x)

    for rows in (1, STREAMS):
        # Each stream starts at another place in the recording.
        x = np.stack([np.roll(model.frames, -7 * row, 0) for row in range(rows)], 1)
        x = x if rows == 1 else x[:48].copy()
        contenders: dict[str, Contender] = {"ONNX Runtime": partial(in_onnx_runtime, session, x)}
        for label, layer in layers.items():
            rf.save(layer, file := folder / f"{name}{label}.safetensors")
            first = [bytes(file), ctypes.c_int64(rows)]
            contenders[f"Python{label}"] = partial(in_python, layer, x)
            contenders[f"C{label}"] = partial(in_c, time_file, first, x, layer.output_size, 1, 1)
        title = name if rows == 1 else f"{name}, {rows} streams"
        race(title, contenders, {"Python, int8": 1, "C, int8": 1}, rows)


def time_amplifier(folder: Path, time_file: Any) -> None:
    layer = streaming_models.amplifier()
    rf.save(layer, file := folder / "amplifier.safetensors")
    x = np.random.default_rng(0).uniform(-1, 1, (BLOCK * 256, 1, 1)).astype(np.float32)
    run = partial(in_c, time_file, [bytes(file), ctypes.c_int64(1)], x, 1)
    contenders: dict[str, Contender] = {
        "C, a sample in each call": partial(run, 1, BLOCK),
        f"C, {BLOCK} samples in each call": partial(run, BLOCK, 1),
    }
    race("LSTM(1, 20) and a dense layer", contenders, {}, BLOCK)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("frames", "amplifier"))
    arguments = parser.parse_args()
    rf.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        time_file = compile_timer(folder := Path(name))
        if arguments.only != "amplifier":
            time_frames("DTLN", streaming_models.dtln(), folder, time_file)
            silero = streaming_models.silero_vad(folder)
            time_frames("Silero VAD", silero, folder, time_file)
        if arguments.only != "frames":
            time_amplifier(folder, time_file)


if __name__ == "__main__":
    main()
