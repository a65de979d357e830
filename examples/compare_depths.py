"""Compare deep LSTMs and Recurrent Highway Networks of equal size, as models of a text."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import rnnfast as rf

EMBEDDING_SIZE = 16
# An LSTM grows deeper by stacking layers, and an RHN by doing more within each step.
DEPTH_OPTION = {
    "LSTM": "num_layers",
    "HighwayLSTM": "num_layers",
    "ResidualLSTM": "num_layers",
    "RHN": "depth",
}


def make_up_sums(characters: int) -> str:
    """Return lines such as 38+47=85, whose ends a model can predict only by learning to add."""
    pairs = np.random.default_rng(0).integers(10, 100, (characters // 9 + 1, 2))
    return "".join(f"{a}+{b}={a + b}\n" for a, b in pairs)


def shape_within(weights: int, cell: str, depth: int) -> dict[str, int]:
    """Return the widest stack within a budget, so that depth does not also bring more weights."""
    shape = {"num_layers": 1, DEPTH_OPTION[cell]: depth}
    width = 1
    while getattr(rf, cell)(EMBEDDING_SIZE, width + 1, **shape).num_parameters <= weights:
        width += 1
    return shape | {"hidden_size": width}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("text", nargs="?", type=Path, help="a UTF-8 file; by default, made-up sums")
parser.add_argument("--characters", type=int, default=150_000, help="how much of it to use")
parser.add_argument("--depths", type=int, nargs="+", default=[1, 3, 6])
parser.add_argument("--weights", type=int, default=20_000, help="in each recurrent stack")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--plot", default="compare_depths.png")
args = parser.parse_args()

text = args.text.read_text(encoding="utf-8") if args.text else make_up_sums(args.characters)
text = text[: args.characters]
split = len(text) * 9 // 10
# Nothing is held out to choose an epoch, so the last tenth is seen only when it is scored.
options = {"epochs": args.epochs, "holdout": 0, "seed": args.seed, "progress": False}
options |= {"embedding_size": EMBEDDING_SIZE, "batch_size": 16, "window": 32, "dropout": 0}

figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
for cell in DEPTH_OPTION:
    scores = []
    for depth in args.depths:
        shape = shape_within(args.weights, cell, depth)
        model = rf.lm.train(text[:split], cell=cell, **shape, **options).model
        scores.append(model.evaluate(text[split:]).bits_per_token)
        size = f"width {shape['hidden_size']}, {model.rnn.num_parameters} weights"
        print(f"{cell}, depth {depth}, {size}: {scores[-1]:.3f} bits a character")
    axes.plot(args.depths, scores, "o-", label=cell)

axes.set(xlabel="depth", ylabel="bits a character (lower is better)", xticks=args.depths)
axes.set_title(f"The last tenth of the {'text' if args.text else 'made-up sums'}, from one seed")
axes.legend()
figure.savefig(args.plot, dpi=150)
print(f"Wrote {args.plot}")
