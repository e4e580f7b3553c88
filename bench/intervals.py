"""Coverage and width of the 95% intervals: `python bench/intervals.py [part ...]`.

The parts are simulated, real, losses, wide and merging.
"""

import numpy as np
import statsmodels.api as sm
import tables
from accuracy import estimator, main, show
from scipy.special import expit, softmax

import clipcore

NOISES = {
    "Gaussian": lambda rng, X: rng.normal(size=len(X)),
    "t(3)": lambda rng, X: rng.standard_t(3, len(X)),
    "log-normal": lambda rng, X: rng.lognormal(size=len(X)) - np.exp(0.5),
    "heteroscedastic": lambda rng, X: rng.normal(size=len(X)) * (0.5 + np.abs(X[:, 0])),
}


def covers(intervals, truth):
    """The share of the intervals given that hold the truth."""
    inside = (intervals[..., 0] <= truth) & (truth <= intervals[..., 1])
    return np.mean(inside[~np.isnan(intervals[..., 0])])


def batch_fit(job, X, y):
    design = np.column_stack([X, np.ones(len(X))])
    family = sm.families.Binomial()
    return (sm.OLS(y, design) if job == "linear" else sm.GLM(y, design, family)).fit(cov_type="HC0")


def against_statsmodels(label, job, draw, truth, trials):
    results = []
    for X, y in (draw() for _ in range(trials)):
        ours = (estimator(job).fit(X, y) if X.size else clipcore.ClippedMean().fit(y)).conf_int()
        try:
            theirs = batch_fit(job, X, y).conf_int()
        except np.linalg.LinAlgError:
            continue
        if np.isnan(theirs).all():  # statsmodels overflows on some resamples with wild rows
            continue
        width = np.nanmedian(np.diff(ours) / np.diff(theirs))
        results.append([covers(ours, truth), covers(theirs, truth), width])
    show(label, *np.mean(results, axis=0))


def part_simulated():
    """Our coverage, that of statsmodels' robust intervals, and our width over theirs."""
    rng = np.random.default_rng(0)
    for name, noise in NOISES.items():
        for d, n, trials in [(0, 2000, 2000), (5, 2000, 500), (5, 50_000, 300)]:

            def draw(noise=noise, d=d, n=n):
                X = rng.normal(size=(n, d + 1))
                return X[:, :d], X[:, :d].sum(axis=1) + 1 + noise(rng, X)

            label = f"{'linear' if d else 'mean'}, {name}, {n:,}"
            against_statsmodels(label, "linear", draw, 1, trials)


def part_real():
    """The same for resampled real tables, where the truth is the whole table's batch fit."""
    rng = np.random.default_rng(0)
    for name in tables.regressions() + tables.binary():
        X, y = tables.load(name)
        X = X[:, (X != 0).mean(axis=0) > 0.005]  # a resample can miss a rarer category
        job = "logistic" if name in tables.binary() else "linear"
        for columns, n, trials in [(X[:, :0], 2000, 1000), (X, 20_000, 100)][job == "logistic" :]:

            def draw(columns=columns, y=y, n=n):
                rows = rng.integers(len(y), size=n)
                return columns[rows], y[rows]

            label = f"{name}, {job if columns.size else 'mean'}, {n:,}"
            against_statsmodels(label, job, draw, batch_fit(job, columns, y).params, trials)


def simulate(rng, job, n, d, noise="t(3)"):
    """Rows, targets, and the true coefficients with the intercept last."""
    X, truth = rng.normal(size=(n, d)), np.append(np.full(d, d**-0.5), -1)
    score = X @ truth[:-1] + truth[-1]
    if job == "softmax":
        shares = softmax(np.outer(score, [-1, 0, 1]), axis=1).cumsum(axis=1)
        return X, (rng.random((n, 1)) > shares).sum(axis=1), np.outer([-1, 0, 1], truth)
    if job == "logistic":
        return X, rng.random(n) < expit(score), truth
    if "tweedie" in job:
        return X, rng.gamma(2 * rng.poisson(np.exp(score)), 0.5), truth
    if job == "quantile 0.9":
        return X, score + rng.exponential(size=n) - np.log(10), truth
    return X, score + NOISES[noise](rng, X), truth


def part_losses():
    """Coverage for the other losses, at d = 5."""
    rng = np.random.default_rng(0)
    show("loss", "n = 2,000", "n = 50,000")
    for job in ["lad", "quantile 0.9", "huber", "tweedie 1.5", "logistic", "softmax"]:
        model, coverage = estimator(job.replace("softmax", "logistic")), []
        for n in (2000, 50_000):
            draws = (simulate(rng, job, n, 5) for _ in range(400))
            coverage.append(np.mean([covers(model.fit(X, y).conf_int(), t) for X, y, t in draws]))
        show(job, *coverage)


def part_wide():
    """Coverage with the diagonal method."""
    rng = np.random.default_rng(0)
    shapes = [(5, 50_000, 100), (300, 30_000, 5), (300, 300_000, 3), (2000, 40_000, 2)]
    show("loss (d, n)", *(f"{d}, {n // 1000}k" for d, n, _ in shapes))
    for job in ["linear", "lad", "logistic"]:
        model, coverage = estimator(job).set_params(preconditioner="diagonal"), []
        for d, n, trials in shapes:
            draws = (simulate(rng, job, n, d) for _ in range(trials))
            coverage.append(np.mean([covers(model.fit(X, y).conf_int(), t) for X, y, t in draws]))
        show(job, *coverage)


def part_merging():
    """The merged fit's largest gap from one stream's, in standard errors; the median of 5."""
    rng = np.random.default_rng(0)
    n = 1_000_000
    show("a million rows; shards", "16", "256", "16 sorted", "256 sorted")
    for job in ["mean", "linear", "lad", "quantile 0.9", "huber", "tweedie 1.5", "logistic"]:
        gaps = []
        for _ in range(5):
            X, y, _ = simulate(rng, job, n, 5, "log-normal")
            make = clipcore.ClippedMean if job == "mean" else lambda job=job: estimator(job)
            X = np.column_stack([X[:, 0], y]) if job == "mean" else X
            whole = make().fit(X, y)
            for order in (np.arange(n), np.argsort(X[:, 0])):
                for count in (16, 256):
                    shards = np.array_split(order, count)
                    fits = (make().set_params(total_rows=n).fit(X[i], y[i]) for i in shards)
                    gap = (clipcore.merge(fits).conf_int() - whole.conf_int()).mean(axis=1)
                    gaps.append(np.max(np.abs(gap) / whole.standard_errors_))
        show(job, *np.median(np.reshape(gaps, (5, 4)), axis=0))


if __name__ == "__main__":
    main(dict(globals()))
