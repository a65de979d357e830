"""`rnnfast lm train`: trains a language model on a text file."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterator

from rnnfast._cli import _runs
from rnnfast._cli._flags import add_json_keys, add_quiet, add_seed
from rnnfast._cli._input_flags import add_encoding
from rnnfast._cli._printing import one_line, print_json, print_table
from rnnfast._cli.lm import _options
from rnnfast._cli.lm.evaluate import bits_per, score_keys, score_rows
from rnnfast.lm import LanguageModel, Result, ShortTextError, train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TEXT -o MODEL [options]\n       %(prog)s -o MODEL --resume"
    add = parser.add_argument
    text = add("text", metavar="TEXT", help="the text file to learn from")
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add("--valid", metavar="FILE", help="a text to validate on (default: passages of TEXT)")
    _runs.add_flags(parser, text)
    add_encoding(parser)
    add_seed(parser)
    add_quiet(parser)
    _options.add_options(parser)
    add_json_keys(
        parser,
        "epochs, best_epoch, parameters, vocabulary, seconds, and those of lm eval for the "
        "validation text, if there is one",
    )


def run(args: argparse.Namespace) -> None:
    with _runs.resumable(args, "text") as training:
        pretrained = training.load_pretrained(LanguageModel, "a language model", "lm")
        with naming_short_text(args.text):
            result = train(
                training.read_text(args.text),
                valid=None if args.valid is None else training.read_text(args.valid),
                pretrained=pretrained,
                **training.keywords,
                **_options.given_options(args),
            )
        training.finish(result, bits_per(result.model.unit), lambda: _print_result(result, args))


@contextlib.contextmanager
def naming_short_text(path: str) -> Iterator[None]:
    """Add the file's name to the error for a text that is too short to train on."""
    try:
        yield
    except ShortTextError as error:
        raise ValueError(f"{path}: {error}") from error


def _print_result(result: Result, args: argparse.Namespace) -> None:
    model, history, score = result.model, result.history, result.score
    last = history.epochs[-1]
    if args.json:
        print_json(
            {
                **({} if score is None else score_keys(score)),
                "seconds": last.seconds,
                "epochs": last.number,
                "best_epoch": history.best_epoch,
                "parameters": model.num_parameters,
                "vocabulary": len(model.tokens),
            }
        )
        return
    kept = "" if score is None else f", keeping epoch {history.best_epoch}"
    print_table(
        {
            "model": one_line(args.output),
            "size": f"{model.num_parameters:,} weights, a vocabulary of {len(model.tokens):,}",
            "epochs": f"{last.number} in {last.seconds:.1f} s{kept}",
            **({} if score is None else score_rows(score, model.unit, "validation tokens")),
        }
    )
