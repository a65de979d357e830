"""Turns scores into probabilities, by a softmax whose temperature is fitted on held-out rows."""

from __future__ import annotations

import numpy as np
from scipy import optimize, special

from rnnfast._base.types import Array


def class_scores(scores: Array) -> Array:
    """Return a column for each class. A binary classifier has one output, for its second class."""
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


def probabilities(scores: Array, temperature: float) -> Array:
    return np.asarray(special.softmax(class_scores(scores) / temperature, axis=1))


def fit_temperature(scores: Array, classes: Array, weights: Array) -> float:
    """Return the temperature with the least log loss. No temperature changes the top class."""
    scores, normalised_weights = class_scores(scores), weights / weights.sum()
    # The labels are smoothed as in Platt scaling, so that n rows without a mistake give a
    # probability of (n + 1) / (n + 2) instead of driving the temperature to 0.
    smoothing = 1 / (len(scores) + 2)
    true_class_scores = scores[np.arange(len(scores)), classes]
    other_scores = scores.sum(1) - true_class_scores
    expected = (1 - smoothing) * true_class_scores + smoothing * other_scores / (
        scores.shape[1] - 1
    )

    def loss(log_temperature: float) -> float:
        inverse_temperature = np.exp(-log_temperature)
        log_partition = special.logsumexp(inverse_temperature * scores, 1)
        return float(normalised_weights @ (log_partition - inverse_temperature * expected))

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-7, 7), method="bounded").x))
