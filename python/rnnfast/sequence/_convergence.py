"""Warns of a network that has not fitted its training rows."""

from __future__ import annotations

import numpy as np

from rnnfast._base.warning import warn
from rnnfast._tasks.network import SequenceNetwork
from rnnfast._tasks.training import Examples, mean_loss
from rnnfast.sequence._targets import Targets

# isort: split
from scipy.special import entr
from sklearn.exceptions import ConvergenceWarning

_SAMPLED_ROWS = 1000
# A fit must remove some of the loss of the best constant prediction. A network can learn a few
# targets by heart, so it must remove more of theirs. Among many, a high loss may be noise in y.
_FEW_TARGETS = 200
_LEAST_GAIN_ON_FEW, _LEAST_GAIN = 0.4, 0.03
_LONG_STEPS = 100


def _constant_loss(targets: Targets) -> float:
    """Return the loss of the best prediction that ignores X, or 0 if the targets are all alike."""
    values, weights = targets.values, targets.weights
    weighty = values[weights > 0]
    if (weighty == weighty[:1]).all():
        return 0
    shares = weights / weights.sum()
    if values.ndim == 1:
        return float(entr(np.bincount(values, shares)).sum())
    return float((shares @ np.square(values - shares @ values)).mean())


def warn_of_underfitting(
    network: SequenceNetwork,
    examples: Examples,
    targets: Targets,
    epochs: int,
    stopped_early: bool,
    rng: np.random.Generator,
) -> None:
    """Score a sample of the training rows, whose targets are `targets`, and warn if it fits badly.

    The history's losses would not do: they include dropout, and lag behind the final weights.
    """
    sample = np.sort(rng.permutation(len(examples.training_rows))[:_SAMPLED_ROWS])
    if not (constant := _constant_loss(targets[sample])):
        return
    rows = examples.training_rows[sample]
    mean_weight = targets[sample].weights.mean() / targets.weights.mean()
    share = mean_loss(network, examples, rows) / mean_weight / constant
    # Stopping early is meant to keep the network from learning its rows by heart.
    is_few = len(targets.values) <= _FEW_TARGETS and not stopped_early
    if 1 - share >= (_LEAST_GAIN_ON_FEW if is_few else _LEAST_GAIN):
        return
    cures = ["more patience" if stopped_early else f"more epochs than {epochs}", "another lr"]
    if examples.lengths[rows].mean() > _LONG_STEPS * network._shape.stack:
        cures.append("a larger stack to shorten the sequences")
    warn(
        f"the network has not fitted its training rows: their loss is {share:.0%} of that of a "
        f"constant prediction. Try {', '.join(cures)} or a larger hidden_size. If none helps, X "
        "may say little about y",
        ConvergenceWarning,
    )
