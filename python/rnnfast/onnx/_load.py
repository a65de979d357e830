"""Builds a layer for each recurrent node of an ONNX file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rnnfast._base.types import PathLike
from rnnfast._importers.weights import GATES, Imported, weight_array
from rnnfast._io.tensor_file import FileFormatError
from rnnfast.onnx._constants import DOMAINS, Constants, NotStoredError
from rnnfast.onnx._file import attributes_in, reading
from rnnfast.onnx._operators import layer_of

_INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")


class NamedLayers(list[Imported]):
    """The list that `rnnfast.onnx.load` returns. `names` has the name of each layer's node."""

    names: list[str]


def load(path: PathLike) -> NamedLayers:
    """Read the RNN, GRU and LSTM nodes of an ONNX file as layers.

    Nodes in branches, loops and local functions are included. All other nodes are left out, so the
    transposes and dense layers around the recurrent ones are yours to apply. To run a whole graph,
    use `load_step`.

    Parameters
    ----------
    path : str or os.PathLike
        The ONNX file. External data is read from its folder or, if it is a link, from the folder
        that it leads to.

    Returns
    -------
    list of RNN, GRU or LSTM
        One layer for each node, in graph order. The list's attribute `names` has the nodes' names,
        each "" if the file gives none. A node's `initial_h`, `initial_c` and
        `sequence_lens` become the `state` and `lengths` of a call. A node with other activations,
        such as Relu or HardSigmoid, gives a `rnnfast.Cell` with the same weights and state.

    Raises
    ------
    ValueError
        If the file is damaged or has no recurrent node. Also if no layer computes a node exactly,
        as with `clip`, `direction="reverse"`, quantised or computed weights, or a stored state
        that is not zero. The message names the node and the cause.

    Notes
    -----
    Weights may be initialisers, external data or Constant nodes, and may pass through the Slice,
    Concat and similar nodes with which exporters reorder gates. ONNX has no checksums, so damage
    to a tensor's values goes unnoticed.

    `layout=1` becomes `batch_first`, `linear_before_reset` becomes `reset_after`, and the input P
    becomes `peephole`. The state is (directions, N, width) in either layout, and y has the
    directions joined on its last axis. If the file stores equal lengths that are shorter than x,
    pass them in the call.

    The activations may be Tanh, Sigmoid, Relu, HardSigmoid, LeakyRelu, Elu, Softplus, Softsign and
    Affine, and must be the same in both directions. `input_forget=1`, stored lengths that are
    unequal, and vendors' operators such as DynamicQuantizeLSTM are refused.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.onnx.export(rf.GRU(3, 8, num_layers=2, seed=0), "gru.onnx")
    >>> rf.onnx.load("gru.onnx")
    [GRU(3, 8), GRU(8, 8)]
    """
    with reading(path) as (graph, opset):
        found = list(_recurrent_nodes(graph, Constants(graph, opset)))
    layers = NamedLayers()
    layers.names = [node.name for node, _ in found]
    for number, (node, constants) in enumerate(found):
        try:
            layers.append(_layer(node, constants))
        except MemoryError:
            raise
        except Exception as error:  # onnx raises errors of many kinds for a damaged node.
            label = repr(node.name) if node.name else f"number {number}"
            raise FileFormatError(f"{path}: {node.op_type} node {label}: {error}") from error
    if not layers:
        raise FileFormatError(
            f"{path} has no RNN, GRU or LSTM node. Exporters often unroll a layer into plain "
            "operators: import the original model with rnnfast.from_torch or rnnfast.from_keras"
        )
    return layers


def _recurrent_nodes(graph: Any, constants: Constants) -> Iterator[tuple[Any, Constants]]:
    for node in graph.node:
        # Vendors' variants such as DynamicQuantizeLSTM match too, so that they raise an error
        # instead of being skipped.
        if any(cell in node.op_type for cell in GATES):
            yield node, constants
        for attribute in node.attribute:
            if attribute.HasField("g"):
                inner = Constants(attribute.g, constants.opset, constants)
                yield from _recurrent_nodes(attribute.g, inner)


def _layer(node: Any, constants: Constants) -> Imported:
    if node.op_type not in GATES or node.domain not in DOMAINS:
        raise ValueError(f"rnnfast has no equivalent of this operator of {node.domain!r}")
    if len(node.input) > (8 if node.op_type == "LSTM" else 6):
        raise ValueError(f"it has {len(node.input)} inputs, which is too many")
    tensors = {}
    for role, name in zip(_INPUTS, node.input, strict=False):
        if name and role in ("W", "R", "B", "P"):
            try:
                tensors[role] = weight_array(role, constants.value(name))
            except NotStoredError as error:
                raise ValueError(f"its input {role} must be constant, but {error}") from error
        elif name and role != "X" and (stored := constants.broadcast_source(name)) is not None:
            # A layer takes its state and lengths in each call, so stored ones are accepted only if
            # they look like the defaults: a zero state and equal lengths.
            default = stored.max(initial=0) if role == "sequence_lens" else 0
            if (stored != default).any():
                raise ValueError(f"the file stores its {role}, which a layer cannot hold")
    layer = layer_of(node.op_type, attributes_in(node), tensors)
    for role, name in zip(_INPUTS, node.input, strict=False):
        width = constants.width(name) if name and role.startswith("initial") else None
        if width not in (None, layer.hidden_size):
            raise ValueError(
                f"its {role} is {width} wide, but it has {layer.hidden_size} units. PyTorch writes "
                "such a node for proj_size, which ONNX lacks: use rnnfast.from_torch instead"
            )
    return layer
