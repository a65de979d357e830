"""Policies for sb3-contrib's RecurrentPPO that run a whole batch of episodes in one call.

Pass one in place of the policy's name. The stock policies step the LSTM in Python whenever an
episode starts within a batch; these give the starts to the engine as `resets`.
"""

from __future__ import annotations

from typing import Any

import torch
from sb3_contrib import ppo_recurrent

from rnnfast._base.docstrings import filled
from rnnfast.torch._convert import convert

__all__ = ["CnnLstmPolicy", "MlpLstmPolicy", "MultiInputLstmPolicy"]


def __dir__() -> list[str]:
    return __all__


_with_shared_docs = filled(
    arguments="""
    *args, **options
        Those of sb3-contrib's policy of the same name. The weights have its names too.
    """
)


class _WithResets:
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        convert(self, quiet=True)

    @staticmethod
    def _process_sequence(
        features: torch.Tensor, lstm_states: Any, episode_starts: torch.Tensor, lstm: Any
    ) -> tuple[torch.Tensor, Any]:
        # The batch holds all the steps of its first row, then those of the second, and so on.
        rows = lstm_states[0].shape[1]
        x = features.reshape(rows, -1, lstm.input_size).transpose(0, 1)
        y, state = lstm(x, lstm_states, resets=episode_starts.reshape(rows, -1).T != 0)
        return y.transpose(0, 1).flatten(0, 1), state


@_with_shared_docs
class MlpLstmPolicy(_WithResets, ppo_recurrent.MlpLstmPolicy):  # type: ignore[misc]
    """The recurrent policy for observations that are vectors.

    Parameters
    ----------
    $arguments

    Examples
    --------
    >>> from rnnfast.torch.sb3 import MlpLstmPolicy
    >>> from sb3_contrib import ppo_recurrent
    >>> issubclass(MlpLstmPolicy, ppo_recurrent.MlpLstmPolicy)
    True
    """


@_with_shared_docs
class CnnLstmPolicy(_WithResets, ppo_recurrent.CnnLstmPolicy):  # type: ignore[misc]
    """The recurrent policy for observations that are images.

    Parameters
    ----------
    $arguments

    Examples
    --------
    >>> from rnnfast.torch.sb3 import CnnLstmPolicy
    >>> from sb3_contrib import ppo_recurrent
    >>> issubclass(CnnLstmPolicy, ppo_recurrent.CnnLstmPolicy)
    True
    """


@_with_shared_docs
class MultiInputLstmPolicy(_WithResets, ppo_recurrent.MultiInputLstmPolicy):  # type: ignore[misc]
    """The recurrent policy for observations that are dicts.

    Parameters
    ----------
    $arguments

    Examples
    --------
    >>> from rnnfast.torch.sb3 import MultiInputLstmPolicy
    >>> from sb3_contrib import ppo_recurrent
    >>> issubclass(MultiInputLstmPolicy, ppo_recurrent.MultiInputLstmPolicy)
    True
    """
