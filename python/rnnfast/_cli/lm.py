"""`rnnfast lm train | eval | sample`: language models."""

from __future__ import annotations

import argparse
import contextlib
import time
from collections.abc import Iterator
from typing import Any

from rnnfast._cli import _common, _lm_options, _runs
from rnnfast._cli._printing import one_line, print_json, print_table
from rnnfast._data.text_files import add_encoding, read_text
from rnnfast.lm import (
    EVALUATION_ROWS,
    SAMPLE_LENGTH,
    TEMPERATURE,
    LanguageModel,
    Result,
    Score,
    ShortTextError,
    train,
)


def register(commands: Any) -> None:
    summary = "train, score and sample language models"
    actions = (
        ("train", "train a model on a text", _add_train_arguments, run_train),
        ("eval", "score a model on a text", _add_eval_arguments, run_eval),
        ("sample", "write new text", _add_sample_arguments, run_sample),
    )
    _common.add_group(commands, "lm", summary, actions)


def _add_train_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TEXT -o MODEL [options]"
    add = parser.add_argument
    add("text", metavar="TEXT", help="the text file to learn from")
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add("--valid", metavar="FILE", help="a text to validate on (default: passages of TEXT)")
    _runs.add_flags(parser)
    add_encoding(parser)
    _common.add_seed(parser)
    _common.add_quiet(parser)
    _lm_options.add_options(parser)


def _add_eval_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file or checkpoint")
    parser.add_argument("text", metavar="TEXT", help="the text file to score")
    parser.add_argument(
        "--batch-size",
        type=int,
        default=EVALUATION_ROWS,
        metavar="N",
        help="the most rows to cut the text into; 1 leaves it whole (default: %(default)s)",
    )
    add_encoding(parser)
    _common.add_precision(parser)


def _add_sample_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file or checkpoint")
    parser.add_argument("--prompt", default="", metavar="TEXT", help="the text to continue")
    parser.add_argument(
        "--length",
        type=int,
        default=SAMPLE_LENGTH,
        metavar="N",
        help="tokens to add (default: %(default)s)",
    )
    parser.add_argument(
        "--temperature",
        type=float,
        default=TEMPERATURE,
        metavar="X",
        help="lower is safer, and 0 always takes the likeliest token (default: %(default)g)",
    )
    _common.add_seed(parser)
    _common.add_precision(parser)


def run_train(args: argparse.Namespace) -> None:
    inputs = {"the text": args.text, "the validation text": args.valid}
    with _runs.resumable(args, inputs) as run:
        with naming_short_text(args.text):
            result = train(
                run.read_text(args.text),
                valid=None if args.valid is None else run.read_text(args.valid),
                **run.keywords,
                **_lm_options.given_options(args),
            )
        run.finish(result, _bits_per(result.model.unit), lambda: _print_training(result, args))


def _print_training(result: Result, args: argparse.Namespace) -> None:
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
            **({} if score is None else _score_rows(score, model.unit, "validation tokens")),
        }
    )


def run_eval(args: argparse.Namespace) -> None:
    model = _load_model(args)
    text = read_text(args.text, args)
    started = time.perf_counter()
    score = model.evaluate(text, batch_size=args.batch_size)
    if args.json:
        print_json({**score_keys(score), "seconds": time.perf_counter() - started})
    else:
        print_table(_score_rows(score, model.unit, "tokens"))


def run_sample(args: argparse.Namespace) -> None:
    model = _load_model(args)
    started = time.perf_counter()
    text = model.sample(
        args.prompt, length=args.length, temperature=args.temperature, seed=args.seed
    )
    if args.json:
        print_json({"sample": text, "seconds": time.perf_counter() - started})
    else:
        print(text)


def _load_model(args: argparse.Namespace) -> LanguageModel:
    model = _common.load_as(args.model, LanguageModel, "a language model", "lm")
    return _common.in_precision(model, args)


@contextlib.contextmanager
def naming_short_text(path: str) -> Iterator[None]:
    try:
        yield
    except ShortTextError as error:
        raise ValueError(f"{path}: {error}") from error


def score_keys(score: Score) -> dict[str, float]:
    names = ("bits_per_token", "perplexity", "tokens", "unknown")
    return {name: getattr(score, name) for name in names}


def _bits_per(unit: str) -> str:
    return "bits per " + ("character" if unit == "char" else "word")


def _score_rows(score: Score, unit: str, tokens_label: str) -> dict[str, str]:
    return {
        tokens_label: f"{score.tokens:,} ({score.unknown:,} not in the vocabulary)",
        _bits_per(unit): f"{score.bits_per_token:.4f}",
        "perplexity": f"{score.perplexity:.6g}",
    }
