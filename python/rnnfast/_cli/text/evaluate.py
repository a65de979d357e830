"""`rnnfast text eval`: scores a text classifier."""

from __future__ import annotations

import argparse
import dataclasses
import time
from typing import TYPE_CHECKING

from rnnfast._cli import _plot
from rnnfast._cli._flags import add_json_keys, add_note
from rnnfast._cli._input_flags import read_options_of_model
from rnnfast._cli._outputs import require_outputs
from rnnfast._cli._printing import print_columns, print_json
from rnnfast._cli.text import _confusion
from rnnfast._cli.text._duplicates import warn_of_overlap
from rnnfast._cli.text._inputs import DATA_HELP, add_input_flags
from rnnfast._cli.text._model_file import add_encoder_flag, load_fingerprints, load_model
from rnnfast._data.documents import read_labelled
from rnnfast._data.labels import check_known_classes

if TYPE_CHECKING:
    from rnnfast._cli.text._metrics import Report, Scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL DATA... [options]"
    parser.add_argument("model", metavar="MODEL", help="a model file")
    parser.add_argument("data", nargs="+", metavar="DATA", help=DATA_HELP)
    parser.add_argument(
        "--plot", metavar="FILE", help="draw the confusion matrix, as .png, .svg or .pdf"
    )
    add_encoder_flag(parser)
    add_input_flags(parser, labelled=True)
    add_note(
        parser,
        "scores",
        "Macro means cover the classes that occur among the true or predicted labels. The "
        "documents of a class that the model lacks count as errors.",
    )
    add_json_keys(
        parser,
        "accuracy, macro_precision, macro_recall, macro_f1, documents, duplicates, seconds, "
        "classes (by label: precision, recall, f1, documents), confusion (a row for each true "
        "class, in that order)",
    )


def run(args: argparse.Namespace) -> None:
    from rnnfast._cli.text._metrics import score

    require_outputs({"the plot": args.plot}, {"the model": [args.model], "the data": args.data})
    if args.plot is not None:
        _plot.require_plottable(args.plot)
    model = load_model(args.model, args.encoder)
    # A model that was trained from Python may have numbers as its classes.
    classes = list(map(str, model.classes_))
    documents = read_labelled(args.data, read_options_of_model(args))
    count = len({*classes, *documents.labels})
    if args.plot is not None and count > _confusion.MAX_CLASSES:
        raise ValueError(
            f"--plot draws up to {_confusion.MAX_CLASSES} classes, not {count:,}: "
            "--json has the whole matrix"
        )
    check_known_classes(documents.labels, classes, args.data, "document")
    duplicates = warn_of_overlap(documents, load_fingerprints(args.model))
    started = time.perf_counter()
    predicted = model.predict(documents.texts)
    seconds = time.perf_counter() - started
    report = score(documents.labels, list(map(str, predicted)))
    if args.plot is not None:
        figure = _confusion.confusion_matrix(report.confusion, list(report.classes))
        _plot.save_figure(figure, args.plot)
    if not args.json:
        _print_report(report)
        return
    print_json(
        {
            **report.summary(),
            "classes": {name: dataclasses.asdict(s) for name, s in report.classes.items()},
            "confusion": report.confusion.tolist(),
            "documents": report.macro.documents,
            "duplicates": duplicates,
            "seconds": seconds,
        }
    )


def _print_report(report: Report) -> None:
    rows = [
        ["class", "precision", "recall", "F1", "documents"],
        *(_row(label, scores) for label, scores in report.classes.items()),
        [""] * 5,
        _row("macro mean", report.macro),
    ]
    print_columns(rows, "<>>>>")
    print(f"accuracy {report.accuracy:.2%}")


def _row(label: str, scores: Scores) -> list[str]:
    rates = (scores.precision, scores.recall, scores.f1)
    return [label, *(f"{rate:.3f}" for rate in rates), f"{scores.documents:,}"]
