"""`rnnfast speech eval`: scores an acoustic model."""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Mapping, Sequence

from rnnfast._cli._flags import add_json_keys, add_quiet
from rnnfast._cli._printing import print_json, print_table
from rnnfast._cli.speech import _decoding
from rnnfast._cli.speech._inputs import add_input_flags
from rnnfast._cli.speech._origins import naming_origins
from rnnfast._data import speech_corpus
from rnnfast._data.audio_listing import AudioListing
from rnnfast._data.labels import check_known_classes

_TITLES = {"wer": "WER", "cer": "CER", "accuracy": "accuracy", "macro_f1": "macro F1"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL DATA... [options]"
    parser.add_argument("model", metavar="MODEL", help="a model file or checkpoint")
    parser.add_argument("data", nargs="+", metavar="DATA", help=speech_corpus.LAYOUTS)
    _decoding.add_flags(parser)
    add_input_flags(parser, targets=True)
    add_quiet(parser)
    add_json_keys(
        parser,
        "wer and cer, or accuracy and for clips macro_f1; utterances; seconds, which include "
        "reading the audio",
    )


def run(args: argparse.Namespace) -> None:
    model = _decoding.load_model(args)
    decoding = _decoding.keywords(model, args)
    options = _decoding.read_options_for(model, args)
    data = speech_corpus.read_with_targets(args.data, options, model.task)
    if model.task == "label":
        # A model that was trained from Python may have numbers as its classes.
        check_known_classes(data.targets, list(map(str, model.symbols)), args.data, "clip")
    elif model.task == "text":
        _warn_of_unknown_characters(data, model.symbols)
    elif unknown := {label for row in data.targets for label in row.tolist()} - {*model.symbols}:
        warnings.warn(
            f"the alignments have {len(unknown):,} labels that the model lacks, such as "
            f"{min(unknown)}, which count as errors",
            stacklevel=1,
        )
    started = time.perf_counter()
    with naming_origins(data.origins):
        score = model.evaluate(data.audio, data.targets, progress=not args.quiet, **decoding)
    seconds = time.perf_counter() - started
    if args.json:
        print_json({**score, "utterances": len(data.audio), "seconds": seconds})
    else:
        print_table({"utterances": f"{len(data.audio):,}", **score_rows(score)})


def score_rows(score: Mapping[str, float]) -> dict[str, str]:
    return {_TITLES[name]: f"{rate:.2%}" for name, rate in score.items()}


def _warn_of_unknown_characters(data: AudioListing, alphabet: Sequence[object]) -> None:
    """Warn, as transcripts in another letter case would make a good model look useless."""
    known = set(alphabet)
    unknown = [set("".join(text.split())) - known for text in data.targets]
    if origins := [origin for origin, found in zip(data.origins, unknown, strict=True) if found]:
        characters = "".join(sorted(set().union(*unknown)))
        warnings.warn(
            f"{len(origins):,} of the {len(unknown):,} transcripts, such as {origins[0]}, have "
            f"characters that the model lacks, which count as errors: {characters!r:.60}",
            stacklevel=1,
        )
