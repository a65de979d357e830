"""`rnnfast convert`: writes a model in another precision."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from rnnfast import load, with_precision
from rnnfast._base.checks import PRECISIONS
from rnnfast._cli._flags import add_json, add_json_keys
from rnnfast._cli._input_flags import columns_note_in
from rnnfast._cli._outputs import require_outputs
from rnnfast._cli._printing import one_line, print_json, print_table
from rnnfast._save_load import save_with_notes


def register(commands: Any) -> None:
    summary = "write a model in another precision"
    parser = commands.add_parser("convert", help=summary, description=summary)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file or checkpoint")
    add("-o", "--output", required=True, metavar="FILE", help="the model file to write")
    add("--precision", required=True, choices=PRECISIONS, help="int8 takes a quarter of the space")
    add_json(parser)
    add_json_keys(parser, "precision, bytes, original_bytes")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    # The model is never replaced, because its weights cannot be recovered from int8.
    require_outputs({"the output": args.output}, {"the model": [args.model]})
    model = load(args.model)
    try:
        converted = with_precision(model, args.precision)
    except TypeError as error:
        kind = type(model).__name__
        raise ValueError(f"{args.model} holds a {kind}, which has no other precision") from error
    save_with_notes(converted, args.output, columns_note_in(args.model))
    before, after = (Path(path).stat().st_size for path in (args.model, args.output))
    if args.json:
        print_json({"precision": args.precision, "bytes": after, "original_bytes": before})
    else:
        size = f"{after:,} bytes, from {before:,}"
        print_table({"model": one_line(args.output), "precision": args.precision, "size": size})
