"""Teach a tiny GRU to imitate a distortion pedal, stream audio through it, and run it from C."""

import argparse
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import soundfile
import soxr
from scipy.signal import butter, lfilter

import rnnfast as rf
from rnnfast.training import AdamW, fit, one_cycle, squared_error

RATE, CHUNK = 16000, 256
rng = np.random.default_rng(0)
gru = rf.GRU(1, 16, seed=0)


def pluck() -> np.ndarray:
    """Make up half a second of a plucked string."""
    time, harmonics = np.arange(RATE // 2)[:, None] / RATE, np.arange(1, 9)
    waves = np.sin(2 * np.pi * rng.uniform(80, 600) * harmonics * time)
    return (waves * np.exp(-4 * harmonics * time)) @ (rng.uniform(-0.5, 0.5, 8) / harmonics)


def pedal(audio: np.ndarray) -> np.ndarray:
    """Stand in for a real pedal: cut the bass, clip, and soften the treble."""
    clipped = np.tanh(12 * lfilter(*butter(1, 300, "high", fs=RATE), audio))
    return 0.5 * lfilter(*butter(1, 2000, fs=RATE), clipped)


def step(p: dict, x: np.ndarray, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # C runs one layer, so the GRU and its output weights are joined into one.
    y, h = rf.ops.recurrent(gru, p, 10 * x, h)
    return y @ p["output"], h


def train_step(batch: np.ndarray, state: None, rng: np.random.Generator) -> tuple:
    dry, wet = batch
    y, _, backward = model.vjp(dry)
    loss, dy = squared_error(y, wet)
    return loss, backward(dy).params, None


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("audio", nargs="?", help="a file to play through the trained model")
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--output", type=Path, default=Path("pedal"), help="a folder for the results")
args = parser.parse_args()
args.output.mkdir(parents=True, exist_ok=True)

if args.audio:
    channels, rate = soundfile.read(args.audio, always_2d=True)
    audio = soxr.resample(channels.mean(1), rate, RATE).astype("float32")
else:
    audio = np.concatenate([pluck() for _ in range(8)], dtype="float32")

notes = np.concatenate([pluck() for _ in range(64)])
clips = np.stack([notes, pedal(notes)], 1).reshape(-1, 500, 2)
# Each batch is a dry and a wet array of (500 samples, 16 clips, 1).
batches = rng.permutation(clips).reshape(-1, 16, 500, 2, 1).transpose(0, 3, 2, 1, 4)
model = rf.scan(step, gru.state_dict() | {"output": np.zeros((16, 1))}, input_size=1, state_size=16)
optimizer = AdamW(one_cycle(0.02, args.epochs * len(batches)), clip_norm=1.0)
fit(model, train_step, batches, optimizer, epochs=args.epochs, shuffle=True, seed=0)

stream = model.stream()
chunks = np.split(audio.reshape(-1, 1, 1), range(CHUNK, len(audio), CHUNK))
streamed = np.concatenate([stream.run(chunk) for chunk in chunks]).ravel()
wanted = pedal(audio)
print(
    f"Error on new audio: {np.sum((streamed - wanted) ** 2) / np.sum(wanted**2):.3%} of its energy"
)

saved, program = args.output / "pedal.safetensors", args.output.resolve() / "pedal"
rf.save(model, saved)
source, library = Path(__file__).with_suffix(".c"), Path(rf.get_library())
flags = [f"-I{rf.get_include()}", library, f"-Wl,-rpath,{library.parent}"]
subprocess.run(["cc", source, *flags, "-o", program], check=True)
from_c = np.frombuffer(subprocess.check_output([program, saved], input=audio.tobytes()), "float32")
print(f"Largest difference between C and Python: {np.abs(from_c - streamed).max():g}")

soundfile.write(args.output / "dry.wav", audio, RATE)
soundfile.write(args.output / "wet.wav", from_c, RATE)
shown = np.arange(np.abs(audio).argmax(), len(audio))[:200]
figure, axes = plt.subplots(figsize=(9, 4), layout="constrained")
axes.plot(shown, audio[shown], color="0.7", label="input")
axes.plot(shown, wanted[shown], linewidth=4, alpha=0.4, label="the made-up pedal")
axes.plot(shown, from_c[shown], "k", linewidth=1, label="the GRU, run from C")
axes.set(xlabel="sample", ylabel="amplitude")
figure.legend(loc="outside upper center", ncols=3)
figure.savefig(args.output / "pedal.png", dpi=150)
print(f"Wrote the model, the program, dry.wav, wet.wav and pedal.png in {args.output}")
