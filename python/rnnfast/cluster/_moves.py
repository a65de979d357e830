"""Leaves K-means's local optima, by merging the clusters that gain least from being apart.

Lloyd's algorithm cannot carry a centre from where two share a cluster to where one covers two.
Merging two clusters raises the inertia by Ward's cost, which takes only their centres and masses.
What splitting one gains takes a few passes over the points, and no search among the centres. So
a move is tried only when its gain exceeds its cost, and data on which none does pays little.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rnnfast._base.chunks import chunks
from rnnfast._base.types import Array
from rnnfast.cluster._dataset import Clustering, WeightedPoints
from rnnfast.cluster._points import Points

# A round of moves must promise this share of the inertia, to be worth another run of Lloyd's.
_MIN_GAIN = 5e-4
_CHUNK_ELEMENTS = 2**20


def cheapest_merges(centres: Array, masses: Array) -> Iterator[tuple[float, int, int]]:
    """Yield (Ward's cost, one cluster, a later one) for disjoint pairs, the cheapest first."""
    count, points = len(centres), Points.of(centres)
    costs, partners = np.empty(count), np.empty(count, int)
    with np.errstate(divide="ignore", over="ignore"):
        inverses = 1 / masses
        for rows in chunks(count, count, _CHUNK_ELEMENTS):
            block = np.square(points.pairwise(centres[rows], None), dtype=float)
            block /= inverses[:, None] + inverses[rows]
            np.fill_diagonal(block[rows], np.inf)
            costs[rows], partners[rows] = block.min(0), block.argmin(0)
    taken: set[int] = set()
    for one in np.argsort(costs, kind="stable").tolist():
        other = int(partners[one])
        if one != other and taken.isdisjoint((one, other)):
            taken |= {one, other}
            yield costs[one], min(one, other), max(one, other)


def _merge(centres: Array, masses: Array, kept: int, freed: int) -> None:
    if total := masses[kept] + masses[freed]:
        centres[kept] += (centres[freed] - centres[kept]) * (masses[freed] / total)
    masses[kept], masses[freed] = total, 0


def refined(
    data: WeightedPoints, result: Clustering, max_steps: int, tol: float, rng: np.random.Generator
) -> Clustering:
    """Move centres and run Lloyd's algorithm again, for as long as that pays and steps are left."""
    while result.steps < max_steps and len(result.centres) > 2 and 0 < result.inertia < np.inf:
        start = _after_moves(data, result, rng)
        if start is None:
            break
        moved = data.lloyd(start, np.zeros(len(start)), max_steps - result.steps, tol)
        if moved.inertia >= result.inertia:
            break
        result = moved._replace(steps=result.steps + moved.steps)
    return result


def _after_moves(
    data: WeightedPoints, result: Clustering, rng: np.random.Generator
) -> Array | None:
    """Return the centres after every move that lowers the inertia, or None if they gain little."""
    errors = data.errors(result)
    # On the sphere, a cluster pulls with the length of its points' sum.
    masses = result.masses - errors / 2 if data.spherical else result.masses.copy()
    merges = list(cheapest_merges(result.centres, masses))
    if not merges or merges[0][0] >= errors.max():
        return None
    halves = data.halved(result, errors, rng)
    gains = errors - data.errors(halves).reshape(-1, 2).sum(1)
    centres, total = result.centres.copy(), 0.0
    for cost, kept, freed in merges:
        others = gains.copy()
        others[[kept, freed]] = -np.inf
        split = int(others.argmax())
        if np.isinf(gains[[kept, freed]]).any() or not others[split] > cost:
            continue
        total += others[split] - cost
        _merge(centres, masses, kept, freed)
        centres[[split, freed]] = halves.centres[2 * split : 2 * split + 2]
        gains[[split, kept, freed]] = -np.inf
    return data.on_sphere(centres) if total > _MIN_GAIN * result.inertia else None


def reseeded_step(
    data: WeightedPoints, centres: Array, masses: Array, seed: int
) -> Clustering | None:
    """Take a mini-batch step in which new clusters take over redundant centres, if any do."""
    count = len(centres)
    costs = np.cumsum([cost for cost, _, _ in cheapest_merges(centres, masses)])
    distances = data.points.nearest(centres)[1]
    # No move can gain more than the batch's whole error, which soon rules out all of them.
    spare = int(np.searchsorted(costs, data.total(distances)))
    if spare == 0:
        return None
    extra = data.far_rows(distances, spare, seed)
    wider = data.lloyd(np.concatenate([centres, extra]), np.pad(masses, (0, spare)), 1, prune=False)
    centres, masses, alive = wider.centres.copy(), wider.masses.copy(), np.arange(count + spare)
    while len(alive) > count:
        merges = list(cheapest_merges(centres[alive], masses[alive]))
        if not merges:
            return None
        # Merging changes the costs nearby, so each round makes only the cheapest few.
        merges = merges[: -(-(len(alive) - count) // 4)]
        for _, kept, freed in merges:
            _merge(centres, masses, alive[kept], alive[freed])
        alive = np.delete(alive, [freed for _, _, freed in merges])
    if alive[-1] < count:
        return None
    # The old centres keep their indices, and the new ones take those that were freed.
    order = np.arange(count)
    order[np.setdiff1d(order, alive)] = alive[alive >= count]
    centres = data.on_sphere(centres[order])
    labels, distances = data.points.nearest(centres)
    return Clustering(centres, labels, data.total(distances), masses[order], 1, distances)
