"""Shows that a step which reports no progress of its own is still running."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator

from rnnfast._cli._printing import print_notice


@contextlib.contextmanager
def showing_elapsed_time(task: str, quiet: bool) -> Iterator[None]:
    """Show the task on stderr: with a running clock on a terminal, or else as one line."""
    from tqdm import tqdm

    if not quiet and not sys.stderr.isatty():
        print_notice(task)
    done = threading.Event()
    form = "{desc} [{elapsed}]"
    with tqdm(desc=task, bar_format=form, disable=quiet or None, leave=False) as bar:

        def tick() -> None:
            while not done.wait(1):
                bar.refresh()

        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield
        finally:
            done.set()
            clock.join()
