"""Docstring text that the language and acoustic models share, for `filled` to splice in."""

LOOP_PARAMETERS = """
callbacks : sequence of callable, default ()
    Each is called with the `rnnfast.training.Epoch` after it ends. Returning True ends the run.
checkpoint : str or path, optional
    A file from which the run can resume. It is written after each epoch, every
    `checkpoint_seconds` and at Ctrl-C, and stays after the run. Without `resume`, it must not
    exist yet.
checkpoint_seconds : float, default 60.0
    The time between checkpoints within an epoch.
resume : bool, default False
    Whether to go on from `checkpoint`. The data, the options and `seed` must be the same.
seed : int, numpy.random.Generator or None, default None
    Fixes the initial weights and all the randomness of training. None takes fresh entropy.
progress : bool, default True
    Whether to show progress bars, on stderr.
"""

# These are the options that go to the recurrent layer unchanged, and with the layer's defaults.
LAYER_OPTIONS = """
input_dropout : float, default 0.0
    The dropout rate of each layer's input, with one mask for all of a row's steps in a batch.
recurrent_dropout : float, default 0.0
    The dropout rate of the state where it enters a product, with one such mask too.
weight_dropout : float, default 0.0
    The dropout rate of the recurrent weights (DropConnect), with one mask for each batch.
zoneout : float or (float, float), default 0.0
    The probability that a unit keeps its old value at a step. The LSTMs also take a pair of
    rates, for h and c.
layer_norm : bool, default False
    For the six built-in cells only, whether the layers normalise the results of their products.
skip_coupled : bool, default True
    With a highway `skip`, whether its carry gate is 1 minus its transform gate.
bias : bool, default True
    Whether the recurrent layers have biases.
init : {"uniform", "orthogonal"}, default "uniform"
    For the six built-in cells only, how the recurrent layers' initial weights are drawn.
dtype : {"float32", "float64"}, default "float32"
    The type of the weights and the arithmetic.
precision : {None, "float32", "bfloat16", "int8"}, default None
    A lower precision for the operands of the matrix products, with float32. "int8" cannot be
    trained: convert a trained model with `rnnfast.with_precision`.
nonlinearity : {"tanh", "relu", "sigmoid"}, default "tanh"
    For RNN only, the activation function.
order : int, default 1
    For RNN only, the number of earlier outputs that feed each step.
reset_after : bool, default True
    For GRU only, whether the reset gate acts after the recurrent product.
proj_size : int, default 0
    For the three LSTMs only, the width to which h is projected. 0 does not project.
peephole : bool, default False
    For the three LSTMs only, whether the gates also read the cell state.
forget_bias : float or None, default None
    For the three LSTMs only, the forget gate's initial bias. None draws it as the others.
highway_dropout : float, default 0.0
    For HighwayLSTM only, the dropout rate of the cell state from the layer below.
depth : int, default 1
    For RHN only, the number of highway layers in each step.
coupled : bool, default True
    For RHN only, whether the carry gate is 1 minus the transform gate.
transform_bias : float, default -2.0
    For RHN only, the transform gate's initial bias.
"""
