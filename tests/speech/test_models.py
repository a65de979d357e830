"""Acoustic models, on a language whose letters are tones."""

import tracemalloc

import numpy as np
import pytest
import soundfile

import rnnfast as rf
from rnnfast.speech import _encoder, _heads
from rnnfast.speech._augmentation import SpecAugment, VoicePerturbation
from support import assert_close, assert_same_bits, normal

RATE = 8000
PITCHES = {"a": 400, "b": 1100, "c": 2000, " ": 3200}
WORDS = ["a", "ab", "cab", "bb", "ca"]
SMALL = {"hidden_size": 24, "num_layers": 1, "bins": 12, "lr": 0.03, "batch_size": 8, "holdout": 0}
SMALL |= {"time_masks": 0, "frequency_masks": 0, "dropout": 0.0, "seed": 0, "progress": False}
SMALL |= {"stretch": 0, "warp": 0, "gain": 0, "weight_decay": 0.01}


def speak(text):
    """Each letter sounds for 8 frames, and is silent for 4."""
    time = np.arange(960) / RATE
    tones = [0.3 * np.sin(2 * np.pi * PITCHES[letter] * time) * (time < 0.08) for letter in text]
    return np.concatenate(tones) + 0.003 * normal(960 * len(text), seed=len(text)), RATE


def sentences(count, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS, rng.integers(1, 4))) for _ in range(count)]


def train_on(texts, **options):
    return rf.speech.train([*map(speak, texts)], texts=texts, **SMALL | options)


@pytest.fixture(scope="module", params=[False, True], ids=["one way", "both ways"])
def recogniser(request):
    return train_on(sentences(64), epochs=25, bidirectional=request.param).model


@pytest.fixture(scope="module")
def live():
    return train_on(sentences(16), epochs=6, bidirectional=False).model


@pytest.mark.parametrize("options", [{}, {"beam_size": 4}, {"words": WORDS}])
def test_a_recogniser_learns(recogniser, options):
    texts = sentences(10, seed=1)
    assert recogniser.evaluate([*map(speak, texts)], texts, **options) == {"wer": 0, "cer": 0}
    assert (recogniser.symbols, recogniser.words) == ((" ", *"abc"), tuple(sorted(WORDS)))


def test_error_rates_count_words_and_characters(recogniser):
    found = recogniser.evaluate([speak("ab ca"), speak("a")], ["  ab\tcab ", "a"])
    assert found == {"wer": pytest.approx(1 / 3), "cer": pytest.approx(1 / 7)}


def test_a_word_list_rules_out_other_words(recogniser):
    with pytest.warns(UserWarning, match="1 words have characters that the model lacks.*: dab"):
        assert recogniser.transcribe(speak("ca bb"), words=["cab", "bb", "dab"]) == "cab bb"
    with pytest.raises(ValueError, match="no word in words can be spelt"):
        recogniser.transcribe(speak("a"), words=["CAB"])


def test_a_word_list_is_prepared_once_and_a_change_is_seen(recogniser, monkeypatch):
    calls, spellings, words = [], _heads._spellings, ["bb"]
    monkeypatch.setattr(_heads, "_spellings", lambda *a: calls.append(1) or spellings(*a))
    assert [recogniser.transcribe(speak("bb"), words=words) for _ in range(2)] == ["bb"] * 2
    words.append("ca")
    assert recogniser.transcribe(speak("ca"), words=words) == "ca"
    assert len(calls) == 2


