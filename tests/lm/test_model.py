import math
import tracemalloc

import numpy as np
import pytest

import rnnfast as rf
from rnnfast._base.gradients import flat_gradients
from rnnfast._io.models import describe
from rnnfast._io.tensor_file import write_tensors
from rnnfast.lm import LanguageModel, Score, _evaluation, _network


def small(tokens="abc", **options):
    return LanguageModel(tokens, **{"hidden_size": 6, "dtype": "float64", "seed": 0, **options})


def random_text(length):
    return "".join(np.random.default_rng(0).choice(list("abc\n"), length))


def reference_log_probabilities(model, text):
    """Row t is the distribution of the token that follows text[:t]."""
    weights = model.state_dict()
    ids = [model.tokens.index(token) for token in "\n" + text]
    hidden, _ = rf.reference.forward(model.rnn, weights["embedding.weight"][ids])
    logits = hidden @ weights["output.weight"].T + weights["output.bias"]
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def reference_losses(model, text):
    targets = [model.tokens.index(token) for token in text]
    return -reference_log_probabilities(model, text)[np.arange(len(text)), targets]


def with_fixed_odds(odds):
    """A model that ignores its context. The odds are those of a, b, c, <unk> and a line's end."""
    model = small()
    model.output.load_state_dict({"weight": np.zeros((5, 6)), "bias": np.log(odds)})
    return model


@pytest.mark.parametrize("length", [1, 2, 50])
def test_the_score_is_the_references_across_blocks(monkeypatch, length):
    monkeypatch.setattr(_network, "_BLOCK_ELEMENTS", 7 * 64)
    model, text = small(), random_text(length)
    score, loss = model.evaluate(text), reference_losses(model, text).mean()
    assert (score.tokens, score.unknown) == (length, 0)
    assert score.bits_per_token == pytest.approx(loss / math.log(2), rel=1e-12)
    assert score.perplexity == pytest.approx(math.exp(loss), rel=1e-12)


@pytest.mark.parametrize("length", [200, 201, 333, 1000])
def test_parallel_rows_score_every_token_once(monkeypatch, length):
    monkeypatch.setattr(_evaluation, "MIN_ROW_TOKENS", 100)
    monkeypatch.setattr(_evaluation, "WARM_UP_TOKENS", 70)
    monkeypatch.setattr(_network, "_BLOCK_ELEMENTS", 100 * 64)
    # With its forget gate nearly shut, the model recalls nothing from before the warm-up.
    model, text = small(forget_bias=-5.0), random_text(length)
    loss = model.evaluate(text, batch_size=7).loss
    assert loss == pytest.approx(reference_losses(model, text).mean(), rel=1e-10)


