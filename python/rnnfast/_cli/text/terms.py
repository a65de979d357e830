"""`rnnfast text terms`: lists each class's most typical terms."""

from __future__ import annotations

import argparse

from rnnfast._base import checks
from rnnfast._cli._flags import add_json_keys
from rnnfast._cli._printing import print_columns, print_json
from rnnfast._cli.text._model_file import load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file")
    parser.add_argument(
        "--top", type=int, default=10, metavar="N", help="terms for each class (default: 10)"
    )
    add_json_keys(parser, "terms (by label)")


def run(args: argparse.Namespace) -> None:
    count = checks.integer("top", args.top, 1)
    terms = {str(label): top for label, top in load_model(args.model).top_terms(count).items()}
    if args.json:
        print_json({"terms": terms})
    else:
        print_columns([[label, ", ".join(top)] for label, top in terms.items()], "<<")