def test_a_long_recording_goes_in_windows(recogniser, monkeypatch):
    text = " ".join(sentences(12, seed=2))
    whole = recogniser.transcribe(speak(text))
    monkeypatch.setattr(_encoder, "WINDOW_FRAMES", 100)
    monkeypatch.setattr(_encoder, "CONTEXT_FRAMES", 50)
    assert recogniser.transcribe(speak(text)) == whole
    frames, encoder = recogniser._features.of(speak(text)), _encoder.ChunkedEncoder(recogniser)
    outputs = np.concatenate([*map(encoder.push, np.array_split(frames, 9)), encoder.finish()])
    assert len(outputs) == -(-len(frames) // 3)


@pytest.mark.unsanitized
def test_memory_does_not_grow_with_the_recording(recogniser, tmp_path, monkeypatch):
    monkeypatch.setattr(_encoder, "WINDOW_FRAMES", 600)
    monkeypatch.setattr(_encoder, "CONTEXT_FRAMES", 60)
    samples, peaks = speak("ab ca ")[0], []
    for repeats in (40, 120):
        soundfile.write(tmp_path / "long.wav", np.tile(samples, repeats), RATE)
        tracemalloc.start()
        text = recogniser.transcribe(tmp_path / "long.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert text.count("ca") == pytest.approx(repeats, 0.05)
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("options", [{}, {"beam_size": 3}])
@pytest.mark.parametrize("pieces", [1, 7, 300])
def test_chunk_by_chunk_gives_the_same_result(live, pieces, options):
    samples, _ = speak("cab a bb")
    transcriber = live.transcriber(RATE, **options)
    for _ in range(2):
        for piece in np.array_split(samples, pieces):
            transcriber.accept(piece)
        assert transcriber.partial()
        assert transcriber.finish() == live.transcribe((samples, RATE), **options)


def test_reading_in_pieces_gives_trainings_scores_bit_for_bit(live):
    frames, encoder = live._features.of(speak("cab")), _encoder.ChunkedEncoder(live)
    outputs = np.concatenate([*map(encoder.push, np.array_split(frames, 9)), encoder.finish()])
    assert_same_bits(live.output(outputs), live._scores([frames])[0][:, 0])


@pytest.mark.parametrize("labels", [WORDS, [7, 0, -1, 3, 2]])
def test_a_clip_classifier(labels):
    audio = [*map(speak, WORDS)] * 8
    result = rf.speech.train(audio, labels=labels * 8, **SMALL | {"epochs": 15, "holdout": 0.25})
    assert result.score == {"accuracy": 1, "macro_f1": 1}
    assert result.model.transcribe(speak("cab")) == labels[2]
    with pytest.raises(ValueError, match="only to a model that was trained on texts"):
        result.model.transcribe(speak("cab"), beam_size=2)


def test_a_frame_tagger_on_ready_features():
    frames = [normal(10 + index, 3, seed=index) for index in range(40)]
    alignments = [np.where(each[:, 0] > 0, 900, 4) for each in frames]
    valid = frames[30:], [np.r_[each, 4, 4] for each in alignments[30:]]
    result = rf.speech.train(
        frames[:30], alignments=alignments[:30], valid=valid, epochs=30, **SMALL | {"bins": 3}
    )
    assert result.score["accuracy"] > 0.9
    assert (result.model.transcribe(frames[31]) == alignments[31]).mean() > 0.85
    with pytest.raises(ValueError, match=r"item 0: .* 15 labels, .* 10 frames\n.*item 1"):
        rf.speech.train(frames[:2], alignments=alignments[5:7])


def test_a_transcript_that_is_too_long_is_left_out_with_a_warning():
    texts = [*sentences(7), "a" * 9, ""]
    audio = [*map(speak, texts[:7]), speak("aaa"), (np.zeros(800), RATE)]
    with pytest.warns(UserWarning, match=r"1 of 9 transcripts are too long.* item 7\)"):
        history = rf.speech.train(audio, texts=texts, epochs=2, **SMALL).history
    assert np.isfinite(history.losses).all()


def test_the_file_holds_the_features_and_the_alphabet(recogniser, tmp_path):
    rf.save(recogniser, tmp_path / "m.safetensors")
    loaded = rf.load(tmp_path / "m.safetensors")
    assert (loaded._features.sample_rate, loaded.words) == (RATE, recogniser.words)
    assert loaded.transcribe(speak("cab bb")) == "cab bb"


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    options = {"epochs": 3, "time_masks": 1, "stretch": 0.2, "dropout": 0.2, "holdout": 0.2}
    texts, checkpoint = sentences(20), tmp_path / "run"

    def interrupt(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_on(texts, checkpoint=checkpoint, callbacks=[interrupt], **options)
    with pytest.raises(ValueError, match="resume with the same settings"):
        train_on(texts[::-1], checkpoint=checkpoint, resume=True, **options)
    resumed = train_on(texts, checkpoint=checkpoint, resume=True, **options)
    assert_same_bits(resumed.model.state_dict(), train_on(texts, **options).model.state_dict())


@pytest.mark.parametrize(
    ("options", "skip"), [({}, "residual"), ({"skip": None}, None), ({"cell": "RHN"}, None)]
)
def test_the_default_skip(options, skip):
    assert train_on(WORDS, epochs=1, num_layers=2, **options).model.rnn.skip == skip


def test_symbols_that_only_valid_has_give_a_warning():
    with pytest.warns(UserWarning, match="valid has symbols that training lacks.*'A'"):
        train_on(WORDS, epochs=1, valid=([speak("a")], ["A"]))


@pytest.mark.parametrize(("channels", "message"), [((), "pass audio as"), ((2,), "ready features")])
def test_samples_without_their_rate_are_refused(channels, message):
    with pytest.raises(ValueError, match=message):
        rf.speech.train([normal(900, *channels)] * 2, labels=[0, 1], **SMALL)


def test_voices_vary_within_their_limits():
    rng, frames = np.random.default_rng(0), np.tile(np.arange(40, dtype="float32"), (100, 1))

    def varied(**limits):
        voices = VoicePerturbation(**{"stretch": 0, "warp": 0, "gain": 0} | limits)
        return [voices(frames, rng) for _ in range(600)]

    assert {len(each) for each in varied(stretch=0.1)} == {*range(90, 111)}
    shifts = np.abs([each[0] - frames[0] for each in varied(warp=0.05)]).max(0)
    assert_close(shifts[[0, 5, 15, 30, 39]], np.array([0, 2 / 3, 2, 2, 2]), 0.02)
    decibels = [10 * np.log10(np.exp(each[0, 0])) for each in varied(gain=6)]
    assert np.std(decibels) == pytest.approx(6, 0.1)


def test_masks_zero_whole_frames_and_bins_within_their_limits():
    masks = SpecAugment(time_masks=1, time_mask_frames=6, frequency_masks=1, frequency_mask_bins=8)
    x, lengths = np.ones((50, 400, 15)), np.repeat([50, 10], 200)
    masks(x, lengths, np.random.default_rng(0))
    frames, bins = ~x.any(2), ~x.any(0)
    assert_close(x, 1.0 - (frames[..., None] | bins), 0)
    assert ({*frames[:, :200].sum(0)}, {*bins.sum(1)}) == ({*range(7)}, {*range(4)})
    assert ({*frames[:, 200:].sum(0)}, frames[10:, 200:].any()) == ({0, 1, 2}, False)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, TypeError, "exactly one of texts"),
        ({"texts": ["a"]}, ValueError, "2 recordings, but 1 texts"),
        ({"texts": ["a", None]}, TypeError, r"texts\[1\] must be str"),
        ({"texts": ["", " "]}, ValueError, "every transcript is empty"),
        ({"labels": ["a", "a"]}, ValueError, "two classes or more"),
        ({"texts": ["a", "b"], "window": 3}, TypeError, "window is not an option"),
        ({"texts": ["a", "b"], "stack": 0}, ValueError, "stack must be at least 1"),
        ({"alignments": [[0], [1]], "stretch": 0.1}, ValueError, "stretch does not apply"),
        ({"texts": ["ab" * 9] * 2}, ValueError, "every transcript is too long"),
    ],
)
def test_mistakes(arguments, error, message):
    with pytest.raises(error, match=message):
        rf.speech.train([speak("a"), speak("b")], **SMALL | arguments)


