"""What a task takes over from a finished model that it trains further."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.module import Module
from rnnfast.layers import GRAPHS, Cell, Recurrent

# These options, and the dropout rates, do not change what the weights mean.
_ADJUSTABLE = ("zoneout", "precision", "device")


def inherited_options(
    rnn: Recurrent, own: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the options that rebuild a model for training, joined with those that are `given`.

    `own` has the model's options as its file holds them, and `rnn` is its recurrent layer. A given
    option may repeat the architecture, but not change it.
    """
    options = {**own, "cell": type(rnn)}
    if isinstance(rnn, Cell):
        # The step is traced again, because its graph depends on the dropout. That takes the
        # class's own options, which a file may lack.
        del options[GRAPHS]
        shared = {field.name for field in dataclasses.fields(Cell)}
        names = {field.name for field in dataclasses.fields(rnn)} - shared
        options |= {name: getattr(rnn, name) for name in names}
    if rnn.precision == "int8":
        options["precision"] = None  # Training needs gradients, which int8 lacks.
    for name, value in given.items():
        if name not in options or name in _ADJUSTABLE or name.endswith("dropout"):
            options[name] = value
        elif not _repeats(name, value, options[name]):
            if name == "cell" and GRAPHS in options:
                raise ValueError("cell does not apply: the pretrained model's file has its cell")
            raise ValueError(
                f"{name} does not apply to the pretrained model, which has "
                f"{name}={_plain(name, options[name])!r}: leave it out"
            )
    return options


def _repeats(name: str, given: object, own: object) -> bool:
    is_automatic = given is None and name in ("embedding_size", "sample_rate")
    return is_automatic or _plain(name, given) == _plain(name, own)


def _plain(name: str, value: Any) -> object:
    """Return the one spelling of a value that has several."""
    if name == "dtype":
        return checks.float_dtype(value).name
    if isinstance(value, type):
        return value.__name__
    return tuple(value) if isinstance(value, list) else value


def pretrained_identity(pretrained: object, kind: type[Module]) -> dict[str, str | None]:
    """Check the argument's type, and return the setting by which a checkpoint recognises it."""
    name = "the pretrained model's hash"
    if pretrained is None:
        return {name: None}
    if not isinstance(pretrained, kind):
        raise TypeError(
            f"pretrained must be an instance of {kind.__name__}, as train and rnnfast.load give, "
            f"got {type(pretrained).__name__}"
        )
    digest = hashlib.sha256()
    for _, weight in sorted(pretrained._parameters().items()):
        digest.update(np.ascontiguousarray(weight).data)
    return {name: digest.hexdigest()[:16]}
