"""Write a cell in NumPy, a bank of resonators, and train it to tell faint tones apart in noise."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import rnnfast as rf

PITCHES = np.array([0.3, 0.5, 0.7, 0.9])  # These are in radians a step.
STRENGTHS = [0.1, 0.2, 0.3, 0.4, 0.6, 0.8]  # The noise has a standard deviation of 1.
State = tuple[np.ndarray, np.ndarray]


class Resonators(rf.Cell):
    """Each unit rings at a pitch that it learns. A tone at that pitch outgrows the noise."""

    def params(self, input_size: int, hidden_size: int, rng: np.random.Generator) -> dict:
        return {
            "w": rng.normal(0, 0.3, (input_size, hidden_size)),
            "pitch": rng.uniform(0, np.pi / 2, hidden_size),
            "sustain": np.full(hidden_size, 3.0),
        }

    def state_size(self, hidden_size: int) -> tuple[int, int]:
        return hidden_size, hidden_size

    def step(self, p: dict, x: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        # There is no backward pass to write, as rnnfast derives it from this step.
        a, b = state
        keep = rf.ops.sigmoid(p["sustain"])  # It stays below 1, so that the ringing dies away.
        cos, sin = keep * np.cos(p["pitch"]), keep * np.sin(p["pitch"])
        a, b = cos * a - sin * b + x @ p["w"], sin * a + cos * b
        return np.log1p(a**2 + b**2), (a, b)


def make_tones(strengths: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Make up a noisy tone of each strength, and return them with their pitches' numbers."""
    labels = rng.integers(len(PITCHES), size=len(strengths))
    angles = np.outer(PITCHES[labels], np.arange(steps))
    angles += rng.uniform(0, 2 * np.pi, (len(strengths), 1))
    return strengths[:, None] * np.sin(angles) + rng.normal(size=angles.shape), labels


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--tones", type=int, default=2000, help="how many to train on")
parser.add_argument("--steps", type=int, default=200, help="the length of a tone")
parser.add_argument("--epochs", type=int, default=15)
parser.add_argument("--plot", default="own_cell.png")
args = parser.parse_args()

rng = np.random.default_rng(0)
train = make_tones(rng.choice(STRENGTHS, args.tones), args.steps)
tests = [make_tones(np.full(args.tones // 4, strength), args.steps) for strength in STRENGTHS]

figure, (top, bottom) = plt.subplots(2, figsize=(7, 6), height_ratios=[1, 3], layout="constrained")
top.plot(tests[2][0][0], linewidth=0.8)
top.set(title=f"A made-up tone of strength {STRENGTHS[2]}, in its noise", xlabel="step")
for name, cell in {"Resonators": Resonators, "GRU": "GRU", "LSTM": "LSTM"}.items():
    model = rf.SequenceClassifier(
        cell, hidden_size=32, bidirectional=False, pooling="mean", dropout=0, random_state=0
    )
    model.set_params(epochs=args.epochs, lr=0.02).fit(*train)
    accuracies = [model.score(*test) for test in tests]
    weights = model.network_.rnn.num_parameters
    print(f"{name}: accuracy {np.mean(accuracies):.3f} on new tones, with {weights} weights")
    bottom.plot(STRENGTHS, accuracies, "o-", label=f"{name}, {weights:,} weights in the cell")

bottom.axhline(1 / len(PITCHES), color="0.6", linestyle=":", label="guessing")
bottom.set(xlabel="strength of the tone", ylabel="accuracy on new tones", ylim=(0, 1.03))
bottom.legend(loc="center right")
figure.savefig(args.plot, dpi=150)
print(f"Wrote {args.plot}")
