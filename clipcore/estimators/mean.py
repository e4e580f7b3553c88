"""The mean."""

from typing import Any, Self

from numpy import ndarray
from numpy.typing import ArrayLike

from clipcore._checks import Array
from clipcore._shortcut import learnt_unchecked
from clipcore.data.arrays import as_columns
from clipcore.estimators.base import ClippedEstimator, fitted_model
from clipcore.parameters import HalfLife
from clipcore.theory import Plan


class ClippedMean(ClippedEstimator):
    """The mean of each column, with the few wildest rows clipped.

    Parameters
    ----------
    delta : float, default=0.01
        The failure probability that the clip level is set for. Smaller clips harder.
    constraint : ConvexSet or callable, optional
        A set from `clipcore.sets`, or a projection, that holds the estimate.
    plan : Plan, optional
        A plan from `clipcore.theory`, to run exactly the paper's algorithm from zero.
    total_rows : int, optional
        For a shard that will be merged: the size of the whole data, whose clip level it then uses.
    n_jobs : int, optional
        Threads for `fit`; -1 means one for each core.
    keep_rows : bool, default=False
        Whether `save` and pickle write the rows that the model still holds, for an exact resume.
    frequency_weights : bool, default=False
        Whether a weight of 3 stands for three rows. Weights must then be whole numbers.
    half_life : float or timedelta, optional
        The age at which a row's weight has halved: in rows, or given a `time` for each row, in its
        units. Timestamps need a timedelta. `fit` then keeps the rows' order, on one thread.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
    standard_errors_ : ndarray of shape (n_features,)
    covariance_ : ndarray of shape (n_features, n_features)
        Of `mean_`, not of the rows. Past 8 columns without clusters, or with a `half_life`, it is
        NaN off the diagonal.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if the columns had names.
    n_samples_seen_ : int
        The rows learnt from, leaving out those of weight 0.
    n_clipped_ : int
        The rows whose gradient was clipped.
    n_passes_ : int
        How often the last source was read.
    n_skipped_ : int
        The incomplete rows that the last `fit_stream` left out. Only that method sets it.

    Examples
    --------
    >>> from clipcore import ClippedMean
    >>> ClippedMean().fit([1, 2, 3, 6]).mean_
    array([3.])
    """

    _kind = "mean"

    def __init__(
        self,
        delta: float = 0.01,
        constraint: Any = None,
        plan: Plan | None = None,
        total_rows: int | None = None,
        n_jobs: int | None = None,
        keep_rows: bool = False,
        frequency_weights: bool = False,
        half_life: HalfLife = None,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        cluster: ArrayLike | None = None,
        time: Any = None,
    ) -> Self:
        """Start afresh, and make one pass. A 1-D X is a stream of numbers; y is ignored.

        The other arguments are as in `ClippedLinearRegression.fit`.
        """
        return self._fit(X, None, sample_weight, None, cluster, time)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        cluster: ArrayLike | None = None,
        time: Any = None,
    ) -> Self:
        """Learn from more rows. How they are cut into calls changes only rounding."""
        if type(X) is not ndarray or X.ndim != 2:  # a call would slow a single row
            X = as_columns(X)
        if (
            cluster is None
            and time is None
            and learnt_unchecked(self.__dict__, self._model, X, None, sample_weight)
        ):
            return self
        return self._partial_fit(X, None, sample_weight, None, cluster, time)

    @property
    def mean_(self) -> Array:
        """The estimate, of shape (n_features,)."""
        return fitted_model(self).estimate().coef[0].copy()
