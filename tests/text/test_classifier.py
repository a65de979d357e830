import json
import math
import pickle
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import GridSearchCV

import rnnfast as rf
from rnnfast._io.tensor_file import open_tensors, write_tensors
from rnnfast.text import TextClassifier, _vocabulary

TOPICS = {
    "体育": (10, "足球 比赛 球队 冠军 教练 nba"),
    "科技": (8, "电脑 软件 芯片 网络 手机 gpu"),
    "财经": (14, "股票 银行 基金 利率 投资 gdp"),
}
SHARED = ["今天", "消息", "北京", "记者", "报道"]
QUERIES = ["球队赢得冠军", "電腦的軟件ＧＰＵ", "银行利率", "", "龘"]
SAVED = Path(__file__).parents[1] / "files/saved/v1/TextClassifier.safetensors"


def corpus():
    rng = np.random.default_rng(0)
    labels = [label for label, (count, _) in TOPICS.items() for _ in range(count)]
    words = [[*rng.choice(TOPICS[c][1].split(), 5), *rng.choice(SHARED, 3)] for c in labels]
    return [" ".join(document) for document in words], labels


TEXTS, LABELS = corpus()


def fitted(**options):
    return TextClassifier(**{"n_centers": 6} | options).fit(TEXTS, LABELS)


@pytest.fixture(scope="module")
def model():
    return fitted(tokens="words")


@pytest.mark.parametrize(
    "options",
    [{}, {"tokens": "chars"}, {"preset": "paper"}, {"direct": False}, {"n_centers": 0}],
    ids=str,
)
def test_it_classifies_and_gives_unknown_texts_the_commonest_class(options):
    model = fitted(**options)
    assert model.predict(QUERIES).tolist() == ["体育", "科技", "财经", "财经", "财经"]
    np.testing.assert_allclose(model.predict_proba(["龘 龘"]), np.array([[10, 8, 14]]) / 32)


def test_lacking_the_selected_terms_is_evidence():
    texts = ["apple apple apple"] * 12 + [f"pear word{i}" for i in range(6)]
    model = TextClassifier(n_features=1).fit(texts, [0] * 12 + [1] * 6)
    assert list(model.vocabulary_) == ["apple"]
    assert model.predict(["pear", "unseen"]).tolist() == [1, 0]


def test_vectors_are_scikit_learns(model):
    oracle = TfidfVectorizer(sublinear_tf=True, vocabulary=model.vocabulary_).fit(TEXTS)
    texts = [*TEXTS, "", "足球 unknown"]
    np.testing.assert_allclose(
        model.transform(texts).toarray(), oracle.transform(texts).toarray(), atol=1e-6
    )


@pytest.mark.parametrize("selection", ["weighted", "pointwise"])
def test_selection_follows_the_equations(selection):
    overall = Counter(" ".join(TEXTS).split())

    def score(word, label):
        own = Counter(" ".join(t for t, c in zip(TEXTS, LABELS, strict=True) if c == label).split())
        within = (1 + own[word]) / (len(overall) + own.total())
        pointwise = math.log(within * (len(overall) + overall.total()) / (1 + overall[word]))
        return within * pointwise if selection == "weighted" else pointwise

    model = fitted(tokens="words", selection=selection, n_features=7)
    top = model.top_terms(99)
    for label, words in top.items():
        best = sorted((score(word, label) for word in overall), reverse=True)
        assert [score(word, label) for word in words] == pytest.approx([s for s in best if s > 0])
    assert list(model.vocabulary_) == [top[c][place] for place in range(3) for c in top][:7]


def test_the_letters_of_a_formula_do_not_crowd_out_words():
    model = TextClassifier(n_features=2).fit(
        ["x x x proof", "x x x lemma proof", "goal"], [0, 0, 1]
    )
    assert list(model.vocabulary_) == ["proof", "goal"]


def test_nearest_documents(model, monkeypatch):
    monkeypatch.setattr(_vocabulary, "_MAX_COSINES_AT_ONCE", 40)
    expected = cosine_similarity(model.transform(QUERIES), model.transform(TEXTS))
    indices, cosines = model.nearest(QUERIES, TEXTS, 4)
    np.testing.assert_allclose(cosines, -np.sort(-expected)[:, :4], atol=1e-6)
    np.testing.assert_allclose(cosines, np.take_along_axis(expected, indices, 1), atol=1e-6)
    assert model.nearest(QUERIES, TEXTS[:2], 9)[0].shape == (5, 2)
    assert model.nearest(QUERIES, [])[0].shape == (5, 0)


def test_no_texts_give_no_results(model):
    assert model.predict([]).shape == (0,)
    assert model.transform([]).shape == (0, len(model.vocabulary_))


