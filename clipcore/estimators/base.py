"""What every estimator shares. It checks input as scikit-learn does, and calls its Model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from threading import RLock
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d, validate_data

from clipcore._checks import Array, real_array, refuse_masked
from clipcore.data.arrays import as_columns, plain_batch
from clipcore.data.batch import Batch
from clipcore.data.frames import names_of, polars_in_place
from clipcore.data.progress import with_progress
from clipcore.inference.plot import plot
from clipcore.inference.results import Contrast
from clipcore.inference.summary import MOST_TERMS, Summary
from clipcore.model import Model
from clipcore.opening import open_source
from clipcore.parameters import KINDS
from clipcore.streaming import learn_source

Estimator = TypeVar("Estimator", bound="ClippedEstimator")
ROW_CHECKS = {"accept_sparse": True, "dtype": [np.float64, np.float32], "ensure_all_finite": False}


class ClippedEstimator(BaseEstimator):
    """A subclass names its `_kind`, and its `__init__` gives that kind's parameters to `_keep`."""

    _kind: ClassVar[str]
    _model: Model | None = None
    keep_rows: bool

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name in KINDS[self._kind].defaults:
            setattr(self, name, arguments[name])

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in KINDS[self._kind].defaults}

    def _lock(self) -> RLock:
        return self.__dict__.setdefault("_learning", RLock())

    def _current_model(self) -> Model:
        """The model to go on with: a new one, or ours if the parameters still suit it."""
        if self._model is None:
            return new_model(self)
        self._model.set_parameters(**self._parameters())
        return self._model

    @contextmanager
    def _teaching(self, afresh: bool = False) -> Iterator[Model]:
        """The model to teach, which becomes ours once it has learnt a row."""
        with self._lock():
            model = new_model(self) if afresh else self._current_model()
            try:
                yield model
            finally:
                adopt(self, model)

    def _fit(self, X: Any, y: Any, *roles: Any) -> Self:
        """The roles are the weights, offsets, clusters and times."""
        with self._teaching(afresh=True) as model:
            model.fit(self._batch(model, X, y, *roles, more_to_come=False))
        return self

    def _partial_fit(self, X: Any, y: Any, *roles: Any, classes: Any = None) -> Self:
        with self._teaching() as model:
            model.learn(self._batch(model, X, y, *roles), classes)
        return self

    def _batch(self, model: Model, X: Any, y: Any, *roles: Any, more_to_come: bool = True) -> Batch:
        supervised = model.kind.supervised
        reader = model.reader(more_to_come, in_place=supervised and not more_to_come)
        X = X if supervised else as_columns(X)
        if viewed := reader.view_plain_frame(X):
            return plain_batch(viewed[0], self._targets(y), *roles, names=viewed[1])
        if reader.sees_table(X):
            return reader.table_batch(X, self._targets(y) if supervised else None, *roles)
        min_rows = 0 if more_to_come else 1
        if model.schema is None:
            X, names = self._first_rows(X, min_rows)
        else:
            X, names = self._later_rows(X, min_rows), None
        return plain_batch(X, self._targets(y) if supervised else None, *roles, names=names)

    def _to_predict(self, X: Any, offsets: Any) -> Batch:
        model = fitted_model(self)
        schema = model.schema
        if schema.takes_arrays and is_float_table(X) and X.shape[1] == schema.n_features:
            return Batch(X) if offsets is None else plain_batch(X, None, None, offsets)
        if (reader := model.reader()).sees_table(X):
            return reader.table_batch(X, None, None, offsets)
        return plain_batch(self._later_rows(X), None, None, offsets)

    def _first_rows(self, X: Any, min_rows: int) -> tuple[Any, tuple[str, ...] | None]:
        """X as a float array or a sparse matrix, and its names. The methods look for NaN."""
        if is_float_table(X):
            return X, None
        names = names_of(X)
        are_distinct = names is not None and len(set(names)) == len(names)
        if are_distinct and (rows := frame_as_floats(X, self._kind)) is not None:
            return rows, names
        X = real_array("X", X) if np.ma.isMaskedArray(X) else X
        found = BaseEstimator()  # scikit-learn reports the names by setting an attribute
        X = validate_data(found, X, ensure_min_samples=min_rows, estimator=self, **ROW_CHECKS)
        return X, tuple(getattr(found, "feature_names_in_", ())) or None

    def _later_rows(self, X: Any, min_rows: int = 1) -> Any:
        """Likewise, for rows that must have the columns of the first."""
        schema = fitted_model(self).schema
        if schema.feature_names is None:
            if is_float_table(X) and X.shape[1] == schema.n_features:
                return X
        elif hasattr(X, "columns"):
            names = list(schema.feature_names)
            refuse_reordered(list(X.columns), names)
            if list(X.columns) == names and (rows := frame_as_floats(X, self._kind)) is not None:
                return rows
        X = real_array("X", X) if np.ma.isMaskedArray(X) else X
        return validate_data(self, X, reset=False, ensure_min_samples=min_rows, **ROW_CHECKS)

    def _targets(self, y: Any) -> Any:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        refuse_masked("y", y)
        if type(y) is np.ndarray and y.ndim == 1:
            return y
        is_series = hasattr(y, "iloc") and y.ndim == 1 and y.dtype in (np.float64, np.int64)
        return y.to_numpy() if is_series else column_or_1d(y, warn=True)

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return fitted_model(self).schema.n_features

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The features' names, if the rows came with any."""
        if (names := fitted_model(self).schema.feature_names) is None:
            raise AttributeError(f"This {type(self).__name__} was fitted without feature names.")
        return np.array(names, object)

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows learnt from, leaving out those of weight 0."""
        return fitted_model(self).n_rows

    @property
    def n_clipped_(self) -> int:
        """The number of rows whose gradient was clipped."""
        return fitted_model(self).estimate().n_clipped

    @property
    def n_passes_(self) -> int:
        """How often the last source was read."""
        return fitted_model(self).n_passes

    @property
    def n_skipped_(self) -> int:
        """The number of rows that the last `fit_stream`, or call with missing="skip", left out."""
        if (count := fitted_model(self).n_skipped) is None:
            raise AttributeError('n_skipped_ is set by fit_stream, and by missing="skip"')
        return count

    @property
    def standard_errors_(self) -> Array:
        """One for each coefficient, the intercept last; NaN or inf where `summary` says why."""
        errors = fitted_model(self).results().standard_errors()
        return np.array(errors[0] if len(errors) == 1 else errors)

    @property
    def covariance_(self) -> Array:
        """Of the rows of `coef_table`, up to 4,096 of them; NaN where it is unknown."""
        return fitted_model(self).results().covariance()

    def conf_int(self, level: float = 0.95, sequential: bool = False) -> Array:
        """Return a (low, high) row for each coefficient, the intercept last.

        With three or more classes there is one such table for each class. An interval that has
        no meaning is NaN, and `summary` says why. `sequential` intervals are wider, and hold
        however often they are read.
        """
        intervals = fitted_model(self).results().intervals(level, sequential)
        return intervals[0] if len(intervals) == 1 else intervals

    def coef_table(self, level: float = 0.95, sequential: bool = False) -> dict[str, NDArray[Any]]:
        """Return the columns term, estimate, std_error, p_value, low and high, the intercept last.

        Each p-value is two-sided, against 0. With three or more classes a term is "class: term".
        """
        return fitted_model(self).results().table(level, sequential)

    def contrast(
        self, weights: Mapping[str, float], level: float = 0.95, sequential: bool = False
    ) -> Contrast:
        """Estimate and test a weighted sum of terms, such as ``{"arm[B]": 1, "arm[C]": -1}``.

        The terms are those of `coef_table`. If the sum's error is unknown, all but its
        estimate is NaN.
        """
        return fitted_model(self).results().contrast(weights, level, sequential)

    def influential_rows(self) -> dict[str, NDArray[Any]]:
        """Return the rows that were clipped or decide the fit, the most influential first.

        The columns are row (its place in the source, from 0), column (the one at fault),
        influence (how far it would move the fit unclipped, in standard errors) and clipped.
        """
        return fitted_model(self).results().influential_rows()

    def summary(
        self, level: float = 0.95, sequential: bool = False, max_terms: int | None = MOST_TERMS
    ) -> Summary:
        """Return a table of the estimates, intervals and tests, with diagnostics, as a string.

        Past `max_terms` terms, it shows the first and the last. None shows them all.
        """
        return fitted_model(self).summary(level, type(self).__name__, sequential, max_terms)

    def plot(
        self,
        level: float = 0.95,
        sequential: bool = False,
        terms: Sequence[str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the estimates and their intervals, and return the Matplotlib axes.

        It needs the `plot` extra. By default it shows every term but the intercept, up to 50.
        """
        return plot(fitted_model(self).results(), level, sequential, terms, ax)

    def fit_stream(
        self,
        source: Any,
        target: str | None = None,
        features: Sequence[str] | None = None,
        weight: str | None = None,
        *,
        offset: str | None = None,
        cluster: str | None = None,
        time: str | None = None,
        classes: Any = None,
        encoding: str = "utf-8",
        decimal: str | None = None,
    ) -> Self:
        """Go on learning, like `partial_fit`, from data that need not fit in memory.

        Rows that lack a number are skipped and counted in `n_skipped_`, unless `missing` gives
        them an indicator. Long work shows a progress bar on a terminal or in a notebook.

        Parameters
        ----------
        source
            A path, folder or glob of CSV, Parquet or Feather files, or a list of those; a table, a
            pyarrow data set, a polars LazyFrame or an Arrow stream; or an iterable of tables or of
            tuples: ``(X, y, sample_weight, offset, cluster, time)``, or its start.
        target : str, optional
            The target column: by default the model's own, or "y". Given one, the mean averages it.
        features : list of str, optional
            By default the model's own, or for a new model, all the other columns that can be.
        weight : str, optional
            A column of weights. By default the model's own, if it has one; "" is none.
        offset : str, optional
            A column to add to each row's score. By default the model's own, if it has one.
        cluster : str, optional
            A column whose equal values mark rows that are not independent, such as a user's. By
            default the model's own, if it has one.
        time : str, optional
            A column of times for `half_life`, in rising order. By default the model's own.
        classes : array-like, optional
            Every label, for a classifier whose stream does not show them all near its start.
        encoding, decimal : str, optional
            A CSV file's text encoding, and its decimal mark if the numbers leave that in doubt.
        """
        with self._lock():
            model = self._current_model()
            columns = target, features, weight, offset, cluster, time
            rows = open_source(model, source, *columns, encoding=encoding, decimal=decimal)
            self._model = model  # so that the fit can be read while the stream runs
            try:
                with closing(rows):
                    learn_source(model, rows, classes, with_progress)
            finally:
                if not model.n_rows:
                    del self._model
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write a checkpoint for `clipcore.load`: plain arrays and JSON, written atomically."""
        model, kind = fitted_model(self), type(self)
        if kind.__name__ != model.kind.title or not kind.__module__.startswith(__package__):
            raise TypeError(
                f"save takes only clipcore's own estimators; use pickle for a {kind.__name__}"
            )
        self._current_model().save(path)

    def __getstate__(self) -> dict[str, Any]:
        if self._model is not None:
            self._model.set_parameters(keep_rows=self.keep_rows)
        return {name: x for name, x in super().__getstate__().items() if name != "_learning"}

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None and self._model.n_rows > 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def new_model(estimator: ClippedEstimator) -> Model:
    return Model(estimator._kind, **estimator._parameters())


def fitted_model(estimator: ClippedEstimator) -> Model:
    model = estimator._model
    if model is None or model.schema is None:
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet; call fit first.")
    return model


def adopt(estimator: Estimator, model: Model) -> Estimator:
    """Make the model the estimator's, unless it has learnt nothing."""
    if model.n_rows:
        estimator._model = model
    return estimator


def is_float_table(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind == "f"


def refuse_reordered(given: list[Any], names: list[str]) -> None:
    if given != names and sorted(map(str, given)) == sorted(names):
        moved = [name for name, known in zip(given, names, strict=True) if name != known]
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            f"These are out of place: {moved}"
        )


def frame_as_floats(frame: Any, kind: str) -> Any:
    """A frame of floats as an array; None leaves it to scikit-learn, which takes longer."""
    kinds = {str(dtype).lower() for dtype in set(getattr(frame, "dtypes", []))}
    if kinds not in ({"float64"}, {"float32"}):
        return None
    if kind == "mean" and kinds == {"float64"} and hasattr(frame, "get_columns") and len(frame):
        return polars_in_place(frame)
    rows = np.asarray(frame)
    return rows if is_float_table(rows) else None
