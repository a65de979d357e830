"""Describes the public names, arguments and flags as plain data.

Run it to add what is new to tests/files/interface.json. It never changes or removes an entry that
the current code would break.
"""

import argparse
import dataclasses
import json
from pathlib import Path

import public_api

RECORD = Path(__file__).parents[1] / "files/interface.json"


def _arguments(path, value):
    """The arguments that go by position, in order, and those that go only by name."""
    by_position, by_name = [], []
    for parameter in public_api.parameters_of(path, value):
        text = str(parameter.replace(annotation=parameter.empty))
        is_named = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        (by_name if is_named else by_position).append(text)
    return {"by position": by_position, "by name": by_name}


def _options():
    """What the tasks' `train` functions take as `**options`, beside the layers' own arguments."""
    from rnnfast.lm._settings import Architecture, Recipe
    from rnnfast.speech._settings import DEFAULTS

    fields = dataclasses.fields(Architecture) + dataclasses.fields(Recipe)
    tasks = {"rnnfast.lm.train": {field.name: field.default for field in fields}}
    tasks |= {f"rnnfast.speech.train {task}": defaults for task, defaults in DEFAULTS.items()}
    return {
        f"{task} options": {"by name": [f"{name}={value!r}" for name, value in defaults.items()]}
        for task, defaults in tasks.items()
    }


def _commands(parser):
    by_position, by_name = [], []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from _commands(command)
            continue
        count = "" if action.nargs is None else f" x{action.nargs}"
        # Before Python 3.12, a positional argument of any number of values counts as required.
        is_list = not action.option_strings and action.nargs == "*" and action.default is None
        default = "" if action.required or is_list else f"={action.default!r}"
        if not action.option_strings:
            by_position.append(f"{action.metavar}{count}{default}")
        for flag in action.option_strings:
            by_name.append(f"{flag}{count}{default}")
            by_name += [f"{flag}={choice}" for choice in action.choices or ()]
    yield f"$ {parser.prog}", {"by position": by_position, "by name": by_name}


def current():
    from rnnfast._cli._main import build_parser

    names = {path: _arguments(path, value) for path, value in public_api.everything().items()}
    entries = names | _options() | dict(_commands(build_parser()))
    return {
        path: {key: items for key, items in entry.items() if items}
        for path, entry in entries.items()
    }


def recorded():
    return json.loads(RECORD.read_text(encoding="utf-8"))


def _allows(old, new):
    """Whether a new argument takes all that the old one did: it may gain a default, or repeat."""
    return new in (old, f"{old} x+") or (new.startswith(f"{old}=") and "=" not in old)


def breaks(released, now):
    """Each way in which a program that was written against `released` could fail on `now`."""
    for path, old in released.items():
        if path not in now:
            yield f"{path} is gone"
            continue
        old_order, new_order = (entry.get("by position", []) for entry in (old, now[path]))
        new_all = new_order + now[path].get("by name", [])
        if len(new_order) < len(old_order) or not all(map(_allows, old_order, new_order)):
            yield f"{path} took {old_order} by position, but takes {new_order}"
        for argument in old.get("by name", []):
            if argument not in new_all:
                yield f"{path} no longer takes {argument}"
        for argument in new_all[len(old_order) :]:
            if (
                argument not in old.get("by name", [])
                and "=" not in argument
                and not argument.startswith("*")
            ):
                yield f"{path} has a new argument without a default: {argument}"


def write(entries):
    lines = [f"{json.dumps(path)}: {json.dumps(entries[path])}" for path in sorted(entries)]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    if faults := list(breaks(recorded(), current())):
        raise SystemExit("\n".join(faults))
    write(current())
