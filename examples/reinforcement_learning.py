"""Train an actor-critic in a maze that needs memory. `resets` clears it between episodes."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch.distributions import Categorical

import rnnfast as rf

MAZES, STEPS, DISCOUNT = 64, 32, 0.95
LEFT, RIGHT, FORWARD = range(3)


class Mazes:
    """T-mazes of random lengths. A sign, seen only at the start, says which arm has the prize."""

    def __init__(self, longest: int) -> None:
        self.longest = longest
        self.place, self.length, self.prize = torch.zeros(3, MAZES, dtype=torch.long)
        self.restart(torch.ones(MAZES, dtype=torch.bool))

    def restart(self, done: torch.Tensor) -> None:
        self.place = self.place.where(~done, 0)
        self.length = self.length.where(~done, torch.randint(2, self.longest + 1, (MAZES,)))
        self.prize = self.prize.where(~done, torch.randint(2, (MAZES,)))

    def view(self) -> torch.Tensor:
        signs = [(self.place == 0) & (self.prize == side) for side in (LEFT, RIGHT)]
        return torch.stack([*signs, self.place == self.length], 1).float()

    def act(self, action: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the rewards, and which episodes have ended. A move into a wall does nothing."""
        at_fork = self.place == self.length
        done = at_fork & (action != FORWARD)
        reward = (done & (action == self.prize)).float()
        self.place += ~at_fork & (action == FORWARD)
        self.restart(done)
        return reward, done


def train(longest: int, updates: int, remembers: bool) -> np.ndarray:
    """Return the prizes won and the episodes ended in each rollout."""
    torch.manual_seed(0)
    rnn, head = rf.torch.GRU(3, 32), torch.nn.Linear(32, 4)  # It gives 3 logits and a value.
    optimizer = torch.optim.Adam([*rnn.parameters(), *head.parameters()], lr=0.01)
    mazes, state, done = Mazes(longest), None, torch.ones(MAZES, dtype=torch.bool)
    counts = []
    for _ in range(updates):
        start, rollout = state, []
        with torch.no_grad():
            for _ in range(STEPS):
                view, reset = mazes.view(), done | (not remembers)
                y, state = rnn(view[None], state, resets=reset[None])
                action = Categorical(logits=head(y[0])[:, :3]).sample()
                reward, done = mazes.act(action)
                rollout.append((view, reset, action, reward, done))
            views, resets, actions, rewards, dones = map(torch.stack, zip(*rollout, strict=True))

            # The critic's estimate stands in for whatever follows the rollout.
            y, _ = rnn(mazes.view()[None], state, resets=(done | (not remembers))[None])
            future, returns = head(y[0])[:, 3], torch.empty_like(rewards)
            for t in reversed(range(STEPS)):
                future = returns[t] = rewards[t] + DISCOUNT * future * ~dones[t]

        # One call replays every episode, as neither state nor gradient crosses a reset.
        outputs = head(rnn(views, start, resets=resets)[0])
        policy, advantages = Categorical(logits=outputs[..., :3]), returns - outputs[..., 3]
        gain = policy.log_prob(actions) * advantages.detach() + 0.01 * policy.entropy()
        optimizer.zero_grad()
        (0.5 * advantages**2 - gain).mean().backward()
        optimizer.step()
        counts.append((rewards.sum().item(), dones.sum().item()))
    return np.array(counts).T


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--longest", type=int, default=10, help="the most steps to the fork, from 2")
parser.add_argument("--updates", type=int, default=200)
parser.add_argument("--plot", default="reinforcement_learning.png")
args = parser.parse_args()

figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
for name, remembers in {"reset after each episode": True, "reset at every step": False}.items():
    won, ended = train(args.longest, args.updates, remembers)
    print(f"{name}: won {won[-10:].sum() / ended[-10:].sum():.3f} of the last episodes")
    axes.plot(won / np.maximum(ended, 1), label=name)
axes.set(title="A T-maze needs memory", xlabel="update", ylabel="share of episodes won")
axes.legend()
figure.savefig(args.plot, dpi=150)
print(f"Wrote {args.plot}")
