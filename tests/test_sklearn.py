"""The estimators as members of scikit-learn."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import clipcore

ESTIMATORS = [
    getattr(clipcore, name)()
    for name in clipcore.__all__
    if name.startswith("Clipped") and name != "ClippedSGD"
]


def expected_failures(estimator):
    if isinstance(estimator, clipcore.ClippedMean):
        return {"check_fit1d": "a 1-D array is a stream of numbers"}
    repeated = "without frequency_weights, a weight of 2 is not two rows"
    return {"check_estimators_empty_data_messages": "with no features, it fits the intercept"} | {
        f"check_sample_weight_equivalence_on_{kind}_data": repeated for kind in ("dense", "sparse")
    }


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_grid_search_over_a_pipeline():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    y = X[:, 0] * X[:, 1] + 0.1 * rng.normal(size=500)
    pipeline = make_pipeline(PolynomialFeatures(), clipcore.ClippedLinearRegression())
    grid = {"polynomialfeatures__degree": [1, 2], "clippedlinearregression__alpha": [0, 10]}
    search = GridSearchCV(pipeline, grid).fit(X, y)
    assert sorted(search.best_params_.values()) == [0, 2]
    assert search.best_score_ > 0.98


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_give_their_names(library):
    frame = library.DataFrame(
        {"age": [1, 2, 3, 5], "smokes": [True, False, False, True], "y": [3.0, 4, 6, 11]}
    )
    model = clipcore.ClippedLinearRegression().fit(frame[["age", "smokes"]], frame["y"])
    assert_array_equal(model.feature_names_in_, ["age", "smokes"])
    assert_allclose(model.coef_, [2, 1])
    assert_allclose(clipcore.ClippedMean().fit(frame["y"]).mean_, [6])
    assert "smokes" in model.summary()


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [-1, 1], [2.0, 7.0], ["a", "b", "c"], list(range(20))]
)
@pytest.mark.parametrize("wrap", [np.array, list, pd.Series, pl.Series, pd.Categorical])
def test_any_labels(labels, wrap):
    codes = np.arange(200) % len(labels)
    X, y = np.eye(len(labels))[codes], [labels[code] for code in codes]
    fitted = clipcore.ClippedLogisticRegression().fit(X, wrap(y))
    streamed = clipcore.ClippedLogisticRegression().partial_fit(X[:1], wrap(y[:1]), classes=labels)
    for model in (fitted, streamed.partial_fit(X[1:], wrap(y[1:]))):
        assert model.classes_.tolist() == labels
        assert model.predict(X).tolist() == y


def test_label_errors_name_the_cause():
    X, model = np.eye(3), clipcore.ClippedLogisticRegression()
    with pytest.raises(ValueError, match="classes="):
        model.partial_fit(X, ["a", "a", "a"])
    for missing in (None, np.nan, pd.NA):
        with pytest.raises(ValueError, match="NaN at row 1"):
            model.fit(X, np.array(["a", missing, "b"], object))
    model.partial_fit(X, ["a", "b", "a"])
    with pytest.raises(ValueError, match="'c' at row 2"):
        model.partial_fit(X, np.array(["a", "b", "c"]))
    assert model.n_samples_seen_ == 3


def test_parameters_cannot_change_within_a_stream():
    X, y = np.eye(3), np.arange(3.0)
    model = clipcore.ClippedLinearRegression().partial_fit(X, y).set_params(alpha=1)
    with pytest.raises(ValueError, match="alpha"):
        model.partial_fit(X, y)
    assert model.fit(X, y).n_samples_seen_ == 3
