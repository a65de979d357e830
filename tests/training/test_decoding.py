"""Greedy and beam decoding, against enumeration and a plain search."""

import itertools
import sys
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnnfast import _core
from rnnfast.training import ctc_decode
from rnnfast.training._decoding import Decoder
from support import IS_INTERRUPTED, normal, run_python

seeds = st.integers(0, 2**32)
SPACE = 3
word_lists = st.lists(st.lists(st.integers(1, 2), min_size=1, max_size=3), min_size=1, max_size=4)


def spelling(text):
    """Logits that are sure of each digit in turn."""
    return 20 * np.eye(4)[list(map(int, text))]


def split(ids):
    return [list(run) for gap, run in itertools.groupby(ids, lambda i: i == SPACE) if not gap]


def is_run_of(words, ids):
    starts = (word for word in words if list(ids[: len(word)]) == word)
    return not ids or any(is_run_of(words, ids[len(word) :]) for word in starts)


def labellings(logits, blank):
    """The weight of every labelling, summed over all its paths."""
    weights, totals = np.exp(logits).tolist(), defaultdict(float)
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        ids = tuple(label for label, _ in itertools.groupby(path) if label != blank)
        totals[ids] += np.prod([frame[label] for frame, label in zip(weights, path, strict=True)])
    return totals


def plain_search(logits, beam_size):
    beam = {(): (1.0, 0.0)}
    for frame in np.exp(logits):
        grown = defaultdict(lambda: np.zeros(2))
        for ids, (on_blank, on_label) in beam.items():
            grown[ids][0] += (on_blank + on_label) * frame[0]
            for label in range(1, len(frame)):
                repeats = ids[-1:] == (label,)
                grown[ids if repeats else (*ids, label)][1] += on_label * frame[label]
                grown[(*ids, label)][1] += on_blank * frame[label]
        beam = dict(sorted(grown.items(), key=lambda item: -item[1].sum())[:beam_size])
    return list(next(iter(beam)))


def test_greedy_decoding_drops_repeats_then_blanks():
    assert ctc_decode(spelling("0110122033")).tolist() == [1, 1, 2, 3]
    assert ctc_decode(spelling("0110122033"), blank=1).tolist() == [0, 0, 2, 0, 3]


@pytest.mark.parametrize("options", [{}, {"beam_size": 4}, {"words": [[1]], "separator": 2}])
def test_no_frames_give_no_ids(options):
    ids = ctc_decode(np.zeros((0, 3)), **options)
    assert (ids.shape, ids.dtype) == ((0,), np.int64)


@given(seed=seeds, steps=st.integers(1, 5), classes=st.integers(1, 4))
def test_a_wide_beam_finds_the_likeliest_labelling(seed, steps, classes):
    logits, blank = normal(steps, classes, seed=seed, dtype="float64"), seed % classes
    totals = labellings(logits, blank)
    assert tuple(ctc_decode(logits, blank=blank, beam_size=1000)) == max(totals, key=totals.get)


@given(seed=seeds, classes=st.integers(2, 9), beam_size=st.integers(2, 6))
def test_a_narrow_beam_prunes_as_the_plain_search_does(seed, classes, beam_size):
    logits = 2 * normal(40, classes, seed=seed, dtype="float64")
    assert ctc_decode(logits, beam_size=beam_size).tolist() == plain_search(logits, beam_size)


@pytest.mark.parametrize("separator", [SPACE, None])
@given(seed=seeds, steps=st.integers(3, 5), words=word_lists)
def test_a_wide_beam_finds_the_likeliest_words(separator, seed, steps, words):
    logits = 2 * normal(steps, 4, seed=seed, dtype="float64")
    totals = defaultdict(float)
    for ids, weight in labellings(logits, 0).items():
        if all(word in words for word in split(ids)) and (separator or SPACE not in ids):
            totals[tuple(i for word in split(ids) for i in (SPACE, *word))[1:]] += weight
    found = ctc_decode(logits, beam_size=1000, words=words, separator=separator)
    assert tuple(found) == max(totals, key=totals.get)


