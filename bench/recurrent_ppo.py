"""Trains sb3-contrib's RecurrentPPO on CartPole with its defaults: stock, and on rnnfast."""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import time
from collections.abc import Sequence
from typing import Any

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.evaluation import evaluate_policy
from tables import hardware, table

from rnnfast.torch.sb3 import MlpLstmPolicy

_POLICIES = {"stock": "MlpLstmPolicy", "rnnfast": MlpLstmPolicy}
_EPISODES = 10


def _train(policy: Any, steps: int, seed: int) -> list[str]:
    """Return the seconds of training, and the mean rewards at its end and in greedy episodes."""
    model = RecurrentPPO(policy, "CartPole-v1", seed=seed, device="cpu")
    start = time.perf_counter()
    model.learn(steps)
    seconds = time.perf_counter() - start
    rewards = [episode["r"] for episode in model.ep_info_buffer][-2 * _EPISODES :]
    greedy, _ = evaluate_policy(model, model.get_env(), _EPISODES)
    return [f"{seconds:.1f}", f"{sum(rewards) / len(rewards):.0f}", f"{greedy:.0f}"]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10240, help="of the game (default: 10240)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="default: 0")
    parser.add_argument("--only", choices=_POLICIES, help="train one of the two")
    args = parser.parse_args(argv)
    print(hardware(torch.get_num_threads(), ("torch", "sb3_contrib")))
    lines = [
        [name, str(seed), *_train(_POLICIES[name], args.steps, seed)]
        for seed in args.seeds
        for name in ([args.only] if args.only else _POLICIES)
    ]
    header = [
        "Policy",
        "Seed",
        "Seconds",
        f"Reward, last {2 * _EPISODES} episodes",
        "Greedy reward",
    ]
    print(f"\n{table(header, lines)}")


if __name__ == "__main__":
    main()
