"""`rnnfast text predict`: classifies documents, and prints CSV or JSON."""

from __future__ import annotations

import argparse
import itertools
import time
import warnings

from rnnfast._base import checks
from rnnfast._cli._csv import print_csv, require_csv_name, save_csv
from rnnfast._cli._flags import add_json_keys, add_note
from rnnfast._cli._input_flags import read_options_of_model
from rnnfast._cli._outputs import require_not_among, require_outputs
from rnnfast._cli._printing import print_json, shortened
from rnnfast._cli.text._inputs import add_input_flags
from rnnfast._cli.text._model_file import add_encoder_flag, load_model
from rnnfast._data.documents import read_unlabelled
from rnnfast._data.text_files import STDIN

_EXCERPT_CHARACTERS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL [FILE...] [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file")
    add("files", nargs="*", metavar="FILE", help="documents, folders or tables (default: stdin)")
    add("-o", "--output", metavar="CSV", help="write the table there, for a spreadsheet")
    add("--top", type=int, default=1, metavar="N", help="the best N labels (default: 1)")
    add_encoder_flag(parser)
    add_input_flags(parser, labelled=False, with_id=True)
    add_note(
        parser,
        "output",
        "Once the input has ended, the CSV gives each document's source, label, probability and "
        "first 100 characters. --top adds label_2, probability_2 and so on. With -o, the file has "
        "a byte-order mark, which Excel needs. A cell that a spreadsheet would run as a formula "
        "gets a leading apostrophe, except with --json.",
    )
    add_json_keys(
        parser,
        "predictions (each: the columns of the CSV), unknown (the number of documents with no "
        "known term), seconds",
    )


def run(args: argparse.Namespace) -> None:
    paths = args.files or [STDIN]
    require_outputs({"the output": args.output}, {"an input": [args.model, *paths]})
    require_csv_name(args.output)
    count = checks.integer("top", args.top, 1)
    model = load_model(args.model, args.encoder)
    documents = read_unlabelled(paths, read_options_of_model(args))
    require_not_among({"the output": args.output}, documents.sources)
    ranks = ["", *(f"_{rank}" for rank in range(2, min(count, len(model.classes_)) + 1))]
    header = [
        "source",
        *(name + rank for rank in ranks for name in ("label", "probability")),
        "text",
    ]
    header = header if args.id_column is None else ["id", *header]
    started = time.perf_counter()
    # Every class is ranked, because all the probabilities are compared with the priors below.
    labels, probabilities = model.predict_top(documents.texts, len(model.classes_))
    predictions = []
    for index, (source, text) in enumerate(zip(documents.sources, documents.texts, strict=True)):
        best = zip(
            labels[index, :count].tolist(), probabilities[index, :count].tolist(), strict=True
        )
        fields = [source, *itertools.chain(*best), shortened(text, _EXCERPT_CHARACTERS)]
        fields = fields if args.id_column is None else [documents.labels[index], *fields]
        predictions.append(dict(zip(header, fields, strict=True)))
    seconds = time.perf_counter() - started
    # A text with no known term gets the empty text's probabilities, so none is tokenised again.
    prior_labels, priors = model.predict_top([""], len(model.classes_))
    is_unknown = ((labels == prior_labels) & (probabilities == priors)).all(1)
    unknown = list(itertools.compress(documents.sources, is_unknown))
    if unknown:
        warnings.warn(
            f"no known term in {len(unknown):,} of the {len(predictions):,} documents, such as "
            f"{unknown[0]}: they get the commonest class",
            stacklevel=1,
        )
    rows = [
        [f"{value:.4f}" if key.startswith("probability") else value for key, value in row.items()]
        for row in predictions
    ]
    if args.output is not None:
        save_csv(header, rows, args.output)
    if args.json:
        print_json({"predictions": predictions, "unknown": len(unknown), "seconds": seconds})
    elif args.output is None:
        print_csv(header, rows)
