"""`rnnfast speech train`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from rnnfast import save
from rnnfast._storage import remove_partials
from rnnfast.cli import _plot, _runs
from rnnfast.cli._common import add_seed, one_line, print_json, print_table
from rnnfast.cli._labels import require_classes
from rnnfast.cli.speech import _data, _options
from rnnfast.cli.speech._kaldi_directory import SCRIPTS
from rnnfast.cli.speech._utterances import naming_places
from rnnfast.cli.speech.evaluate import score_rows
from rnnfast.speech._settings import ARGUMENTS, CHECKPOINT_SECONDS

if TYPE_CHECKING:
    from rnnfast.speech._training import Result

# What a loss is divided by.
_UNITS = {"text": "character", "label": "clip", "frames": "frame"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA -o MODEL [options]"
    add = parser.add_argument
    add("data", metavar="DATA", help=_data.DATA_HELP)
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add("--task", choices=tuple(ARGUMENTS), help="what to learn (default: what DATA holds)")
    add("--valid", metavar="DATA", help="data to validate on (default: a part of DATA)")
    add("--cache", metavar="FOLDER", help="keep the features there, for the next run")
    _runs.add_flags(parser, CHECKPOINT_SECONDS)
    add_seed(parser)
    _data.add_input_flags(parser, targets=True).add_argument(
        "--scp", choices=SCRIPTS, help="which a Kaldi directory with both gives (default: wav)"
    )
    _options.add_options(parser)


def run(args: argparse.Namespace) -> None:
    from rnnfast.speech import train

    with _runs.resumable(args, {"the data": args.data, "the validation data": args.valid}) as run:
        data = _data.read_with_targets(args.data, args, args.task)
        _data.require_not_among(data, _runs.outputs(args))
        assert data.task is not None
        if data.task == "label":
            require_classes(data.targets, data.places, args.data, "clip")
        places = data.places
        if args.valid is not None:
            valid = _data.read_with_targets(args.valid, args, data.task)
            _data.require_not_among(valid, _runs.outputs(args))
            places, run["valid"] = places + valid.places, (valid.audio, valid.targets)
        run[ARGUMENTS[data.task]] = data.targets
        with naming_places(places):
            result = train(data.audio, cache=args.cache, **run, **_options.given_options(args))
        remove_partials(args.output)
        save(result.model, args.output)
        if args.plot is not None:
            unit = f"bits per {_UNITS[data.task]}"
            figure = _plot.learning_curve(result.history, result.model.rnn, unit)
            _plot.save_figure(figure, args.plot)
    _print_training(result, len(data.audio), args)


def _print_training(result: Result, utterances: int, args: argparse.Namespace) -> None:
    model, history, score = result.model, result.history, result.score or {}
    last = history.epochs[-1]
    if args.json:
        print_json(
            {
                **score,
                "seconds": last.seconds,
                "task": model.task,
                "utterances": utterances,
                "epochs": last.number,
                "best_epoch": history.best_epoch,
                "parameters": model.num_parameters,
                "symbols": list(model.symbols),
            }
        )
        return
    symbols = f"{len(model.symbols):,} {'characters' if model.task == 'text' else 'labels'}"
    kept = "" if args.patience is None else f", keeping epoch {history.best_epoch}"
    print_table(
        {
            "model": one_line(args.output),
            "utterances": f"{utterances:,}",
            "size": f"{model.num_parameters:,} weights, {symbols}",
            "epochs": f"{last.number} in {last.seconds:.1f} s{kept}",
            **{f"validation {name}": value for name, value in score_rows(score).items()},
        }
    )
