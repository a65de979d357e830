"""Traces matmul, dot and einsum. Each becomes products of batches of matrices."""

from __future__ import annotations

import math
import string
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from rnnfast._graph.graph import MAX_NODES, Node
from rnnfast._tracer._errors import TOO_MANY_NODES, Untraceable
from rnnfast._tracer._rows import Rows
from rnnfast._tracer._traced import Traced
from rnnfast._tracer._values import as_value, require_elements
from rnnfast._tracer._weight import Weight

# A value, and a label for each of its axes.
_Labelled = tuple[Any, list[Hashable]]
# Where a step has many blocks with fewer entries than this, pointwise maths is faster than GEMM.
_SMALLEST_BLOCK = 64


def _layout_of(matrix: Weight) -> tuple[int, int] | None:
    """Return (stride, transposed) if the engine can read a (depth, outputs) matrix in place."""
    (depth, outputs), (depth_stride, output_stride) = matrix.shape, matrix.strides
    if (depth_stride == 1 or depth == 1) and (output_stride >= depth or outputs == 1):
        return max(output_stride, depth), 0
    if (output_stride == 1 or outputs == 1) and depth_stride >= outputs:
        return depth_stride, 1
    return None


def _rows_times_matrices(rows: Rows, matrices: Any) -> Rows:
    recorder = rows.recorder
    if math.prod(rows.shape[:2]) > MAX_NODES * recorder.batch_size:
        raise Untraceable(TOO_MANY_NODES)
    if _layout_of(matrices[0]) is None:
        matrices = matrices.mT.contiguous().mT
    blocks = []
    for layout, matrix in zip(rows.layout, matrices, strict=True):
        arrangement, lines = Rows(recorder, layout).lines()
        columns = []
        for line in lines:
            # A convolution's padding adds nothing to the sum.
            kept = recorder.without_zeros(line)
            part, operand = matrix[kept], recorder.gathered(line[kept, None])
            attributes = (part.index, part.start, *(_layout_of(matrix) or ()))
            node = Node("product", matrix.shape[1:], (operand,), attributes)
            columns.append(recorder.columns_of(recorder.rows.add(node)))
        blocks.append(arrangement.lines_of(np.stack(columns)).layout)
    return Rows(recorder, np.stack(blocks))


def _batched(a: Any, b: Any) -> Any:
    """Return the product of (batch, lines, depth) and (batch, depth, outputs)."""
    if not isinstance(a, Traced) and not isinstance(b, Traced):
        return a @ b
    if isinstance(b, Rows) and not isinstance(a, Rows):
        return _batched(b.mT, a.swapaxes(1, 2)).mT
    recorder = (a if isinstance(a, Traced) else b).recorder
    batch, depth, outputs = b.shape
    if not isinstance(a, Rows):
        left = Weight.of(recorder, a)
        lines = left if left.strides[1] else left.rearranged(lambda layout: layout[:, :1])
        operands = (lines.node(), Weight.of(recorder, b).node())
        node = Node("matmul", (batch, lines.shape[1], outputs), operands)
        return Weight(recorder, recorder.weights.add(node)).broadcast((*a.shape[:2], outputs))
    is_product = not isinstance(b, Rows) and depth * outputs > 1
    is_one_block = batch == 1 and len(a[0].lines()[1]) == 1
    is_large = depth > 1 and outputs > 1 and depth * outputs >= _SMALLEST_BLOCK
    if is_product and (is_one_block or is_large or recorder.keeps_products):
        return _rows_times_matrices(a, Weight.of(recorder, b))
    if depth == 1:
        return a * b
    return (a[:, :, None] * b.swapaxes(1, 2)[:, None]).sum(-1)


def _grouped(operand: _Labelled, *groups: Sequence[Hashable]) -> Any:
    """Return the value with one axis for each group of labels."""
    value, labels = operand
    sizes = dict(zip(labels, value.shape, strict=True))
    moved = value.transpose([labels.index(label) for group in groups for label in group])
    return moved.reshape([math.prod(sizes[label] for label in group) for group in groups])


