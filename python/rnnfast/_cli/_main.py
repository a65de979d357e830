"""Runs a command, and turns whatever stops it into one line and an exit status."""

from __future__ import annotations

import argparse
import contextlib
import errno
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from rnnfast import __version__
from rnnfast._base.extras import MissingExtraError
from rnnfast._base.interrupts import Terminated, sigterm_as_interrupt
from rnnfast._base.workers import allowing_forks
from rnnfast._cli import add, cluster, convert, demo, info, lm, speech, text
from rnnfast._cli._flags import flag_of
from rnnfast._cli._printing import USER_ERROR_STATUS, print_notice
from rnnfast._cli._repeats import Store
from rnnfast._cli.bench import command as bench

_USER_ERRORS = (ValueError, TypeError, OSError, MemoryError, FloatingPointError, MissingExtraError)
_INTERRUPTED_STATUS = 130  # as a shell reports SIGINT
_TERMINATED_STATUS = 143  # as a shell reports SIGTERM
_CLOSED_PIPE_STATUS = 141  # as a shell reports SIGPIPE
_ABOUT_AN_ARGUMENT = re.compile(
    r"^\w+(?= (must|needs|does not apply) )|(?<=is from a run where )\w+(?= was (?!True|False))"
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a similar flag is added.
        super().__init__(**{"allow_abbrev": False, **options})
        self.register("action", None, Store)

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="rnnfast",
        description="Fast recurrent networks on the CPU.",
        epilog="A flag that takes one value keeps the last, and warns of any other.",
    )
    parser.add_argument("--version", action="version", version=f"rnnfast {__version__}")
    commands = parser.add_subparsers(title="commands", required=True)
    for command in (demo, info, add, bench, lm, text, speech, cluster, convert):
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, or else in `sys.argv`, and return the exit status."""
    with contextlib.ExitStack() as signals:
        return _run(argv, signals)


def _run(argv: Sequence[str] | None, signals: contextlib.ExitStack) -> int:
    _configure_output()
    args = argparse.Namespace()
    try:
        try:
            build_parser().parse_args(argv, args)
            # A rank that waits for another runs no Python, so it would never answer the signal.
            if "resume" in args and not args.mpi:
                signals.enter_context(sigterm_as_interrupt())
            # With `argv`, the caller is another program, whose process this is.
            uses_devices = getattr(args, "mpi", False) or getattr(args, "device", None) not in (
                None,
                "cpu",
            )
            if argv is None and not uses_devices:
                signals.enter_context(allowing_forks())
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                args.run(args)
        finally:
            _flush_stdout()
    except SystemExit as exit_request:
        # This follows --help, --version or an error that is already printed.
        return int(exit_request.code or 0)
    except KeyboardInterrupt as interrupt:
        print_notice(f"interrupted: {interrupt}" if interrupt.args else "interrupted")
        return _TERMINATED_STATUS if isinstance(interrupt, Terminated) else _INTERRUPTED_STATUS
    except _USER_ERRORS as error:
        if _is_closed_pipe(error):
            return _CLOSED_PIPE_STATUS
        print_notice(" ".join(["error:", _describe(error, args), *getattr(error, "__notes__", ())]))
        return USER_ERROR_STATUS
    return 0


def _configure_output() -> None:
    # Windows gives pipes and files a legacy code page, but the commands read UTF-8.
    is_legacy = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A sample may hold characters that the terminal's encoding lacks.
            stream.reconfigure(encoding="utf-8" if is_legacy else None, errors="backslashreplace")


def _flush_stdout() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        # Otherwise Python tries again as it exits, and reports the failure with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _is_closed_pipe(error: Exception) -> bool:
    # Windows reports a write to one as an invalid argument.
    if sys.platform == "win32" and isinstance(error, OSError) and error.filename is None:
        return error.errno in (errno.EINVAL, errno.EPIPE)
    return isinstance(error, BrokenPipeError)


def _describe(error: Exception, args: argparse.Namespace) -> str:
    """Return the error's message in the terms of the command line."""
    if isinstance(error, OSError) and error.filename is not None:
        # Windows denies permission to open a folder as a file.
        is_folder = sys.platform == "win32" and Path(str(error.filename)).is_dir()
        cause = os.strerror(errno.EISDIR) if is_folder else error.strerror
        return f"{error.filename}: {cause}"
    message = str(error)
    if isinstance(error, MemoryError):
        advice = "" if "smaller" in message else "; use a smaller model, batch or text"
        return f"out of memory: {message or 'an allocation failed'}{advice}"
    # The library names an argument as Python does, and each flag is named after its argument.
    # A switch may be named for the opposite, so a checkpoint's True or False keeps Python's name.
    name = _ABOUT_AN_ARGUMENT.search(message)
    if name and name[0] in args:
        return message[: name.start()] + flag_of(name[0]) + message[name.end() :]
    return message


def _show_warning(message: Warning | str, *details: Any, **named_details: Any) -> None:
    print_notice(f"warning: {message}")
