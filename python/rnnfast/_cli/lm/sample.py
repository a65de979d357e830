"""`rnnfast lm sample`: generates text from a language model."""

from __future__ import annotations

import argparse
import time

from rnnfast._cli._flags import add_json_keys, add_precision, add_seed, default_of
from rnnfast._cli._printing import print_json
from rnnfast._cli.lm._model_file import load_model
from rnnfast.lm import LanguageModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file or checkpoint")
    parser.add_argument("--prompt", default="", metavar="TEXT", help="the text to continue")
    parser.add_argument(
        "--length",
        type=int,
        default=default_of(LanguageModel.sample, "length"),
        metavar="N",
        help="tokens to add (default: %(default)s)",
    )
    parser.add_argument(
        "--temperature",
        type=float,
        default=default_of(LanguageModel.sample, "temperature"),
        metavar="X",
        help="lower is safer, and 0 always takes the likeliest token (default: %(default)g)",
    )
    parser.add_argument("--top-k", type=int, metavar="N", help="draw from the N likeliest tokens")
    parser.add_argument(
        "--top-p",
        type=float,
        metavar="P",
        help="draw from the likeliest tokens that hold this share of the probability",
    )
    add_seed(parser)
    add_precision(parser)
    add_json_keys(parser, "sample, seconds")


def run(args: argparse.Namespace) -> None:
    model = load_model(args)
    started = time.perf_counter()
    text = model.sample(
        args.prompt,
        length=args.length,
        temperature=args.temperature,
        top_k=args.top_k,
        top_p=args.top_p,
        seed=args.seed,
    )
    if args.json:
        print_json({"sample": text, "seconds": time.perf_counter() - started})
    else:
        print(text)
