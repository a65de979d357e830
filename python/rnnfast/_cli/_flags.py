"""The flags that most commands share, and the rule that names a flag after its option."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Callable

from rnnfast._base.checks import PRECISIONS
from rnnfast._tasks.cells import NAMED_CELLS

# A spiking layer needs its inputs and its read-out scaled for it, which the commands do not do.
CELL_NAMES = [name for name in NAMED_CELLS if name != "LIF"]
# These options are true by default, so their flags are named for the opposite.
_NEGATED_FLAGS = {
    "skip_coupled": "--skip-uncoupled",
    "reset_after": "--reset-before",
    "coupled": "--uncoupled",
    "bidirectional": "--unidirectional",
}


def flag_of(name: str) -> str:
    return _NEGATED_FLAGS.get(name, "--" + name.replace("_", "-"))


def default_of(function: Callable[..., object], argument: str) -> object:
    """Return the library's default for an argument, so that a flag need not repeat it."""
    return inspect.signature(function).parameters[argument].default


def cell_name(name: str) -> str:
    """Return the cell's own spelling, such as HighwayLSTM for highway-lstm."""
    plain = name.lower().replace("-", "").replace("_", "")
    return next((cell for cell in NAMED_CELLS if cell.lower() == plain), name)


def add_json(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object, with null for NaN or infinity"
    )


def add_note(parser: argparse.ArgumentParser, title: str, text: str) -> None:
    """Add a titled paragraph to the command's help."""
    parser.add_argument_group(title, text)


def add_json_keys(parser: argparse.ArgumentParser, keys: str) -> None:
    """End the command's help with the keys that --json prints."""
    parser.epilog = f"JSON keys: {keys}."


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


def add_quiet(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--quiet", action="store_true", help="show no progress bars")
