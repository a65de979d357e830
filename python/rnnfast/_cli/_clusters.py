"""What `rnnfast cluster` and `rnnfast text cluster` share: choosing k, and the plot."""

from __future__ import annotations

import argparse
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rnnfast import kmeans
from rnnfast._base import checks
from rnnfast._base.extras import require
from rnnfast._base.types import Array
from rnnfast._cli._csv import require_csv_name
from rnnfast._cli._flags import add_quiet, add_seed
from rnnfast._cli._outputs import require_outputs
from rnnfast._cli._plot import require_plottable, save_figure
from rnnfast._cli._printing import print_columns
from rnnfast.cluster import Points

_MAX_TRIES = 200
_SAMPLE_ROWS = 3000  # for the silhouette and the plot
_MAX_NUMBERED = 50


class Fit(NamedTuple):
    """A clustering whose clusters are numbered from 0, the largest first."""

    centres: Array
    labels: Array
    distances: Array  # from each row to its centre
    tries: list[dict[str, Any]]  # each k, with its inertia and silhouette

    @property
    def sizes(self) -> list[int]:
        return [int(size) for size in np.bincount(self.labels)]

    def typical_rows(self, count: int) -> list[Array]:
        """Return the rows that are nearest to each centre."""
        order = np.lexsort((self.distances, self.labels))
        return [rows[:count] for rows in np.split(order, np.cumsum(self.sizes)[:-1])]


def _counts(given: str) -> list[int]:
    counts: set[int] = set()
    for part in given.split(","):
        found = re.fullmatch(r"\s*(\d{1,7})(?:\s*-\s*(\d{1,7}))?\s*", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        counts.update(span[: _MAX_TRIES + 1])
        if not span or 0 in span or len(counts) > _MAX_TRIES:
            raise argparse.ArgumentTypeError(
                f"must be like 8, 2-12 or 10,20,50, with at most {_MAX_TRIES} values, got {given!r}"
            )
    return sorted(counts)


def add_clustering_flags(parser: argparse.ArgumentParser, default: str) -> None:
    add = parser.add_argument
    add(
        "-k",
        "--clusters",
        type=_counts,
        default=default,
        metavar="K",
        help=f"a number of clusters, or several to choose from: 2-12 or 10,20 (default: {default})",
    )
    add("-o", "--output", metavar="CSV", help="write each row's cluster there")
    add("--plot", metavar="FILE", help="draw the clusters, as .png, .svg or .pdf")
    add_seed(parser, 0)
    add_quiet(parser)


def checked_outputs(args: argparse.Namespace, inputs: Sequence[str]) -> dict[str, str | None]:
    checks.integer("seed", args.seed, 0, 2**32 - 1)
    outputs = {"the output": args.output, "the plot": args.plot}
    require_outputs(outputs, {"an input": inputs})
    require_csv_name(args.output)
    if args.plot is not None:
        require_plottable(args.plot)
    return outputs


def _sample(rows: int, seed: int) -> Array:
    return np.sort(np.random.default_rng(seed).choice(rows, min(rows, _SAMPLE_ROWS), replace=False))


def best_fit(X: Array, args: argparse.Namespace, spherical: bool = False) -> Fit:
    """Cluster with each k, and keep the one with the highest silhouette."""
    from tqdm import tqdm

    silhouette_score = require("sklearn.metrics", "sklearn").silhouette_score
    counts = [count for count in args.clusters if count <= len(X)]
    if not counts:
        raise ValueError(f"-k is {args.clusters[0]:,}, but there are only {len(X):,} to cluster")
    sample = _sample(len(X), args.seed)
    between = Points.of(X[sample], np.dtype(float)).pairwise(X[sample].astype(float), None)
    np.fill_diagonal(between, 0)
    tries, best = [], None
    for count in tqdm(counts, "clustering", disable=args.quiet or None, leave=False):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "only .* clusters have points")
            centres, labels, inertia = kmeans(X, count, spherical=spherical, seed=args.seed)
        silhouette = None
        if 1 < len(np.unique(labels[sample])) < len(sample):
            silhouette = float(silhouette_score(between, labels[sample], metric="precomputed"))
        tries.append({"k": count, "inertia": inertia, "silhouette": silhouette})
        merit = -np.inf if silhouette is None else silhouette
        if best is None or merit > best[0]:
            best = merit, centres, labels
    assert best is not None
    _, centres, labels = best
    sizes = np.bincount(labels)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    if len(order) < len(centres):
        warnings.warn(f"the rows are too alike for more than {len(order)} clusters", stacklevel=1)
    labels, squares = Points.of(X).nearest(centres[order])
    return Fit(centres[order], labels, np.sqrt(squares), tries)


def print_tries(fit: Fit) -> None:
    rows = [["k", "inertia", "silhouette", ""]]
    for tried in fit.tries:
        silhouette = "" if tried["silhouette"] is None else f"{tried['silhouette']:.3f}"
        mark = "chosen" if fit.tries[1:] and tried["k"] == len(fit.centres) else ""
        rows.append([str(tried["k"]), f"{tried['inertia']:.6g}", silhouette, mark])
    print_columns(rows, ">>><")
    if fit.tries[1:] and fit.tries[-1]["k"] == len(fit.centres):
        print("The largest k scored best, so try more with -k.")
    print()


def save_plot(X: Array, fit: Fit, seed: int, path: str) -> None:
    """Draw a sample of the rows, and each k's scores. The plot shows none of the user's text."""
    panels = 3 if fit.tries[1:] else 1
    figure = require("matplotlib.figure", "plot").Figure((2 + 4 * panels, 5), layout="constrained")
    scatter, *curves = figure.subplots(1, panels, squeeze=False, width_ratios=[1.6, 1, 1][:panels])[
        0
    ]
    sample = _sample(len(X), seed)
    rows, centres, titles = (
        X[sample].astype(float),
        fit.centres,
        ["first column used", "second column used"],
    )
    if X.shape[1] == 1:
        rows, titles = np.column_stack([rows, fit.labels[sample] + 1]), ["value", "cluster"]
        scatter.locator_params("y", integer=True)
    elif X.shape[1] > 2:
        # The centres' own leading directions show the clusters farthest apart.
        spanning = centres if len(centres) > 2 else np.vstack([rows, centres])
        components = require("sklearn.decomposition", "sklearn").PCA(2, random_state=seed)
        with np.errstate(invalid="ignore"):
            components.fit(spanning)
        rows = components.transform(rows)
        titles = ["first principal component", "second principal component"]
    palette = "tab10" if len(centres) <= 10 else "tab20"
    colours = require("matplotlib", "plot").colormaps[palette]
    scatter.scatter(*rows.T, c=colours(fit.labels[sample] % colours.N), s=8, linewidths=0)
    for label in np.unique(fit.labels[sample])[:_MAX_NUMBERED]:
        middle = rows[fit.labels[sample] == label].mean(0)
        scatter.text(*middle, label + 1, ha="center", va="center", weight="bold")
    scatter.set(title=f"{len(centres)} clusters", xlabel=titles[0], ylabel=titles[1])
    for axes, score in zip(curves, ("silhouette", "inertia"), strict=False):
        axes.plot([tried["k"] for tried in fit.tries], [tried[score] for tried in fit.tries], "o-")
        axes.axvline(len(centres), color="grey", linestyle=":")
        axes.locator_params("x", integer=True)
        axes.set(xlabel="k", title=score)
    save_figure(figure, path)
