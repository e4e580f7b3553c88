"""Accuracy with default settings: `python bench/accuracy.py [part ...]`.

The parts are tables, constraints, wide and means. Each prints ratios; below 1 favours us.
"""

import sys
import warnings

import batch
import numpy as np
import tables
import wide_data
from scipy import sparse
from scipy.optimize import minimize

import clipcore
from clipcore import sets


def estimator(job):
    kind, value = batch.parse(job)
    name = "LAD" if kind == "lad" else kind.title()
    return getattr(clipcore, f"Clipped{name}Regression")(*([] if value is None else [value]))


def jobs(name):
    if name not in tables.regressions():
        return ["logistic"]
    least = tables.load(name)[1].min()
    powers = [1, 1.5] * int(least >= 0) + [2] * int(least > 0)
    quantiles = [f"quantile {level}" for level in (0.1, 0.9, 0.99)]
    return ["linear", "lad", "huber", *quantiles, *(f"tweedie {power}" for power in powers)]


def one_split(job, X, y, seed):
    """Test loss over the batch fit's, three ways; then `fit`'s coverage and predicted total."""
    order = np.random.default_rng(seed).permutation(len(y))
    test, train = np.split(order, [int(0.3 * len(y))])
    in_file = np.sort(train)
    reference, threshold = batch.reference(job, X[train], y[train])
    models = [
        estimator(job).fit(X[in_file], y[in_file]),
        estimator(job).partial_fit(X[train], y[train]),
        estimator(job).partial_fit(X[in_file], y[in_file]),
    ]
    method = "predict_proba" if job == "logistic" else "predict"
    truth, predictions = reference(X[test]), [getattr(m, method)(X[test]) for m in models]
    losses = np.array([batch.loss(job, y[test], p, threshold) for p in [truth, *predictions]])
    covered = np.mean(y[test] <= predictions[0]) if job == "quantile 0.9" else np.nan
    total = predictions[0].sum() / truth.sum() if "tweedie" in job else np.nan
    return [*losses[1:] / losses[0], covered, total]


def part_tables():
    """Loss on 30% of the rows over the batch fit's; the median of five splits."""
    show("table, loss", "fit", "shuffled", "file order", "covered", "total")
    for name in tables.names():
        for job in jobs(name):
            splits = [one_split(job, *tables.load(name), seed) for seed in range(5)]
            show(f"{name}, {job}", *np.median(splits, axis=0))


def part_constraints():
    """Training loss over that of SLSQP, with column scales from 0.01 to 100."""
    rng = np.random.default_rng(0)
    scales, ones = np.logspace(-2, 2, 8), np.ones(8)
    Z = rng.normal(size=(20_000, 8)) + rng.normal(size=(20_000, 1))
    y = Z @ rng.normal(size=8) + rng.standard_t(3, len(Z))
    Z, y = Z - Z.mean(axis=0), y - y.mean()
    # Each set, and the same for SLSQP, on u and v with coef = u - v and both non-negative.
    cases = [
        (sets.NonNegative(), "ineq", lambda u, v: -v),
        (sets.Box(-0.1, 0.5), "ineq", lambda u, v: np.r_[u - v + 0.1, 0.5 - u + v]),
        (sets.Ball(1), "ineq", lambda u, v: 1 - (u - v) @ (u - v)),
        (sets.L1Ball(1), "ineq", lambda u, v: 1 - u.sum() - v.sum()),
        (sets.Simplex(), "ineq", lambda u, v: np.r_[-v, u.sum() - 1, 1 - u.sum()]),
        (sets.HalfSpace(ones, -100), "ineq", lambda u, v: -100 - (u - v).sum()),
        (sets.Affine(ones, 100), "eq", lambda u, v: (u - v).sum() - 100),
    ]
    gram, pull = Z.T @ Z / len(Z), Z.T @ y / len(Z)

    def loss(x):
        return x @ gram @ x - 2 * pull @ x + y.var()

    show("set", "full", "function", "diagonal")
    for convex_set, kind, rule in cases:
        constraint = {"type": kind, "fun": lambda x, f=rule: f(x[:8] / scales, x[8:] / scales)}
        best = minimize(
            lambda x: loss(x[:8] - x[8:]), np.zeros(16), bounds=[(0, None)] * 16,
            constraints=constraint, method="SLSQP", options={"maxiter": 2000, "ftol": 1e-12},
        )  # fmt: skip
        ways = [(convex_set, "full"), (convex_set.project, "full"), (convex_set, "diagonal")]
        models = [clipcore.ClippedLinearRegression(constraint=c, preconditioner=p) for c, p in ways]
        errors = [model.fit(Z * scales, y).predict(Z * scales) - y for model in models]
        show(type(convex_set).__name__, *(np.mean(error**2) / best.fun for error in errors))


def part_wide():
    """Test loss over the best of 24 scikit-learn SGD settings, chosen on the test rows. Text takes
    the diagonal method, as the unpenalised batch fit would interpolate."""
    for name in wide_data.PROBLEMS:
        X, y, X_test, y_test = data = wide_data.problem(name, seed=1)
        model = estimator("logistic" if y.dtype == bool else "linear")
        model.set_params(preconditioner="diagonal" if sparse.issparse(X) else "auto").fit(X, y)
        show(name, wide_data.test_loss(model, X_test, y_test) / wide_data.best_of_grid(*data))


def part_means():
    """RMSE over the sample mean's, for each real target, resampled 2,000 times."""
    rng = np.random.default_rng(0)
    show("target", "n = 2,000", "n = 20,000")
    for name in tables.regressions():
        y, ratios = tables.load(name)[1], []
        for n in (2000, 20_000):
            samples = (rng.choice(y, n) for _ in range(2000))
            means = [(clipcore.ClippedMean().fit(s).mean_[0], s.mean()) for s in samples]
            ratios.append(np.divide(*np.linalg.norm(means - y.mean(), axis=0)))
        show(name, *ratios)


def show(label, *cells):
    cells = [cell if isinstance(cell, str) else f"{cell:.3f}".replace("nan", "") for cell in cells]
    print(f"{label:32}", *(f"{cell:>10}" for cell in cells), flush=True)


def main(parts):
    warnings.filterwarnings("ignore", module="statsmodels")
    for name in sys.argv[1:] or [name[5:] for name in parts if name.startswith("part_")]:
        print(f"\n{parts[f'part_{name}'].__doc__}")
        parts[f"part_{name}"]()


if __name__ == "__main__":
    main(dict(globals()))
