"""The flags that the commands share."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from rnnfast import load, set_num_threads, with_precision
from rnnfast._base.checks import PRECISIONS
from rnnfast.layers import CELLS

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


def load_as(path: str, kind: type[_Model], noun: str, command: str) -> _Model:
    model = load(path)
    if not isinstance(model, kind):
        raise ValueError(
            f"{path} holds a saved {type(model).__name__}, not {noun}: "
            f"make one with rnnfast {command} train"
        )
    return model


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
        action.set_defaults(run=functools.partial(_run_on_threads, run))


def _run_on_threads(run: Run, args: argparse.Namespace) -> None:
    set_num_threads(args.threads)
    run(args)
