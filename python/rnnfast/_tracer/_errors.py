"""The error for a step that cannot be traced, and the reasons that several places give."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from rnnfast._graph.graph import MAX_NODES

MIXES_ROWS = (
    "it mixes the rows of the batch, or treats them differently, but each row is a sequence of its "
    "own. Work along the last axis, as in sum(axis=-1, keepdims=True), and choose with "
    "np.where, not `if`. Pass random numbers as an input, and apply batch statistics or attention "
    "over time outside the layer"
)
NEEDS_VALUE = (
    "the step is recorded once, before there is any data, so it cannot branch on a value or turn "
    "one into a Python number. Use np.where(condition, a, b), and NumPy's functions for math's"
)
INDEXES_BY_DATA = (
    "an index, an axis or a shape cannot depend on data. Select with np.where(mask, a, b), and "
    "look up rows of a table with rf.ops.embedding"
)
TOO_MANY_NODES = (
    f"the step is too large: it has over {MAX_NODES:,} operations. A convolution takes two for "
    "each position, so use a shorter frame, or apply it outside the layer"
)
# The frames of these modules lie between the user's line and the operation that failed.
_LIBRARIES = ("numpy.", "scipy.", "contextlib.", "rnnfast._tracer.", "rnnfast.ops.")


class TraceError(TypeError):
    """Raised for a step that the engine cannot run.

    The message names the operation, the line of the step that uses it, and a way round.

    The step is traced with stand-ins for a batch of 3 rows. The trace is then compared with the
    step itself on random arrays, and a relative difference of over 1e-4 raises this error too, with
    no line to name.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> try:
    ...     rf.scan(lambda p, x, h: (np.sort(x), h), {}, input_size=3, state_size=3)
    ... except rf.TraceError as error:
    ...     print(str(error).partition(" at ")[0])
    cannot trace np.sort
    """


class Untraceable(Exception):
    """Carries a reason up to `trace`, which adds the user's line."""

    operation = "an operation"

    def explained(self, through: BaseException) -> TraceError:
        """Return the error for the user. `through` is what the step raised because of this."""
        frames = [
            (frame, line)
            for frame, line in traceback.walk_tb(through.__traceback__)
            if not f"{frame.f_globals.get('__name__')}.".startswith(_LIBRARIES)
        ]
        message = f"cannot trace {self.operation}"
        for place in traceback.StackSummary.extract(frames[-1:]):
            message += f" at {place.filename}, line {place.lineno}"
            if place.line:
                message += f", `{place.line}`"
        return TraceError(f"{message}: {self}")


@contextmanager
def naming(operation: str) -> Iterator[None]:
    """Name the operation in any Untraceable. The outermost name wins, as the user wrote it."""
    try:
        yield
    except Untraceable as error:
        error.operation = operation
        raise


def refusal(operation: str, reason: str) -> Untraceable:
    error = Untraceable(reason)
    error.operation = operation
    return error