def _summed(operand: _Labelled, kept: Sequence[Hashable]) -> _Labelled:
    value, labels = operand
    axes = tuple(axis for axis, label in enumerate(labels) if label not in kept)
    return value.sum(axes) if axes else value, [label for label in labels if label in kept]


def _contract(operands: list[_Labelled], output: list[Hashable]) -> Any:
    sizes: dict[Hashable, int] = {}
    for value, labels in operands:
        if len(labels) != value.ndim:
            raise ValueError(f"an operand of shape {value.shape} has {len(labels)} subscripts")
        require_elements(value)
        if len(set(labels)) < len(labels):
            raise Untraceable("an operand repeats a subscript. Take np.diagonal first")
        for label, extent in zip(labels, value.shape, strict=True):
            (sizes[label],) = np.broadcast_shapes(sizes.get(label, 1), extent)
    # An axis of one element is broadcast, so it takes no part in the product.
    squeezed = [
        (value.squeeze(), [label for label, n in zip(labels, value.shape, strict=True) if n != 1])
        for value, labels in operands
    ]
    left = squeezed[0]
    for index, right in enumerate(squeezed[1:], 2):
        later = output + [label for _, labels in squeezed[index:] for label in labels]
        left, right = _summed(left, later + right[1]), _summed(right, later + left[1])
        batch = [label for label in left[1] if label in right[1] and label in later]
        depth = [label for label in left[1] if label in right[1] and label not in later]
        lines = [label for label in left[1] if label not in right[1]]
        outputs = [label for label in right[1] if label not in left[1]]
        result = _batched(
            _grouped(left, batch, lines, depth), _grouped(right, batch, depth, outputs)
        )
        labels = batch + lines + outputs
        left = result.reshape([sizes[label] for label in labels]), labels
    left = _summed(left, output)
    return _grouped(left, *([label] if label in left[1] else [] for label in output))


def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise Untraceable('give the subscripts as a string, such as "nhi,hoi->nho"')
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")

    def labels_of(text: str, axes: int) -> list[Hashable]:
        before, ellipsis, after = text.partition("...")
        hidden = axes - len(before + after) if ellipsis else 0
        return [*before, *range(-hidden, 0), *after]

    values = map(as_value, operands)
    labelled = [
        (v, labels_of(text, v.ndim)) for v, text in zip(values, inputs.split(","), strict=True)
    ]
    if not arrow:
        result = "..." + "".join(sorted(c for c in string.ascii_letters if inputs.count(c) == 1))
    known = {label for _, labels in labelled for label in labels}
    hidden = sum(isinstance(label, int) for label in known)
    output = labels_of(result, len(result) - len("...") + hidden)
    if not known.issuperset(output):
        raise ValueError(f"the output of {subscripts!r} has a subscript that no operand has")
    return _contract(labelled, output)


def _require_depth(a: Any, a_axis: int, b: Any, b_axis: int) -> None:
    if a.ndim == 0 or b.ndim == 0 or a.shape[a_axis] != b.shape[b_axis]:
        raise ValueError(f"a matrix product cannot take the shapes {a.shape} and {b.shape}")


def matmul(a: Any, b: Any) -> Any:
    a, b = as_value(a), as_value(b)
    _require_depth(a, -1, b, -2 if b.ndim > 1 else 0)
    line, output = "i" if a.ndim > 1 else "", "o" if b.ndim > 1 else ""
    return einsum(f"...{line}k,...k{output}->...{line}{output}", a, b)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_value(a), as_value(b)
    if isinstance(axes, int):
        axes = range(-axes, 0), range(axes)
    left: list[Hashable] = list(range(a.ndim))
    right: list[Hashable] = list(range(a.ndim, a.ndim + b.ndim))
    for a_axis, b_axis in zip(*map(np.atleast_1d, axes), strict=True):
        _require_depth(a, a_axis, b, b_axis)
        right[b_axis] = left[a_axis]
    output = [label for label in left + right if (label in left) != (label in right)]
    return _contract([(a, left), (b, right)], output)


def dot(a: Any, b: Any) -> Any:
    a, b = as_value(a), as_value(b)
    return a * b if 0 in (a.ndim, b.ndim) else tensordot(a, b, (-1, -2 if b.ndim > 1 else 0))
