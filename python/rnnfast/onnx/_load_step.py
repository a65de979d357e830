"""Builds one layer of a whole ONNX graph that computes one step."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import TensorProto, helper

from rnnfast._base import checks
from rnnfast._base.module import listed
from rnnfast._base.types import Array, PathLike
from rnnfast._io.tensor_file import FileFormatError
from rnnfast._tracer import record
from rnnfast.layers import GRAPHS, Scan, described
from rnnfast.onnx._file import reading
from rnnfast.onnx._interpreter import Interpreter

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def load_step(
    path: PathLike,
    state: Mapping[str, str],
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
) -> Scan:
    """Read a whole ONNX graph, for one step of one stream, as a layer.

    Constants and arithmetic on shapes are folded, and so is a branch on a constant. The layer runs
    any batch and any number of steps, and streams, trains and saves as a `rnnfast.scan` does.

    Parameters
    ----------
    path : str or os.PathLike
        The ONNX file. External data is read as by `load`.
    state : dict of str to str
        For each input that is state, the output that holds its next value. It starts from zero.
    shapes : dict of str to tuple of int, optional
        The shapes of any inputs. By default, each axis that the file leaves open has a size of 1.
    constants : dict of str to array_like, optional
        The values of any inputs that never change, such as a sample rate.

    Returns
    -------
    layer
        Each tensor is flattened to a row. x has the other inputs in the graph's order, and the
        state has those of `state` in its order. Either is a tuple if there are several. The other
        outputs are joined into y. If there are none, y is the first array of the state. With
        ``state={}``, the state is one unused number. The weights have their tensors' names.

    Raises
    ------
    ValueError
        If the file is damaged, a name is not the graph's, or the engine cannot run some nodes. The
        message lists every such node, and the cause.

    Notes
    -----
    Nodes that depend only on constants and shapes are folded, and nodes that no output needs are
    ignored. The rest may have these operators:

    - Products: MatMul, Gemm, Einsum, Conv and ConvTranspose. RNN, GRU and LSTM are unrolled over
      the steps in one frame.
    - Arithmetic: Add, Sub, Mul, Div, Pow, Neg, Abs, Sign, Sqrt, Reciprocal, Exp, Log, Erf, Sin,
      Cos, Tan, Sinh, Cosh, Atanh, Sum, Mean, Min, Max, Clip and CumSum.
    - Activations: Sigmoid, Tanh, Relu, LeakyRelu, PRelu, ThresholdedRelu, Elu, Selu, Celu, Gelu,
      Swish, Mish, HardSigmoid, HardSwish, Softplus, Softsign, Softmax and LogSoftmax.
    - Logic: Where, Equal, Less, LessOrEqual, Greater, GreaterOrEqual, And, Or, Xor, Not and IsNaN.
    - Norms: BatchNormalization, LayerNormalization, InstanceNormalization, GroupNormalization and
      RMSNormalization.
    - Reductions: ReduceSum, ReduceMean, ReduceMax, ReduceMin, ReduceL1, ReduceL2, ReduceSumSquare,
      ReduceLogSumExp, GlobalMaxPool and GlobalAveragePool. MaxPool and AveragePool must not use
      `ceil_mode`.
    - Moving data: Reshape, Flatten, Squeeze, Unsqueeze, Transpose, Concat, Split, Slice, Pad,
      Expand, Tile, Identity, Dropout, Cast, CastLike, and nearest or linear Resize. A Gather whose
      indices come from an input is an embedding.

    Loops, branches and shapes that depend on data, casts from floats to integers, and operators on
    quantised activations are refused.

    Integers and booleans become floats, which are exact up to 2²⁴. Arithmetic that could wrap a
    narrow or unsigned type is refused. float16 widens to float32, so a cast to it does not round.
    A float64 input gives a float64 layer.

    Examples
    --------
    >>> import onnx
    >>> import rnnfast as rf
    >>> text = '''<ir_version: 8, opset_import: ["" : 17]>
    ...     running_sum (float[1, 1] x, float[1, 1] h_in) => (float[1, 1] y, float[1, 1] h_out) {
    ...         h_out = Add(h_in, x)
    ...         y = Neg(h_out)
    ...     }'''
    >>> onnx.save(onnx.parser.parse_model(text), "step.onnx")
    >>> layer = rf.onnx.load_step("step.onnx", state={"h_in": "h_out"})
    >>> layer([[1], [2], [3]])[0].ravel().tolist()
    [-1.0, -3.0, -6.0]
    """
    with reading(path) as (graph, opset):
        stored = {tensor.name for tensor in graph.initializer}
        inputs = {one.name: one.type.tensor_type for one in graph.input if one.name not in stored}
        dtypes = {n: helper.tensor_dtype_to_np_dtype(t.elem_type) for n, t in inputs.items()}
    outputs = [one.name for one in graph.output]
    shapes, constants = {} if shapes is None else shapes, {} if constants is None else constants
    for argument, given in (("state", state), ("shapes", shapes), ("constants", constants)):
        if not isinstance(given, Mapping):
            raise TypeError(f"{argument} must be a dict whose keys name inputs, got {given!r}")
        _require_among(f"the keys of {argument}", given, "inputs", inputs)
    _require_among("the values of state", state.values(), "outputs", outputs)
    if both := state.keys() & constants.keys():
        raise ValueError(f"{listed(both)} cannot be both state and a constant")
    x_names = [name for name in inputs if name not in state and name not in constants]
    if not x_names:
        raise ValueError("every input is state or a constant, but a layer needs one as its x")
    # A graph that returns nothing but its state has its first array as the output, as a cell does.
    y_names = [name for name in outputs if name not in state.values()] or [*state.values()][:1]
    fixed = {name: _shape(name, inputs[name], shapes.get(name)) for name in (*x_names, *state)}
    parameters: dict[str, Array] = {}

    def step(p: Any, x: Any, old: Any) -> tuple[Any, Any]:
        run = Interpreter(opset, parameters, p)
        for name, value in constants.items():
            if not np.can_cast(np.asarray(value).dtype, dtypes[name], "same_kind"):
                raise TypeError(f"constants[{name!r}] must be of {dtypes[name]}, got {value!r}")
            run.define(name, np.asarray(value, dtypes[name]))
        for name, row in zip(fixed, (*x, *old), strict=False):
            value = row != 0 if dtypes[name] == np.bool_ else row
            run.define(name, value.reshape(fixed[name]), inputs[name].elem_type)
        results = [*y_names, *state.values()]
        run.run(graph, results)
        if run.refusals or not run.values.keys() >= {*results}:
            _refuse(
                path,
                run,
                [n for n in fixed if n not in shapes and _is_open(inputs[n])],
                fixed,
            )
        for name, result in state.items():
            if run.values[result].size != math.prod(fixed[name]):
                raise ValueError(
                    f"the state {name!r} has shape {fixed[name]}, but its next value {result!r} "
                    f"has shape {run.values[result].shape}"
                )
        rows = [run.values[name].reshape(1, -1) for name in results]
        return np.concatenate(rows[: len(y_names)], 1), tuple(rows[len(y_names) :]) or old

    x_sizes = tuple(math.prod(fixed[name]) for name in x_names)
    # The engine needs a state, so a graph without one gets a number that never changes.
    state_sizes = tuple(math.prod(fixed[name]) for name in state) or (1,)
    starts = [np.zeros(size) for size in state_sizes]
    is_double = any(one.elem_type == TensorProto.DOUBLE for one in inputs.values())
    dtype = np.dtype(np.float64 if is_double else np.float32)
    traced = record(step, parameters, x_sizes, state_sizes, starts, dtype, batch_size=1)
    layer = Scan._from_config(
        {
            "input_size": x_sizes if len(x_sizes) > 1 else x_sizes[0],
            "hidden_size": traced.output_width,
            "dtype": dtype,
            GRAPHS: described([traced], len(state) > 1),
        }
    )
    layer.load_state_dict(parameters)
    return layer


def _require_among(what: str, names: Any, kind: str, known: Any) -> None:
    if unknown := [name for name in names if not isinstance(name, str) or name not in known]:
        raise ValueError(
            f"{what} must be {kind} of the graph, but {listed(unknown)} is not. Its {kind} are "
            + ", ".join(known)
        )


def _is_open(tensor: Any) -> bool:
    return not all(axis.dim_value > 0 for axis in tensor.shape.dim)


def _shape(name: str, tensor: Any, given: Any) -> tuple[int, ...]:
    declared = [axis.dim_value for axis in tensor.shape.dim]
    if given is None:
        if not tensor.HasField("shape"):
            raise ValueError(f"the file gives no shape for the input {name!r}: put it in `shapes`")
        shape = tuple(max(extent, 1) for extent in declared)
    else:
        if not isinstance(given, tuple | list):
            raise TypeError(f"shapes[{name!r}] must be a tuple of sizes, got {given!r}")
        shape = tuple(checks.integer(f"shapes[{name!r}]", extent, 1) for extent in given)
        fits = len(shape) == len(declared) and all(
            b < 1 or a == b for a, b in zip(shape, declared, strict=True)
        )
        if tensor.HasField("shape") and not fits:
            axes = ", ".join(str(extent) if extent > 0 else "any" for extent in declared)
            raise ValueError(f"shapes[{name!r}] is {shape}, but the file declares ({axes})")
    checks.integer(f"the size of the input {name!r}", math.prod(shape), 1, checks.MAX_WIDTH)
    return shape


def _refuse(
    path: PathLike, run: Interpreter, guessed: list[str], shapes: Mapping[str, Any]
) -> None:
    if not run.refusals:
        raise FileFormatError(f"{path} is damaged: no node computes one of its outputs")
    lines = [f"{path} has nodes that rnnfast cannot run:", *(f"  {line}" for line in run.refusals)]
    if run.unchecked:
        lines.append(f"The shapes after these are unknown, so {run.unchecked} more went unchecked.")
    if guessed:
        taken = ", ".join(f"{name!r} as {shapes[name]}" for name in guessed)
        lines.append(f"The file leaves axes open, so it was read with {taken}. `shapes` sets them.")
    raise FileFormatError("\n".join(lines))
