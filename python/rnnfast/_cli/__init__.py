"""The `rnnfast` command. Each command's module parses, calls the library and prints."""

from rnnfast._cli._main import main

__all__ = ["main"]
