"""Registers a command that has subcommands, such as `rnnfast lm`."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from rnnfast import set_num_threads
from rnnfast._cli._flags import add_json, add_threads

Run = Callable[[argparse.Namespace], None]


class Subcommand(Protocol):
    """The module of a subcommand."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, args: argparse.Namespace) -> None: ...


def add_command_group(
    commands: Any,
    name: str,
    summary: str,
    subcommands: Mapping[str, tuple[str, Subcommand]],
    runner: Callable[[Run, argparse.Namespace], None] = lambda run, args: run(args),
) -> None:
    """Add `rnnfast <name>`. Each subcommand has a summary, and also takes --threads and --json.

    `runner` calls a subcommand's `run`, so it can do first what they all need.
    """

    def run_on_threads(run: Run, args: argparse.Namespace) -> None:
        set_num_threads(args.threads)
        runner(run, args)

    group = commands.add_parser(name, help=summary, description=summary)
    parsers = group.add_subparsers(title="commands", required=True)
    for word, (purpose, subcommand) in subcommands.items():
        parser = parsers.add_parser(word, help=purpose, description=purpose)
        subcommand.add_arguments(parser)
        add_threads(parser)
        add_json(parser)
        parser.set_defaults(run=functools.partial(run_on_threads, subcommand.run))
