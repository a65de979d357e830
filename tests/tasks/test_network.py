"""The parts under the estimators and the acoustic models."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnnfast._base.gradients import flat_gradients
from rnnfast._tasks.batches import BucketSampler, inference_batches
from rnnfast._tasks.frames import moments, stacked
from rnnfast._tasks.holdout import hold_out
from rnnfast._tasks.network import Layout, SequenceNetwork
from rnnfast._tasks.objectives import CLASSIFICATION, REGRESSION, frame_tagging
from rnnfast._tasks.pooling import pool
from support import assert_close, normal

LENGTHS = (5, 0, 2, 4)


@pytest.mark.parametrize(
    ("layout", "objective", "targets"),
    [
        ({"pooling": "mean", "stack": 2}, CLASSIFICATION, [0, 1, 3, 2]),
        ({"pooling": "max", "tokens": 5}, CLASSIFICATION, [0, 1, 3, 2]),
        ({"pooling": "mean", "tokens": 5, "stack": 3}, CLASSIFICATION, [0, 1, 3, 2]),
        ({"pooling": "last"}, REGRESSION, normal(4, 4)),
        ({"stack": 2}, frame_tagging(2), [np.arange(n) % 2 for n in LENGTHS]),
    ],
)
def test_gradients_match_finite_differences(layout, objective, targets):
    options = {"hidden_size": 3, "bidirectional": True, "dropout": 0.3, "dtype": "float64"}
    network = SequenceNetwork(Layout(features=3, outputs=4, **layout), "GRU", options, 0)
    sequences = [np.arange(n) if "tokens" in layout else normal(n, 3, seed=n) for n in LENGTHS]
    loss, weights = functools.partial(objective.loss, targets), network.state_dict()

    def learn(changes):
        network.load_state_dict(weights | changes)
        return network._loss_and_gradients(sequences, loss, np.random.default_rng(0))

    gradients = flat_gradients(learn({})[1], weights)
    assert {*weights} - {*gradients} <= {"input.mean", "input.spread"}
    for name, gradient in gradients.items():
        step = 1e-6 * normal(*gradient.shape, dtype="float64")
        above, below = (learn({name: weights[name] + sign * step})[0] for sign in (1, -1))
        assert (above - below) / 2 == pytest.approx((gradient * step).sum(), 1e-5, 1e-14), name


@pytest.mark.parametrize("kind", ["classification", "regression", "tagging"])
def test_a_weighted_loss_and_its_gradient_match_torch(kind):
    torch = pytest.importorskip("torch")
    rng, unreduced = np.random.default_rng(0), {"reduction": "none"}
    scores = torch.tensor(30 * rng.normal(size=(3, 4, 6) if kind == "tagging" else (4, 6)))
    scores.requires_grad_()
    weights = rng.random(4) * [1, 5, 0, 2]
    if kind == "regression":
        objective, targets = REGRESSION, rng.normal(size=(4, 6))
        losses = torch.nn.MSELoss(**unreduced)(scores, torch.tensor(targets)).mean(1)
    else:
        objective, targets, logits = CLASSIFICATION, [0, 5, 3, 2], scores
        if kind == "tagging":
            objective, targets = frame_tagging(2), [rng.integers(3, size=n) for n in LENGTHS]
            weights = [rng.random(n) for n in LENGTHS]
            logits = torch.cat([scores[:, row].reshape(6, 3)[:n] for row, n in enumerate(LENGTHS)])
        labels = torch.tensor(np.hstack(targets)).long()
        losses = torch.nn.CrossEntropyLoss(**unreduced)(logits, labels)
    wanted = (losses * torch.tensor(np.hstack(weights))).mean()
    wanted.backward()
    value, gradient = objective.loss(targets, scores.detach().numpy(), None, weights=weights)
    assert value == pytest.approx(wanted.item(), 1e-12)
    assert_close(gradient, scores.grad.numpy(), 1e-12)


def test_each_pooling_by_hand():
    y = np.float32([[[-1, -5], [0, 0]], [[-3, -2], [0, 0]], [[0, 0], [0, 0]]])
    pooled = [pool(kind, y, np.array([2, 0]), True)[0].tolist() for kind in ("mean", "max", "last")]
    assert pooled == [[row, [0, 0]] for row in ([-2, -3.5], [-1, -2], [-3, -5])]


def test_stacking_by_hand():
    x, steps = stacked(np.arange(1, 7).reshape(3, 2, 1), np.array([3, 1]), 2)
    assert (x.tolist(), steps.tolist()) == ([[[1, 3], [2, 0]], [[5, 0], [0, 0]]], [2, 1])


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e-20)])
def test_moments_at_any_offset_or_scale(offset, scale):
    frames = normal(50, 3, dtype="float64") * [scale, scale, 0] + offset
    mean, spread = moments([frames[:0], frames[:7], frames[7:]])
    assert_close([mean, spread[:2]], [frames.mean(0), frames.std(0)[:2]], 1e-6)
    assert spread[2] == 1


@given(rows=st.integers(1, 400), size=st.integers(1, 20))
def test_every_row_is_in_one_batch(rows, size):
    rng = np.random.default_rng(rows)
    lengths, chosen = rng.integers(0, 5000, 2 * rows), np.arange(0, 2 * rows, 2)
    buckets = BucketSampler(chosen, lengths, size).resampled(rng)
    for batches in (
        [buckets[i] for i in range(len(buckets))],
        [*inference_batches(chosen, lengths)],
    ):
        assert sorted(np.concatenate(batches)) == chosen.tolist()


def test_buckets_pad_little_and_differ_between_epochs():
    lengths = np.random.default_rng(0).integers(1, 100, 640)
    first, second = (
        BucketSampler(np.arange(640), lengths, 16).resampled(np.random.default_rng(seed))
        for seed in (1, 2)
    )
    assert sum(16 * lengths[first[i]].max() for i in range(40)) < 1.2 * lengths.sum()
    assert not {frozenset(first[i]) for i in range(40)} & {frozenset(second[i]) for i in range(40)}


def test_holding_out_keeps_the_classes_shares_and_a_row_of_each():
    classes = np.repeat([0, 1, 2], [1, 60, 39])
    training, held_out = hold_out(classes, 0.2, np.random.default_rng(0))
    assert np.bincount(classes[held_out]).tolist() == [0, 11, 7]
    assert sorted([*training, *held_out]) == [*range(100)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_max_pooling_takes_the_first_largest_value_or_nan(dtype):
    rng = np.random.default_rng(0)
    y, lengths = rng.integers(-5, 0, (9, 6, 21)).astype(dtype), np.array([9, 1, 4, 9, 2, 7])
    y[rng.random(y.shape) < 0.05] = np.nan
    chosen = np.where((np.arange(9)[:, None] < lengths)[..., None], y, -np.inf).argmax(0)
    pooled, backward = pool("max", y, lengths, False)
    np.testing.assert_array_equal(pooled, np.take_along_axis(y, chosen[None], 0)[0])
    d = rng.normal(size=pooled.shape).astype(dtype)
    np.testing.assert_array_equal(backward(d), (np.arange(9)[:, None, None] == chosen) * d)
