"""The regressors: one short class for each loss."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_tweedie_score
from sklearn.utils import Tags

from clipcore._checks import Array
from clipcore._shortcut import forecast, learnt_unchecked, scored_unchecked
from clipcore.estimators.base import fitted_model
from clipcore.estimators.linear import ClippedLinearModel
from clipcore.parameters import HalfLife
from clipcore.theory import Plan


class ClippedRegressor(RegressorMixin, ClippedLinearModel):
    _has_link = False  # whether a prediction differs from its score

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        time: Any = None,
    ) -> Self:
        """Start afresh, and read the rows, more than once if one pass is not precise enough.

        Parameters
        ----------
        X : array, sparse matrix or frame, of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like, optional
            Only their ratios matter, unless `frequency_weights` is set.
        offset : array-like, optional
            Added to each row's score, before any link.
        cluster : array-like, optional
            Equal values mark rows that are not independent. It changes only the errors.
        time : array-like, optional
            Numbers or timestamps that never fall, for `half_life`.
        """
        return self._fit(X, y, sample_weight, offset, cluster, time)

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        time: Any = None,
    ) -> Self:
        """Learn from more rows, in order. How they are cut into calls changes only rounding."""
        if (
            offset is None
            and cluster is None
            and time is None
            and learnt_unchecked(self.__dict__, self._model, X, y, sample_weight)
        ):
            return self
        return self._partial_fit(X, y, sample_weight, offset, cluster, time)

    def predict_and_learn(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        time: Any = None,
    ) -> Array:
        """Learn like `partial_fit`, and return each row's prediction from the rows before it."""
        if offset is None and cluster is None and time is None:
            model: Any = self._model
            if (scores := scored_unchecked(self.__dict__, model, X, y, sample_weight)) is not None:
                return model.predictions(scores)
        return self._predict_and_learn(X, y, sample_weight, offset, cluster, time)

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Array:
        """Return the prediction for each row. The `offset` is 0 unless it is given."""
        model: Any = self._model
        if offset is None and (scores := forecast(model, X)) is not None:
            return model.predictions(scores) if self._has_link else scores
        return fitted_model(self).predict(self._to_predict(X, offset))

    @property
    def coef_(self) -> Array:
        """A coefficient for each of `term_names_`, in the data's own units."""
        return fitted_model(self).estimate().coef[0].copy()

    @property
    def intercept_(self) -> float:
        """The intercept; 0 if `fit_intercept` is off."""
        return float(fitted_model(self).estimate().intercept[0])


class ClippedLinearRegression(ClippedRegressor):
    """Least squares: the mean of y given X.

    Parameters
    ----------
    fit_intercept : bool, default=True
    alpha : float, default=0
        Adds ``alpha / 2 * |coef_|**2`` to the mean loss.
    preconditioner : {"auto", "full", "diagonal", "none"}, default="auto"
        "auto" solves for the batch fit at any width. "diagonal" is one pass of averaged SGD:
        much faster on wide rows, but approximate.
    shuffle : bool, default=True
        Whether `fit` takes the rows in a fixed scrambled order, with a plan or the diagonal
        method. X is not copied.
    delta, constraint, plan, total_rows, n_jobs, keep_rows, half_life
        As in `ClippedMean`. The constraint binds `coef_`, not the intercept.
    categorical : list of str or int, optional
        Numeric columns to take as categories, as text and categorical columns always are.
        Columns that have no names are given by position.
    interactions : list of pairs of columns, optional
        Each adds the product of two features, such as ``("region", "age")``.
    missing : {"skip", "indicator"}, optional
        Whether to skip a row that lacks a number, or to give that column's gaps a term. By
        default, NaN is an error in `fit` and `partial_fit`, and `fit_stream` skips its row.
    frequency_weights : bool, default=False
        Whether a weight of 3 stands for three rows. Otherwise only the weights' ratios matter.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        In the data's own units. A number has one term, and a category one for each level but the
        first.
    intercept_ : float
    term_names_ : ndarray of shape (n_terms,)
        Such as "age", "region[North]" or "age:power".
    standard_errors_ : ndarray of shape (n_terms + 1,)
        The intercept's is last, and is left out if `fit_intercept` is off.
    covariance_ : ndarray of shape (n_terms + 1, n_terms + 1)
        In the same order.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if the columns had names.
    n_samples_seen_ : int
        The rows learnt from, leaving out those of weight 0.
    n_clipped_ : int
        The rows whose gradient was clipped.
    n_iter_ : int
        The solver's iterations. Only `fit` sets it, and not with a plan or the diagonal method.
    n_passes_ : int
        How often the last source was read.
    n_skipped_ : int
        The incomplete rows that the last call left out. Only `fit_stream`, and calls with
        ``missing="skip"``, set it.

    Examples
    --------
    >>> from clipcore import ClippedLinearRegression
    >>> model = ClippedLinearRegression().fit([[0], [1], [2], [3]], [5, 7, 9, 11])
    >>> model.predict([[10]]).round(6)
    array([25.])
    """

    _kind = "linear"


