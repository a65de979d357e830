"""Error rates and accuracies, from 0 to 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jiwer
import numpy as np

from rnnfast.speech._targets import fitted_to_frames


def score(task: str, wanted: Sequence[Any], found: Sequence[Any]) -> dict[str, float]:
    if task == "text":
        pair = list(wanted), list(found)
        return {"wer": float(jiwer.wer(*pair)), "cer": float(jiwer.cer(*pair))}
    if task == "frames":
        rows = zip(fitted_to_frames(wanted, map(len, found)), found, strict=True)
        return {"accuracy": float(np.concatenate([a == b[: len(a)] for a, b in rows]).mean())}

    from sklearn.metrics import accuracy_score, f1_score  # slow to import, and only needed here

    # As text, so that a manifest's "3" is the label 3.
    pair = [*map(str, wanted)], [*map(str, found)]
    macro_f1 = f1_score(*pair, average="macro", zero_division=0)
    return {"accuracy": float(accuracy_score(*pair)), "macro_f1": float(macro_f1)}
