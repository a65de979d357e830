"""Emoji and users' words stay whole, and the classifier takes scikit-learn's argument names."""

import numpy as np
import pytest

from rnnfast.text import TextClassifier
from rnnfast.text._folding import fold
from rnnfast.text._words import Segmenter

SCOTLAND = "🏴" + "".join(chr(0xE0000 + ord(letter)) for letter in "gbsct\x7f")


@pytest.mark.parametrize("emoji", ["🇩🇪", SCOTLAND, "⭐", "⏰", "▶️", "🆗", "🀄", "#️⃣", "7️⃣", "‼️", "©️"])
def test_an_emoji_is_a_word(emoji):
    word = emoji.replace("\ufe0f", "")
    assert Segmenter([])(fold(f"Go{' ' * word[0].isdigit()}{emoji}{emoji}好")) == [
        "go",
        word,
        word,
        "好",
    ]


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["快手"], "他在快手上传视频"),
        (["小米"], "大小米粒，小米饭"),
        (["得物"], "觉得物有所值就上得物理赔"),
        (["抖音", "快手"], "抖音乐于和快手上新"),
        (["人民"], "人民币升值"),
    ],
)
def test_a_users_word_is_never_cut(words, text):
    cut = Segmenter(words)(text)
    assert "".join(cut) == text.replace("，", "")
    assert sum(word.count(own) for word in cut for own in words) == sum(map(text.count, words))


@pytest.mark.parametrize("tokens", ["chars", "both"])
def test_top_terms_leave_out_punctuation(tokens):
    texts = ["进球！！进球！⚽", "利率，，利率， 3"]
    model = TextClassifier(tokens=tokens, n_centers=0).fit(texts, ["sport", "money"])
    assert "!" in model.vocabulary_
    assert {*model.top_terms(9)["sport"]} == {"进", "球", "进球", "⚽"}
    assert model.top_terms(3)["money"] == model.top_terms(9)["money"][:3]


def test_x_and_y_by_name():
    texts, labels = ["team wins", "bank fails"], ["sport", "money"]
    model = TextClassifier().fit(X=texts, y=labels)
    assert model.predict(X=texts).tolist() == labels
    assert model.score(X=texts, y=labels) == 1
    older = TextClassifier().fit(texts=texts, labels=labels)
    np.testing.assert_array_equal(model.predict_proba(X=texts), older.predict_proba(texts=texts))
    assert (model.transform(X=texts) != older.transform(texts)).nnz == 0
    with pytest.raises(TypeError, match="texts and X are the same argument"):
        model.predict(texts, X=texts)


def test_a_users_word_may_lie_inside_a_longer_word():
    assert Segmenter(["人民"])("人民币升值") == ["人民币", "升值"]
