"""The labelled data sets in RNNFAST_DATA, and the flags that their benchmarks share."""

from __future__ import annotations

import argparse
import ast
import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Split(NamedTuple):
    inputs: list[Any]
    targets: list[Any]

    def take(self, chosen: Sequence[bool] | np.ndarray[Any, Any]) -> Split:
        return Split(
            *([item for item, is_in in zip(part, chosen, strict=True) if is_in] for part in self)
        )


def folder_of(corpus: str) -> Path:
    if "RNNFAST_DATA" not in os.environ:
        raise SystemExit("RNNFAST_DATA must name the folder of the real data sets")
    return Path(os.environ["RNNFAST_DATA"], corpus)


def read(corpus: str, split: str) -> Split:
    folder = folder_of(corpus)
    if corpus == "japanese_vowels":
        lines = (folder / f"JapaneseVowels_{split.upper()}.ts").read_text("utf-8").split("@data")[1]
        rows = [line.split(":") for line in lines.split()]
        series = [np.array([channel.split(",") for channel in row[:-1]], float).T for row in rows]
        return Split(series, [row[-1] for row in rows])
    if corpus.startswith("fudan"):
        paths = sorted(folder.glob(f"{split}/*/*"))
        texts = [path.read_text("gb18030", "replace") for path in paths]
        return Split(texts, [path.parent.name for path in paths])
    if corpus in ("thucnews", "r8"):
        lines = (folder / f"{split}.tsv").read_text("utf-8")
        rows, text_column = [line.split("\t") for line in lines.splitlines()], int(corpus == "r8")
        return Split([row[text_column] for row in rows], [row[1 - text_column] for row in rows])
    with (folder / f"{split}.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))[1:]
    return Split([folder / row[0] for row in rows], [row[1] for row in rows])


def splits(corpus: str, held_out: bool, fold: int = 0) -> tuple[Split, Split]:
    """To train on and to score on. With `held_out`, both come from the training split."""
    train = read(corpus, "train")
    if not held_out:
        return train, read(corpus, "test")
    groups = np.random.default_rng(0).permutation(len(train.inputs))
    if corpus == "an4":  # its test speakers are new, so the held-out ones are too
        groups = np.unique([path.parent.name for path in train.inputs], return_inverse=True)[1]
    is_held = groups % 6 == fold % 6
    return train.take(~is_held), train.take(is_held)


def _option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def add_flags(parser: argparse.ArgumentParser, corpora: Sequence[str], seeds: int) -> None:
    parser.add_argument("--corpus", nargs="+", choices=corpora, default=corpora)
    parser.add_argument("--seeds", type=int, default=seeds, help="runs of each")
    parser.add_argument(
        "--held-out", action="store_true", help="score on a sixth of the training split, to tune"
    )
    parser.add_argument("--set", nargs="+", type=_option, default=[], metavar="OPTION=VALUE")


def spread(values: Sequence[float], scale: float = 100, digits: int = 1) -> str:
    """The mean, with the least and the most."""
    mean, least, most = (f"{scale * f(values):.{digits}f}" for f in (np.mean, min, max))
    return mean if len(values) == 1 else f"{mean} ({least} to {most})"
