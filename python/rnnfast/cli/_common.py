"""The flags and the form of output that the commands share."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Mapping
from typing import Any

from rnnfast.layers._cells import CELLS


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


def add_quiet(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--quiet", action="store_true", help="show no progress bars")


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
