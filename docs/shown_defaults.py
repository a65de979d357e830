"""An extension of Griffe that makes the API reference show each parameter's true default."""

import re
from typing import Any

import griffe

_CHOICES = re.compile(r"^(\w[\w, ]* : )\{(.+?)\}", re.MULTILINE)


class ShownDefaults(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            # Griffe takes the first of several choices as the default.
            text = _CHOICES.sub(r"\1one of \2", obj.docstring.value)
            # The template of that section leaves defaults out.
            obj.docstring.value = text.replace("Other Parameters\n", "Parameters\n")
