"""`rnnfast text train`: trains a text classifier."""

from __future__ import annotations

import argparse
import time

from rnnfast._cli._flags import add_json_keys, add_note, add_quiet
from rnnfast._cli._input_flags import columns_note, read_options
from rnnfast._cli._outputs import require_not_among, require_outputs
from rnnfast._cli._printing import one_line, print_json, print_table
from rnnfast._cli.text import _options
from rnnfast._cli.text._duplicates import fingerprints
from rnnfast._cli.text._inputs import DATA_HELP, add_input_flags
from rnnfast._cli.text._model_file import save_model
from rnnfast._cli.text._progress import showing_elapsed_time
from rnnfast._data.documents import read_labelled
from rnnfast._data.labels import require_classes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA... -o MODEL [options]"
    parser.add_argument("data", nargs="+", metavar="DATA", help=DATA_HELP)
    parser.add_argument(
        "-o", "--output", required=True, metavar="MODEL", help="the model file to write"
    )
    parser.add_argument("--encoder", metavar="NAME", help=_options.ENCODER_HELP)
    add_quiet(parser)
    add_input_flags(parser, labelled=True)
    _options.add_options(parser)
    add_note(
        parser,
        "remembered columns",
        "The other commands use this run's column flags by default. With --header, numbered "
        "columns are remembered by their names. A table that lacks those names is read by its text "
        "or label column.",
    )
    add_json_keys(parser, "documents, duplicates, features, labels, seconds")


def run(args: argparse.Namespace) -> None:
    inputs = [*args.data, *_options.word_files(args)]
    require_outputs({"the model": args.output}, {"an input": inputs})
    model = _options.classifier(args).set_params(encoder=args.encoder)
    documents = read_labelled(args.data, read_options(args))
    require_classes(documents.labels, documents.sources, args.data, "document")
    require_not_among({"the model": args.output}, documents.sources)
    notes = columns_note(args)
    started = time.perf_counter()
    with showing_elapsed_time(f"training on {len(documents.texts):,} documents", args.quiet):
        model.fit(documents.texts, documents.labels)
    seconds = time.perf_counter() - started
    trained_on = fingerprints(documents)
    save_model(model, trained_on, notes, args.output)

    count, features = len(trained_on), len(model.vocabulary_)
    copies = count - len(set(trained_on))
    if args.json:
        result = {"documents": count, "duplicates": copies, "features": features}
        print_json({**result, "labels": model.classes_.tolist(), "seconds": seconds})
        return
    repeats = f" ({copies:,} repeat another)" if copies else ""
    print_table(
        {
            "model": one_line(args.output),
            "documents": f"{count:,} in {len(model.classes_):,} classes{repeats}",
            "features": f"{features:,}",
            "training": f"{seconds:.1f} s",
        }
    )
