"""Makes SIGTERM, which schedulers and containers send, stop a run as Ctrl-C does."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import NoReturn


class Terminated(KeyboardInterrupt):
    """The process was sent SIGTERM."""


def _interrupt(*_details: object) -> NoReturn:
    # A scheduler may repeat the signal, which must not cut the checkpoint short.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Terminated


def _restore_default_in_child() -> None:
    """A worker that is forked during a run has no checkpoint to write, and must simply end."""
    if signal.getsignal(signal.SIGTERM) is _interrupt:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restore_default_in_child)


@contextlib.contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Raise `Terminated` in the block at SIGTERM. If that leaves the block, the process then ends.

    A program that handles the signal itself keeps its own handler.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        yield
    except Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise  # A container's first process survives the signal.
    finally:
        if signal.getsignal(signal.SIGTERM) in (_interrupt, signal.SIG_IGN):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
