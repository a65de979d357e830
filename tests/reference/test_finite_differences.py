import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from support import cases, every_cell, leaves, random_like

STEP = 1e-6


def moved(tree, direction, distance):
    if isinstance(tree, dict):
        return {name: moved(tree[name], direction[name], distance) for name in tree}
    if isinstance(tree, tuple | list):
        return type(tree)(moved(a, b, distance) for a, b in zip(tree, direction, strict=True))
    return tree + distance * direction


def dot(a, b):
    return sum((left * right).sum() for left, right in zip(leaves(a), leaves(b), strict=True))


@pytest.mark.parametrize("cell", every_cell)
@given(data=st.data())
def test_every_gradient_is_the_slope_of_the_output(cell, data):
    case = data.draw(cases(cell, "float64", widest=6, longest=4, most_rows=3))
    layer, arguments, rng = case.layer, case.arguments(), np.random.default_rng(case.seed + 1)
    point = {"x": arguments.pop("x"), "state": arguments.pop("state"), **layer.state_dict()}

    def evaluate(at):
        layer.load_state_dict({name: at[name] for name in layer.state_dict()})
        return rf.reference.vjp(layer, at["x"], at["state"], **arguments)

    *outputs, backward = evaluate(point)
    weighting = random_like(outputs, rng)
    gradients = backward(*weighting)

    slopes = {"x": gradients.x, "state": gradients.state, **gradients.params}
    # The weights of one kind, such as every layer's weight_hh, move together, to save evaluations.
    kinds = {name: re.sub(r"_l\d.*", "", name) for name in slopes}
    for kind in dict.fromkeys(kinds.values()):
        start = {name: point[name] for name in slopes if kinds[name] == kind}
        direction = {name: random_like(value, rng) for name, value in start.items()}
        ahead, behind = (
            dot(evaluate(point | moved(start, direction, distance))[:2], weighting)
            for distance in (STEP, -STEP)
        )
        expected = dot({name: slopes[name] for name in start}, direction)
        assert (ahead - behind) / (2 * STEP) == pytest.approx(expected, rel=1e-4, abs=1e-6), kind
