"""Every estimator through every interface, beside the fastest peer for that job."""

import functools
from time import process_time

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from accuracy import estimator
from river import linear_model as river
from scipy import optimize, sparse
from sklearn import linear_model as sk
from sklearn.preprocessing import StandardScaler

import clipcore
from clipcore import sets

pytestmark = pytest.mark.benchmark(timer=process_time)
JOBS = ["linear", "lad", "quantile 0.9", "huber", "tweedie 1.5", "logistic", "softmax"]
CHUNK = 16_384


@functools.lru_cache(maxsize=1)
def table(d, n):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    score = X @ rng.normal(size=d) / np.sqrt(d)
    y = score + rng.standard_t(3, n)
    counts = rng.poisson(np.exp(score / 2)) * 1.0
    return X, {
        "": y,
        "logistic": 1 * (y > 0),
        "softmax": np.digitize(y, [-1, 1]),
        "tweedie": counts,
    }


def problem(job, d, n=None):
    X, targets = table(d, n or min(10**6, 2**27 // d))
    return X, targets.get(job.split()[0], targets[""])


def ours(job):
    return (
        clipcore.ClippedMean() if job == "mean" else estimator(job.replace("softmax", "logistic"))
    )


def our_chunks(job, X, y, **parameters):
    model = ours(job).set_params(**parameters)
    for i in range(0, len(y), CHUNK):
        model.partial_fit(X[i : i + CHUNK], y[i : i + CHUNK])
    return model.n_clipped_  # reading finishes the last step


def their_chunks(job, X, y):
    """scikit-learn's cheapest settings. Its squared loss stands in for those it lacks."""
    fastest = dict(shuffle=False, penalty=None, learning_rate="constant", eta0=1e-4)
    scaler, model, more = StandardScaler(with_mean=not sparse.issparse(X)), None, {}
    if job in ("logistic", "softmax"):
        model, more = sk.SGDClassifier("log_loss", **fastest), {"classes": np.arange(y.max() + 1)}
    else:
        loss = {"lad": "epsilon_insensitive", "huber": "huber"}.get(job, "squared_error")
        model = sk.SGDRegressor(loss, **fastest)
    for i in range(0, len(y), CHUNK):
        rows = X[i : i + CHUNK]
        model.partial_fit(scaler.partial_fit(rows).transform(rows), y[i : i + CHUNK], **more)


def compare(race, title, case, rows, function, peer, rival, target, rounds=3):
    race(title, case, (function, rows), {peer: ((rival, rows), target)}, rounds)


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("d, n", [(8, 50_000), (8, 10**6), (32, 10**6), (128, 10**6)])
def test_chunks(race, job, d, n):
    X, y = problem(job, d, n)
    runs = [functools.partial(run, job, X, y) for run in (our_chunks, their_chunks)]
    compare(race, "Chunks", f"{job}, {n:,} by {d}", n, runs[0], "scaler + SGD", runs[1], 5)


@pytest.mark.parametrize(
    "job, preconditioner", [("linear", "auto"), ("linear", "diagonal"), ("logistic", "diagonal")]
)
def test_wide_fit(race, job, preconditioner):
    X, y = problem(job, 600, 50_000)
    models = ours(job).set_params(preconditioner=preconditioner), BATCH[job][0]
    mine, theirs = (functools.partial(model.fit, X, y) for model in models)
    compare(race, "fit, d = 600", f"{job}, {preconditioner}", len(y), mine, "batch", theirs, 2, 1)


def words(n, d, per_row=40):
    rng = np.random.default_rng(0)
    columns = (d * rng.random(per_row * n) ** 3).astype(np.int32)
    starts = per_row * np.arange(n + 1, dtype=np.int32)
    X = sparse.csr_array((rng.random(per_row * n), columns, starts), (n, d))
    X.sum_duplicates()
    return X, 1 * (X @ rng.normal(size=d) > 0)


@pytest.mark.filterwarnings("ignore:the fit reached")
@pytest.mark.parametrize("job", ["linear", "logistic"])
@pytest.mark.parametrize("preconditioner, target", [("diagonal", 4), ("auto", None)])
def test_wide_csr_chunks(race, job, preconditioner, target):
    X, y = words(300_000, 100_000)
    mine = functools.partial(our_chunks, job, X, y, preconditioner=preconditioner)
    theirs, case = functools.partial(their_chunks, job, X, y), f"{job}, {preconditioner}"
    rounds = 4 if target else 1
    compare(race, "CSR, d = 100,000", case, len(y), mine, "scaler + SGD", theirs, target, rounds)


@pytest.mark.parametrize(
    "job, peer",
    [("linear", sk.Ridge(solver="lsqr")), ("logistic", sk.LogisticRegression(solver="newton-cg"))],
)
def test_wide_csr_with_a_penalty(race, job, peer):
    X, y = words(300_000, 100_000)
    models = ours(job).set_params(alpha=1 / len(y)), peer
    mine, theirs = (functools.partial(model.fit, X, y) for model in models)
    compare(race, "CSR, d = 100,000", f"{job}, alpha", len(y), mine, "batch", theirs, 2, 1)


@pytest.mark.parametrize("job", ["mean", *JOBS])
def test_one_row(race, job):
    X, y = problem(job, 8, 60_000)
    model, peer = ours(job).fit(X[:40_000], y[:40_000]), river.LinearRegression()
    rows = [(X[i : i + 1], y[i : i + 1]) for i in range(40_000, 60_000)]
    dicts = [(dict(enumerate(row[0].tolist())), float(target[0])) for row, target in rows]

    def feed(learn, samples):
        for row, target in samples:
            learn(row, target)

    mine = functools.partial(feed, model.partial_fit, rows)
    compare(race, "One row", job, len(rows), mine, "River", lambda: feed(peer.learn_one, dicts), 2)


BATCH = {
    "linear": (sk.LinearRegression(), 5),
    "logistic": (sk.LogisticRegression(), 2),
    "softmax": (sk.LogisticRegression(), 2),
    "huber": (sk.HuberRegressor(), 5),
    "tweedie 1.5": (sk.TweedieRegressor(power=1.5, alpha=0), 2),
}


@pytest.mark.parametrize("job", ["softmax", "huber", "tweedie 1.5"])  # others: test_solver.py
@pytest.mark.parametrize("d", [8, 32, 128])
def test_fit(race, job, d):
    (X, y), (peer, target) = problem(job, d), BATCH[job]
    mine, theirs = (functools.partial(model.fit, X, y) for model in (ours(job), peer))
    compare(
        race, "fit, a million rows", f"{job}, d = {d}", len(y), mine, "batch", theirs, target, 2
    )


def test_quantile_fit(race):
    X, y = problem("linear", 8)
    peer = sm.QuantReg(y, sm.add_constant(X))
    mine = functools.partial(ours("quantile 0.9").fit, X, y)
    compare(
        race,
        "fit, a million rows",
        "quantile 0.9, d = 8",
        len(y),
        mine,
        "QuantReg",
        lambda: peer.fit(0.9),
        100,
        2,
    )


@pytest.mark.parametrize("job", ["mean", *JOBS])
def test_small_fit(race, job):
    X, y = problem(job, 8, 100)
    peers = {"LinearRegression": (sk.LinearRegression(), 1)}
    if job in ("lad", "quantile 0.9"):
        peers["batch"] = sk.QuantileRegressor(quantile=0.5 if job == "lad" else 0.9, alpha=0), 2
    elif job not in ("mean", "linear"):
        peers["batch"] = BATCH[job][0], 2
    rivals = {
        name: ((functools.partial(peer.fit, X, y), len(y)), target)
        for name, (peer, target) in peers.items()
    }
    race("fit, 100 rows", job, (functools.partial(ours(job).fit, X, y), len(y)), rivals, 50)


@pytest.mark.parametrize("d", [1, 3, 8, 32, 128, 2000])
def test_mean(race, d):
    X, _ = problem("linear", d, 2**25 // d)
    mine = functools.partial(ours("mean").fit, X)
    compare(race, "Mean", f"d = {d}", len(X), mine, "X.mean", lambda: X.mean(axis=0), 1 / 1.5)


LAYOUTS = {
    "float32": lambda X: X.astype(np.float32),
    "Fortran": np.asfortranarray,
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X).rechunk(),
    "CSR": lambda X: sparse.csr_array(X * (X > 1)),
}


@pytest.mark.parametrize("layout", ["pandas", "polars", "CSR"])
@pytest.mark.parametrize("d", [8, 128])
def test_mean_of_a_container(race, layout, d):
    X = LAYOUTS[layout](problem("linear", d, 2**25 // max(d, 32))[0])
    mine = functools.partial(ours("mean").fit, X)
    theirs = X.mean if layout == "polars" else functools.partial(X.mean, axis=0)
    compare(race, "Mean", f"{layout}, d = {d}", X.shape[0], mine, "X.mean", theirs, 1)


def test_mean_of_wide_csr(race):
    X, _ = words(300_000, 100_000)
    mine, theirs = functools.partial(ours("mean").fit, X), functools.partial(X.mean, axis=0)
    compare(race, "Mean", "CSR, d = 100,000", X.shape[0], mine, "X.mean", theirs, 1)


@pytest.mark.parametrize("job", ["mean", "linear"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("d", [8, 128])
def test_layouts(race, job, layout, d):
    X, y = problem("linear", d, 2**25 // max(d, 32))
    mine, plain = (functools.partial(ours(job).fit, rows, y) for rows in (LAYOUTS[layout](X), X))
    compare(race, "Layouts", f"{job}, {layout}, d = {d}", len(y), mine, "C float64", plain, 0.5)


@pytest.mark.parametrize("job", ["linear", "logistic"])
@pytest.mark.parametrize("n", [1, 10**6])
def test_predict(race, job, n):
    X, y = problem(job, 32)
    models = [model.fit(X[:9999], y[:9999]) for model in (ours(job), BATCH[job][0])]
    mine, theirs = (functools.partial(model.predict, X[:n]) for model in models)
    compare(race, "predict", f"{job}, {n:,} rows", n, mine, "scikit-learn", theirs, 2, 10)


@pytest.mark.parametrize("d", [8, 128])
def test_intervals(race, d):
    X, y = problem("linear", d, 200_000)
    design = sm.add_constant(X)
    rivals = {
        "fit alone": ((lambda: ours("linear").fit(X, y), len(y)), 1 / 1.3),
        "statsmodels": ((lambda: sm.OLS(y, design).fit("qr", "HC0").conf_int(), len(y)), 2),
    }
    race("Intervals", f"d = {d}", (lambda: ours("linear").fit(X, y).conf_int(), len(y)), rivals, 2)


SETS = [
    sets.NonNegative(), sets.Box(-0.1, 0.1), sets.Ball(0.5), sets.L1Ball(1), sets.Simplex(),
    sets.HalfSpace(np.ones(32), -3), sets.Affine(np.ones(32), 1),
]  # fmt: skip


@pytest.mark.parametrize("convex_set", SETS, ids=lambda item: type(item).__name__)
def test_sets(race, convex_set):
    X, y = problem("linear", 32)
    model = clipcore.ClippedLinearRegression(constraint=convex_set)
    rivals = {"unconstrained": ((lambda: ours("linear").fit(X, y), len(y)), 1 / 1.5)}
    if convex_set == sets.NonNegative():
        rivals["SciPy's NNLS"] = (lambda: optimize.nnls(X, y), len(y)), 2
    race("Sets, d = 32", type(convex_set).__name__, (lambda: model.fit(X, y), len(y)), rivals, 2)


@pytest.mark.parametrize("job", ["linear", "lad"])
def test_time_is_linear(race, job):
    X, y = problem(job, 8, 10**7)
    tenth = (lambda: ours(job).fit(X[: 10**6], y[: 10**6]), 10**6), 0.9
    race("Ten million rows", job, (lambda: ours(job).fit(X, y), len(y)), {"a million": tenth}, 2)
