"""The parts of their docstrings that the six modules share."""

SHAPES = """
`input` has shape (T, N, input_size), or (N, T, input_size) with `batch_first`, or (T,
input_size) for one sequence. It may also be a PackedSequence. `output` is laid out in the same
way, and its width is that of h times the number of directions. The initial state is optional.
`forward` describes the call's further arguments: `lengths`, `resets`, `return_cells` and
`checkpoint_every`.
"""

SIZES = """
input_size : int
    The width of the input.
hidden_size : int or list of int
    The width of every layer, or a list with the width of each.
num_layers : int, default 1
    The number of stacked layers.
"""

LAYOUT = """
bias : bool, default True
    Whether the layers have biases.
batch_first : bool, default False
    Put the batch axis of the input and output first. The state keeps its layout.
dropout : float, default 0.0
    The dropout rate between the layers, in training mode.
bidirectional : bool, default False
    Also run each layer backwards, and append that output to the forward one.
"""

PROJECTION = """
proj_size : int, default 0
    If above 0, h is projected to this width. c stays `hidden_size` wide.
"""

TORCH_ARGUMENTS = """
device : torch.device or str, optional
    The CPU, a CUDA device, or "meta" to initialise later. By default it is torch's default.
dtype : torch.dtype, optional
    torch.float32 or torch.float64. By default it is torch's default.
*args
    The arguments before `device`, by position, in the order above.
**options
    The same arguments by keyword, and those under Other Parameters.
"""

SHARED_OPTIONS = """
input_dropout, recurrent_dropout, weight_dropout, zoneout : float, default 0.0
    The rates of further regularisers, which act as in the native layer.
layer_norm, skip, skip_coupled, init, precision
    Layer normalisation, skip connections, initialisation and the precision of the matrix
    products, as in the native layer.
seed : int or numpy.random.Generator, optional
    Start from the native layer's weights for this seed. By default the weights are drawn from
    torch's generator.
"""

LSTM_OPTIONS = """
peephole : bool, default False
    Let the gates read c.
forget_bias : float, optional
    The initial sum of the forget gate's two biases.
"""
