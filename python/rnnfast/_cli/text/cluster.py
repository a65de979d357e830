"""`rnnfast text cluster`: groups documents that have no labels, and describes each group."""

from __future__ import annotations

import argparse
import warnings
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._cli import _clusters
from rnnfast._cli._csv import save_csv
from rnnfast._cli._flags import add_json_keys, add_note
from rnnfast._cli._input_flags import read_options
from rnnfast._cli._outputs import require_not_among
from rnnfast._cli._printing import one_line, print_json, shortened
from rnnfast._cli.text import _options
from rnnfast._cli.text._inputs import add_input_flags
from rnnfast._cli.text._progress import showing_elapsed_time
from rnnfast._data.documents import read_unlabelled

_EXCERPT_CHARACTERS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... [options]"
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="documents, folders or tables, or - for stdin")
    _clusters.add_clustering_flags(parser, "2-20")
    add("--top", type=int, default=10, metavar="N", help="terms of each cluster (default: 10)")
    add("--typical", type=int, default=3, metavar="N", help="documents of each (default: 3)")
    add("--encoder", metavar="NAME", help=_options.ENCODER_HELP)
    add_input_flags(parser, labelled=False, with_id=True)
    _options.add_term_options(parser)
    add_note(
        parser,
        "method",
        "Documents are clustered by cosine, on the 100 leading singular vectors of their TF-IDF "
        "rows, or on the vectors of --encoder. Without an encoder, a document that shares no term "
        "with another is in no cluster. The typical documents are those nearest to a centre.",
    )
    add_json_keys(
        parser,
        "documents, unplaced, tries (each: k, inertia, silhouette), clusters (each: cluster, size, "
        "terms, and typical, each with source and text)",
    )


def run(args: argparse.Namespace) -> None:
    from rnnfast.text import UnlabelledTexts

    outputs = _clusters.checked_outputs(args, [*args.files, *_options.word_files(args)])
    top, typical = checks.integer("top", args.top, 0), checks.integer("typical", args.typical, 0)
    options = _options.term_options(args)
    documents = read_unlabelled(args.files, read_options(args))
    require_not_among(outputs, documents.sources)
    texts = documents.texts
    if sum(map(bool, texts)) < 2:
        raise ValueError("there are fewer than two documents: for one a line, give --format lines")
    with showing_elapsed_time(f"reading {len(texts):,} documents", args.quiet):
        corpus = UnlabelledTexts(texts, options)
        vectors = corpus.vectors(args.encoder, args.seed)
    used = np.flatnonzero(vectors.any(1))
    if unplaced := len(texts) - len(used):
        warnings.warn(
            f"{unplaced:,} of the {len(texts):,} documents are empty or share no term, "
            "and are in no cluster",
            stacklevel=1,
        )
    fit = _clusters.best_fit(vectors[used], args, spherical=True)
    labels = np.full(len(texts), -1)
    labels[used] = fit.labels
    excerpts = [shortened(text, _EXCERPT_CHARACTERS) for text in texts]
    described = zip(
        fit.sizes, corpus.top_terms(labels, top), fit.typical_rows(typical), strict=True
    )
    clusters: list[dict[str, Any]] = [
        {
            "cluster": number,
            "size": size,
            "terms": terms,
            "typical": [{"source": documents.sources[i], "text": excerpts[i]} for i in used[rows]],
        }
        for number, (size, terms, rows) in enumerate(described, 1)
    ]
    if args.output is not None:
        columns: dict[str, Any] = {} if args.id_column is None else {"id": documents.labels}
        numbers = ["" if label < 0 else label + 1 for label in labels]
        columns |= {"source": documents.sources, "cluster": numbers, "text": excerpts}
        save_csv(list(columns), zip(*columns.values(), strict=True), args.output)
    if args.plot is not None:
        _clusters.save_plot(vectors[used], fit, args.seed, args.plot)
    if args.json:
        result = {"documents": len(texts), "unplaced": unplaced}
        print_json({**result, "tries": fit.tries, "clusters": clusters})
        return
    _clusters.print_tries(fit)
    for cluster in clusters:
        terms = one_line(", ".join(cluster["terms"]))
        print(f"cluster {cluster['cluster']}, {cluster['size']:,} documents: {terms}")
        for document in cluster["typical"]:
            print(f"    {document['text']}")
