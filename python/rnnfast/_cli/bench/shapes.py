"""The sets of sizes that `rnnfast bench --shape` and the benchmark grids refer to by name."""

from typing import NamedTuple


class Shape(NamedTuple):
    steps: int
    rows: int
    input_size: int
    hidden_size: int
    layers: int


SHAPES = {
    "step": Shape(1, 1, 40, 128, 2),
    "stream": Shape(100, 1, 40, 128, 2),
    "small": Shape(100, 32, 32, 64, 1),
    "speech": Shape(200, 16, 80, 256, 3),
    "lm": Shape(35, 20, 650, 650, 2),
}
