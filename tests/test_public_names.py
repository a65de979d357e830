"""Programs rely on these names, so none may go, and each new one is a promise."""

import importlib
from types import ModuleType

import pytest
from support import PAGES

CELLS = "RNN GRU LSTM HighwayLSTM ResidualLSTM RHN"
NAMES = {
    "rnnfast": f"""{CELLS} save load from_torch from_keras with_precision set_num_threads
        get_num_threads kmeans rbf_kernel KMeans RBFClassifier RBFRegressor SequenceClassifier
        SequenceRegressor SequenceTagger""",
    "rnnfast.training": """Model Embedding Linear dropout cross_entropy squared_error ctc_loss
        ctc_decode SGD AdamW one_cycle exponential_decay fit History Epoch""",
    "rnnfast.reference": "forward vjp kmeans rbf_kernel",
    "rnnfast.lm": "train Result LanguageModel Score",
    "rnnfast.speech": "train Result AcousticModel",
    "rnnfast.text": "TextClassifier",
    "rnnfast.torch": f"{CELLS} convert from_native",
    "rnnfast.onnx": "load export",
}


@pytest.mark.parametrize("package", NAMES)
def test_a_package_offers_its_documented_names_and_no_others(package):
    module = importlib.import_module(package)
    candidates = {*vars(module), *module.__all__, *getattr(module, "_OPTIONAL", ())}
    offered = {
        name
        for name in candidates - {"Any", "TYPE_CHECKING"}
        if not name.startswith("_") and not isinstance(getattr(module, name), ModuleType)
    }
    assert offered == set(NAMES[package].split())
    docs = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [name for name in offered if name not in docs] == []
