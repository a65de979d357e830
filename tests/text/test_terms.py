"""From a string to its terms."""

import re
import unicodedata

import pytest
import rbloom
import rjieba
from hypothesis import given
from hypothesis import strategies as st

from rnnfast.text import _stop_words
from rnnfast.text._features import count_all
from rnnfast.text._folding import fold
from rnnfast.text._terms import Analyser, choose_recipe

DEFAULTS = {"tokens": "words", "ngrams": "auto", "user_words": None, "stop_words": "auto"}
DEFAULTS |= {"stop_filter": "auto", "preset": None}


def terms(text, **options):
    return Analyser(choose_recipe([text], **DEFAULTS | options))(text)


@pytest.mark.parametrize("tokens", ["words", "chars", "both"])
@pytest.mark.parametrize(
    "written",
    [
        "電腦軟件ＧＰＵ１２３",
        "电脑軟件Gpu123",
        "\ufeff电\u200b脑软件g\xadpu123",
        "电脑软件gpu123\ud83d",
    ],
)
def test_other_ways_to_write_a_text_give_its_terms(written, tokens):
    assert terms(written, tokens=tokens) == terms("电脑软件gpu123", tokens=tokens)


@given(st.text("eEéÉ\u0301\u0323ﬁ①㎏Ａｶﾞ한\u1112\u1161ß"))
def test_folding_is_nfkc(text):
    expected = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())
    assert fold(text) == expected


def test_chinese_words_are_rjiebas():
    text = "南京市长江大桥的桥面很宽"
    assert terms(text, stop_words=None) == rjieba.cut(text)


def test_other_scripts_keep_their_words_whole():
    words = ["café", "don't", "3.5", "c++", "c#", "привет", "हिन्दी", "한국어", "😀", "手机", "5g"]
    assert terms("Café, don’t: 3.5 (C++/C#) привет हिन्दी 한국어😀手机5G.") == words


def test_the_default_keeps_meaning_and_the_paper_keeps_only_chinese():
    text = "我们的iPhone 15不是手机，不，好"
    assert terms(text) == ["iphone", "15", "不是", "手机", "不", "好"]
    assert terms(text, tokens="auto", preset="paper") == ["手机"]
    assert terms("The computer is not of interest") == ["computer", "not", "interest"]


def test_user_words_stay_whole_in_their_own_model_only():
    text = "买A股和石墨烯电池 New\nYork new yorker"
    before = terms(text)
    found = terms(text, user_words=["Ａ股", "石墨烯電池 ", "new york", "和", ""])
    assert found == ["买", "a股", "和", "石墨烯电池", "new york", "new", "yorker"]
    assert terms(text) == before
    assert not rjieba.has_word("石墨烯电池")


def test_ngrams():
    assert terms("x y z", ngrams=(2, 3)) == ["x y", "y z", "x y z"]
    assert terms(" 天气\r\n好", tokens="chars") == ["天", "气", "好", "天气", "气 ", " 好"]
    assert terms("天气 ok", tokens="both", ngrams=(1, 1)) == ["天", "气", "o", "k", "天气", "ok"]


def test_character_ngrams_neither_hold_nor_span_a_stop_word():
    assert terms("目的的天气", tokens="chars", ngrams=(2, 2), stop_words=["的"]) == ["目的", "天气"]
    assert terms("天气ok，很热", tokens="chars", ngrams=(2, 2), preset="paper")[0] == "天气"


@given(st.text("的天气 \n\u2028aＢ'+.1😀\0"), st.sampled_from(["words", "chars", "both"]))
def test_any_text_gives_terms_that_are_not_blank(text, tokens):
    found = terms(text, tokens=tokens, stop_words=["的", "a"], user_words=["a b", "1."])
    assert all(term.strip() for term in found)


def test_a_tokeniser_gets_folded_text_and_its_words_are_filtered():
    assert terms("A|電|The", tokens=lambda text: text.split("|"), stop_words=["a"]) == ["电", "the"]


def test_a_users_stop_list_is_folded_and_stripped():
    assert terms("电脑 the 手机", stop_words=["\ufeff電腦 ", "THE", ""]) == ["手机"]
    assert terms("der hund", stop_words="de") == ["hund"]


@pytest.mark.parametrize("kind", _stop_words.FILTERS)
def test_no_filter_loses_a_content_word(kind):
    stop, content = [f"s{i}" for i in range(300)], [f"c{i}" for i in range(5000)]
    bloom = rbloom.Bloom(len(stop), _stop_words._BLOOM_ERROR_RATE)
    bloom.update(stop)
    assert any(word in bloom for word in content), "no false positive is tested"
    assert _stop_words.remover(stop, kind)(stop + content) == content
    assert _stop_words.remover([], kind)(content) == content


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("股市今日大涨", "both"),
        ("股市今日大涨。" * 50, "words"),
        ("Shares rose in 北京 again today", "words"),
        ("きょうは天気がいいです。" * 50, "chars"),
    ],
)
def test_the_default_follows_script_and_length(text, tokens):
    assert choose_recipe([text], **DEFAULTS | {"tokens": "auto"}).tokens == tokens


@given(st.text("南京市长江大桥的〇\U00030000,。、;:?!()《》“”.%-+& \r\n"))
def test_punctuation_ends_chinese_words_and_is_dropped(text):
    runs = re.findall(r"\w+", text)
    assert terms(text, stop_words=None) == [word for run in runs for word in rjieba.cut(run)]


@pytest.mark.parametrize(
    "options",
    [{}, {"preset": "paper"}, {"user_words": ["!"]}, {"ngrams": (1, 2)}, {"tokens": str.split}],
)
def test_a_corpus_is_counted_as_its_texts_are_one_by_one(options):
    texts = ["我们的手机，手机!\r\n“电脑” the GPU", "", "的。", "电脑 , 天气!好!"]
    analyser = Analyser(choose_recipe(texts, **DEFAULTS | options))
    counts, found = count_all(texts, analyser.candidates, analyser.terms_among)
    expected = [analyser(text) for text in texts]
    assert found == list(dict.fromkeys(term for document in expected for term in document))
    assert counts.toarray().tolist() == [list(map(document.count, found)) for document in expected]


def test_punctuation_can_be_a_user_word():
    assert terms("天气!很热。", user_words=["!"])[:2] == ["天气", "!"]
