"""Probabilities from scores: a softmax whose temperature is fitted on held-out rows."""

from __future__ import annotations

import numpy as np
from scipy import optimize, special

from rnnfast._base.types import Array


def class_scores(scores: Array) -> Array:
    """Two classes have one output, which is the second one's score."""
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


def probabilities(scores: Array, temperature: float) -> Array:
    return np.asarray(special.softmax(class_scores(scores) / temperature, axis=1))


def fit_temperature(scores: Array, classes: Array, weights: Array) -> float:
    """The one with the least log loss. It cannot change which class comes first."""
    scores, shares = class_scores(scores), weights / weights.sum()
    # As in Platt scaling, n rows without a mistake show a certainty of only (n + 1) / (n + 2).
    doubt = 1 / (len(scores) + 2)
    own = scores[np.arange(len(scores)), classes]
    expected = (1 - doubt) * own + doubt * (scores.sum(1) - own) / (scores.shape[1] - 1)

    def loss(log_temperature: float) -> float:
        sharpness = np.exp(-log_temperature)
        return float(shares @ (special.logsumexp(sharpness * scores, 1) - sharpness * expected))

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-7, 7), method="bounded").x))
