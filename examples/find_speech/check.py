"""Usage: check.py PROGRAM DATA. Checks that the C program finds speech between long pauses."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from silero import load_silero, native_layer

import rnnfast as rf

RATE = 16000
program, data = sys.argv[1], Path(sys.argv[2])
utterance = soundfile.read(min((data / "an4/audio/an4test_clstk").glob("*/*")))[0]
pause = np.random.default_rng(0).normal(0, 1e-3, 2 * RATE)
spoken = [
    (2, 2 + len(utterance) / RATE),
    (4 + len(utterance) / RATE, 4 + 2 * len(utterance) / RATE),
]

with tempfile.TemporaryDirectory() as folder:
    model, wav = Path(folder, "silero.safetensors"), Path(folder, "recording.wav")
    weights = data / "pretrained/silero_vad/silero_vad_16k.safetensors"
    rf.save(native_layer(load_silero(weights)), model)
    soundfile.write(wav, np.concatenate([pause, utterance, pause, utterance, pause]), RATE)
    lines = subprocess.check_output([program, model, wav], text=True).splitlines()
    model.write_bytes(model.read_bytes()[:-4])
    failed = subprocess.run([program, model, wav], capture_output=True, text=True)

stretches = np.loadtxt(lines, ndmin=2)
inside = [(stretches[:, 0] >= start) & (stretches[:, 1] <= end + 0.2) for start, end in spoken]
assert np.any(inside, 0).all(), f"speech was found in a pause: {lines}"
for (start, end), own in zip(spoken, inside, strict=True):
    assert np.diff(stretches[own]).sum() > (end - start) / 2, f"speech was missed: {lines}"
assert failed.returncode == 2 and "cut short" in failed.stderr, failed
print(f"The C program finds both utterances, and nothing in the pauses: {lines}")