def test_it_works_in_a_grid_search_on_pandas_columns():
    table = pd.DataFrame({"text": TEXTS, "label": LABELS}, index=range(99, 67, -1))
    search = GridSearchCV(TextClassifier(), {"n_features": [1, 30]}, cv=2, error_score="raise")
    assert search.fit(table.text, table.label).best_params_ == {"n_features": 30}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokens": "word"}, "tokens must be one of"),
        ({"tokens": str.strip}, r"tokens\(text\) must be a list of strings"),
        ({"tokens": str.split, "user_words": ["x"]}, "user_words cannot"),
        ({"ngrams": 2}, "ngrams must be a pair"),
        ({"ngrams": (2, 1)}, r"ngrams\[1\] must be at least 2"),
        ({"ngrams": (1, 10**6)}, r"ngrams\[1\] must be at most 8"),
        ({"user_words": "words.txt"}, "user_words must be a list"),
        ({"stop_words": "words.txt"}, "stop_words must be one of"),
        ({"stop_words": [1]}, r"stop_words\[0\]"),
        ({"stop_filter": "tree"}, "stop_filter"),
        ({"n_features": 0}, "n_features"),
        ({"selection": "chi2"}, "selection"),
        ({"preset": "book"}, "preset"),
        ({"alpha": -1}, "alpha"),
    ],
)
def test_a_bad_argument_is_named_and_the_earlier_fit_survives(options, message):
    model = fitted()
    before = model.predict_proba(QUERIES)
    with pytest.raises((TypeError, ValueError), match=message):
        model.set_params(**options).fit(TEXTS[5:], LABELS[5:])
    np.testing.assert_array_equal(model.predict_proba(QUERIES), before)


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("ab", [0, 1], "texts must be a list"),
        (pd.DataFrame({"a": ["x", "y"]}), [0, 1], r"shape \(2, 1\)"),
        (["x", None], [0, 1], r"texts\[1\]"),
        (["x", "y"], [0], "each of the 2 texts, got 1"),
        (["x", "y"], ["a", math.nan], r"labels\[1\]"),
        (["x", "y"], ["a", None], r"labels\[1\]"),
        (["x", "y"], [0, 0], "two classes"),
        ([], [], "two classes"),
        (["", "the ..."], [0, 1], "no terms"),
    ],
)
def test_bad_data_is_named(texts, labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        TextClassifier().fit(texts, labels)


@pytest.mark.parametrize("method", ["predict", "transform", "top_terms"])
def test_it_must_be_fitted_first(method):
    with pytest.raises(NotFittedError):
        getattr(TextClassifier(), method)(["x"])


def test_a_file_and_a_pickle_hold_the_whole_pipeline(tmp_path):
    options = {"user_words": {"足球比赛"}, "stop_words": np.array(["今天"]), "ngrams": (1, 3)}
    options |= {"stop_filter": "bloom", "class_weight": {0: 2.0}, "n_features": np.int64(40)}
    model = TextClassifier(**options).fit(TEXTS, [list(TOPICS).index(c) for c in LABELS])
    rf.save(model, tmp_path / "m")
    texts = [*QUERIES, "今天足球比赛"]
    for copy in (rf.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.predict_proba(texts), model.predict_proba(texts), atol=1e-6)
        assert copy.top_terms() == model.top_terms()
        assert (copy.ngrams, copy.class_weight) == ((1, 3), {0: 2.0})


def test_a_tokeniser_can_be_pickled_but_not_saved(tmp_path):
    model = fitted(tokens=str.split)
    assert pickle.loads(pickle.dumps(model)).predict(["足球"]) == ["体育"]
    with pytest.raises(TypeError, match="use pickle"):
        rf.save(model, tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_the_released_file_gives_the_same_outputs():
    model, expected = rf.load(SAVED), json.loads(SAVED.with_suffix(".json").read_text("utf-8"))
    np.testing.assert_allclose(model.predict_proba(QUERIES), expected["chances"], atol=1e-4)
    assert model.top_terms(2) == expected["top_terms"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda config, tensors: config.update(terms=config["terms"][:3]),
        lambda config, tensors: config["terms"].append(config["terms"][0]),
        lambda config, tensors: config["recipe"].update(ngrams=[1, 10**9]),
        lambda config, tensors: config["recipe"].update(user_words=[""]),
        lambda config, tensors: tensors.update(idf=tensors["idf"][1:]),
        lambda config, tensors: tensors.update(idf=tensors["idf"] * np.nan),
        lambda config, tensors: tensors.update(class_sizes=tensors["class_sizes"] * 0),
        lambda config, tensors: tensors.update({"typical.0": tensors["typical.0"] + 10**6}),
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    with open_tensors(SAVED) as (header, file):
        tensors = {name: file.read(name) for name in file.entries}
    damage(header["config"], tensors)
    write_tensors(tmp_path / "m", header, tensors)
    with pytest.raises(ValueError, match="m is damaged"):
        rf.load(tmp_path / "m")


def test_a_missing_package_names_the_extra():
    code = "import sys, rnnfast; sys.modules['rjieba'] = None; rnnfast.text"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'rnnfast[text]'" in result.stderr


def test_real_headlines(data):
    def read(split):
        lines = (data / f"thucnews/{split}.tsv").read_text("utf-8").splitlines()
        return zip(*(line.split("\t") for line in lines), strict=True)

    assert TextClassifier().fit(*read("train")).score(*read("test")) >= 0.876
