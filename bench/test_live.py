"""Live streams: forgetting, events, and a prediction before every row."""

from time import process_time

import numpy as np
import pytest
from river import linear_model
from scipy import sparse
from sklearn.linear_model import SGDRegressor

from clipcore import ClippedLinearRegression
from clipcore.river import Regressor

pytestmark = pytest.mark.benchmark(timer=process_time)
HALF_LIFE = 1000
ROWS, EVENTS = 200_000, 100_000
WIDE, NON_ZEROS, WIDE_ROWS = 1_000_000, 20, 30


def problem(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, X @ rng.normal(size=d) + rng.standard_t(3, n)


def by_event(make, X, y):
    names = [f"x{j}" for j in range(X.shape[1])]
    events = [
        (dict(zip(names, row, strict=True)), t)
        for row, t in zip(X.tolist(), y.tolist(), strict=True)
    ]

    def run():
        model = make()
        for x, target in events:
            model.predict_one(x)
            model.learn_one(x, target)

    return run, len(events)


def by_row(make, X, y):
    first, *others = [(X[i : i + 1], y[i : i + 1]) for i in range(len(y))]

    def run():
        model = make().partial_fit(*first)
        for row, target in others:
            model.predict(row)
            model.partial_fit(row, target)

    return run, len(y)


@pytest.mark.parametrize("call", ["fit", "predict_and_learn"])
@pytest.mark.parametrize("d", [5, 20, 50])
def test_forgetting(race, d, call):
    online = pytest.importorskip("polars_online")  # it needs Python 3.12
    import polars

    X, y = problem(ROWS, d)
    names = [f"x{j}" for j in range(d)]
    frame = polars.DataFrame(X, names).with_columns(y=y)

    def peer(name):
        spec = getattr(online.spec, name)(name, targets=["y"], features=names, half_life=HALF_LIFE)
        its_call = "fit" if call == "fit" else "fit_predict"
        return lambda: getattr(online.ModelBank([spec]), its_call)(frame), ROWS

    ours = lambda: getattr(ClippedLinearRegression(half_life=HALF_LIFE), call)(X, y), ROWS
    rivals = {f"polars-online {name}": (peer(name), 3) for name in ("ewridge", "huber")}
    race("Forgetting", f"{call}, d = {d}", ours, rivals, 3)


@pytest.mark.parametrize("d", [5, 20])
def test_events(race, d):
    X, y = problem(EVENTS, d)
    ours = by_event(lambda: Regressor(ClippedLinearRegression()), X, y)
    rivals = {"River": (by_event(linear_model.LinearRegression, X, y), 1.5)}
    race("Predict, then learn", f"dicts, d = {d}", ours, rivals, 3)


@pytest.mark.parametrize("d", [5, 20])
def test_array_rows(race, d):
    X, y = problem(EVENTS, d)
    rivals = {"River": (by_event(linear_model.LinearRegression, X, y), 2)}
    race(
        "Predict, then learn", f"arrays, d = {d}", by_row(ClippedLinearRegression, X, y), rivals, 3
    )


def test_sparse_rows(race):
    rng = np.random.default_rng(0)
    X = sparse.random_array((WIDE_ROWS, WIDE), density=NON_ZEROS / WIDE, format="csr", rng=rng)
    y = X @ rng.normal(size=WIDE)
    ours, rivals = (
        by_row(ClippedLinearRegression, X, y),
        {"scikit-learn": (by_row(SGDRegressor, X, y), 2)},
    )
    race("Predict, then learn", "a million sparse columns", ours, rivals, 1)
