"""The docstring text that the six cells share. Arguments are grouped in signature order."""

SECTIONS = {
    "notation": """
    `*` is elementwise, σ is the logistic function, and a prime marks the new state. W and U are a
    gate's rows of `weight_ih` and `weight_hh`, and b is its rows of `bias_ih + bias_hh`.
    """,
    "calls": """
    `y, state = layer(x)` runs inference, `layer.vjp(x)` also returns a function for the gradients,
    and `layer.stream()` takes one step at a time. x is (T, N, input_size), for N sequences of T
    steps, and y is (T, N, output_size).
    """,
    "sizes": """
    input_size : int
        The width of x.
    hidden_size : int or list of int
        The width of every layer, or one width for each. A list makes each array of the state a
        list too, with one array of shape (directions, N, width) for each layer.
    num_layers : int, default 1
        The number of stacked layers. It may be left out if `hidden_size` is a list.
    """,
    "positional": """
    bias : bool, default True
        False leaves out every `bias_*` weight.
    batch_first : bool, default False
        Whether x, y and `resets` start with the axes (N, T). The state's layout does not change.
    dropout : float, default 0.0
        The rate of dropout on the input of each layer after the first, with a new mask for each
        row and step. Like all dropout, it acts only in `vjp` with `training=True`.
    bidirectional : bool, default False
        Whether each layer also runs in reverse. That output follows the forward one on the last
        axis.
    """,
    "proj_size": """
    proj_size : int, default 0
        The width to which `weight_hr` projects h, or 0 for no projection.
    """,
    "keywords": """
    input_dropout : float, default 0.0
        The rate of dropout on each layer's x where it feeds the gates, with one mask for each row
        for the whole call.
    recurrent_dropout : float, default 0.0
        The rate of dropout on the state where `weight_hh` multiplies it, with one mask for each
        row for the whole call.
    weight_dropout : float, default 0.0
        The rate of dropout on the entries of `weight_hh` (DropConnect), with one mask for the call.
    zoneout : float, default 0.0
        The probability p that a unit of the state keeps its old value at a training step.
        Inference uses `p * old + (1 - p) * new`. The LSTMs also take a pair of rates, for (h, c).
    layer_norm : bool, default False
        Whether the result of each `weight_ih` and `weight_hh` product is normalised over all the
        gates that it feeds (ε = 1e-5) and multiplied by a gain, before the biases and peepholes
        are added (Ba et al. 2016).
    skip : {None, "residual", "highway"}, default None
        A skip connection around each layer F after the first, whose input and output must be
        equally wide. "residual" gives `x + F(x)`. "highway" gives `x * (1 - t) + F(x) * t`, with
        `t = σ(weight_transform x + bias_transform)`. The state does not include it. See
        Srivastava et al. (2015), and Pundak and Sainath (2017).
    skip_coupled : bool, default True
        False replaces the highway skip's `1 - t` by `σ(weight_carry x + bias_carry)`.
    init : {"uniform", "orthogonal"}, default "uniform"
        "uniform" draws the weights from U(±1/√hidden_size). "orthogonal" also makes each gate's
        block of `weight_hh` orthogonal, or semi-orthogonal if it is not square. Gains start at 1,
        and `bias_transform` at -1.
    dtype : {"float32", "float64"} or numpy.dtype, default "float32"
        The type of the weights and the results.
    precision : {None, "float32", "bfloat16", "int8"}, default None
        The type to which the operands of matrix products are rounded; None is the dtype's own.
        The lower two need float32 and the CPU, and "int8" has no gradients.
    device : str, default "cpu"
        "cpu", "cuda" or one such as "cuda:1". A GPU needs float32 and a build with CUDA. There, x
        may also be a CuPy array or a CUDA tensor, and the results are then of the same kind.
    seed : int or numpy.random.Generator, optional
        The source of the initial weights; by default, fresh entropy.
    """,
    "lstm_keywords": """
    peephole : bool, default False
        Whether the gates i, f and o also read the cell state.
    forget_bias : float, optional
        The initial sum of the forget gate's two biases, which needs `bias`. Each starts at half of
        it. By default they are drawn like the other weights.
    """,
    "attributes": """
    output_size : int
        The width of y: that of the top layer's output, doubled if `bidirectional`.
    num_parameters : int
        The number of weights.
    """,
    "state": """
    The state is h, of shape (num_layers × directions, N, hidden_size). Its first axis runs over
    layer 0 forward, layer 0 reverse, layer 1 forward, and so on.
    """,
    "lstm_state": """
    The state is (h, c), each of shape (num_layers × directions, N, hidden_size), except that h is
    `proj_size` wide if that is set. The first axis runs over layer 0 forward, layer 0 reverse,
    layer 1 forward, and so on.
    """,
    "weights": """
    Each argument can be read back as an attribute, but not set. The weights are read with
    `state_dict` and replaced with `load_state_dict`. A weight's name has `_l{k}` for layer k, and
    ends in `_reverse` for the reverse direction, as in `weight_ih_l1_reverse`. Below, H is the
    layer's hidden size and I is the width of its input: `input_size` in the first layer, and the
    width of the output below, both directions joined, in the others.
    """,
    "optional_weights": """
    `layer_norm` adds `gain_ih` and `gain_hh`, with one entry for each row of their weight. A
    highway `skip` adds `weight_transform` (I, I) and `bias_transform` (I,) from layer 1, which both
    directions share; without `skip_coupled`, it adds `weight_carry` and `bias_carry` likewise.
    """,
    "masks": """
    Dropout scales what it keeps by 1 / (1 - p), and all gates see the same mask. Each layer and
    direction has masks of its own, except that both directions share that of `dropout`. No dropout
    touches the x that `skip` carries or gates on, or the state where a cell carries it over, and
    `input_dropout` also spares a ResidualLSTM's shortcut. One mask of `recurrent_dropout` serves
    all of an RNN's `order` or an RHN's `depth`. With `zoneout`, the output is h after zoneout.
    """,
    "lstm_layer_norm": """
    `layer_norm` also replaces `tanh(c')` by `tanh(gain_c * LN(c') + bias_c)`. Both weights are
    (H,), and `bias_c` starts at 0. The state keeps c' as it was before the norm.
    """,
}

