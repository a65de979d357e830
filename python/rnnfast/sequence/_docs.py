"""The parts of their docstrings that the sequence estimators share."""

SEQUENCES = """
X : list, array, Series or DataFrame of length n_sequences
    A sequence in each row. Their lengths may differ, and may be 0, so do not pad them. Numbers
    of shape (steps, n_features) are features, and floats of shape (steps,) are one feature.
    Integers of shape (steps,) are token ids of any values, and a string's tokens are its
    characters. A token that training never saw is embedded as zeros. A sequence may be a DataFrame
    of numeric, boolean or nullable columns, whose names are checked as in scikit-learn. If X itself
    is one DataFrame, its columns are the steps: their names in another order are an error.
"""

PARAMETERS = """
cell : str or subclass of rnnfast.Cell, default "LSTM"
    The kind of recurrent layer: "RNN", "GRU", "LSTM", "HighwayLSTM", "ResidualLSTM", "RHN", the
    name of a class in `rnnfast.cells`, or a class of your own.
hidden_size : int, default 64
    The width of each recurrent layer, in each direction.
num_layers : int, default 1
    The number of stacked recurrent layers.
bidirectional : bool, default True
    Also read each sequence backwards.
dropout : float, default 0.2
    The dropout rate after the embedding, between the layers and before the output layer.
layer_options : dict, optional
    Further arguments of the cell's class, such as {"depth": 3} for `rnnfast.RHN`.
pretrained : recurrent layer, optional
    A native layer to fine-tune a copy of, as `rnnfast.from_torch` returns. Its cell, sizes and
    options replace the estimator's, except for `dropout`. It excludes `layer_options`. Its
    `input_size` must be `stack` times the number of features.
stack : int, default 1
    Join this many consecutive steps into one wider step, up to 100. The recurrent layer then
    takes that many times fewer steps. `SequenceTagger` still labels each of the original ones.
pooling : {"max", "mean", "last"}, default "max"
    How the steps' outputs become one vector. "last" takes each direction's final output.
    `SequenceTagger` does not pool.
embedding_size : int, default 64
    The width of a token's embedding. It has no effect on sequences of features.
normalize : bool or "auto", default "auto"
    Scale each feature to zero mean and unit variance over the training sequences. "auto" does
    so unless `pretrained` is given.
epochs : int or "auto", default "auto"
    The number of passes over the data. "auto" makes about 1,500 optimiser steps, but takes at
    least 5 epochs.
batch_size : int, default 32
    The number of sequences in a batch. Those of similar length are batched together.
lr : float, default 0.005
    The peak of AdamW's learning rate, which follows a one-cycle schedule.
weight_decay : float, default 0.01
    AdamW's weight decay.
clip_norm : float, default 1.0
    The gradient is scaled down to at most this norm. 0 turns clipping off.
validation_fraction : float, default 0.0
    The fraction of the sequences, up to 0.5, that is held out and scored after each epoch.
    `SequenceClassifier` holds them out in the classes' proportions.
patience : int, optional
    Stop after this many epochs without a lower held-out loss, and keep the best epoch's
    weights. It needs `validation_fraction`, or `X_val` in `fit`. By default the last epoch's
    weights are kept.
random_state : int, numpy.random.RandomState or numpy.random.Generator, optional
    Seeds the weights, the split, the batches and dropout. None draws from NumPy's global state.
device : str, default "cpu"
    With "cuda" or "cuda:N", the recurrent layer runs on a GPU. `rnnfast.save` does not keep it.
verbose : bool, default False
    Show progress bars while training.
"""

CLASS_WEIGHT = """
class_weight : dict or "balanced", optional
    A factor for the loss of each class's labels, as {label: factor}, which multiplies
    `sample_weight`. "balanced" gives every class the same total weight. The held-out loss is
    weighted by the same factors.
"""

ATTRIBUTES = """
network_ : rnnfast.training.Model
    The trained network. `network_.rnn` is its recurrent layer.
history_ : rnnfast.training.History
    Each epoch's losses. `rnnfast.save` writes the estimator without it.
n_features_in_ : int
    The number of features in a step, or 1 for tokens.
feature_names_in_ : ndarray of str
    The names of the features, if the sequences were DataFrames.
"""
