"""The parts of their docstrings that the RBF classifier and regressor share."""

MODEL = """
Unit j computes φ_j(x) = exp(-|x - t_j|² / (2 σ_j²)) from its centre t_j and width σ_j. Output k
is b_k + Σ_j w_jk φ_j(x), plus v_k · x with `direct`. A tuned network may measure |(x - t_j) A|
instead, with a learnt matrix A. Distances start by treating all columns alike, so scale columns
that have different units. `rnnfast.save` writes a fitted network.
"""

N_CENTERS = """
n_centers : int or "auto", default "auto"
    The number of units, at most 20,000. "auto" is 10 √n for n distinct rows, up to 1,000, or up
    to 200 with `direct` on more than 512 sparse columns. 0 needs `direct`, and gives a linear
    ridge model.
"""

WIDTH_AND_ALPHA = """
width : float or {"auto", "max_distance", "nearest", "radius"}, default "auto"
    The width σ. A number is used for all the units, and "auto" chooses one number by the error
    on held-out rows. The others are rules:

    - "max_distance": d / sqrt(2 k), for k centres that are at most d apart.
    - "nearest": each centre's mean distance to its two nearest centres.
    - "radius": each centre's RMS distance to the rows that are nearest to it.
width_scale : float, default 1.0
    Multiplies the widths from a rule, which are often too narrow in many dimensions.
alpha : float or "auto", default "auto"
    The ridge penalty on the weights, above 0. The bias has none. "auto" chooses it by the error
    on held-out rows.
direct : bool, default False
    Add weights v from the inputs straight to the outputs.
"""

TUNING = """
tune : "auto", bool or collection of {"centers", "widths", "metric"}, default DEFAULT
    What gradient descent tunes along with the weights: all three for True, and none for False.
    "auto" tunes all three if that is clearly better on held-out rows. It tries only with K-means
    centres, an automatic `width` and `alpha`, no `spherical`, at least 2,500 distinct rows, and at
    most 128 columns and 64 outputs.
tune_steps : int or "auto", default "auto"
    The steps of gradient descent, of 256 rows each. "auto" is 8 passes over the rows, within 1,000
    to 5,000 steps, or from 200 with tune="auto".
"""

COMPUTATION = """
spherical : bool, default False
    Scale the rows and centres to unit length, so that only their cosines count. Tuning may then
    move the centres off the sphere.
random_state : int, numpy.random.RandomState or numpy.random.Generator, optional
    Seeds the centres and the choice of held-out rows. None draws from NumPy's global state.
device : str, default "cpu"
    With "cuda" or "cuda:N", K-means and the units run on a GPU. X stays in host memory. The width
    rules, tuning and the output layer run on the CPU.
"""

ATTRIBUTES = """
centers_ : ndarray or sparse matrix of shape (n_units, n_features)
    The centres. They are sparse if X is sparse and has more than 512 columns.
widths_ : ndarray of shape (n_units,)
    Each unit's σ.
metric_ : ndarray of shape (n_features, n_features) or None
    The matrix A, if it was learnt.
alpha_ : float
    The ridge penalty that was used.
coef_ : ndarray of shape (n_outputs, n_units)
    The weights w from the units.
direct_coef_ : ndarray of shape (n_outputs, n_features)
    The weights v from the inputs. Without `direct` it has no columns.
intercept_ : ndarray of shape (n_outputs,)
    The biases b.
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The names of the columns, if X was a data frame whose columns have string names.
"""

NOTES = """
K-means takes up to 10 Lloyd steps from a k-means++ start. It holds dense centres over the columns
that its rows use, so on wide sparse rows the classifier's "per_class" needs far less time and
memory than "kmeans". With centers="all", the time is cubic in the number of rows.

Automatic choices come from trial networks, which are fitted on four fifths of at most 10,000 rows
and scored on the rest. Small data goes through up to five such folds. Up to 8 widths are tried,
from half the usual distance to the nearest centre up to four times the rows' RMS distance from
their mean. A regressor with nothing left to "auto" skips the trials.

Tuning is Adam from the ridge solution. With the squared loss, a ridge then fits the output layer
again. Neither tuning nor the hinge loss takes more than 512 sparse columns, or 2,048 dense ones
with `direct`.

The ridge's normal equations are summed in float64 over chunks of rows, so a fit holds a copy of X
and a few units × units matrices. Direct weights on more than 2,048 dense or 512 sparse columns are
solved by iteration instead, which holds the units' values for all the rows; if it does not
converge, raise `alpha`. With `direct`, `alpha` applies as if the units and the columns had each
been scaled to a total variance of 1, but `coef_` and `direct_coef_` are for the unscaled values.

One seed gives the same bits on any number of threads. For that, NumPy's and SciPy's BLAS are held
to one thread in the whole process while a network fits or predicts. A BLAS that threadpoolctl
cannot limit, such as Apple's Accelerate, may change the last bits.
"""

ROWS = """
X : array-like or sparse matrix of shape (n_samples, n_features)
    The rows, with the columns that `fit` was given.
"""