# These are for `Cell` and its subclasses.
CELL_SECTIONS = {
    "calls": SECTIONS["calls"],
    "attributes": SECTIONS["attributes"],
    "arguments": """
    input_size : int or tuple of int
        The width of x. With a tuple, x is a tuple of arrays, and there is one layer.
    hidden_size : int or list of int
        The width of every layer, or one width for each, as in `rnnfast.LSTM`.
    num_layers : int, default 1
        The number of stacked layers.
    batch_first : bool, default False
        Whether x, y and `resets` start with the axes (N, T).
    dropout : float, default 0.0
        The rate of dropout on the input of each layer after the first.
    bidirectional : bool, default False
        Whether each layer also runs in reverse, with weights of its own.
    input_dropout : float, default 0.0
        The rate of dropout on x where it enters a matrix product, with one mask for each row for
        the whole call.
    recurrent_dropout : float, default 0.0
        The same for the state. It is an error if no matrix multiplies the state.
    weight_dropout : float, default 0.0
        The rate of dropout on the entries of each matrix that multiplies the state (DropConnect).
    zoneout : float, default 0.0
        The probability p that a unit of the state keeps its old value at a training step. States of
        one width share a mask. Inference uses `p * old + (1 - p) * new`.
    skip : {None, "residual", "highway"}, default None
        A skip connection around each layer after the first, as in `rnnfast.LSTM`.
    skip_coupled : bool, default True
        False gives the highway skip a carry gate of its own.
    dtype : {"float32", "float64"} or numpy.dtype, default "float32"
        The type of the weights and the results.
    precision : {None, "float32", "bfloat16", "int8"}, default None
        The type to which the operands of matrix products are rounded, as in `rnnfast.LSTM`.
    device : str, default "cpu"
        "cpu", "cuda" or one such as "cuda:1", as in `rnnfast.LSTM`.
    seed : int or numpy.random.Generator, optional
        The source of the initial weights; by default, fresh entropy.
    """,
    "names": """
    Each array of the state is (num_layers × directions, N, width). In `state_dict`, a weight's name
    ends in `_l{k}` for layer k, and then in `_reverse` for the reverse direction.
    """,
}
