"""`rnnfast speech eval`."""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Mapping, Sequence

from rnnfast._cli._printing import print_json, print_table
from rnnfast._cli.speech import _decoding
from rnnfast._data import speech_corpus
from rnnfast._data.labels import check_known_classes
from rnnfast._data.utterances import Utterances, naming_places

_TITLES = {"wer": "WER", "cer": "CER", "accuracy": "accuracy", "macro_f1": "macro F1"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL DATA [options]"
    parser.add_argument("model", metavar="MODEL", help="a model file or checkpoint")
    parser.add_argument("data", metavar="DATA", help=speech_corpus.DATA_HELP)
    _decoding.add_flags(parser)
    speech_corpus.add_input_flags(parser, targets=True)


def run(args: argparse.Namespace) -> None:
    model = _decoding.load_model(args)
    decoding = _decoding.keywords(model, args)
    data = speech_corpus.read_with_targets(args.data, args, model.task)
    if model.task == "label":
        # Python may have trained it on numbers.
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
    with naming_places(data.places):
        score = model.evaluate(data.audio, data.targets, progress=not args.quiet, **decoding)
    seconds = time.perf_counter() - started
    if args.json:
        print_json({**score, "utterances": len(data.audio), "seconds": seconds})
    else:
        print_table({"utterances": f"{len(data.audio):,}", **score_rows(score)})


def score_rows(score: Mapping[str, float]) -> dict[str, str]:
    return {_TITLES[name]: f"{rate:.2%}" for name, rate in score.items()}


def _warn_of_unknown_characters(data: Utterances, alphabet: Sequence[str]) -> None:
    """Transcripts in another letter case would otherwise pass for a useless model."""
    known = set(alphabet)
    unknown = [set("".join(text.split())) - known for text in data.targets]
    if places := [place for place, found in zip(data.places, unknown, strict=True) if found]:
        characters = "".join(sorted(set().union(*unknown)))
        warnings.warn(
            f"{len(places):,} of the {len(unknown):,} transcripts, such as {places[0]}, have "
            f"characters that the model lacks, which count as errors: {characters!r:.60}",
            stacklevel=1,
        )
