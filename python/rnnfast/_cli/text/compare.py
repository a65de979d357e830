"""`rnnfast text compare`: scores and times several classifiers on one corpus."""

from __future__ import annotations

import argparse
import warnings
from typing import TYPE_CHECKING

from rnnfast._cli._flags import add_json_keys, add_note, add_quiet
from rnnfast._cli._input_flags import read_options
from rnnfast._cli._printing import print_columns, print_json
from rnnfast._cli.text import _options
from rnnfast._cli.text._duplicates import fingerprints, hold_out, warn_of_overlap
from rnnfast._cli.text._inputs import DATA_HELP, add_input_flags
from rnnfast._data.documents import Documents, read_labelled
from rnnfast._data.labels import check_known_classes, require_classes
from rnnfast._data.text_files import names_of

if TYPE_CHECKING:
    from rnnfast._cli.text._experiment import ExperimentResult

_METHODS = {
    "mlp": "back-propagation (MLP)",
    "rbf-all": "RBF, every document a centre",
    "rbf-random": "RBF, random centres",
    "rbf-kmeans": "RBF, K-means centres",
    "linear-svc": "LinearSVC",
}
_MAX_DOCUMENTS_AS_CENTERS = 5000  # training time is cubic in the number of centres


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA... [--test DATA] [options]"
    parser.add_argument("data", nargs="+", metavar="DATA", help=DATA_HELP)
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--test", action="append", metavar="DATA", help="the documents to score on; may be repeated"
    )
    add(
        "--holdout",
        type=float,
        default=0.25,
        metavar="P",
        help="without --test, the share of each class to score on (default: %(default)s)",
    )
    parser.add_argument(
        "--method", action="append", choices=_METHODS, help="run only this; may be repeated"
    )
    add_quiet(parser)
    add_input_flags(parser, labelled=True)
    _options.add_options(parser, with_centers=("per_class", "kmeans"))
    add_note(
        parser,
        "methods",
        "mlp is scikit-learn's MLPClassifier, with 100 hidden units and up to 1,000 epochs, and is "
        "slow with many features. linear-svc is its LinearSVC, with the networks' class weights. "
        "The RBF networks differ only in their centres: every document (above 5,000, only on "
        "request), a random sample, or K-means. Here, unlike in text train, --preset paper also "
        "implies --no-direct. Times leave out making the features, and a step under 0.5 s is "
        "repeated for its median. --holdout keeps copies of a document on one side.",
    )
    add_json_keys(
        parser,
        "methods (by name: accuracy, macro_precision, macro_recall, macro_f1, train_seconds, "
        "predict_seconds), train_documents, test_documents, features, feature_seconds",
    )


def run(args: argparse.Namespace) -> None:
    from rnnfast._cli.text._experiment import run_experiment

    if not 0 < args.holdout < 1:
        raise ValueError(f"--holdout must be between 0 and 1, got {args.holdout}")
    if args.preset == "paper" and args.direct is None:
        # The paper has no direct weights, and they would mask the effect of the centres.
        args.direct = False
    model = _options.classifier(args)
    train, test = _split(args)
    methods = [method for method in _METHODS if method in (args.method or _METHODS)]
    if not args.method and len(train.texts) > _MAX_DOCUMENTS_AS_CENTERS:
        methods.remove("rbf-all")
        warnings.warn(
            f"rbf-all is left out above {_MAX_DOCUMENTS_AS_CENTERS:,} training documents",
            stacklevel=1,
        )
    result = run_experiment(
        model, (train.texts, train.labels), (test.texts, test.labels), methods, not args.quiet
    )
    if args.json:
        _print_json(result, len(train.texts), len(test.texts))
    else:
        _print_comparison(result, len(train.texts), len(test.texts), model.direct)


def _split(args: argparse.Namespace) -> tuple[Documents, Documents]:
    options = read_options(args)
    train = read_labelled(args.data, options)
    require_classes(train.labels, train.sources, args.data, "document")
    if args.test is None:
        train, test = hold_out(train, args.holdout, args.seed)
        if not test.texts:
            raise ValueError(
                f"{names_of(args.data)} has too few documents to hold any out: add --test"
            )
        return train, test
    test = read_labelled(args.test, options)
    check_known_classes(test.labels, sorted(set(train.labels)), args.test, "document")
    warn_of_overlap(test, fingerprints(train))
    return train, test


def _print_json(result: ExperimentResult, trained: int, tested: int) -> None:
    methods = {
        method: {
            **measured.report.summary(),
            "train_seconds": measured.train_seconds,
            "predict_seconds": measured.predict_seconds,
        }
        for method, measured in result.methods.items()
    }
    print_json(
        {
            "methods": methods,
            "train_documents": trained,
            "test_documents": tested,
            "features": result.features,
            "feature_seconds": result.feature_seconds,
        }
    )


def _print_comparison(result: ExperimentResult, trained: int, tested: int, direct: bool) -> None:
    print(
        f"{trained:,} training and {tested:,} test documents; {result.features:,} features, "
        f"made in {result.feature_seconds:.1f} s for all methods\n"
        f"The RBF networks have {'' if direct else 'no '}direct weights.\n"
    )
    rows = [["method", "accuracy", "precision", "recall", "F1", "training ms", "prediction ms"]]
    for method, measured in result.methods.items():
        macro = measured.report.macro
        rates = (f"{rate:.3f}" for rate in (macro.precision, macro.recall, macro.f1))
        times = (f"{1000 * s:,.1f}" for s in (measured.train_seconds, measured.predict_seconds))
        rows.append([_METHODS[method], f"{measured.report.accuracy:.2%}", *rates, *times])
    print_columns(rows, "<>>>>>>")
