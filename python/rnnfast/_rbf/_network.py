"""The base class of the RBF classifier and regressor: fitting, scoring, saving and loading."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from rnnfast._base import checks
from rnnfast._base.checks import require_finite
from rnnfast._base.chunks import chunks
from rnnfast._base.types import Array, Communicator, Matrix, RandomState
from rnnfast._distributed import joined
from rnnfast._gpu.extension import checked_device
from rnnfast._rbf._blas import one_blas_thread
from rnnfast._rbf._fitting import Choices, NetworkFitter
from rnnfast._rbf._matrices import checked_csr, checked_rows
from rnnfast._rbf._options import hyperparameters
from rnnfast._rbf._ridge import OutputLayer
from rnnfast._rbf._samples import Samples, TrainingSet
from rnnfast._rbf._search import Search, SearchResult
from rnnfast._rbf._units import Units
from rnnfast._sklearn.estimator import Estimator, require_on_host, seed_of
from rnnfast.cluster import is_sparse, require_dense

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _finite_tensor(tensors: dict[str, Array], name: str, shape: tuple[int, ...]) -> Array:
    array = checks.require_shape(name, checks.floats(name, tensors[name]), shape)
    require_finite(name, array)
    return array


class RBFNetwork(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Gaussian units and a linear output layer. A subclass turns y into the targets."""

    _CENTRE_CHOICES: tuple[str, ...] = ("kmeans", "random", "all")
    n_centers: int | str
    centers: str | Matrix
    width: str | float
    width_scale: float
    alpha: str | float
    direct: bool
    spherical: bool
    random_state: RandomState
    device: str
    # A pickle from the first release lacks these.
    tune: str | bool | Collection[str] = False
    tune_steps: int | str = "auto"
    metric_: Array | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        comm: Communicator | None = None,
    ) -> Self:
        """Choose the centres and widths, and fit the output layer.

        The order of the rows has no effect. A fit that fails leaves the earlier model unchanged.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, in host memory. With a CUDA device they must be dense.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            For the classifier, a label for each row, of at least two classes. For the regressor,
            one or several numbers for each row.
        sample_weight : array-like of shape (n_samples,) or float, optional
            A weight of 0 or more for each row; 1 by default. A weight of 2 equals a repeated row.
        comm : mpi4py communicator, optional
            Fit one network to the rows of all its ranks. Each rank passes its own rows, at least
            one of them with weight, and ends with the same model. A rank may lack some classes. The
            Lloyd steps and the output layer use every row. The trials and centers="random" use a
            pooled sample of 10,000 rows, and gradient descent one of 200,000.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If X or y holds NaN or infinity. The message names the row.

        Warns
        -----
        sklearn.exceptions.ConvergenceWarning
            If X has fewer distinct rows than `n_centers`, or if the iterative solver for direct
            weights on wide rows does not converge.

        Examples
        --------
        >>> import numpy as np
        >>> import rnnfast as rf
        >>> X = np.linspace(-3, 3, 50)[:, None]
        >>> model = rf.RBFRegressor(8, random_state=0).fit(X, np.hstack([np.sin(X), np.cos(X)]))
        >>> model.centers_.shape, model.coef_.shape
        ((8, 1), (2, 8))
        """
        with joined(comm) as ranks, self._all_or_nothing(), one_blas_thread():
            # The seed and any given centres are taken from the first rank, so they may differ.
            method = self.centers if isinstance(self.centers, str) else "given"
            ranks.require_same(self.get_params() | {"random_state": None, "centers": method})
            with ranks.failing_together():
                require_on_host(self, y)
                X, checked_y = self._checked_data(X, y)
                X = self._checked_rows(X)
            ranks.require_same(self._column_names())
            return self._learn(TrainingSet(X, checked_y, sample_weight, ranks))

    def transform(self, X: Matrix) -> Array:
        """Compute the units' values, as features for another model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_units)
            Each row's value in each unit, from 0 to 1.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.RBFRegressor(centers=[[0.0], [2.0]], width=1.0).fit([[0], [2]], [1, 5])
        >>> model.transform([[0]]).round(3).tolist()
        [[1.0, 0.135]]
        """
        return np.vstack([hidden for hidden, _ in self._hidden_chunks(X)])

    @property
    def _n_features_out(self) -> int:
        return len(self.widths_)

    def _checked_data(self, X: Any, y: Any) -> tuple[Any, Array]:
        """Return X and y as scikit-learn's checks convert them."""
        raise NotImplementedError

    def _learn(self, data: TrainingSet) -> Self:
        """Turn y into targets, and call `_fit` with them."""
        raise NotImplementedError

    def _checked_rows(self, X: Any) -> Any:
        require_dense(X, checked_device(self.device))
        return checked_rows(X, checks.flag("spherical", self.spherical))

    def _fit(self, samples: Samples, loss: str | None) -> SearchResult | None:
        """Fit and store the network. Return the search's result, or None if it needed none.

        A classifier passes its `loss`, and always gets held-out scores.
        """
        options = hyperparameters(self, samples, loss)
        fitter, seed = NetworkFitter(samples, options), samples.agreed(seed_of(self.random_state))
        # With separate generators, the final centres do not depend on whether there was a search.
        trial_rng, final_rng = np.random.default_rng(seed).spawn(2)
        width, alpha, search = options.width, options.alpha, None
        if loss or alpha is None or (width == "auto" and options.units):
            search = Search(fitter, trial_rng).run()
            choices = search.choices
        else:
            choices = Choices(width, alpha, options.tuned, alpha)
        self._store(*fitter.fit_final(choices, final_rng), choices.alpha)
        if self.n_centers != "auto" and len(self.widths_) < options.units:
            message = (
                f"n_centers is {options.units}, but X has distinct rows for only "
                f"{len(self.widths_)}"
            )
            # Level 4 is the caller of `fit`.
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return search

    def _store(self, units: Units, layer: OutputLayer, alpha: float) -> None:
        self.centers_, self.widths_, self.metric_ = units
        self.alpha_ = float(alpha)
        self.coef_, self.direct_coef_ = layer.unit_weights.T, layer.direct_weights.T
        self.intercept_ = layer.bias

    def _scores(self, X: Any) -> Array:
        """Return the outputs for X, as (rows, outputs)."""
        return np.vstack(list(self._score_chunks(X)))

    def _score_chunks(self, X: Any) -> Iterator[Array]:
        for hidden, rows in self._hidden_chunks(X):
            layer = OutputLayer(self.coef_.T, self.direct_coef_.T, self.intercept_)
            yield layer.scores(hidden, rows)

    def _hidden_chunks(self, X: Any) -> Iterator[tuple[Array, Any]]:
        """Yield the units' values and the rows, a chunk at a time, which bounds the memory."""
        X = self._checked_rows(self._validated(X, reset=False))
        is_made_dense = not is_sparse(X) or self.metric_ is not None
        width = len(self.widths_) + (self.centers_.shape[1] if is_made_dense else 0)
        parts = (X[part] for part in chunks(X.shape[0], max(width, len(self.intercept_))))
        if is_sparse(self.centers_) and checked_device(self.device) != "cpu":
            raise ValueError("the centres are sparse, so device must be 'cpu'")
        units = Units(self.centers_, self.widths_, self.metric_)
        with one_blas_thread():
            yield from ((units.values(part, self.device), part) for part in parts)

    def _parameters_for_file(self) -> dict[str, Any]:
        parameters = super()._parameters_for_file()
        if not isinstance(self.centers, str) and not is_sparse(self.centers):
            parameters["centers"] = np.asarray(self.centers, float)
        if not isinstance(self.tune, str | bool | np.bool_):
            parameters["tune"] = sorted(self.tune)
        return parameters

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        centres = self.centers_
        tensors = {
            "centers": centres.data if is_sparse(centres) else centres,
            "widths": self.widths_,
            "unit_weights": self.coef_.T,
            "direct_weights": self.direct_coef_.T,
            "bias": self.intercept_,
        }
        if is_sparse(centres):
            tensors |= {"center_columns": centres.indices, "center_starts": centres.indptr}
        if self.metric_ is not None:
            tensors["metric"] = self.metric_
        return {"alpha": self.alpha_}, tensors

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        count, columns, outputs = tensors["widths"].size, self.n_features_in_, tensors["bias"].size
        checks.integer("the number of outputs", outputs, 1)
        checks.flag("spherical", self.spherical)
        metric = None
        if "center_starts" in tensors:
            at, starts = tensors["center_columns"], tensors["center_starts"]
            if at.dtype.kind != "i" or starts.dtype.kind != "i":
                raise ValueError("center_columns and center_starts must be integers")
            arrays = _finite_tensor(tensors, "centers", (at.size,)), at.copy(), starts.copy()
            centres = checked_csr("centers", arrays, (count, columns))
        else:
            centres = _finite_tensor(tensors, "centers", (count, columns))
            if "metric" in tensors:
                checks.integer("the number of units", count, 1)
                metric = _finite_tensor(tensors, "metric", (columns, columns))
        widths = _finite_tensor(tensors, "widths", (count,))
        checks.positive("widths", widths.min(initial=1))
        direct_rows = columns if tensors["direct_weights"].size else 0
        layer = OutputLayer(
            _finite_tensor(tensors, "unit_weights", (count, outputs)),
            _finite_tensor(tensors, "direct_weights", (direct_rows, outputs)),
            _finite_tensor(tensors, "bias", (outputs,)),
        )
        self._store(
            Units(centres, widths, metric), layer, checks.positive("alpha", fitted["alpha"])
        )
