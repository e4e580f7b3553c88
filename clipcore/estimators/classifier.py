"""The classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from clipcore._checks import Array
from clipcore._shortcut import forecast, learnt_unchecked, scored_unchecked
from clipcore.estimators.base import fitted_model
from clipcore.estimators.linear import ClippedLinearModel
from clipcore.inference.prediction import log_probabilities, probabilities


class ClippedLogisticRegression(ClassifierMixin, ClippedLinearModel):
    """Logistic regression, or with three or more classes, a softmax.

    The parameters are those of `ClippedLinearRegression`. Unlike scikit-learn's, it has no penalty
    by default: where the classes separate, give it an `alpha`. A constraint binds each row of
    `coef_`. An offset adds to the log-odds, and is only for two classes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_terms), or with three or more classes, (n_classes, n_terms)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    standard_errors_ : ndarray of shape (n_terms + 1,) or (n_classes, n_terms + 1)
        The intercept's is last.
    covariance_ : ndarray
        A square matrix over the rows of `coef_table`.
    term_names_ : ndarray of shape (n_terms,)
        This and the rest are as in `ClippedLinearRegression`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
    n_samples_seen_ : int
    n_clipped_ : int
    n_iter_ : int
    n_passes_ : int
    n_skipped_ : int
    """

    _kind = "logistic"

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
        """Start afresh. y holds any labels; the rest is as in `ClippedLinearRegression.fit`."""
        return self._fit(X, y, sample_weight, offset, cluster, time)

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        time: Any = None,
    ) -> Self:
        """Learn from more rows, in order. How they are cut into calls changes only rounding.

        `classes` lists every label of the stream. Without it, the first call's labels are taken
        for all there are, or 0 and 1 if it has only one of those two.
        """
        model = self._model
        if (
            (classes is None or are_known(classes, model))
            and offset is None
            and cluster is None
            and time is None
            and learnt_unchecked(self.__dict__, model, X, y, sample_weight)
        ):
            return self
        refuse_weights_as_classes(classes, y)
        return self._partial_fit(X, y, sample_weight, offset, cluster, time, classes=classes)

    def predict_and_learn(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        classes: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        time: Any = None,
    ) -> NDArray[Any]:
        """Learn like `partial_fit`, and return each row's class as the rows before it predict."""
        model: Any = self._model
        if offset is None and cluster is None and time is None and are_known(classes, model):
            scores = scored_unchecked(self.__dict__, model, X, y, sample_weight)
            if scores is not None:
                return model.predictions(scores)
        return self._predict_and_learn(X, y, sample_weight, offset, cluster, time, classes=classes)

    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> Array:
        """Return the log-odds of the second class, or with three or more, a score for each."""
        return self._scores(X, offset)

    def predict(self, X: Any, offset: ArrayLike | None = None) -> NDArray[Any]:
        """Return the likeliest class for each row."""
        if offset is None and (scores := forecast(self._model, X)) is not None:
            return fitted_model(self).predictions(scores)
        return fitted_model(self).predict(self._to_predict(X, offset))

    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> Array:
        """Return a column of probabilities for each of `classes_`."""
        return probabilities(self._scores(X, offset))

    def predict_log_proba(self, X: Any, offset: ArrayLike | None = None) -> Array:
        """Return the logarithm of `predict_proba`, free of underflow."""
        return log_probabilities(self._scores(X, offset))

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in rising order."""
        return np.asarray(fitted_model(self).schema.classes)

    @property
    def coef_(self) -> Array:
        """The coefficients, in the data's own units."""
        return fitted_model(self).estimate().coef.copy()

    @property
    def intercept_(self) -> Array:
        """One intercept for each row of `coef_`."""
        return fitted_model(self).estimate().intercept.copy()


def are_known(classes: Any, model: Any) -> bool:
    if classes is None:
        return True
    schema = model and model.schema
    return bool(schema and len(classes) == len(schema.codes) and schema.has_classes(classes))


def refuse_weights_as_classes(classes: Any, y: Any) -> None:
    if classes is None or np.shape(classes) != np.shape(y) or np.array_equal(classes, y):
        return
    if len(np.unique(classes)) < len(classes):
        raise ValueError(
            "classes has a value for each row, with repeats; partial_fit takes classes third, as "
            "in scikit-learn, so give weights as sample_weight="
        )
