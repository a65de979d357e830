"""Shows an epoch's progress on stderr: as a bar to a person, and as few lines to a log."""

from __future__ import annotations

import math
import sys
import threading
import time
from typing import Self

from tqdm import tqdm

_LOG_SECONDS = 60


class _Bar(tqdm):  # type: ignore[type-arg]
    # From Python 3.14, tqdm's own lock is a semaphore, whose leak is reported after a SIGTERM.
    _lock = threading.RLock()


class EpochProgress:
    """A log gets a line when the epoch ends, and one a minute until then."""

    def __init__(
        self, title: str, done: int, steps: int, shown: bool, bits_per: str | None
    ) -> None:
        # A notebook's stderr is no terminal, but redraws a bar as one does.
        is_live = shown and ((sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules)
        self._logs = shown and not is_live and sys.stderr is not None
        self._bar = _Bar(
            desc=title, total=steps, initial=done, unit="step", mininterval=0.5, disable=not is_live
        )
        self._title, self._done, self._steps, self._note = title, done, steps, ""
        self._label = "loss" if bits_per is None else f"bits per {bits_per}"
        self._unit = 1.0 if bits_per is None else math.log(2)
        self._started = self._last_line = time.monotonic()

    def show_losses(self, training: float, validation: float | None = None) -> None:
        self._note = f"{self._label} {training / self._unit:.4f}"
        if validation is not None:
            self._note += f", validation {validation / self._unit:.4f}"
        self._bar.set_postfix_str(self._note, refresh=False)

    def advance(self) -> None:
        self._done += 1
        self._bar.update()
        if self._logs and time.monotonic() - self._last_line >= _LOG_SECONDS:
            self._log()

    def _log(self) -> None:
        self._last_line = time.monotonic()
        elapsed = tqdm.format_interval(self._last_line - self._started)
        steps = f"{self._done}/{self._steps} steps in {elapsed}"
        print(f"{self._title}: {steps}, {self._note}".rstrip(", "), file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        if self._logs:
            self._log()
