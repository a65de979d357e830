"""Convert a PyTorch model in one line, check that it computes the same, and time both."""

import argparse
import copy
import timeit
from functools import partial

import matplotlib.pyplot as plt
import torch

import rnnfast as rf


class Tagger(torch.nn.Module):
    """An ordinary PyTorch model, which gives each token of a sentence one of 20 tags."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(1000, 64)
        self.rnn = torch.nn.GRU(64, hidden_size, 2, batch_first=True, bidirectional=True)
        self.head = torch.nn.Linear(2 * hidden_size, 20)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.rnn(self.embedding(tokens))[0])


@torch.no_grad()
def predict(model: Tagger, tokens: torch.Tensor) -> torch.Tensor:
    return model(tokens)


def gradients(model: Tagger, tokens: torch.Tensor, tags: torch.Tensor) -> torch.Tensor:
    loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tags.flatten())
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, model.parameters())])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--hidden-size", type=int, default=128)
parser.add_argument("--repeats", type=int, default=20, help="timings of each job")
parser.add_argument("--plot", default="speed_up_pytorch.png")
args = parser.parse_args()

torch.manual_seed(0)
original = Tagger(args.hidden_size)
converted = rf.torch.convert(copy.deepcopy(original))  # Without a copy, it converts in place.

# The weights and the sentences are random, as the time does not depend on their values.
tokens, tags = torch.randint(1000, (32, 50)), torch.randint(20, (32, 50))
jobs = {
    "tag 1 sentence": partial(predict, tokens=tokens[:1]),
    "tag 32 sentences": partial(predict, tokens=tokens),
    "gradients of 32 sentences": partial(gradients, tokens=tokens, tags=tags),
}

figure, panels = plt.subplots(1, len(jobs), figsize=(9, 3.5), layout="constrained")
for axes, (name, job) in zip(panels, jobs.items(), strict=True):
    expected = job(original)
    difference = (job(converted) - expected).abs().max() / expected.abs().max()
    if not difference < 1e-4:
        raise SystemExit(f"{name}: the results differ by {difference:.1e}")

    # The two take turns, so that other work on the machine slows both alike.
    rounds = [
        [1000 * timeit.timeit(partial(job, model), number=1) for model in (original, converted)]
        for _ in range(args.repeats)
    ]
    before, after = torch.tensor(rounds).median(0).values.tolist()
    print(f"{name}: relative difference {difference:.1e}, {before:.2f} ms -> {after:.2f} ms")
    axes.bar_label(
        axes.bar(["PyTorch", "rnnfast"], [before, after], color=["0.6", "C0"]), fmt="%.2f"
    )
    axes.set(title=f"{name}\n{before / after:.1f}× the speed", ylabel="median milliseconds")
    axes.margins(y=0.1)

figure.savefig(args.plot, dpi=150)
print(f"Wrote {args.plot}")
