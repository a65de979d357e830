"""`rnnfast speech train`: trains an acoustic model."""

from __future__ import annotations

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

from rnnfast._cli import _runs
from rnnfast._cli._flags import add_json_keys, add_quiet, add_seed
from rnnfast._cli._input_flags import read_options
from rnnfast._cli._outputs import require_not_among
from rnnfast._cli._printing import one_line, print_json, print_table
from rnnfast._cli.speech import _options
from rnnfast._cli.speech._decoding import scp_for
from rnnfast._cli.speech._inputs import add_input_flags
from rnnfast._cli.speech._origins import naming_origins
from rnnfast._cli.speech.evaluate import score_rows
from rnnfast._data import speech_corpus
from rnnfast._data.audio_listing import AudioListing
from rnnfast._data.labels import require_classes
from rnnfast._data.options import SCP_FILES, ReadOptions
from rnnfast._data.text_files import names_of
from rnnfast.speech import ARGUMENTS, UNITS

if TYPE_CHECKING:
    from rnnfast.speech import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA... -o MODEL [options]\n       %(prog)s -o MODEL --resume"
    add = parser.add_argument
    data = add("data", nargs="+", metavar="DATA", help=speech_corpus.LAYOUTS)
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add(
        "--task",
        choices=tuple(ARGUMENTS),
        help="what to learn (default: the --pretrained model's task, or what DATA holds)",
    )
    add(
        "--valid",
        action="append",
        metavar="DATA",
        help="data to validate on; may be repeated (default: a part of DATA)",
    )
    add("--cache", metavar="FOLDER", help="keep the features there, for the next run")
    _runs.add_flags(parser, data)
    add_seed(parser)
    add_input_flags(parser, targets=True).add_argument(
        "--scp", choices=SCP_FILES, help="which a Kaldi directory with both gives (default: wav)"
    )
    _options.add_options(parser)
    add_quiet(parser)
    add_json_keys(
        parser,
        "task, symbols, utterances, epochs, best_epoch, parameters, seconds, and the scores of "
        "speech eval for the validation data, if there is any",
    )


def run(args: argparse.Namespace) -> None:
    from rnnfast.speech import AcousticModel, train

    with _runs.resumable(args, "data") as training:
        pretrained = training.load_pretrained(AcousticModel, "an acoustic model", "speech")
        keywords = training.keywords
        options, task = read_options(args), args.task
        if pretrained is not None:
            options = dataclasses.replace(options, scp=args.scp or scp_for(pretrained))
            task = task or pretrained.task
        with training.reading():
            data = _read(args.data, args, options, task)
            assert data.task is not None
            if data.task == "label" and pretrained is None:
                require_classes(data.targets, data.origins, args.data, "clip")
            valid = None if args.valid is None else _read(args.valid, args, options, data.task)
        audio, keywords[ARGUMENTS[data.task]] = _share(data, args.data, training)
        origins = data.origins
        if valid is not None:
            origins = origins + valid.origins
            keywords["valid"] = _share(valid, args.valid, training)
        with naming_origins(origins, training.is_reporting):
            result = train(
                audio,
                pretrained=pretrained,
                cache=args.cache,
                **keywords,
                **_options.given_options(args),
            )
        unit = f"bits per {UNITS[data.task]}"
        training.finish(result, unit, lambda: _print_result(result, len(data.audio), args))


def _read(
    paths: list[str], args: argparse.Namespace, options: ReadOptions, task: str | None
) -> AudioListing:
    """Read the data, and check that no output would overwrite one of its files."""
    data = speech_corpus.read_with_targets(paths, options, task)
    audio = (getattr(source, "path", source) for source in data.audio)
    require_not_among(_runs.outputs(args), {*data.index_files, *audio})
    return data


def _share(
    data: AudioListing, paths: list[str], training: _runs.TrainingRun
) -> tuple[list[Any], list[Any]]:
    own = training.share_of(data.names, names_of(paths))
    return data.audio[own], data.targets[own]


def _print_result(result: Result, utterances: int, args: argparse.Namespace) -> None:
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
