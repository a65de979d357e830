"""`rnnfast text predict`: classifies documents, and prints CSV or JSON."""

from __future__ import annotations

import argparse
import csv
import re
import sys
import time
import warnings
from typing import Any, TextIO

from rnnfast._cli._input_flags import read_options_of_model
from rnnfast._cli._outputs import require_not_among, require_outputs
from rnnfast._cli._printing import one_line, print_json, shortened
from rnnfast._cli.text._inputs import add_input_flags
from rnnfast._cli.text._model_file import load_model
from rnnfast._data.documents import read_unlabelled
from rnnfast._data.tables import WORKBOOKS
from rnnfast._data.text_files import STDIN
from rnnfast._io.atomic import replacing

_EXCERPT_CHARACTERS = 100
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")  # such as the label -1, which is not a formula


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL [FILE...] [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file")
    add("files", nargs="*", metavar="FILE", help="documents, folders or tables (default: stdin)")
    add("-o", "--output", metavar="CSV", help="write the table there, for a spreadsheet")
    add_input_flags(parser, labelled=False)


def run(args: argparse.Namespace) -> None:
    paths = args.files or [STDIN]
    require_outputs({"the output": args.output}, {"an input": [args.model, *paths]})
    if args.output is not None and args.output.lower().endswith(WORKBOOKS):
        raise ValueError(f"{args.output} would hold CSV, not a workbook: end its name in .csv")
    model = load_model(args.model)
    documents = read_unlabelled(paths, read_options_of_model(args))
    require_not_among({"the output": args.output}, documents.sources)
    started = time.perf_counter()
    probabilities: Any = model.predict_proba(documents.texts) if documents.texts else []
    labels = model.classes_.tolist()
    predictions = [
        {
            "source": source,
            "label": labels[row.argmax()],
            "probability": float(row.max()),
            "text": shortened(text, _EXCERPT_CHARACTERS),
        }
        for source, text, row in zip(documents.sources, documents.texts, probabilities, strict=True)
    ]
    seconds = time.perf_counter() - started
    # A text with no known term gets the empty text's probabilities, so none is tokenised again.
    priors = model.predict_proba([""])[0]
    unknown = [
        source
        for source, row in zip(documents.sources, probabilities, strict=True)
        if (row == priors).all()
    ]
    if unknown:
        warnings.warn(
            f"no known term in {len(unknown):,} of the {len(predictions):,} documents, such as "
            f"{unknown[0]}: they get the commonest class",
            stacklevel=1,
        )
    if args.output is not None:
        # Excel reads UTF-8 only after a byte-order mark. A file's name may be undecodable.
        with (
            replacing(args.output) as partial,
            partial.open("w", encoding="utf-8-sig", errors="backslashreplace") as file,
        ):
            _write_csv(predictions, file)
    if args.json:
        print_json({"predictions": predictions, "unknown": len(unknown), "seconds": seconds})
    elif args.output is None:
        _write_csv(predictions, sys.stdout)


def _write_csv(predictions: list[dict[str, Any]], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(("source", "label", "probability", "text"))
    for row in predictions:
        source, label, text = (_escaped(row[key]) for key in ("source", "label", "text"))
        writer.writerow((source, label, f"{row['probability']:.4f}", text))


def _escaped(value: object) -> str:
    """Put an apostrophe before a value that a spreadsheet would run as a formula."""
    cell = str(value)
    if not cell.isprintable():
        cell = one_line(cell)
    is_formula = cell.lstrip().startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell)
    return "'" + cell if is_formula else cell
