"""Sets up the model that `speech eval` and `speech transcribe` run, and its decoding."""

from __future__ import annotations

import argparse
import dataclasses
import unicodedata
import warnings
from typing import TYPE_CHECKING, Any

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._cli._flags import add_precision
from rnnfast._cli._input_flags import read_options, read_options_of_model
from rnnfast._cli._loading import load_as
from rnnfast._data.options import ReadOptions
from rnnfast._data.word_lists import read_headwords
from rnnfast.speech import BEAM_SIZE

if TYPE_CHECKING:
    from rnnfast.speech import AcousticModel


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_precision(parser)
    group = parser.add_argument_group(
        "decoding, for a recogniser",
        "--words and --training-words may be combined. In a --words file, lines that begin with "
        ";;; and the (2) of a second pronunciation are ignored. A word that the model cannot spell "
        "is tried in lower and in upper case, and otherwise skipped.",
    )
    group.add_argument(
        "--beam",
        type=int,
        metavar="N",
        help=f"hypotheses to keep (default: 1, which is greedy, or {BEAM_SIZE} with words)",
    )
    group.add_argument(
        "--words", metavar="FILE", help="allow only these words: the first field of each line"
    )
    group.add_argument(
        "--training-words", action="store_true", help="allow the words that were trained on"
    )
    group.add_argument(
        "--words-encoding", default="utf-8", metavar="NAME", help="that of --words (default: utf-8)"
    )


def load_model(args: argparse.Namespace) -> AcousticModel:
    from rnnfast.speech import AcousticModel

    return load_as(args.model, AcousticModel, "an acoustic model", "speech", args.precision)


def read_options_for(model: AcousticModel, args: argparse.Namespace) -> ReadOptions:
    """Return the input flags, with the .scp file of a Kaldi directory that suits the model."""
    return dataclasses.replace(read_options_of_model(args), scp=scp_for(model))


def scp_for(model: AcousticModel) -> str:
    return "feats" if model._features.sample_rate is None else "wav"


def keywords(model: AcousticModel, args: argparse.Namespace) -> dict[str, Any]:
    """Return the decoding arguments for the model's `transcribe` and `evaluate`."""
    if args.beam is None and args.words is None and not args.training_words:
        return {}
    if model.task != "text":
        raise ValueError(
            f"{args.model} gives labels, not text: leave out --beam, --words and --training-words"
        )
    if args.beam is not None:
        checks.integer("beam", args.beam, 1, _core.MAX_BEAM_SIZE)
    words = list(model.words) if args.training_words else []
    if args.words is not None:
        words += _spellable(read_headwords(args.words, read_options(args)), model, args.words)
    return {"beam_size": args.beam, "words": words or None}


def _spellable(words: list[str], model: AcousticModel, path: str) -> list[str]:
    """Return the words that the model can spell, as they are or in lower or upper case.

    A dictionary and a corpus each keep to one letter case, but often not to the same one.
    """
    letters = set(model.symbols)
    kept, skipped = [], []
    for word in (unicodedata.normalize("NFC", word) for word in words):
        if spelt := next(filter(letters.issuperset, (word, word.lower(), word.upper())), None):
            kept.append(spelt)
        else:
            skipped.append(word)
    if not kept:
        alphabet = "".join(map(str, model.symbols))
        raise ValueError(f"{path} has no word that the model's alphabet spells: {alphabet!r:.80}")
    if skipped:
        warnings.warn(
            f"{path}: skipped {len(skipped):,} of the {len(words):,} words, "
            f"such as {skipped[0]!r:.40}, for characters that the model lacks",
            stacklevel=1,
        )
    return kept