@given(seed=seeds, words=word_lists, beam_size=st.integers(1, 4), spread=st.sampled_from([1, 1e30]))
def test_a_narrow_beam_gives_only_listed_words(seed, words, beam_size, spread):
    logits = spread * normal(40, 4, seed=seed)
    ids = ctc_decode(logits, beam_size=beam_size, words=words, separator=SPACE).tolist()
    assert all(word in words for word in split(ids))
    assert ids.count(SPACE) == max(len(split(ids)) - 1, 0)


@pytest.mark.parametrize(
    ("text", "expected"), [("303123031230", [1, 2, 3, 1, 2]), ("1231", [1, 2]), ("1", [])]
)
def test_spare_separators_and_an_unfinished_word_are_dropped(text, expected):
    assert ctc_decode(spelling(text), words=[[1, 2]], separator=SPACE).tolist() == expected


@given(seed=seeds, steps=st.integers(3, 7), words=word_lists)
def test_a_wide_beam_finds_the_likeliest_joined_words(seed, steps, words):
    logits = 2 * normal(steps, 3, seed=seed, dtype="float64")
    totals = {ids: p for ids, p in labellings(logits, 0).items() if is_run_of(words, ids)}
    found = ctc_decode(logits, beam_size=1000, words=words, separator=0)
    assert tuple(found) == max(totals, key=totals.get)


@given(seed=seeds, words=word_lists, beam_size=st.integers(1, 4))
def test_a_narrow_beam_gives_only_listed_joined_words(seed, words, beam_size):
    ids = ctc_decode(3 * normal(40, 4, seed=seed), beam_size=beam_size, words=words, separator=0)
    assert is_run_of(words, ids.tolist())


@pytest.mark.parametrize(
    ("text", "expected"), [("12312", "12312"), ("1232", "1232"), ("1231", "123"), ("1", "")]
)
def test_one_hypothesis_holds_every_split_of_joined_words(text, expected):
    ids = ctc_decode(spelling(text), words=[[1, 2], [1, 2, 3], [3, 2]], separator=0)
    assert "".join(map(str, ids)) == expected


def test_the_search_outlives_frames_that_rule_out_every_word():
    logits = np.where(spelling("13" + "2" * 100 + "0131") > 0, 0, -np.inf)
    assert ctc_decode(logits, beam_size=3, words=[[1]], separator=SPACE).tolist()[-3:] == [1, 3, 1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"beam_size": 5},
        {"beam_size": 5, "words": [[1], [1, 2], [2, 2]], "separator": SPACE},
        {"beam_size": 5, "words": [[1], [1, 2], [2, 2, 3]], "separator": 0},
    ],
)
@given(seed=seeds, cuts=st.lists(st.integers(0, 300), max_size=8))
def test_chunks_and_resets_do_not_change_the_result(options, seed, cuts):
    logits, decoder = normal(300, 4, seed=seed), Decoder(4, **options)
    decoder.advance(spelling("1231"))
    decoder.reset()
    for begin, end in itertools.pairwise([0, *sorted(cuts), 300]):
        decoder.advance(logits[begin:end])
        assert np.array_equal(decoder.result(), ctc_decode(logits[:end], **options))


def test_old_ties_do_not_fill_the_beam():
    ties = np.tile([[-50, 0, 0, -50], [0, -50, -50, -50]], (4, 1))
    # The blank leads in each frame, but the label's three paths outweigh it.
    close_call = np.log([[0.6, 0.4, 1e-9, 1e-9]] * 2)
    logits = np.concatenate([ties, 3 * spelling("23" * 60), close_call])
    assert ctc_decode(logits, beam_size=4)[-2:].tolist() == [3, 1]


