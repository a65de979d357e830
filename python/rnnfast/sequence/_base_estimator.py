"""The base class of the sequence estimators: arguments, fitting, scoring, saving and loading."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rnnfast._base import checks, int8
from rnnfast._base.docstrings import filled
from rnnfast._base.types import Array, RandomState
from rnnfast._base.warning import warn
from rnnfast._distributed import ShardedSequences
from rnnfast._gpu.extension import checked_device
from rnnfast._io.models import under
from rnnfast._sklearn.estimator import Estimator, seed_of
from rnnfast._tasks.batches import inference_batches
from rnnfast._tasks.cells import CellLike, require_stored
from rnnfast._tasks.holdout import hold_out
from rnnfast._tasks.network import Layout, SequenceNetwork
from rnnfast._tasks.objectives import Objective
from rnnfast._tasks.options import require_layer_options
from rnnfast._tasks.pooling import POOLINGS
from rnnfast._tasks.training import Examples, FitSettings, train_network
from rnnfast.cluster import row_weights
from rnnfast.layers import GRAPHS, Recurrent
from rnnfast.sequence import _docs
from rnnfast.sequence._convergence import warn_of_underfitting
from rnnfast.sequence._encoding import Sequences, encode, features_of, items_in, read_sequences
from rnnfast.sequence._layout_warnings import warn_of_doubtful_layout
from rnnfast.sequence._targets import Targets

# isort: split
from sklearn.utils.validation import check_is_fitted, validate_data

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# epochs="auto" aims at this many optimiser steps, however small the data set is.
_AUTOMATIC_STEPS = 1500
_MIN_AUTOMATIC_EPOCHS = 5
# These options of the layer are arguments of the estimator, so `layer_options` may not hold them.
_TOP_LEVEL_OPTIONS = ("hidden_size", "num_layers", "bidirectional", "dropout")


def _lengths(sequences: list[Array]) -> Array:
    return np.array([len(sequence) for sequence in sequences], int)


def _check_step_names(names: list[str], fitted: list[str]) -> None:
    if names != fitted and {*names} == {*fitted}:
        raise ValueError("X's columns must be in the same order as they were in fit")
    # A later window of a series may have other names, so these are no error.
    known = {*names}
    if fitted and names != [name for name in fitted if name in known]:
        warn("X's columns are read as steps, in order, but are not those that were seen in fit")


class SequenceEstimator(Estimator):
    """A recurrent layer and an output layer. A subclass turns y into the targets and the loss."""

    _has_pooling = True
    stack = 1  # An earlier release's pickle lacks it.

    def __init__(
        self,
        cell: CellLike = "LSTM",
        *,
        hidden_size: int = 64,
        num_layers: int = 1,
        bidirectional: bool = True,
        dropout: float = 0.2,
        layer_options: Mapping[str, Any] | None = None,
        pretrained: Recurrent | None = None,
        stack: int = 1,
        pooling: str = "max",
        embedding_size: int = 64,
        normalize: bool | str = "auto",
        epochs: int | str = "auto",
        batch_size: int = 32,
        lr: float = 5e-3,
        weight_decay: float = 0.01,
        clip_norm: float = 1.0,
        validation_fraction: float = 0.0,
        patience: int | None = None,
        random_state: RandomState = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        arguments = dict(locals())
        del arguments["self"]
        self.__dict__.update(arguments)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    @filled(sequences=_docs.SEQUENCES)
    def fit(
        self,
        X: Sequences,
        y: Iterable[object],
        *,
        sample_weight: ArrayLike | None = None,
        X_val: Sequences | None = None,
        y_val: Iterable[object] | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train a new network. A fit that fails or is interrupted leaves the earlier one unchanged.

        Parameters
        ----------
        $sequences
        y : array-like of length n_sequences
            For the classifier, a label for each sequence. For the regressor, an array of shape
            (n_sequences,) or (n_sequences, n_targets). For the tagger, a list for each sequence,
            with a label for each step.
        sample_weight : array-like of shape (n_sequences,) or float, optional
            A factor for each sequence's loss. Only the ratios matter. A sequence of weight 0 is
            checked, and its labels count among `classes_`, but it is otherwise left out.
        X_val : list, array, Series or DataFrame, optional
            Sequences like those of X, which are scored after each epoch and never trained on.
            `validation_fraction` is then ignored.
        y_val : array-like, optional
            The targets of `X_val`. Each label must also be in y.
        sample_weight_val : array-like or float, optional
            The weights of `X_val`'s sequences.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a sequence holds NaN or infinity, or if the sequences differ in their features.

        Warns
        -----
        UserWarning
            If integers look like readings instead of token ids, or if an array looks like
            (n_sequences, n_features, steps).
        sklearn.exceptions.ConvergenceWarning
            If the network predicts its training sequences little better than a constant does.

        Notes
        -----
        The convergence check scores up to 1,000 training sequences, and warns if their loss is over
        97% of that of the best constant prediction. A network can learn 200 targets by heart, so
        with no more than that the limit is 60%, unless `patience` stopped the fit.

        Sequences of any weight above 0 count equally in the scaling of the features.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.SequenceClassifier(hidden_size=8, epochs=80, random_state=0)
        >>> model.fit(["ab", "ba", "abb"], ["first", "last", "first"]).classes_.tolist()
        ['first', 'last']
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together")
        if X_val is None and sample_weight_val is not None:
            raise ValueError("sample_weight_val needs X_val and y_val")
        with self._all_or_nothing():
            sequences = self._read(X, reset=True)
            warn_of_doubtful_layout(X, sequences)
            self._fit(sequences, y, sample_weight, X_val, y_val, sample_weight_val)
        return self

    def _read(self, X: Sequences, reset: bool, name: str = "X") -> list[Array]:
        """Check X, and record or compare the names of its columns."""
        items = items_in(X, name)
        # Where X is one data frame, its columns are the steps, and their number may differ.
        names = [column for column in getattr(X, "columns", ()) if isinstance(column, str)]
        if reset:
            self._step_names = names
        else:
            _check_step_names(names, getattr(self, "_step_names", []))
        by_columns = {tuple(getattr(item, "columns", ())): item for item in items}
        # Data frames go first, so that their names are recorded even if some items are arrays.
        for index, columns in enumerate(sorted(by_columns, key=lambda columns: not columns)):
            first = reset and index == 0
            validate_data(
                self, by_columns[columns], reset=first, skip_check_array=True, ensure_2d=False
            )
        return read_sequences(items, name)

    def _encoded(self, sequences: list[Array], name: str = "X") -> list[Array]:
        features = None if len(self._vocabulary) else self.n_features_in_
        return encode(sequences, features, self._vocabulary, name)

    def _targets(self, y: Any, lengths: Array, weights: Array, suffix: str) -> Targets:
        """Check and encode y. `suffix` ends the arguments' names, and is "" for the training set.

        The encoding is learnt from the training set, which therefore comes first.
        """
        raise NotImplementedError

    def _objective(self, stack: int) -> tuple[Objective, int]:
        """Return the loss, and the number of the network's outputs."""
        raise NotImplementedError

    def _strata(self, targets: Targets) -> Array:
        """Return each row's group. Rows are held out in the groups' proportions."""
        return np.zeros(len(targets.counts), int)

    def _fit(
        self, given: list[Array], y: Any, weight: Any, X_val: Any, y_val: Any, weight_val: Any
    ) -> None:
        features = features_of(given)
        targets = self._targets(y, _lengths(given), row_weights(weight, len(given)), "")
        rng = np.random.default_rng(seed_of(self.random_state))
        fraction = checks.number("validation_fraction", self.validation_fraction, 0, 0.5)
        used = np.flatnonzero(targets.is_used)
        split = hold_out(self._strata(targets)[used], fraction if X_val is None else 0, rng)
        training, held_out = (used[rows] for rows in split)
        recipe = self._recipe(len(training))

        self._learn_inputs(features, [given[row] for row in training])
        sequences, parts = self._encoded(given), [targets[training], targets[held_out]]
        valid = [sequences[row] for row in held_out]
        if X_val is not None:
            valid, parts[1] = self._validation_set(X_val, y_val, weight_val)

        stack = checks.integer("stack", self.stack, 1)
        objective, outputs = self._objective(stack)
        examples = self._examples([sequences[row] for row in training] + valid, parts, objective)
        self.network_ = network = self._new_network(features, stack, outputs, rng)
        if features is None:
            table = network.input.state_dict()["weight"]
            table[0] = 0  # the unknown token
            network.input.load_state_dict({"weight": table})
        elif self._normalizes():
            network.input._fit(examples.sequences, examples.training_rows)

        self.history_ = train_network(
            network, examples, recipe, seed=rng, progress=bool(self.verbose)
        )
        stopped_early = len(self.history_.epochs) < recipe.epochs
        warn_of_underfitting(network, examples, parts[0], recipe.epochs, stopped_early, rng)

    def _learn_inputs(self, features: int | None, training: list[Array]) -> None:
        """Set the number of features, and the vocabulary if the sequences hold tokens."""
        if not (non_empty := [sequence for sequence in training if len(sequence)]):
            raise ValueError("every sequence that has weight and is not held out is empty")
        self.n_features_in_ = features or 1
        tokens: ArrayLike = [] if features else np.unique(np.concatenate(non_empty))
        self._vocabulary = np.array(tokens, np.int64)

    def _validation_set(self, X: Any, y: Any, weight: Any) -> tuple[list[Array], Targets]:
        """Return the encoded sequences and the targets of those rows that have any weight."""
        sequences = self._encoded(self._read(X, reset=False, name="X_val"), "X_val")
        if not any(map(len, sequences)):
            raise ValueError("X_val has no sequence with any steps")
        try:
            weights = row_weights(weight, len(sequences))
        except (TypeError, ValueError) as error:
            raise type(error)(str(error).replace("sample_weight", "sample_weight_val")) from None
        targets = self._targets(y, _lengths(sequences), weights, "_val")
        used = np.flatnonzero(targets.is_used)
        return [sequences[row] for row in used], targets[used]

    def _examples(
        self, sequences: list[Array], parts: list[Targets], objective: Objective
    ) -> Examples:
        """Return the data set, given the targets of its training rows and then of the others."""
        lengths = _lengths(sequences)
        values: Any = np.concatenate([part.values for part in parts])
        # With a mean of 1 in each part, both losses are weighted means.
        weights: Any = np.concatenate([part.relative_weights() for part in parts])
        is_weighted = (weights != 1).any()
        if not self._has_pooling:
            values, weights = (np.split(flat, lengths.cumsum()[:-1]) for flat in (values, weights))
        training, held_out = np.split(np.arange(len(lengths)), [len(parts[0].counts)])
        data = ShardedSequences(sequences), lengths, values, objective
        return Examples(*data, training, held_out, weights if is_weighted else None)

    def _recipe(self, rows: int) -> FitSettings:
        epochs = self.epochs
        if isinstance(epochs, str):
            checks.choice("epochs", epochs, ("auto",))
            steps = math.ceil(rows / checks.integer("batch_size", self.batch_size, 1))
            epochs = max(round(_AUTOMATIC_STEPS / steps), _MIN_AUTOMATIC_EPOCHS)
        names = ("batch_size", "lr", "weight_decay", "clip_norm", "patience")
        return FitSettings(epochs=epochs, **{name: getattr(self, name) for name in names})

    def _normalizes(self) -> bool:
        if not isinstance(self.normalize, str):
            return checks.flag("normalize", self.normalize)
        checks.choice("normalize", self.normalize, ("auto",))
        return self.pretrained is None  # pretrained weights expect inputs on their original scale

    def _new_network(
        self, features: int | None, stack: int, outputs: int, rng: np.random.Generator
    ) -> SequenceNetwork:
        cell, options = self._cell_and_options()
        width = features or self.embedding_size
        if taken := options.pop("input_size", None):
            width = features or taken // stack
            if width * stack != taken:
                found = f"{features} features" if features else "tokens"
                stacks = f" in stacks of {stack}" if stack > 1 else ""
                message = f"X has {found}{stacks}, but pretrained takes {taken} features"
                if features and taken % features == 0:
                    message += f": was it trained with stack={taken // features}?"
                raise ValueError(message)
        pooling = checks.choice("pooling", self.pooling, POOLINGS)
        layout = Layout(
            features=checks.integer("embedding_size", width, 1),
            outputs=outputs,
            tokens=0 if features else len(self._vocabulary) + 1,
            stack=stack,
            pooling=pooling if self._has_pooling else None,
        )
        network = SequenceNetwork(layout, cell, options | {"device": self.device}, rng)
        if self.pretrained is not None:
            network.rnn._replace(self.pretrained._parameters())
        return network

    def _cell_and_options(self) -> tuple[object, dict[str, Any]]:
        """Return the recurrent layer's cell and its constructor arguments."""
        extra = {} if self.layer_options is None else self.layer_options
        if not isinstance(extra, Mapping):
            raise TypeError(f"layer_options must be a dict, got {type(extra).__name__}")
        if repeated := [name for name in _TOP_LEVEL_OPTIONS if name in extra]:
            raise ValueError(f"{repeated[0]} is an argument of the estimator, not of layer_options")
        if self.pretrained is None:
            require_layer_options(self.cell, extra, "a sequence estimator")
            own = {name: getattr(self, name) for name in _TOP_LEVEL_OPTIONS}
            return self.cell, own | dict(extra)
        if not isinstance(self.pretrained, Recurrent):
            kind = type(self.pretrained).__name__
            raise TypeError(
                f"pretrained must be a native layer, as rf.from_torch gives, got {kind}"
            )
        if extra:
            raise ValueError("layer_options cannot go with pretrained, which has its own")
        options = self.pretrained._config() | {"dropout": self.dropout, "batch_first": False}
        if self.pretrained.precision == "int8":
            options["precision"] = None  # fine-tuning needs gradients
        return type(self.pretrained) if self.pretrained._graphs else self.pretrained._cell, options

    def _scores(self, X: Any) -> Any:
        """Return the outputs: (N, outputs), or without pooling a list of (steps, outputs)."""
        check_is_fitted(self)
        network = self.network_
        if (device := checked_device(self.device)) != network.rnn.device:
            network.rnn = network.rnn.to(device)
        sequences = self._encoded(self._read(X, reset=False))
        lengths, width = _lengths(sequences), self._score_width()
        results: list[Any] = [None] * len(sequences)
        for rows in inference_batches(np.arange(len(sequences)), lengths):
            scores, _ = network._scores([sequences[row] for row in rows])
            for column, row in enumerate(rows):
                results[row] = (
                    scores[column]
                    if self._has_pooling
                    else scores[:, column].reshape(-1, width)[: lengths[row]].copy()
                )
        if not self._has_pooling:
            return results
        return np.array(results).reshape(len(results), width)

    def _score_width(self) -> int:
        """Return the number of scores in one prediction. A tagger's step makes `stack` of them."""
        layout = self.network_._shape
        return layout.outputs // (1 if self._has_pooling else layout.stack)

    def _parameters_for_file(self) -> dict[str, Any]:
        """Return the arguments, with the layer's options read from the fitted layer.

        Those are plain values that JSON can hold, and they stand in for `pretrained`.
        """
        network, parameters = self.network_._description(), super()._parameters_for_file()
        options = network["options"]
        options.pop(GRAPHS, None)
        parameters |= {name: options.pop(name) for name in _TOP_LEVEL_OPTIONS}
        # `with_precision` may have changed the layer's precision, but a refit uses the original.
        given, pretrained = self.layer_options or {}, getattr(self.pretrained, "precision", None)
        options["precision"] = (
            "bfloat16" if "bfloat16" in (given.get("precision"), pretrained) else None
        )
        if self.pretrained is None:
            options = {name: options[name] for name in given if name in options}
        return parameters | {"cell": network["cell"], "layer_options": options or None}

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        stored = int8.for_file(self.network_._parameters(), self.network_._int8_names())
        weights = {f"network.{name}": array for name, array in stored.items()}
        fitted = {
            "network": self.network_._description(),
            "steps": getattr(self, "_step_names", []),
        }
        return fitted, weights | {"vocabulary": self._vocabulary}

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        stored, self._step_names = fitted["network"], list(map(str, fitted.get("steps", [])))
        layout = Layout(**stored["layout"])
        has_whole_frames = self._has_pooling or layout.outputs % layout.stack == 0
        if not has_whole_frames or (layout.pooling is not None) != self._has_pooling:
            raise ValueError(f"its network is not a {type(self).__name__}'s")
        require_stored(stored["cell"], stored["options"])
        self.network_ = SequenceNetwork(layout, stored["cell"], stored["options"], 0)
        own = under("network.", tensors)
        self.network_.load_state_dict(int8.from_file(own, self.network_._int8_names()))
        vocabulary = checks.integers("vocabulary", tensors["vocabulary"])
        shape = (max(layout.tokens - 1, 0),)
        self._vocabulary = checks.require_shape("vocabulary", vocabulary, shape)
