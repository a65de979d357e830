"""`rnnfast cluster`: groups the rows of a table or a .npy file by K-means."""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from rnnfast import set_num_threads
from rnnfast._base.types import Array
from rnnfast._cli import _clusters
from rnnfast._cli._csv import save_csv
from rnnfast._cli._flags import add_json, add_json_keys, add_threads
from rnnfast._cli._input_flags import add_columns, add_encoding, name_or_number, read_options
from rnnfast._cli._printing import print_columns, print_json, shortened
from rnnfast._data.tables import Numbers, read_numbers
from rnnfast.cluster import Points

_SHOWN_COLUMNS = 8
_SAMPLE_ROWS = 10_000
_DOMINANT_SHARE = 0.95


def register(commands: Any) -> None:
    summary = "group the rows of a table or array"
    parser = commands.add_parser("cluster", help=summary, description=summary)
    parser.usage = "%(prog)s DATA [options]"
    parser.add_argument("data", metavar="DATA", help="a CSV, TSV or .npy file, or - for stdin")
    _clusters.add_clustering_flags(parser, "2-10")
    parser.add_argument(
        "--standardize", action="store_true", help="give every column a variance of 1 first"
    )
    group = parser.add_argument_group("input")
    group.add_argument(
        "--columns",
        nargs="+",
        action="extend",
        type=name_or_number,
        metavar="C",
        help="names, or numbers from 1 (default: all that hold numbers)",
    )
    add_columns(group, ["id"])
    add_encoding(group)
    add_threads(parser)
    add_json(parser)
    add_json_keys(
        parser,
        "rows, columns, tries (each: k, inertia, silhouette), clusters (each: cluster, size, "
        "center)",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    set_num_threads(args.threads)
    _clusters.checked_outputs(args, [args.data])
    if Path(args.data).suffix.lower() in (".npy", ".npz"):
        table = _read_array(args)
    else:
        table = read_numbers(args.data, read_options(args), args.columns or ())
    X, origin, scale = table.values, np.zeros(1), np.ones(1)
    if args.standardize:
        X, origin, scale = _standardized(X)
    else:
        _warn_of_a_dominant_column(X, table.names)
    fit = _clusters.best_fit(X, args)
    centres = fit.centres * scale + origin
    if args.output is not None:
        columns: dict[str, Any] = {} if table.ids is None else {"id": table.ids}
        columns["row"], columns["cluster"] = range(1, len(X) + 1), fit.labels + 1
        columns["distance"] = (f"{distance:.6g}" for distance in fit.distances)
        save_csv(list(columns), zip(*columns.values(), strict=True), args.output)
    if args.plot is not None:
        _clusters.save_plot(X, fit, args.seed, args.plot)
    if args.json:
        clusters = [
            {"cluster": number, "size": size, "center": centre}
            for number, (size, centre) in enumerate(
                zip(fit.sizes, centres.tolist(), strict=True), 1
            )
        ]
        print_json(
            {"rows": len(X), "columns": table.names, "tries": fit.tries, "clusters": clusters}
        )
        return
    print(f"{len(X):,} rows of {X.shape[1]:,} columns\n")
    _clusters.print_tries(fit)
    shown = [shortened(name, 20) for name in table.names[:_SHOWN_COLUMNS]]
    rows = [
        [str(number), f"{size:,}", *(f"{value:.4g}" for value in centre[: len(shown)])]
        for number, (size, centre) in enumerate(zip(fit.sizes, centres, strict=True), 1)
    ]
    print_columns([["cluster", "size", *shown], *rows], ">" * (2 + len(shown)))
    if len(shown) < len(table.names):
        print("--json has the centres' other columns.")


def _standardized(X: Array) -> tuple[Array, Array, Array]:
    """Return the columns with a mean of 0 and a variance of 1, and their means and deviations."""
    least, most = X.min(0).astype(float), X.max(0).astype(float)
    # The columns are first scaled to at most 1, so that no square overflows.
    size = np.where(least == most, 1, np.maximum(-least, most))
    X = X / size
    mean, deviation = X.mean(0), np.where(least == most, 1, X.std(0))
    X -= mean
    X /= deviation
    return X, mean * size, deviation * size


def _read_array(args: argparse.Namespace) -> Numbers:
    if args.id_column is not None:
        raise ValueError(f"--id-column needs a table, and {args.data} is an array")
    try:
        X: Array = np.lib.format.open_memmap(args.data, "r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"{args.data} is not a .npy file of numbers: {error}") from error
    if X.dtype.kind not in "biuf" or X.ndim == 0 or X.size == 0:
        raise ValueError(f"{args.data} must hold rows of numbers, but is {X.dtype} {X.shape}")
    X = X.reshape(len(X), -1)
    numbers = range(1, X.shape[1] + 1)
    if wrong := [column for column in args.columns or () if column not in numbers]:
        raise ValueError(f"--columns must be from 1 to {len(numbers)}, got {wrong[0]!r}")
    chosen = list(dict.fromkeys(args.columns or numbers))
    points = Points.of(X[:, np.subtract(chosen, 1)] if args.columns else X)
    try:
        points.require_finite()
    except ValueError as error:
        raise ValueError(f"{args.data}: {error}, counting from 0") from error
    return Numbers(points.values, [f"column {number}" for number in chosen], None)


def _warn_of_a_dominant_column(X: Array, names: list[str]) -> None:
    variances = X[:: len(X) // _SAMPLE_ROWS + 1].var(0, float)
    if np.count_nonzero(variances) > 1 and variances.max() > _DOMINANT_SHARE * variances.sum():
        warnings.warn(
            f"{names[variances.argmax()]} has {variances.max() / variances.sum():.0%} of the "
            "variance, so it alone decides: give --standardize if the columns' units differ",
            stacklevel=1,
        )
