"""Addresses the readers' errors and warnings to the caller, be that a program or a command."""

from __future__ import annotations


class Spelling:
    """Writes an option in a message as a Python caller would type it.

    The commands pass a subclass, so that one message can say `header=False` or `--no-header`.
    """

    first_column = 0  # the number by which the caller means a table's first column

    def option(self, name: str) -> str:
        return name

    def setting(self, name: str, value: object) -> str:
        return f"{name}={value!r}"

    def columns(self, *roles: str) -> str:
        """Name the options that choose these columns, as in "text_column and label_column"."""
        return " and ".join(self.option(f"{role}_column") for role in roles)

    def ways_to_give_a_column(self) -> str:
        return f"by name or as a number from {self.first_column}"