def test_scoring_never_holds_all_the_logits():
    model = small(map(str, range(5000)), unit="word", dtype="float32")
    tracemalloc.start()
    score = model.evaluate("17 " * 20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score.tokens == 20_000
    assert peak < 4 * 5000 * 20_000 / 8


def test_unseen_tokens_are_scored_as_unknown():
    score = with_fixed_odds([4, 1, 1, 1, 1]).evaluate("a中")
    assert (score.tokens, score.unknown, score.bits_per_token) == (2, 1, pytest.approx(2))


def test_a_huge_loss_has_infinite_perplexity():
    assert Score(1e4, 1, 0).perplexity == math.inf


@pytest.mark.parametrize("tied", [False, True])
def test_gradients_match_finite_differences(tied):
    model = small(tied=tied, dropout=0.2, embedding_dropout=0.3, output_dropout=0.3)
    rng = np.random.default_rng(1)
    window, weights = rng.integers(5, size=(6, 3)), model.state_dict()

    def step(changed):
        model.load_state_dict(weights | changed)
        return model._train_step(window, None, np.random.default_rng(2))

    gradients = flat_gradients(step({})[1], weights)
    for name, weight in weights.items():
        nudge = 1e-6 * rng.standard_normal(weight.shape)
        change = step({name: weight + nudge})[0] - step({name: weight - nudge})[0]
        assert change / 2 == pytest.approx((gradients[name] * nudge).sum(), rel=1e-5), name


def test_embedding_dropout_drops_a_token_throughout_its_row():
    ids = np.tile(np.array([0, 1, 0, 255], np.uint8)[:, None], (1, 400))
    mask = small(embedding_dropout=0.25)._token_mask(ids, np.random.default_rng(0))[..., 0]
    np.testing.assert_array_equal(mask[0], mask[2])
    assert (mask[0] != mask[1]).any()
    assert np.unique(mask) == pytest.approx([0, 4 / 3])
    assert (mask == 0).mean() == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize(("options", "width"), [({}, 6), ({"proj_size": 4}, 4)])
def test_a_tied_embedding_follows_the_outputs_width(options, width):
    model = small(tied=True, **options)
    assert model.rnn.input_size == width
    assert not any(name.startswith("embedding") for name in model.state_dict())


def test_greedy_sampling_follows_the_reference(monkeypatch):
    monkeypatch.setattr(_network, "_BLOCK_ELEMENTS", 3 * 64)
    model = small(cell="RNN", hidden_size=32)
    # Large weights make each token depend on all that came before.
    model.load_state_dict({name: 4 * weight for name, weight in model.state_dict().items()})
    expected = prompt = random_text(10)
    for _ in range(20):
        odds = reference_log_probabilities(model, expected)[-1]
        odds[model.tokens.index("<unk>")] = -np.inf
        expected += model.tokens[odds.argmax()]
    assert len(set(expected[10:])) > 1
    assert model.sample(prompt, length=20, temperature=0) == expected
    assert model.sample(prompt, length=20, temperature=1e-320) == expected


@pytest.mark.parametrize(("temperature", "share"), [(1, 3 / 6), (0.5, 9 / 12)])
def test_samples_follow_the_odds_and_hold_no_unknown(temperature, share):
    sample = with_fixed_odds([3, 1, 1, 50, 1]).sample(length=2000, temperature=temperature, seed=0)
    assert len(sample) == 2000
    assert sample.count("a") / 2000 == pytest.approx(share, abs=0.035)


def test_the_seed_decides_the_sample():
    model = small()
    assert model.sample(seed=1) == model.sample(seed=1) != model.sample(seed=2)


def test_unseen_tokens_in_a_prompt_are_reported():
    with pytest.warns(UserWarning, match="lacks 2 of the prompt's 3 tokens"):
        assert small().sample("a中文", length=0) == "a中文"


def test_a_broken_model_is_not_sampled():
    with pytest.raises(FloatingPointError, match="not finite"):
        with_fixed_odds([1, np.nan, 1, 1, 1]).sample()


@pytest.mark.parametrize(
    "options",
    [{"tied": True, "zoneout": (0.1, 0.2)}, {"cell": "RHN", "depth": 3, "unit": "word"}],
)
def test_a_saved_model_is_the_same_model(tmp_path, options):
    model = small("ab中😀", **options)
    rf.save(model, tmp_path / "m")
    loaded = rf.load(tmp_path / "m")
    assert (loaded.tokens, loaded._config()) == (model.tokens, model._config())
    assert loaded.evaluate("a 中 b") == model.evaluate("a 中 b")


@pytest.mark.parametrize(
    "claim", [{"hidden_size": 10**6}, {"tokens": ["a"]}, {"tokens": [1]}, {"cell": "Linear"}]
)
def test_a_file_with_false_claims_is_refused(tmp_path, claim):
    model = small()
    header = describe(model)
    header["config"] |= claim
    write_tensors(tmp_path / "m", header, model.state_dict())
    with pytest.raises(ValueError, match="is damaged"):
        rf.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: small(depth=2), "depth does not apply to LSTM, only to RHN"),
        (lambda: small(bidirectional=True), "bidirectional is not an option"),
        (lambda: small(tied=True, embedding_size=5), "embedding_size must be 6"),
        (lambda: small().evaluate(""), "text is empty"),
        (lambda: small().evaluate(b"ab"), "text must be a str"),
        (lambda: small().sample(temperature=-1), "temperature must be at least 0"),
        (lambda: small().sample(length=-1), "length must be at least 0"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
