"""Dense vectors beside the terms, weights, scores and the best few labels."""

import json

import numpy as np
import pytest
from scipy import special

import rnnfast as rf
from rnnfast.text import TextClassifier, _encoders
from saved_files import SAVED

TEXTS = [f"{word}{number}" for word in ("aaaa", "bbbb", "cccc") for number in range(10)]
LABELS = [text[0] for text in TEXTS]
UNSEEN = ["aaa", "bbbbb", "ccc"]  # Only an encoder can classify these.


def letters(texts):
    return [[text.count(letter) for letter in "abc012"] for text in texts]


@pytest.mark.parametrize("options", [{}, {"n_centers": 0}, {"direct": False}], ids=str)
def test_vectors_classify_texts_with_no_known_term(options):
    model = TextClassifier(encoder=letters, **{"n_centers": 3} | options).fit(TEXTS, LABELS)
    assert model.predict(UNSEEN).tolist() == ["a", "b", "c"]
    assert model.vector_network_.centers_.shape == (model.n_centers, 6)
    np.testing.assert_allclose(model.predict_proba([" "]), [[1 / 3] * 3])
    assert model.predict([]).shape == (0,)


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (lambda texts: letters(texts)[1:], "a vector for each of the 30 texts"),
        (lambda texts: [1.0] * len(texts), "a vector for each"),
        (lambda texts: np.full((len(texts), 2), np.nan), "encoder's result"),
        (3, "encoder must be a function"),
    ],
)
def test_a_wrong_encoder_is_named(encoder, message):
    with pytest.raises((TypeError, ValueError), match=message):
        TextClassifier(encoder=encoder).fit(TEXTS, LABELS)


def test_a_function_is_given_again_after_loading(tmp_path):
    model = TextClassifier(encoder=letters, n_centers=3).fit(TEXTS, LABELS)
    rf.save(model, tmp_path / "m")
    loaded = rf.load(tmp_path / "m")
    with pytest.raises(ValueError, match=r"set model\.encoder"):
        loaded.predict(UNSEEN)
    with pytest.raises(ValueError, match="other vectors"):
        loaded.set_params(encoder=lambda texts: np.ones((len(texts), 2))).predict(UNSEEN)
    loaded.encoder = letters
    np.testing.assert_allclose(loaded.predict_proba(UNSEEN), model.predict_proba(UNSEEN), atol=1e-6)


def test_a_released_file_with_vectors():
    model = rf.load(SAVED / "v2" / "TextClassifier-vectors.safetensors")
    scores = model.set_params(encoder=letters).decision_function(["ab1"])
    np.testing.assert_allclose(scores, [[-554.985136, -554.985136, -1526.251598]], atol=1e-5)


def save_tiny_encoder(folder, seed):
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *"abc", *(f"##{c}" for c in "abc0123456789")]
    transformers.BertTokenizer({piece: i for i, piece in enumerate(pieces)}).save_pretrained(folder)
    torch.manual_seed(seed)
    sizes = {"hidden_size": 24, "intermediate_size": 8, "num_hidden_layers": 1}
    transformers.BertModel(
        transformers.BertConfig(vocab_size=len(pieces), **sizes)
    ).save_pretrained(folder)
    SentenceTransformer(str(folder), device="cpu").save(str(folder), create_model_card=False)


def test_a_folder_is_recorded_checked_and_never_run(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("encoder", "other")):
        save_tiny_encoder(tmp_path / name, seed)
    model = TextClassifier(encoder="encoder", n_centers=3).fit(TEXTS, LABELS)
    rf.save(model, "m")
    loaded = rf.load("m")
    assert loaded.encoder == str(tmp_path / "encoder")
    assert loaded.predict(["aaaa", "bbbb", "cccc"]).tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="other vectors"):
        loaded.set_params(encoder=tmp_path / "other").predict(UNSEEN)

    (tmp_path / "encoder/custom.py").write_text("open('ran', 'w')\nclass Module: ...\n")
    modules = [{"idx": 0, "name": "0", "path": "", "type": "custom.Module"}]
    (tmp_path / "encoder/modules.json").write_text(json.dumps(modules))
    _encoders._loaded.cache_clear()
    with pytest.raises(ValueError, match="cannot be loaded"):
        rf.load("m").predict(UNSEEN)
    assert not (tmp_path / "ran").exists()


def test_weights_settle_a_conflict_and_zero_leaves_a_text_out():
    texts, labels = ["tie", "tie", "goal", "rate", "gone"], [*"sfsfx"]
    for weights, winner in ([9, 1, 1, 1, 0], "s"), ([1, 9, 1, 1, 0], "f"):
        model = TextClassifier(alpha=0.1, class_weight=None).fit(texts, labels, weights)
        assert model.predict(["tie", "unknown"]).tolist() == [winner] * 2
        assert model.classes_.tolist() == ["f", "s"] and "gone" not in model.vocabulary_
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(texts, labels, [1, 2])


@pytest.mark.parametrize("count", [17, 27])
def test_scores_and_the_best_labels_agree_with_the_probabilities(count):
    model = TextClassifier(n_centers=3).fit(TEXTS[:count], LABELS[:count])
    texts = ["aaaa1", "bbbb2 aaaa3 bbbb4", "unknown"]
    scores, expected = model.decision_function(texts), model.predict_proba(texts)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    np.testing.assert_allclose(special.softmax(scores / model.network_.temperature_, 1), expected)
    labels, probabilities = model.predict_top(texts, 5)
    np.testing.assert_array_equal(labels[:, 0], model.predict(texts))
    np.testing.assert_array_equal(probabilities, -np.sort(-expected))
