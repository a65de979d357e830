"""Names the user's file and line in messages about recordings, where the library gives an index."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from rnnfast._cli._printing import one_line, print_notice


def print_failure(origin: str, reason: str) -> None:
    print_notice(one_line(reason if reason.startswith(origin) else f"{origin}: {reason}"))


@contextlib.contextmanager
def naming_origins(origins: list[str], prints_failures: bool = True) -> Iterator[None]:
    """Rewrite the library's warnings and errors, in which index i stands for `origins[i]`."""
    from rnnfast.speech import TooLongWarning, UnreadableError

    show = warnings.showwarning

    def show_with_origin(message: Warning | str, *details: Any, **named_details: Any) -> None:
        if isinstance(message, TooLongWarning):
            message = message.naming(origins[message.first])
        show(message, *details, **named_details)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_with_origin
            yield
    except UnreadableError as error:
        if prints_failures:
            for index, reason in error.faults:
                print_failure(origins[index], reason)
        raise ValueError(
            f"{len(error.faults):,} of the {len(origins):,} utterances cannot be used: "
            "mend or remove those above"
        ) from error
