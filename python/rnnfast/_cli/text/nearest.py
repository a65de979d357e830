"""`rnnfast text nearest`: finds the documents that are most like a query."""

from __future__ import annotations

import argparse
import time
import warnings

from rnnfast._base import checks
from rnnfast._cli._flags import add_json_keys, add_note
from rnnfast._cli._input_flags import read_options_of_model
from rnnfast._cli._printing import print_columns, print_json, shortened
from rnnfast._cli.text._inputs import add_input_flags
from rnnfast._cli.text._model_file import load_model
from rnnfast._data.documents import read_unlabelled
from rnnfast._data.text_files import read_text

_EXCERPT_CHARACTERS = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL FILE... (--query TEXT | --query-file FILE) [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file, whose features are compared")
    add("files", nargs="+", metavar="FILE", help="the documents, folders or tables to search")
    add("--top", type=int, default=5, metavar="N", help="the most documents to list (default: 5)")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--query", metavar="TEXT", help="the text to look for")
    add("--query-file", metavar="FILE", help="a file that holds it")
    add_input_flags(parser, labelled=False)
    add_note(
        parser,
        "ranking",
        "Documents are ranked by the cosine between their TF-IDF vectors and the query's. Those "
        "that share no term with it are left out.",
    )
    add_json_keys(parser, "nearest (each: cosine, source, text), seconds")


def run(args: argparse.Namespace) -> None:
    count = checks.integer("top", args.top, 1)
    model = load_model(args.model)
    options = read_options_of_model(args)
    query = args.query if args.query_file is None else read_text(args.query_file, options)
    if not model.transform([query]).nnz:
        raise ValueError("the query has none of the model's terms: try other words")
    documents = read_unlabelled(args.files, options)
    if not documents.texts:
        raise ValueError(f"{args.files[0]} holds no documents")
    started = time.perf_counter()
    (rows,), (cosines,) = model.nearest([query], documents.texts, min(count, len(documents.texts)))
    found = [
        (
            float(cosine),
            documents.sources[row],
            shortened(documents.texts[row], _EXCERPT_CHARACTERS),
        )
        for row, cosine in zip(rows, cosines, strict=True)
        if cosine > 0
    ]
    if not found:
        warnings.warn("no document shares a term with the query", stacklevel=1)
    keys = ("cosine", "source", "text")
    if args.json:
        nearest = [dict(zip(keys, row, strict=True)) for row in found]
        print_json({"nearest": nearest, "seconds": time.perf_counter() - started})
    else:
        print_columns([keys, *([f"{cosine:.3f}", *rest] for cosine, *rest in found)], "><<")
