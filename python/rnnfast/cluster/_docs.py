"""The descriptions of the arguments that `kmeans` and `KMeans` share."""

DATA = """
X : array-like or sparse matrix of shape (n_samples, n_features)
    One point in each row. float32 stays float32, and any other type is computed in float64;
    uint8 and float16 are not copied for that. With a CUDA device, X must be dense, and may be a
    CuPy array or a CUDA tensor.
"""

STOPPING = """
n_init : int or "auto", default "auto"
    The number of runs from different starts, of which the one with the least inertia is kept.
    "auto" is 1 for "k-means++" and "hierarchical", and otherwise 10. Given centres are run only
    once.
max_iter : int, default 300
    The maximum number of Lloyd steps in a run, with those that follow each refining move.
tol : float, default 1e-4
    A run stops when no label changes, or when the squared shifts of the centres sum to at most
    `tol` times the mean weighted variance of the columns.
refine : bool, default True
    Leave local optima, by merging two clusters and splitting another wherever that lowers the
    inertia. Only the best of several runs is refined, and not if it has used up `max_iter`.
    Centres that are given, or come from a function, are never refined.
"""

SPHERICAL = """
spherical : bool, default False
    Cluster by cosine similarity. The rows, in a copy, and the centres are scaled to unit
    length, so the inertia is the weighted sum of 2 - 2 cos.
"""

DEVICE = """
device : str, default "cpu"
    Where to compute: "cpu", "cuda" or "cuda:N".
"""

SAMPLE_WEIGHT = """
sample_weight : array-like of shape (n_samples,) or float, optional
    A weight of 0 or more for each row; 1 by default. A weight of 2 counts as a repeated row.
"""

COMM = """
comm : mpi4py communicator, optional
    Cluster the rows of all its ranks together, on the CPU. Each rank passes its own rows and
    the same options. It gets the same centres as the others, and the labels of its own rows.
    X must have the same columns and dtype on every rank, and be sparse on all or none; `KMeans`
    needs a row on each. The first centres come from a pooled sample of 20,000 rows, or of 32 for
    each centre if that is more. From the same start, the result is one process's, up to rounding.
"""

IGNORED_Y = """
y : None
    Ignored. scikit-learn's pipelines pass it.
"""
