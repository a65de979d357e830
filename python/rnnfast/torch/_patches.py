"""Wraps the two functions of PyTorch that go by a module's class and offer no hook.

Each wrapper changes nothing for any module but rnnfast's.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any

import torch
from torch import nn

from rnnfast.torch._classes import DROP_INS, Converted, restore_class, why_not_revertible


def _let_the_compiler_in() -> None:
    """Dynamo breaks its graph at any subclass of torch's layers, unless a global flag is set.

    Setting that for good would also make it unroll the layers that were not converted.
    """
    builder = importlib.import_module("torch._dynamo.variables.builder").VariableBuilder
    original = builder.wrap_module

    @functools.wraps(original)
    def wrap_module(self: Any, value: nn.Module) -> Any:
        if not isinstance(value, Converted):
            return original(self, value)
        with torch._dynamo.config.patch(allow_rnn=True):
            return original(self, value)

    builder.wrap_module = wrap_module


def _let_quantisation_in() -> None:
    """`quantize_dynamic` would pass over rnnfast's classes, so those that it is to take revert."""
    quantize: Any = importlib.import_module("torch.ao.quantization.quantize")
    original = quantize.propagate_qconfig_

    @functools.wraps(original)
    def propagate_qconfig_(
        module: nn.Module, qconfig_dict: Any = None, *rest: Any, **options: Any
    ) -> None:
        given = qconfig_dict or {}
        inherited = {ours: given[theirs] for theirs, ours in DROP_INS.items() if theirs in given}
        original(module, inherited | dict(given), *rest, **options)
        for path, one in module.named_modules(prefix="model"):
            if given and isinstance(one, Converted) and getattr(one, "qconfig", None) is not None:
                if reason := why_not_revertible(one):
                    raise ValueError(
                        f"torch cannot quantise {path}, as {reason}: set its precision to 'int8'"
                    )
                restore_class(one)

    quantize.propagate_qconfig_ = propagate_qconfig_


_let_the_compiler_in()
_let_quantisation_in()
