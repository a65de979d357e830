"""`rnnfast lm eval`: scores a language model on a text file."""

from __future__ import annotations

import argparse
import time

from rnnfast._cli._flags import add_json_keys, add_precision, default_of
from rnnfast._cli._input_flags import add_encoding, read_options
from rnnfast._cli._printing import print_json, print_table
from rnnfast._cli.lm._model_file import load_model
from rnnfast._data.text_files import read_text
from rnnfast.lm import UNITS, LanguageModel, Score


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file or checkpoint")
    parser.add_argument("text", metavar="TEXT", help="the text file to score")
    parser.add_argument(
        "--batch-size",
        type=int,
        default=default_of(LanguageModel.evaluate, "batch_size"),
        metavar="N",
        help="the most rows to cut the text into; 1 leaves it whole (default: %(default)s)",
    )
    add_encoding(parser)
    add_precision(parser)
    add_json_keys(parser, "bits_per_token, perplexity, tokens, unknown, seconds")


def run(args: argparse.Namespace) -> None:
    model = load_model(args)
    text = read_text(args.text, read_options(args))
    started = time.perf_counter()
    score = model.evaluate(text, batch_size=args.batch_size)
    if args.json:
        print_json({**score_keys(score), "seconds": time.perf_counter() - started})
    else:
        print_table(score_rows(score, model.unit, "tokens"))


def score_keys(score: Score) -> dict[str, float]:
    """Return the score as entries of the JSON output."""
    names = ("bits_per_token", "perplexity", "tokens", "unknown")
    return {name: getattr(score, name) for name in names}


def score_rows(score: Score, unit: str, tokens_label: str) -> dict[str, str]:
    """Return the score as rows of the printed table."""
    return {
        tokens_label: f"{score.tokens:,} ({score.unknown:,} not in the vocabulary)",
        bits_per(unit): f"{score.bits_per_token:.4f}",
        "perplexity": f"{score.perplexity:.6g}",
    }


def bits_per(unit: str) -> str:
    return f"bits per {UNITS[unit]}"
