import tracemalloc

import numpy as np
import pytest

from rnnfast._distributed import ShardedArray
from rnnfast.lm import _vocabulary
from rnnfast.lm._corpus import ShortTextError, Text, Windows
from rnnfast.lm._vocabulary import Vocabulary, clean, commonest, count_tokens

MIXED = "the café 中文 😀\nпривет  мир\tthe\n\n\x0cthe end\n"


def vocabulary_of(text, unit, max_vocabulary=1000, min_count=1):
    return Vocabulary(commonest(count_tokens(text, unit), max_vocabulary, min_count), unit)


def tokens_of(vocabulary, text):
    return [vocabulary.tokens[index] for index in vocabulary.encode(text).ids]


@pytest.mark.parametrize("piece", [1, 3, 2**20])
def test_tokens_do_not_depend_on_the_pieces(monkeypatch, piece):
    monkeypatch.setattr(_vocabulary, "_PIECE_LENGTH", piece)
    assert tokens_of(vocabulary_of(MIXED, "char"), MIXED) == list(MIXED)
    words = "the|café|中文|😀|\n|привет|мир|the|\n|\n|the|end|\n"
    assert "|".join(tokens_of(vocabulary_of(MIXED, "word"), MIXED)) == words
    assert count_tokens(MIXED, "word")["the"] == 3


def hold_out(text, share, unit):
    return tuple(part._own for part in Text(text).hold_out(share, unit))


def test_the_commonest_tokens_are_kept():
    text = "c b b a a d d d <unk>\n" + "x" * 101
    assert vocabulary_of(text, "word").tokens == ("<unk>", "\n", "d", "a", "b", "c")
    assert vocabulary_of(text, "word", max_vocabulary=4).tokens == ("<unk>", "\n", "d", "a")
    assert vocabulary_of(text, "word", min_count=3).tokens == ("<unk>", "\n", "d")


@pytest.mark.parametrize(
    ("unit", "text", "tokens", "unknown"),
    [
        ("char", "a😀\udc80b!", ["a", "<unk>", "<unk>", "b", "<unk>"], 3),
        ("word", "a new <unk> b", ["a", "<unk>", "<unk>", "b"], 1),
    ],
)
def test_unseen_tokens_are_counted(unit, text, tokens, unknown):
    vocabulary = Vocabulary("ab", unit)
    assert tokens_of(vocabulary, text) == tokens
    assert vocabulary.encode(text).unknown == unknown


@pytest.mark.parametrize("size", [256, 257, 65536, 65537])
def test_narrow_ids_hold_the_last_token(size):
    vocabulary = Vocabulary(["<unk>", "\n", *map(str, range(2, size))], "word")
    assert vocabulary.encode(f"{size - 1} new").ids.tolist() == [size - 1, 0]


@pytest.mark.parametrize("saved", ["\ufeffé\na\n", "é\r\na\r\n", "é\ra\r", "e\u0301\n\ufeffa\n"])
def test_clean_evens_out_how_text_is_saved(saved):
    assert clean("text", saved) == "é\na\n"


@pytest.mark.parametrize(
    ("tokens", "unit", "message"),
    [("aba", "char", "'a' twice"), (["ab"], "char", "not one char"), (["a b"], "word", "not one")],
)
def test_bad_vocabularies_are_refused(tokens, unit, message):
    with pytest.raises(ValueError, match=message):
        Vocabulary(tokens, unit)


def test_words_are_joined_by_spaces_within_lines():
    vocabulary = Vocabulary(["a", "b", "\n"], "word")
    assert vocabulary.extend("x", [0, 2, 1, 0]) == "x a\nb a"
    assert vocabulary.extend("x ", [0]) == "x a"
    assert vocabulary.extend("", [1]) == "b"


@pytest.mark.parametrize("unit", ["char", "word"])
def test_tokenising_needs_a_few_bytes_a_character(monkeypatch, unit):
    monkeypatch.setattr(_vocabulary, "_PIECE_LENGTH", 2**12)
    text = "some short words\n" * 30_000
    tracemalloc.start()
    vocabulary_of(text, unit).encode(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * len(text)


def test_ptb_has_its_published_counts(data):
    vocabulary = vocabulary_of((data / "ptb/train.txt").read_text(), "word", 30_000)
    ids, unknown = vocabulary.encode((data / "ptb/test.txt").read_text())
    assert (len(vocabulary.tokens), len(ids), unknown) == (10_000, 82_430, 0)


def test_holding_out_splits_no_word():
    assert hold_out("oneone twotwo three", 0.4, "word") == ("oneone three", " twotwo")
    assert hold_out("abcdefgh", 0.5, "char") == ("abgh", "cdef")


def test_every_part_of_a_long_text_is_both_trained_on_and_held_out():
    rest, held = hold_out("".join(letter * 10_000 for letter in "abcdefghij"), 0.1, "char")
    assert rest == "".join(letter * 9000 for letter in "abcdefghij")
    assert held == "".join(letter * 1000 for letter in "abcdefghij")


def test_each_window_continues_its_rows():
    windows = Windows(ShardedArray(np.arange(1, 12)), 0, 2, 3)
    assert [window.T.tolist() for window in windows] == [
        [[0, 1, 2, 3], [5, 6, 7, 8]],
        [[3, 4, 5], [8, 9, 10]],
    ]


def test_a_short_text_gets_fewer_rows():
    assert Windows(ShardedArray(np.arange(20)), 0, 32, 8)[0].shape == (9, 2)
    with pytest.raises(ShortTextError, match="7 tokens to train on, but the window is 8"):
        Windows(ShardedArray(np.arange(7)), 0, 32, 8)
