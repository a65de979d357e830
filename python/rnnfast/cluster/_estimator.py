"""K-means as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast._base.host import gpu_library_name
from rnnfast._base.types import Array, Communicator, Matrix, RandomState
from rnnfast._distributed import ALONE, Ranks, joined
from rnnfast._gpu.libraries import library_for
from rnnfast._sklearn.estimator import Estimator, seed_of
from rnnfast.cluster import _docs
from rnnfast.cluster._dataset import Clustering, WeightedPoints, row_weights
from rnnfast.cluster._gpu_points import AnyPoints, points_on
from rnnfast.cluster._kmeans import solve, warn_of_empty_clusters
from rnnfast.cluster._moves import reseeded_step
from rnnfast.cluster._points import COMPACT_DTYPES, common_dtype

# isort: split
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_with_shared_docs = filled(
    data=_docs.DATA,
    ignored_y=_docs.IGNORED_Y,
    sample_weight=_docs.SAMPLE_WEIGHT,
    stopping=_docs.STOPPING,
    spherical=_docs.SPHERICAL,
    device=_docs.DEVICE,
    comm=_docs.COMM,
)


@_with_shared_docs
class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):  # type: ignore[misc]
    """K-means clustering as a scikit-learn estimator, for dense or sparse rows.

    It can replace `sklearn.cluster.KMeans`, and adds mini-batch steps, clustering by cosine, GPUs
    and MPI. `rnnfast.save` writes a fitted one, but leaves out an `init` function and a generator
    given as `random_state`. The notes of `rnnfast.kmeans` describe the method.

    Parameters
    ----------
    n_clusters : int, default 8
        The number of clusters, at most the number of rows.
    init : {"k-means++", "random", "hierarchical"}, array-like or callable, default "k-means++"
        The first centres: chosen by greedy k-means++, drawn from the rows by weight, found by two
        levels of K-means on a sample, given as an array of shape (n_clusters, n_features), or
        returned by ``init(X, n_clusters, random_state=...)``. For thousands of centres,
        "hierarchical" with a `max_iter` of about 3 is far quicker.
    $stopping
    verbose : int, default 0
        If not 0, print the inertia and the number of steps after each fit.
    random_state : int, numpy.random.RandomState or numpy.random.Generator, optional
        Seeds the choice of the first centres. None draws from NumPy's global state. A number gives
        other centres than it does in scikit-learn.
    copy_x : bool, default True
        Accepted for compatibility. X is never written.
    algorithm : {"lloyd", "elkan"}, default "lloyd"
        Accepted for compatibility. Both run Lloyd's algorithm, with bounds that skip distances but
        never change a label.
    $spherical
    $device

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The cluster centres. The attributes are NumPy arrays on any device.
    labels_ : ndarray of shape (n_samples,)
        The index of each training row's nearest centre.
    inertia_ : float
        The weighted sum of the squared distances from the training rows to their centres.
    n_iter_ : int
        The number of Lloyd steps in the best run, plus one for each later `partial_fit`.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X was a data frame whose columns have string names.

    Examples
    --------
    >>> import rnnfast as rf
    >>> model = rf.KMeans(2, random_state=0).fit([[0, 0], [0, 2], [10, 0], [10, 2]])
    >>> sorted(model.cluster_centers_.round(3).tolist())
    [[0.0, 1.0], [10.0, 1.0]]
    >>> bool(model.predict([[9, 1]])[0] == model.labels_[2])
    True
    """

    refine = False  # A pickle from the first release lacks it, and goes on as it did.

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | Matrix | Callable[..., Matrix] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        refine: bool = True,
        verbose: int = 0,
        random_state: RandomState = None,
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
        self.refine = refine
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

    @_with_shared_docs
    def fit(
        self,
        X: Matrix,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        comm: Communicator | None = None,
    ) -> Self:
        """Cluster the rows of X. A fit that fails leaves the earlier model unchanged.

        Parameters
        ----------
        $data
        $ignored_y
        $sample_weight
        $comm

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If X holds NaN or infinity, or has fewer rows than `n_clusters`.

        Warns
        -----
        sklearn.exceptions.ConvergenceWarning
            If a cluster ends empty, as when X has fewer distinct rows than clusters.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.KMeans(1, random_state=0).fit([[0], [4]], sample_weight=[3, 1])
        >>> model.cluster_centers_.round(3).tolist()
        [[1.0]]
        """
        with joined(comm) as ranks:
            with self._all_or_nothing():
                data, result = self._solve(X, sample_weight, self.max_iter, ranks)
                self._store(result)
            warn_of_empty_clusters(data, result, ConvergenceWarning)
        if ranks.is_first:
            self._report()
        return self

    @_with_shared_docs
    def partial_fit(
        self, X: Matrix, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take one mini-batch step: move each centre to the mean of all its points so far.

        On an unfitted estimator, the batch also chooses the first centres, so it needs at least
        `n_clusters` rows. Afterwards `labels_` and `inertia_` describe the latest batch. With
        `refine`, a batch that holds new clusters gives them the centres that the earlier points
        need least, so batches of at least `n_clusters` rows may come in any order. A centre's index
        can then change its meaning, which it never does with given first centres. This method also
        goes on from `fit`.

        Parameters
        ----------
        $data
        $ignored_y
        $sample_weight

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.KMeans(1, random_state=0)
        >>> model.partial_fit([[0], [2]]).cluster_centers_.round(3).tolist()
        [[1.0]]
        >>> model.partial_fit([[7]]).cluster_centers_.round(3).tolist()
        [[3.0]]
        """
        if not self.__sklearn_is_fitted__():
            _, result = self._solve(X, sample_weight, 1)
        else:
            centres = self.cluster_centers_
            points = points_on(self.device, self._validated(X, reset=False), centres.dtype)
            data = WeightedPoints(points, sample_weight, self.spherical)
            reseeded = None
            if checks.flag("refine", self.refine) and isinstance(self.init, str):
                reseeded = reseeded_step(data, centres, self._masses, self.n_iter_)
            result = reseeded or data.lloyd(centres, self._masses, 1, prune=False)
            result = result._replace(steps=self.n_iter_ + 1)
        self._store(result)
        self._report()
        return self

    @_with_shared_docs
    def fit_predict(
        self,
        X: Matrix,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        comm: Communicator | None = None,
    ) -> Array:
        """Cluster the rows of X, as `fit` does, and return their labels.

        Parameters
        ----------
        $data
        $ignored_y
        $sample_weight
        $comm

        Returns
        -------
        ndarray of shape (n_samples,)
            `labels_`, as an array of X's library if X is in GPU memory.

        Examples
        --------
        >>> import rnnfast as rf
        >>> X = [[0.0], [1.0], [10.0], [11.0]]
        >>> labels = rf.KMeans(2, random_state=0).fit_predict(X)
        >>> (labels == labels[0]).tolist()
        [True, True, False, False]
        """
        self.fit(X, sample_weight=sample_weight, comm=comm)
        labels: Array = library_for("X", X, "cuda").from_host(self.labels_)
        return labels

    @_with_shared_docs
    def predict(self, X: Matrix) -> Array:
        """Assign each row to its nearest centre.

        Parameters
        ----------
        $data

        Returns
        -------
        ndarray of shape (n_samples,)
            Indices into `cluster_centers_`, as an array of X's library if X is in GPU memory.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.KMeans(2, init=[[0], [10]]).fit([[0], [1], [9], [10]])
        >>> model.predict([[8], [2]]).tolist()
        [1, 0]
        """
        points, centres = self._points_and_centres(X)
        labels: Array = points.like_input(points.nearest(centres)[0])
        return labels

    @_with_shared_docs
    def transform(self, X: Matrix) -> Array:
        """Compute the Euclidean distance from each row to each centre.

        With `spherical`, the rows are first scaled to unit length.

        Parameters
        ----------
        $data

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            The distances, as an array of X's library if X is in GPU memory.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.KMeans(2, init=[[0], [10]]).fit([[0], [10]])
        >>> model.transform([[3]]).round(3).tolist()
        [[3.0, 7.0]]
        """
        points, centres = self._points_and_centres(X)
        distances: Array = points.pairwise(centres, None)
        return distances

    @_with_shared_docs
    def score(self, X: Matrix, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Score how near the rows of X are to the centres. Higher is better.

        Parameters
        ----------
        $data
        $ignored_y
        $sample_weight

        Returns
        -------
        float
            Minus the weighted sum of the squared distances from the rows to their nearest centres.

        Examples
        --------
        >>> import rnnfast as rf
        >>> X = [[0.0], [1.0], [10.0], [11.0]]
        >>> round(float(rf.KMeans(2, random_state=0).fit(X).score(X)), 3)
        -1.0
        """
        points, centres = self._points_and_centres(X)
        return -float((points.nearest(centres)[1] * row_weights(sample_weight, points.rows)).sum())

    def _validated(self, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
        if not gpu_library_name(X):
            return super()._validated(
                X, reset=reset, dtype=[np.float64, np.float32, *COMPACT_DTYPES]
            )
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

        init: Any = self.init

        def call_init(rng: np.random.Generator) -> Any:
            random_state = np.random.RandomState(rng.integers(2**32))
            rows = X.astype(float) if isinstance(X, np.ndarray) and X.dtype in COMPACT_DTYPES else X
            return init(rows, self.n_clusters, random_state=random_state)

        data = WeightedPoints.of(X, sample_weight, self.spherical, self.device, ranks)
        start = call_init if callable(init) else init
        seed = seed_of(self.random_state)
        return data, solve(
            data, self.n_clusters, start, self.n_init, steps, self.tol, seed, self.refine
        )

    def _store(self, result: Clustering) -> None:
        self.cluster_centers_: Array = result.centres
        self.labels_, self.inertia_ = result.labels, result.inertia
        self._masses: Array = result.masses
        self.n_iter_: int = result.steps
        self._n_features_out = len(result.centres)

    def _report(self) -> None:
        if self.verbose:
            print(f"Inertia {self.inertia_:g} after {self.n_iter_} steps.")

    def _points_and_centres(self, X: Any) -> tuple[AnyPoints, Array]:
        X = self._validated(X, reset=False)
        points = points_on(self.device, X, common_dtype(X, self.cluster_centers_))
        centres = points.checked_centres("cluster_centers_", self.cluster_centers_)
        return points.normalised() if self.spherical else points, centres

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
        self._store(
            Clustering(
                centres, tensors["labels"], float(fitted["inertia"]), masses, steps, np.empty(0)
            )
        )
