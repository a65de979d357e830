"""K-means as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from rnnfast._base import checks
from rnnfast._base.host import gpu_library_name
from rnnfast._base.types import Array
from rnnfast._distributed import ALONE, Ranks, joined
from rnnfast._gpu.libraries import library_for
from rnnfast._sklearn.estimator import Estimator, seed_of
from rnnfast.cluster._dataset import Clustering, WeightedPoints, row_weights
from rnnfast.cluster._gpu_points import AnyPoints, points_on
from rnnfast.cluster._kmeans import solve, warn_of_empty_clusters
from rnnfast.cluster._points import common_dtype

# isort: split
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):  # type: ignore[misc]
    """scikit-learn's KMeans, with `partial_fit`, `spherical` and `device`. See docs/clustering.md.

    Both values of `algorithm` run the same exact, pruned iteration, and X is never written,
    whatever `copy_x`.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        spherical: bool = False,
        device: str = "cpu",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.spherical = spherical
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, comm: Any = None) -> Self:
        """With `comm`, X and `labels_` are this rank's rows."""
        with joined(comm) as ranks:
            with self._all_or_nothing():
                data, result = self._solve(X, sample_weight, self.max_iter, ranks)
                self._keep(result)
            warn_of_empty_clusters(data, result, ConvergenceWarning)
        return self._report() if ranks.is_first else self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """One mini-batch step: each centre becomes the mean of all the points it has been given.

        The first batch also chooses the start. `labels_` and `inertia_` are the last batch's.
        """
        if not self.__sklearn_is_fitted__():
            return self._keep(self._solve(X, sample_weight, 1)[1])._report()
        centres = self.cluster_centers_
        points = points_on(self.device, self._validated(X, reset=False), centres.dtype)
        result = WeightedPoints(points, sample_weight, self.spherical).lloyd(
            centres, self._masses, 1, prune=False
        )
        return self._keep(result._replace(steps=self.n_iter_ + 1))._report()

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, comm: Any = None
    ) -> Any:
        labels = self.fit(X, sample_weight=sample_weight, comm=comm).labels_
        return library_for("X", X, "cuda").from_host(labels)

    def predict(self, X: Any) -> Any:
        points, centres = self._beside_centres(X)
        return points.as_given(points.nearest(centres)[0])

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre."""
        points, centres = self._beside_centres(X)
        return points.pairwise(centres, None)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X."""
        points, centres = self._beside_centres(X)
        return -float((points.nearest(centres)[1] * row_weights(sample_weight, points.rows)).sum())

    def _validated(self, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
        if not gpu_library_name(X):
            return super()._validated(X, reset=reset)
        if not reset:
            check_is_fitted(self)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _solve(
        self, X: Any, sample_weight: Any, steps: int, ranks: Ranks = ALONE
    ) -> tuple[WeightedPoints, Clustering]:
        checks.choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        with ranks.failing_together():
            X = self._validated(X, reset=True)
        ranks.require_same(self._column_names())

        def call_init(rng: np.random.Generator) -> Any:
            random_state = np.random.RandomState(rng.integers(2**32))
            return self.init(X, self.n_clusters, random_state=random_state)

        data = WeightedPoints.of(X, sample_weight, self.spherical, self.device, ranks)
        init, seed = call_init if callable(self.init) else self.init, seed_of(self.random_state)
        return data, solve(data, self.n_clusters, init, self.n_init, steps, self.tol, seed)

    def _keep(self, result: Clustering) -> Self:
        self.cluster_centers_: Array = result.centres
        self.labels_, self.inertia_ = result.labels, result.inertia
        self._masses: Array = result.masses
        self.n_iter_: int = result.steps
        self._n_features_out = len(result.centres)
        return self

    def _report(self) -> Self:
        if self.verbose:
            print(f"Inertia {self.inertia_:g} after {self.n_iter_} steps.")
        return self

    def _beside_centres(self, X: Any) -> tuple[AnyPoints, Array]:
        X = self._validated(X, reset=False)
        points = points_on(self.device, X, common_dtype(X, self.cluster_centers_))
        centres = points.matching("cluster_centers_", self.cluster_centers_)
        return points.on_sphere() if self.spherical else points, centres

    def _parameters_for_file(self) -> dict[str, Any]:
        parameters = super()._parameters_for_file()
        if isinstance(self.init, list | tuple):  # its rows may be arrays, which JSON cannot hold
            parameters["init"] = np.asarray(self.init)
        return parameters

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        tensors = {"centers": self.cluster_centers_, "labels": self.labels_, "masses": self._masses}
        return {"inertia": self.inertia_, "steps": self.n_iter_}, tensors

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        count = tensors["masses"].size
        masses = checks.reals("masses", tensors["masses"], np.dtype(np.float64))
        centres = checks.floats("centers", tensors["centers"])
        checks.require_shape("centers", centres, (count, self.n_features_in_))
        checks.require_shape("masses", masses, (count,))
        steps = checks.integer("steps", fitted["steps"], 1)
        self._keep(Clustering(centres, tensors["labels"], float(fitted["inertia"]), masses, steps))