def test_a_rate_below_the_features_is_raised():
    audio = [(0.1 * normal(900, seed=seed), 2000) for seed in range(2)]
    model = rf.speech.train(audio, labels=[0, 1], epochs=1, **SMALL).model
    assert model._features.sample_rate == 4000


def test_progress_is_in_bits(capsys):
    (epoch,) = train_on(sentences(4), epochs=1, progress=True).history.epochs
    assert f"bits per character {epoch.train_loss / np.log(2):.4f}" in capsys.readouterr().err


@pytest.fixture(scope="module")
def unspaced():
    return train_on([text.replace(" ", "") for text in sentences(64)], epochs=25).model


def test_words_follow_one_another_in_an_alphabet_with_no_space(unspaced):
    assert unspaced.transcribe(speak("cabbbca"), words=["cab", "bb", "ca"]) == "cabbbca"
    assert "c" not in unspaced.transcribe(speak("abcab"), words=["ab", "bb"])


def test_a_list_of_whole_transcripts_gives_one_of_them(unspaced):
    text = "ca" * 6
    assert unspaced.transcribe(speak(text), words=unspaced.words) in {*unspaced.words} - {text}
    assert _heads._separator("enopsty", {"yes", "no"}, ["yes", "no", "stop"]) is None


@pytest.mark.parametrize("words", [{"开灯"}, {"开灯", "关门"}, {"开灯", "关门", "门"}], ids=len)
def test_chinese_words_are_joined_whatever_the_list(words):
    assert _heads._separator("开灯关门A", words, ["开灯", "关门"]) == 0
