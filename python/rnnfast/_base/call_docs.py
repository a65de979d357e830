"""The docstring text that a recurrent layer's calls share with those of the NumPy reference."""

SECTIONS = {
    "inputs": """
    x : array_like of shape (T, N, input_size) or (T, input_size)
        N sequences of T steps, or one sequence. With `batch_first`, a batch is
        (N, T, input_size). Any real dtype is converted to the layer's, and x is never written.
        If `input_size` is a tuple, so is x, and an array without the T axis holds for every step.
    state : array_like, or a pair or list of them, optional
        The state to start from, shaped as `initial_state(N)`: h, or (h, c) for the LSTMs. For one
        sequence it has no N axis. The default is `initial_state(N)`.
    lengths : array_like of int, shape (N,), optional
        Each row's number of steps, from 0 to T, in any order. Past it, x is ignored and y is zero.
        The row's final state is that of its last step, where the reverse direction also starts.
    resets : array_like of bool, shaped as x without its last axis, optional
        True at step t cuts the row between t - 1 and t. Each direction restarts from
        `initial_state` as it crosses the cut, and no gradient crosses it. In reinforcement
        learning, it marks an episode's first step, so it is the previous step's `done`.
    """,
    "masks": """
    training : bool, default True
        Whether dropout and zoneout draw masks. If not, the results are those of inference.
    rng : numpy.random.Generator or int, optional
        The source of the masks; by default, fresh entropy. A seed gives the same masks at every
        call, so train with a generator.
    """,
    "return_cells": """
    return_cells : bool, default False
        Whether y is the pair (outputs, the top layer's c at every step). Only the LSTMs have c.
    """,
    "outputs": """
    y : ndarray of shape (T, N, output_size), or a pair of arrays with `return_cells`
        The top layer's output at every step. Its leading axes are those of x.
    state : ndarray, or a pair or list of them
        The final state. Pass it to the next call to continue the sequences.
    """,
    "backward": """
    backward : callable
        `backward(dy, dstate=None)` takes a loss's gradients with respect to y and the final state,
        shaped as they are; `dstate` is zero by default. It returns the named tuple
        `(x, state, params)` of the gradients with respect to x, the initial state and the weights.
        `params` is keyed as `state_dict()`. It may be called any number of times.
    """,
}
