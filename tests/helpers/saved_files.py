"""What the tests of model files share."""

import json
from pathlib import Path

import numpy as np
import safetensors
from safetensors.numpy import load_file, save_file

import rnnfast as rf
from support import leaves

SAVED = Path(__file__).parents[1] / "files" / "saved"
TEXT = "the cat sat on the mat\n猫 sat too\n" * 8


def rewrite(path, edit):
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["rnnfast"])
    tensors = load_file(path)
    if "rnnfast.header" in tensors:
        header = json.loads(tensors.pop("rnnfast.header").tobytes())
    edit(header, tensors)
    save_file(tensors, path, {"rnnfast": json.dumps(header)})


def outputs_of(model):
    if isinstance(model, rf.lm.LanguageModel):
        outputs = model.evaluate(TEXT).loss
    elif isinstance(model, rf.speech.AcousticModel):
        tone = np.sin(np.arange(1200) ** 1.3 / 9), 8000
        outputs = model._scores([model._features.of(tone)])[0], [*map(ord, model.transcribe(tone))]
    elif isinstance(model, rf.SequenceRegressor):
        outputs = model.predict(np.sin(np.arange(18)).reshape(3, 2, 3))
    elif isinstance(model, rf.SequenceClassifier | rf.SequenceTagger):
        outputs = model.predict_proba(["cat", "猫 sat?"]), model.classes_ == "yes"
    elif isinstance(model, rf.training.Embedding):
        outputs = model([2, 0])
    else:
        x = np.sin(np.arange(18)).reshape(3, 2, 3)
        outputs = model(x)
        # The rates of dropout show only in training.
        if hasattr(model, "initial_state") and model.precision != "int8":
            outputs = outputs, model.vjp(x, rng=0)[0]
    return np.concatenate([leaf.ravel() for leaf in leaves(outputs)])
