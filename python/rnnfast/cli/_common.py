"""The flags and the form of output that the commands share."""

from __future__ import annotations

import argparse
import json
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from rnnfast import with_precision
from rnnfast._checks import PRECISIONS
from rnnfast.layers._cells import CELLS

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_Model = TypeVar("_Model")

AddArguments = Callable[[argparse.ArgumentParser], None]
Run = Callable[[argparse.Namespace], None]


def cell_name(name: str) -> str:
    """Takes highway-lstm for HighwayLSTM."""
    plain = name.lower().replace("-", "").replace("_", "")
    return next((cell for cell in CELLS if cell.lower() == plain), name)


def add_json(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_threads(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--threads", type=int, metavar="N", help="the most threads to use (default: all cores)"
    )


def add_seed(parser: argparse._ActionsContainer, default: int | None = None) -> None:
    shown = "a new one each run" if default is None else default
    parser.add_argument(
        "--seed", type=int, default=default, metavar="N", help=f"random seed (default: {shown})"
    )


def add_precision(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--precision", choices=PRECISIONS, help="of the products (default: the model's own)"
    )


def in_precision(model: _Model, args: argparse.Namespace) -> _Model:
    return model if args.precision is None else with_precision(model, args.precision)


def add_quiet(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--quiet", action="store_true", help="show no progress bars")


def add_group(
    commands: Any, name: str, summary: str, actions: Iterable[tuple[str, str, AddArguments, Run]]
) -> None:
    """A command with commands of its own, which all take --threads and --json."""
    parser = commands.add_parser(name, help=summary, description=summary)
    parsers = parser.add_subparsers(title="commands", required=True)
    for word, purpose, add_arguments, run in actions:
        action = parsers.add_parser(word, help=purpose, description=purpose)
        add_arguments(action)
        add_threads(action)
        add_json(action)
        action.set_defaults(run=run)


def tell(message: str) -> None:
    """One line on stderr."""
    from tqdm import tqdm

    # tqdm lifts any progress bar out of the way.
    tqdm.write("rnnfast: " + " ".join(message.splitlines()), file=sys.stderr)


def print_json(result: Mapping[str, Any]) -> None:
    """JSON has no NaN or infinity: they become null."""
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in result.items()
    }
    print(json.dumps(finite))


def print_table(rows: Mapping[str, object]) -> None:
    width = max(map(len, rows))
    for label, value in rows.items():
        print(f"{label:<{width}}  {value}")


def print_columns(rows: Sequence[Sequence[str]], align: str) -> None:
    """`align` has < or > for each column. A Chinese character fills two cells of a terminal."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = []
        for cell, width, side in zip(row, widths, align, strict=True):
            padding = " " * (width - _width(cell))
            padded.append(cell + padding if side == "<" else padding + cell)
        print("  ".join(padded).rstrip())


def one_line(text: str) -> str:
    """With no control characters, which a terminal would obey."""
    return " ".join(_CONTROL.sub(" ", text).split())


def shortened(text: str, length: int) -> str:
    line = one_line(text)
    return line if len(line) <= length else line[: length - 1] + "…"


def _width(text: str) -> int:
    return sum(
        1 + (unicodedata.east_asian_width(character) in "WF")
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