class ClippedLADRegression(ClippedRegressor):
    """Least absolute deviations: the median of y given X.

    It is `ClippedQuantileRegression` at 0.5, with the loss doubled to ``abs(residual)``.
    The parameters and attributes are those of `ClippedLinearRegression`.
    """

    _kind = "lad"


class ClippedQuantileRegression(ClippedRegressor):
    """A quantile of y given X, by the pinball loss.

    The other parameters, and the attributes, are those of `ClippedLinearRegression`.

    Parameters
    ----------
    quantile : float, default=0.5
        Between 0 and 1.
    """

    _kind = "quantile"
    quantile: float

    def __init__(
        self,
        quantile: float = 0.5,
        fit_intercept: bool = True,
        alpha: float = 0.0,
        preconditioner: str = "auto",
        shuffle: bool = True,
        delta: float = 0.01,
        constraint: Any = None,
        plan: Plan | None = None,
        total_rows: int | None = None,
        n_jobs: int | None = None,
        keep_rows: bool = False,
        categorical: Sequence[str | int] | None = None,
        interactions: Sequence[tuple[str | int, str | int]] | None = None,
        missing: str | None = None,
        frequency_weights: bool = False,
        half_life: HalfLife = None,
    ) -> None:
        self._keep(locals())


class ClippedHuberRegression(ClippedRegressor):
    """Huber regression: squared loss for small residuals, and absolute loss for large ones.

    The other parameters, and the attributes, are those of `ClippedLinearRegression`.

    Parameters
    ----------
    epsilon : float, default=1.35
        The threshold, above 1, in multiples of the residuals' scale (Huber's joint estimate).
    """

    _kind = "huber"
    epsilon: float

    def __init__(
        self,
        epsilon: float = 1.35,
        fit_intercept: bool = True,
        alpha: float = 0.0,
        preconditioner: str = "auto",
        shuffle: bool = True,
        delta: float = 0.01,
        constraint: Any = None,
        plan: Plan | None = None,
        total_rows: int | None = None,
        n_jobs: int | None = None,
        keep_rows: bool = False,
        categorical: Sequence[str | int] | None = None,
        interactions: Sequence[tuple[str | int, str | int]] | None = None,
        missing: str | None = None,
        frequency_weights: bool = False,
        half_life: HalfLife = None,
    ) -> None:
        self._keep(locals())


class ClippedTweedieRegression(ClippedRegressor):
    """The mean of a non-negative y, as ``exp(X @ coef_ + intercept_)``.

    With exposures, pass their logarithm as `offset`; or fit y per unit of exposure, and pass the
    exposure as `sample_weight`.

    The other parameters, and the attributes, are those of `ClippedLinearRegression`.

    Parameters
    ----------
    power : float, default=1.5
        From 1 (Poisson, for counts) to 2 (Gamma, for positive amounts).
    """

    _kind = "tweedie"
    _has_link = True
    power: float

    def __init__(
        self,
        power: float = 1.5,
        fit_intercept: bool = True,
        alpha: float = 0.0,
        preconditioner: str = "auto",
        shuffle: bool = True,
        delta: float = 0.01,
        constraint: Any = None,
        plan: Plan | None = None,
        total_rows: int | None = None,
        n_jobs: int | None = None,
        keep_rows: bool = False,
        categorical: Sequence[str | int] | None = None,
        interactions: Sequence[tuple[str | int, str | int]] | None = None,
        missing: str | None = None,
        frequency_weights: bool = False,
        half_life: HalfLife = None,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Array:
        """Return the expected y for each row. It is always positive and finite."""
        return super().predict(X, offset)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the deviance that the model explains."""
        return d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=self.power)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
