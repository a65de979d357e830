"""The C++ extension. Private: arrays must be contiguous and of the right dtype already."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Phase: TypeAlias = list[tuple[str, int, list[Any]]]  # Each op is (kind, columns, details).

MAX_BEAM_SIZE: int
MAX_THREADS: int

class Stack:
    def parameter_shapes(self) -> dict[str, tuple[int, ...]]: ...
    def state_shapes(self) -> list[tuple[int, int]]: ...
    def output_width(self) -> int: ...
    # For each pass, the fields of its Graph in csrc/graph/graph.h, with each struct as a tuple.
    def graphs(self, resets: bool, cells: bool, training: bool, /) -> list[dict[str, Any]]: ...
    # For each pass: its hoisted phases, its step's phases, and whether a barrier precedes a step.
    def programs(self) -> list[tuple[list[_Phase], list[_Phase], bool]]: ...
    def bind(self, parameters: list[_Array], /) -> Weights32 | Weights64: ...
    # These weights are for inference alone, and each call reads the arrays as they then are.
    def borrow(self, parameters: list[_Array], /) -> Weights32 | Weights64: ...
    def stepper(self, states: list[_Array], /) -> Stepper32 | Stepper64: ...

class Stepper32:
    def step(
        self, weights: Any, x: _Array, rows: _Array | None, out: _Array | None, call: object, /
    ) -> _Array: ...
    def run(self, weights: Any, chunk: _Array, rows: _Array | None, call: object, /) -> _Array: ...
    def undo(self, call: object, /) -> None: ...

class Stepper64:
    step = Stepper32.step
    run = Stepper32.run
    undo = Stepper32.undo

class Weights32:
    def forward(
        self,
        x: _Array,
        states: Sequence[_Array] | None,
        lengths: _Array | None,
        resets: _Array | None,
        cells: bool,
        record: bool,
        seed: int | None,
        first_step: int = 0,
        wanted: Sequence[bool] | None = None,
    ) -> tuple[_Array, _Array | None, list[_Array], Any]: ...

class Recording32:
    def is_pipeline(self, /) -> bool: ...
    def backward(
        self, dy: _Array, dcells: _Array | None, dstates: Sequence[_Array] | None, /
    ) -> tuple[_Array, list[_Array], list[_Array]]: ...

class Weights64:
    forward = Weights32.forward

class Recording64:
    backward = Recording32.backward
    is_pipeline = Recording32.is_pipeline

def make_stack(spec: dict[str, Any], batch_first: bool, element_bytes: int, /) -> Stack: ...
def set_thread_count(count: int, /) -> None: ...
def thread_count() -> int: ...
def is_thread_count_set() -> bool: ...
def cpu_quota(root: str, /) -> float: ...
def memory_limit(root: str, /) -> int: ...
def has_openmp() -> bool: ...
def current_target() -> str: ...
def available_targets() -> list[str]: ...
def is_native(precision: str, /) -> bool: ...
def use_native(native: bool | None, /) -> None: ...
def use_target(name: str, /) -> None: ...
def multiply_add_peak() -> float: ...
def cross_entropy(
    logits: _Array, targets: _Array, gradient_scale: float | None, /
) -> tuple[float, Any]: ...
def squared_error(
    outputs: _Array, targets: _Array, gradient_scale: float, /
) -> tuple[float, _Array]: ...
def sum_of_squares(arrays: Sequence[_Array], /) -> float: ...
def sgd_step(
    gradients: Sequence[_Array],
    groups: Sequence[Sequence[_Array]],
    scale: float,
    rate: float,
    momentum: float,
    weight_decay: float,
    /,
) -> list[list[_Array]] | None: ...
def adamw_step(
    gradients: Sequence[_Array],
    groups: Sequence[Sequence[_Array]],
    scale: float,
    rate: float,
    betas: tuple[float, float],
    epsilon: float,
    weight_decay: float,
    number: int,
    /,
) -> list[list[_Array]] | None: ...
def add_rows(table: _Array, ids: _Array, rows: _Array, /) -> None: ...
def drop(x: _Array, rate: float, seed: int, stream: int, /) -> _Array: ...

_Points: TypeAlias = tuple[_Array, _Array | None, _Array | None, int]

def nearest(points: _Points, centres: _Array, /) -> tuple[_Array, _Array]: ...
def pairwise(points: _Points, centres: _Array, sigma: _Array | None, /) -> _Array: ...
def lloyd(
    points: _Points,
    centres: _Array,
    weights: _Array,
    masses: _Array,
    most_steps: int,
    tolerance: float,
    spherical: bool,
    prune: bool,
    ranks: Any,
    basis: _Array | None,  # orthonormal rows, on which centres are ruled out
    pairs: _Array | None,  # for each row, the k for which it chooses between centres 2k and 2k + 1
    /,
) -> tuple[_Array, _Array, _Array, _Array, int]: ...
def choose_seeds(
    points: _Points, weights: _Array, count: int, trials: int, seed: int, /
) -> list[int]: ...

_Sequences: TypeAlias = tuple[_Array, _Array]

class BeamSearch:
    def advance(self, logits: _Array, /) -> None: ...
    def result(self) -> _Array: ...
    def reset(self) -> None: ...

def ctc_loss(
    logits: _Array,
    targets: _Sequences,
    lengths: _Array,
    blank: int,
    gradient_scales: _Array | None,
    /,
) -> tuple[_Array, Any]: ...
def make_beam_search(
    classes: int, blank: int, beam_size: int, words: _Sequences | None, separator: int | None, /
) -> BeamSearch: ...
