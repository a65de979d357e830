"""`rnnfast demo`: trains a character RHN, samples from it and times it."""

from __future__ import annotations

import argparse
from typing import Any

from rnnfast import set_num_threads
from rnnfast._cli import _demo_training
from rnnfast._cli._flags import add_json, add_json_keys, add_note, add_quiet, add_seed, add_threads
from rnnfast._cli._input_flags import add_encoding, read_options
from rnnfast._cli._printing import print_json, print_table
from rnnfast._cli.lm.evaluate import score_keys
from rnnfast._cli.lm.train import naming_short_text
from rnnfast._data.text_files import read_text

_SAMPLE_LENGTH = 400
_TEMPERATURE = 0.6
_TIMING_SECONDS = 2.0


def register(commands: Any) -> None:
    summary = "train a character RHN on real text, within a minute"
    parser = commands.add_parser("demo", help=summary, description=summary)
    parser.add_argument(
        "text", nargs="?", metavar="TEXT", help="a text file (default: Python's help topics)"
    )
    add_encoding(parser)
    add_seed(parser, default=0)
    add_threads(parser)
    add_quiet(parser)
    add_json(parser)
    add_note(
        parser,
        "method",
        "Training spends about 1e12 floating-point operations: up to 20 epochs on a short text, or "
        "one on the start of a long one. The speed-up is the recurrent layer's over the NumPy "
        "reference, forward and backward.",
    )
    add_json_keys(parser, "those of lm eval, sample, speedup")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from rnnfast._cli.bench.compare import against_reference

    set_num_threads(args.threads)
    if args.text is None:
        source, whole = "Python's help topics", _demo_training.python_manual()
    else:
        source = args.text
        whole = read_text(source, read_options(args), _demo_training.MAX_CHARACTERS)
    text, epochs = _demo_training.plan(whole)
    with naming_short_text(source):
        result = _demo_training.train_demo(text, epochs, args.seed, progress=not args.quiet)
    model, score, seconds = result.model, result.score, result.history.epochs[-1].seconds
    assert score is not None
    sample = model.sample(length=_SAMPLE_LENGTH, temperature=_TEMPERATURE, seed=args.seed)
    ours, reference = against_reference(
        model.rnn,
        _demo_training.WINDOW,
        _demo_training.ROWS,
        training=True,
        seconds=_TIMING_SECONDS,
    )
    if args.json:
        speedup = reference / ours
        print_json({**score_keys(score), "seconds": seconds, "sample": sample, "speedup": speedup})
        return
    print_table(
        {
            "text": f"{len(text):,} characters from {source}",
            "model": f"{model.rnn!r}, {model.num_parameters:,} weights in all",
            "training": f"{epochs} epoch{'s' if epochs > 1 else ''} in {seconds:.1f} s",
            "bits per character": f"{score.bits_per_token:.3f} on {score.tokens:,} held out",
            "speed": f"{reference / ours:.1f} times the NumPy reference (the layer, forward and "
            f"backward: {1e3 * ours:.1f} ms against {1e3 * reference:.1f} ms)",
        }
    )
    print(f"\nA sample:\n\n{sample}")