def test_a_refused_chunk_changes_nothing():
    decoder = Decoder(4, beam_size=2)
    decoder.advance(spelling("12"))
    with pytest.raises(ValueError, match=r"logits\[1\] holds NaN"):
        decoder.advance([[0, 0, 0, 50], [0, np.nan, 0, 0]])
    with pytest.raises(ValueError, match=r"must have shape \(2, 4\)"):
        decoder.advance(np.zeros((2, 5)))
    assert decoder.result().tolist() == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory in use from /proc")
def test_an_hour_of_frames_takes_little_memory():
    code = """
    import mmap, os, pathlib
    import numpy as np
    from rnnfast.training._decoding import Decoder

    def resident():
        return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    chunk = np.random.default_rng(0).normal(size=(1000, 30))
    chunk[np.arange(1000), np.arange(1000) % 29 + 1] += 15
    decoder, before = Decoder(30, beam_size=16), resident()
    for _ in range(120):
        decoder.advance(chunk)
    # A sanitizer holds on to freed memory.
    print(resident() - before < 40e6 or "ASAN_OPTIONS" in os.environ, len(decoder.result()))
    del decoder
    """
    assert run_python(code) == "True 120000"


def test_a_busy_decoder_refuses_other_calls_and_stops_for_ctrl_c():
    code = """
    import threading, time
    import numpy as np
    from rnnfast.training._decoding import Decoder

    decoder = Decoder(30, beam_size=4096)
    logits = np.random.default_rng(0).normal(size=(20_000, 30))
    print(is_interrupted(lambda: decoder.advance(logits)), len(decoder.result()) > 0)

    def meddle():
        try:
            while True:
                decoder.reset()
                time.sleep(0.001)
        except RuntimeError as error:
            print(error)
            signal.raise_signal(signal.SIGINT)

    threading.Thread(target=meddle).start()
    try:
        decoder.advance(logits)
    except KeyboardInterrupt:
        decoder.advance(logits[:2])
    """
    lines = run_python(IS_INTERRUPTED + code).splitlines()
    assert lines == ["True True", "the decoder is in the middle of a call"]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"logits": np.zeros((2, 1, 4))}, ValueError, r"must be \(T, classes\)"),
        ({"logits": [[0, np.inf]]}, ValueError, r"logits\[0\] holds"),
        ({"logits": [[-np.inf, -np.inf]]}, ValueError, r"logits\[0\] holds"),
        ({"blank": 4}, ValueError, "blank must be at most 3"),
        ({"beam_size": 0}, ValueError, "beam_size must be at least 1"),
        ({"beam_size": 10**9}, ValueError, "beam_size must be at most 65,536"),
        ({"words": []}, ValueError, "words is empty"),
        ({"words": [[1], []]}, ValueError, r"words\[1\] is empty"),
        ({"words": ["cat"]}, TypeError, r"words\[0\] must be an array of integers"),
        ({"words": [[1, 0]]}, ValueError, r"words\[0\] holds the blank"),
        ({"words": [[4]]}, ValueError, r"words\[0\] holds 4"),
        ({"words": [[1, 3]], "separator": 3}, ValueError, r"words\[0\] holds the separator"),
        ({"separator": 4}, ValueError, "separator must be at most 3"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    with pytest.raises(error, match=message):
        ctc_decode(**{"logits": np.zeros((2, 4))} | change)


def test_the_extension_checks_for_itself():
    for classes, blank, beam_size in [(0, 0, 1), (2**40, 0, 1), (3, 3, 1), (3, 0, 0)]:
        with pytest.raises(ValueError, match="must be from"):
            _core.make_beam_search(classes, blank, beam_size, None, None)
    with pytest.raises(TypeError):
        _core.BeamSearch.__new__(_core.BeamSearch)
    with pytest.raises(TypeError):
        _core.BeamSearch.result(None)
    search = _core.make_beam_search(40, 0, 8, None, None)
    for logits in (np.zeros(40), np.zeros((2, 39))):
        with pytest.raises(ValueError, match="logits"):
            search.advance(logits)
    search.advance(np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, 0], (50, 40)))
    assert len(search.result()) <= 50
