"""Splices text that several docstrings share into each, so that `help` shows it whole."""

import inspect
import string
from collections.abc import Callable
from typing import TypeVar

_Documented = TypeVar("_Documented")


def filled(**sections: str) -> Callable[[_Documented], _Documented]:
    """Return a decorator that replaces each `$name` in a docstring with that section's text."""

    def fill(documented: _Documented) -> _Documented:
        # Python's -OO option removes docstrings.
        if documented.__doc__ is not None:
            texts = {name: inspect.cleandoc(text) for name, text in sections.items()}
            template = string.Template(inspect.cleandoc(documented.__doc__))
            documented.__doc__ = template.substitute(texts)
        return documented

    return fill
