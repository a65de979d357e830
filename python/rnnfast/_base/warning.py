"""Warns at the user's own line, however deep in rnnfast the cause is found."""

import inspect
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the line outside rnnfast that made the call."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("rnnfast."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
