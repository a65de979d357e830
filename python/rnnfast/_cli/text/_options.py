"""The flags that become `TextClassifier`'s arguments."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from rnnfast._base import checks
from rnnfast._cli._flags import add_seed
from rnnfast._cli._input_flags import read_options
from rnnfast._cli._repeats import Switch
from rnnfast._data.word_lists import read_dictionary, read_words

if TYPE_CHECKING:
    from rnnfast.text import TextClassifier

ENCODER_HELP = "a sentence-transformers model's name or folder, for dense vectors"
# A flag that is not given stays None, so the library's default applies.
_PASSED_ON = ("selection", "n_centers", "centers", "direct", "alpha")
_TERMS_PASSED_ON = ("tokens", "ngrams", "stop_filter", "preset")


def _count_or_all(given: str) -> int | str:
    if given != "all" and not given.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a count or all, got {given!r}")
    return given if given == "all" else int(given)


def add_term_options(parser: argparse.ArgumentParser) -> Any:
    """Add the flags that say what the terms are, and return the function that adds another."""
    add = parser.add_argument_group("terms (the defaults suit the corpus)").add_argument
    add("--preset", choices=("paper",), help="filter the words as the paper does")
    add("--tokens", choices=("words", "chars", "both"), help="what a document is cut into")
    add("--ngrams", type=int, nargs=2, metavar=("LOW", "HIGH"), help="the tokens in a term")
    add(
        "--user-words",
        action="append",
        metavar="FILE",
        help="words to keep whole: a word a line, or a jieba dictionary",
    )
    stop = parser.add_argument_group("stop words")
    add_stop = stop.add_mutually_exclusive_group().add_argument
    add_stop("--stop-words", action="append", metavar="FILE", help="a list to use, a word a line")
    add_stop("--stop-language", metavar="CODE", help="use stopwordsiso's list: zh, en, ...")
    add_stop("--no-stop-words", action="store_true", help="keep every word")
    stop.add_argument("--stop-filter", choices=("set", "bloom", "list"), help="how to look them up")
    add(
        "--words-encoding",
        default="utf-8",
        metavar="NAME",
        help="of --user-words and --stop-words (default: utf-8)",
    )
    return add


def add_options(
    parser: argparse.ArgumentParser,
    with_centers: tuple[str, ...] = ("per_class", "kmeans", "random", "all"),
) -> None:
    add = add_term_options(parser)
    add("--n-features", type=_count_or_all, metavar="N", help="the terms to keep, or all")
    add("--selection", choices=("weighted", "pointwise"), help="the mutual-information score")

    add = parser.add_argument_group("network").add_argument
    add("--n-centers", type=int, metavar="N", help="RBF units; 0 leaves the direct weights alone")
    add("--centers", choices=with_centers, help="where they come from")
    add("--direct", action=Switch, help="weights from terms to classes")
    add("--alpha", type=float, metavar="X", help="the ridge penalty")
    add("--class-weight", choices=("balanced", "none"), help="balanced lifts small classes")
    add_seed(parser, 0)


def word_files(args: argparse.Namespace) -> list[str]:
    return [*(args.stop_words or ()), *(args.user_words or ())]


def _check_numbers(args: argparse.Namespace) -> None:
    """Check at once what the library would check only after it has tokenised the documents."""
    if isinstance(args.n_features, int):
        checks.integer("n_features", args.n_features, 1)
    if args.alpha is not None:
        checks.positive("alpha", args.alpha)
    if args.n_centers is not None:
        checks.integer("n_centers", args.n_centers, 0)
    if args.n_centers == 0 and args.direct is False:
        raise ValueError("--n-centers 0 needs --direct, or the network has no inputs")


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def classifier(args: argparse.Namespace) -> TextClassifier:
    """Return the unfitted classifier that the flags describe."""
    from rnnfast.text import TextClassifier

    _check_numbers(args)
    options = _given(args, _PASSED_ON) | term_options(args)
    if args.n_features is not None:
        options["n_features"] = None if args.n_features == "all" else args.n_features
    if args.class_weight:
        options["class_weight"] = None if args.class_weight == "none" else args.class_weight
    # The seed is limited to 32 bits, because `text compare` passes it to scikit-learn.
    return TextClassifier(random_state=checks.integer("seed", args.seed, 0, 2**32 - 1), **options)


def term_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments that the flags of `add_term_options` give."""
    options = _given(args, _TERMS_PASSED_ON)
    if args.ngrams:
        low, high = options["ngrams"] = tuple(args.ngrams)
        if not 1 <= low <= high:
            raise ValueError(f"--ngrams must have 1 <= LOW <= HIGH, got {low} {high}")
    if args.user_words:
        options["user_words"] = read_dictionary(args.user_words, read_options(args))
    if args.stop_words:
        options["stop_words"] = read_words(args.stop_words, read_options(args))
    elif args.stop_language is not None:
        import stopwordsiso

        languages = sorted(stopwordsiso.langs())
        options["stop_words"] = checks.choice("stop_language", args.stop_language, languages)
    elif args.no_stop_words:
        options["stop_words"] = None
    return options
