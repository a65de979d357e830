"""Actions that warn when a flag's later value replaces an earlier one.

The last value still wins, because scripts append flags to override those of a shared command line.
"""

from __future__ import annotations

import argparse
from typing import Any

from rnnfast._cli._printing import print_notice

_STORED = "_stored"


class Store(argparse.Action):
    """Stores a flag's value, as argparse's default action does."""

    def __call__(
        self, parser: Any, namespace: Any, values: Any, option_string: str | None = None
    ) -> None:
        typed = map(str, values if isinstance(values, list) else [values])
        _note(self, " ".join([*self.option_strings[-1:], *typed]))
        setattr(namespace, self.dest, values)
        vars(namespace).setdefault(_STORED, set()).add(self.dest)


class Switch(argparse.BooleanOptionalAction):
    """A pair of flags, such as --header and --no-header."""

    def __call__(
        self, parser: Any, namespace: Any, values: Any, option_string: str | None = None
    ) -> None:
        _note(self, str(option_string))
        super().__call__(parser, namespace, values, option_string)


def is_stored(args: argparse.Namespace, name: str) -> bool:
    """Whether `Store` set the value, which tells a default that was typed from one that was not."""
    return name in vars(args).get(_STORED, ())


def _note(action: argparse.Action, given: str) -> None:
    # Each command line is parsed by a new parser, so an action sees only one.
    earlier, vars(action)["_given"] = vars(action).get("_given", given), given
    if earlier != given and action.option_strings:
        print_notice(f"warning: {earlier} is ignored, as {given} comes later")
