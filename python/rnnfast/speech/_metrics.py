"""The error rates and accuracies by which an acoustic model is scored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jiwer
import numpy as np

from rnnfast.speech._targets import trimmed_to_frames


def metrics(task: str, targets: Sequence[Any], predictions: Sequence[Any]) -> dict[str, float]:
    if task == "text":
        pair = list(targets), list(predictions)
        return {"wer": float(jiwer.wer(*pair)), "cer": float(jiwer.cer(*pair))}
    if task == "frames":
        rows = zip(trimmed_to_frames(targets, map(len, predictions)), predictions, strict=True)
        return {"accuracy": float(np.concatenate([a == b[: len(a)] for a, b in rows]).mean())}

    # scikit-learn is slow to import, and only this task needs it.
    from sklearn.metrics import accuracy_score, f1_score

    # Labels are compared as text, so that a manifest's "3" matches the label 3.
    pair = [*map(str, targets)], [*map(str, predictions)]
    macro_f1 = f1_score(*pair, average="macro", zero_division=0)
    return {"accuracy": float(accuracy_score(*pair)), "macro_f1": float(macro_f1)}
