"""Refining, hierarchical starts and mini-batches in any order."""

import numpy as np
import pytest
from scipy import sparse

import rnnfast as rf


def grid(side, size=40, spread=0.08):
    """Returns clusters on a grid, one after another, and the inertia of their own means."""
    means = np.stack(np.meshgrid(np.arange(side), np.arange(side)), -1).reshape(-1, 1, 2)
    clusters = means + np.random.default_rng(0).normal(0, spread, (side**2, size, 2))
    return clusters.reshape(-1, 2), np.square(clusters - clusters.mean(1, keepdims=True)).sum()


X, BEST = grid(7)


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("init", ["k-means++", "random", "hierarchical"])
def test_a_default_fit_finds_every_cluster(form, init):
    for seed in range(5):
        inertia = rf.kmeans(form(X), 49, init=init, n_init=1, seed=seed)[2]
        assert inertia == pytest.approx(BEST, rel=1e-3)


def test_given_centres_and_refine_false_are_plain_lloyd():
    stuck = rf.kmeans(X, 49, init="random", n_init=1, refine=False, seed=0)
    assert stuck[2] > 1.5 * BEST
    assert rf.kmeans(X, 49, init=stuck[0])[2] == pytest.approx(stuck[2], rel=1e-3)
    assert rf.KMeans(49, init=lambda *_, **__: stuck[0], n_init=1).fit(X).inertia_ > 1.5 * BEST


@pytest.mark.parametrize("spherical", [False, True])
def test_refining_never_loses_and_keeps_to_its_steps(spherical):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(30, 5))[rng.integers(30, size=900)] + rng.normal(0, 0.3, (900, 5))
    weights = rng.integers(0, 4, 900)
    for seed in range(6):
        options = {"spherical": spherical, "random_state": seed, "max_iter": 25}
        plain, refined = (
            rf.KMeans(20, refine=refine, **options).fit(rows, sample_weight=weights)
            for refine in (False, True)
        )
        assert refined.inertia_ <= plain.inertia_ and refined.n_iter_ <= 25
        assert refined.score(rows, sample_weight=weights) == pytest.approx(-refined.inertia_)
        np.testing.assert_array_equal(refined.labels_, refined.predict(rows))


@pytest.mark.parametrize("init", ["random", "hierarchical"])
def test_one_seed_gives_the_same_bits_on_any_threads(init):
    rows = grid(7, size=600)[0]
    results = []
    for threads in (1, 3):
        rf.set_num_threads(threads)
        results.append(rf.kmeans(rows, 49, init=init, n_init=1, seed=2))
    np.testing.assert_equal(*results)


@pytest.mark.filterwarnings("ignore:only . of")
@pytest.mark.parametrize("count", [1, 2, 5, 12])
def test_a_hierarchical_start_takes_few_or_equal_rows(count):
    rows = np.repeat([[0.0], [1.0], [5.0]], 4, 0)
    centres, _, inertia = rf.kmeans(rows, count, init="hierarchical", seed=0)
    assert centres.shape == (count, 1)
    assert inertia == pytest.approx({1: 56, 2: 2}.get(count, 0))


def test_a_hierarchical_start_sees_a_few_heavy_rows():
    rows, weights = np.random.default_rng(0).normal(size=(20_000, 2)), np.ones(20_000)
    rows[:20], weights[:20] = rows[:20] + 50, 1e5
    inertias = [
        rf.kmeans(rows, 10, sample_weight=weights, init=init, max_iter=3, seed=0)[2]
        for init in ("hierarchical", "k-means++")
    ]
    assert inertias[0] < 2 * inertias[1]


def test_batches_in_the_order_of_their_clusters():
    inertias = {}
    for refine in (False, True):
        model = rf.KMeans(49, refine=refine, random_state=0)
        for batch in np.array_split(X, 11):
            model.partial_fit(batch)
        inertias[refine] = -model.score(X)
    assert inertias[True] < 1.02 * BEST < inertias[False] / 10
