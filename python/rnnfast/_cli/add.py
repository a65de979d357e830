"""`rnnfast add`: trains the binary adder and checks every sum."""

from __future__ import annotations

import argparse
import time
from typing import Any

import numpy as np

from rnnfast._cli._flags import add_json, add_json_keys, add_note, add_quiet, add_seed
from rnnfast._cli._printing import print_json

_SHOWN = 5


def register(commands: Any) -> None:
    summary = "teach a small RNN binary addition, and check all 16,384 sums"
    parser = commands.add_parser("add", help=summary, description=summary)
    add_seed(parser, default=0)
    add_quiet(parser)
    add_json(parser)
    add_note(
        parser,
        "method",
        "A 2-16-1 sigmoid RNN with no biases reads pairs of 7-bit numbers, least significant bit "
        "first. It takes 20,000 steps of plain SGD at 0.1 on half the squared error, with one sum "
        "in each step.",
    )
    add_json_keys(parser, "accuracy, correct, sums, seconds")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from rnnfast._cli._adder import BITS, STEPS, all_pairs, train_adder

    started = time.perf_counter()
    adder = train_adder(STEPS, args.seed, progress=not args.quiet)
    seconds = time.perf_counter() - started
    pairs = all_pairs()
    answers = adder.add(pairs)
    right = answers == pairs.sum(axis=1)
    correct, sums = int(right.sum()), len(pairs)
    if args.json:
        print_json(
            {"accuracy": correct / sums, "correct": correct, "sums": sums, "seconds": seconds}
        )
        return
    for index in np.random.default_rng(args.seed).choice(sums, _SHOWN, replace=False):
        (a, b), answer = pairs[index], answers[index]
        binary = f"{a:0{BITS}b} + {b:0{BITS}b} = {answer:0{BITS}b}"
        print(f"{binary}   {a:3} + {b:3} = {answer:3}" + ("" if right[index] else "   wrong"))
    print(f"{correct:,} of {sums:,} sums right, after {STEPS:,} steps in {seconds:.1f} s")
