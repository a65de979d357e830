"""What `eval` and `transcribe` share: the model, and how its output is decoded."""

from __future__ import annotations

import argparse
import unicodedata
import warnings
from typing import TYPE_CHECKING, Any

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._cli import _common
from rnnfast._data.word_lists import read_headwords
from rnnfast.speech import BEAM_SIZE

if TYPE_CHECKING:
    from rnnfast.speech import AcousticModel


def add_flags(parser: argparse.ArgumentParser) -> None:
    _common.add_precision(parser)
    group = parser.add_argument_group("decoding, for a recogniser")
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
    """Also sets `args.scp` to the Kaldi script that the model can read."""
    from rnnfast.speech import AcousticModel

    model = _common.load_as(args.model, AcousticModel, "an acoustic model", "speech")
    args.scp = "feats" if model._features.sample_rate is None else "wav"
    return _common.in_precision(model, args)


def keywords(model: AcousticModel, args: argparse.Namespace) -> dict[str, Any]:
    """For the model's `transcribe` and `evaluate`."""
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
        words += _spellable(read_headwords(args.words, args.words_encoding), model, args.words)
    return {"beam_size": args.beam, "words": words or None}


def _spellable(words: list[str], model: AcousticModel, path: str) -> list[str]:
    """Dictionaries and corpora each keep to one letter case, and often not to the same."""
    letters = set(model.symbols)
    kept, lost = [], []
    for word in (unicodedata.normalize("NFC", word) for word in words):
        if spelt := next(filter(letters.issuperset, (word, word.lower(), word.upper())), None):
            kept.append(spelt)
        else:
            lost.append(word)
    if not kept:
        alphabet = "".join(model.symbols)
        raise ValueError(f"{path} has no word that the model's alphabet spells: {alphabet!r:.80}")
    if lost:
        warnings.warn(
            f"{path}: skipped {len(lost):,} of the {len(words):,} words, such as {lost[0]!r:.40}, "
            "for characters that the model lacks",
            stacklevel=1,
        )
    return kept
