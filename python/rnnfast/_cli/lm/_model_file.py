"""Loads the language model that `lm eval` and `lm sample` are given."""

from __future__ import annotations

import argparse

from rnnfast._cli._loading import load_as
from rnnfast.lm import LanguageModel


def load_model(args: argparse.Namespace) -> LanguageModel:
    return load_as(args.model, LanguageModel, "a language model", "lm", args.precision)
