"""Seeded unfriendly tables, the interfaces that they can go through, and the gap from the truth."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax, softmax
from sklearn.base import clone

import clipcore
import clipcore.dask
from clipcore import oracles
from clipcore.reference.regression import clipped_regression

LOSSES = {
    "linear": (clipcore.ClippedLinearRegression(), oracles.Squared()),
    "lad": (clipcore.ClippedLADRegression(), oracles.Absolute()),
    "p90": (clipcore.ClippedQuantileRegression(0.9), oracles.Quantile(0.9)),
    "p99": (clipcore.ClippedQuantileRegression(0.99), oracles.Quantile(0.99)),
    "huber": (clipcore.ClippedHuberRegression(), oracles.Huber()),
    "poisson": (clipcore.ClippedTweedieRegression(1), oracles.Tweedie(1)),
    "tweedie": (clipcore.ClippedTweedieRegression(1.5), oracles.Tweedie(1.5)),
    "gamma": (clipcore.ClippedTweedieRegression(2), oracles.Tweedie(2)),
    "logistic": (clipcore.ClippedLogisticRegression(), oracles.Logistic()),
    "softmax": (clipcore.ClippedLogisticRegression(), oracles.Softmax(3)),
}
TRAITS = ["rare", "ties", "constant stretch", "thin level", "weights", "wild", "shift", "spreads"]
MORE_TRAITS = ["levels", "alpha"]  # each in about a quarter of the tables
ORDERS = ["shuffled", "time", "target", "falling target", "column", "category", "blocks"]
EXACT = ["fit", "threads"]
REREAD = ["shuffled stream", "stream", "dask in order", "file", "dask"]
ONE_PASS = ["partial_fit", "merge"]


@dataclass
class Table:
    loss: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    label: str
    n_levels: int = 0  # of a text column, whose levels after the first are X's last columns
    alpha: float = 0

    def columns(self):
        """X as a user would have it."""
        if not self.n_levels:
            return self.X
        numbers, one_hot = np.split(self.X, [1 - self.n_levels], axis=1)
        codes = one_hot @ np.arange(1, self.n_levels)
        return pd.DataFrame(numbers).add_prefix("x").assign(level=[f"k{c:03.0f}" for c in codes])

    @property
    def oracle(self):
        return LOSSES[self.loss][1]

    def reference(self):
        return clipped_regression(self.oracle, self.X, self.y, self.weights, alpha=self.alpha)

    def mean_loss(self, coef, intercept, factors):
        """On the rows that the reference counts, as it counts them."""
        kept = factors > 0
        scores, y = self.X[kept] @ np.atleast_2d(coef).T + intercept, self.y[kept]
        weights = (factors * (1 if self.weights is None else self.weights))[kept]
        penalty = self.alpha * np.sum(coef**2) * (1 if self.loss == "linear" else 0.5)
        penalty *= self.loss != "huber"  # whose loss here is only a stand-in
        return np.average(row_losses(self.oracle, scores, y), weights=weights) + penalty


def row_losses(oracle, scores, y):
    if oracle.outputs > 1:
        return -log_softmax(scores, axis=1)[np.arange(len(y)), y.astype(int)]
    s = scores[:, 0]
    if isinstance(oracle, oracles.Quantile):
        return np.maximum(oracle.quantile * (y - s), (oracle.quantile - 1) * (y - s))
    if isinstance(oracle, oracles.Huber):
        return np.minimum(np.abs(y - s), 100)
    if isinstance(oracle, oracles.Squared):
        return (y - s) ** 2
    if isinstance(oracle, oracles.Logistic):
        return np.logaddexp(0, s) - y * s
    power, log_y = oracle.power, np.log(np.where(y > 0, y, 1))
    if power == 1:
        return np.exp(s) - y + y * (log_y - s)
    if power == 2:
        return s - log_y + y * np.exp(-s) - 1
    return 2 * np.exp(s / 2) + 2 * y * np.exp(-s / 2) - 4 * np.sqrt(y)


def draw(seed, n, loss=None, order=None, traits=None):
    rng = np.random.default_rng(seed)
    loss, order = loss or rng.choice(list(LOSSES)), order or rng.choice(ORDERS)
    more = np.random.default_rng([seed, 1])
    if traits is None:
        traits = [*rng.choice(TRAITS, rng.integers(4), replace=False)]
        traits += [trait for trait in MORE_TRAITS if more.random() < 0.25]
    traits = set(traits)
    d = rng.choice([1, 2, 5, 20])
    Z = rng.standard_t(rng.choice([4, 30]), (n, d)).clip(-8, 8) + rng.normal(size=(n, 1))
    shares = [0.6, 0.3, 0.098, 0.002] if "thin level" in traits else [0.25] * 4
    category = rng.choice(4, n, p=shares)
    score = Z @ rng.normal(size=d) * 0.4 / np.sqrt(d) + rng.normal(0, 0.7, 4)[category]
    levels = np.zeros(n, int)
    if "levels" in traits:
        count = more.choice([8, 50])
        levels = np.unique((count * more.random(n) ** 3).astype(int), return_inverse=True)[1]
        score += more.normal(0, 0.5, count)[levels]
    if "shift" in traits:
        score += np.log(10) * (np.arange(n) > n * rng.uniform(0.2, 0.9))
    if "ties" in traits:
        score, Z = np.round(score), np.round(Z)
    y = targets(rng, loss, score, traits, 10.0 ** np.array([0, 1, -1, 2])[category])
    X = np.column_stack(
        [Z * 10.0 ** rng.integers(-3, 4, d) + rng.normal(size=d), np.eye(4)[category, 1:]]
    )
    X = np.column_stack([X, np.eye(levels.max() + 1)[levels, 1:]])
    if "constant stretch" in traits:
        y[: n // 4] = np.sort(y)[n // 2]
    if "wild" in traits and n > 100:
        X[rng.integers(n, size=2), 0] *= 10.0 ** rng.integers(6, 20, 2)
        if not LOSSES[loss][1].classifies:
            y[rng.integers(n, size=rng.choice([1, 20]))] = 1e15
    weights = rng.lognormal(0, 1, n) if "weights" in traits else None
    keys = {
        "shuffled": rng.random(n), "time": np.arange(n), "target": y, "falling target": -y,
        "column": X[:, 0], "category": category - 4 * levels,
        "blocks": rng.random(11)[np.argsort(np.argsort(score)) * 11 // n],
    }  # fmt: skip
    rows = np.argsort(keys[order], kind="stable")
    label = f"seed {seed}: {loss}, {n:,} by {d}, {order} {sorted(map(str, traits))}"
    alpha = 10 ** more.uniform(-4, 0) if "alpha" in traits and not LOSSES[loss][1].kinked else 0
    weights, n_levels = None if weights is None else weights[rows], levels.max() + 1
    return Table(loss, X[rows], y[rows], weights, label, n_levels if n_levels > 1 else 0, alpha)


def targets(rng, loss, score, traits, spreads):
    n, rarity = len(score), np.log(300) if "rare" in traits else 0
    if loss == "logistic":
        return 1.0 * (rng.random(n) < expit(score - rarity))
    if loss == "softmax":
        shares = softmax(np.column_stack([0 * score, score, -score - rarity]), axis=1)
        return 1.0 * (rng.random((n, 1)) > shares.cumsum(axis=1)).sum(axis=1)
    if loss == "gamma":
        return np.exp(score) * np.maximum(rng.gamma(0.2 if rarity else 2, 50, n), 1e-12)
    if loss in ("poisson", "tweedie"):
        counts = 1.0 * rng.poisson(np.exp(score - rarity))
        return counts if loss == "poisson" else counts * rng.lognormal(5, 1, n)
    noise = rng.lognormal(size=n) if rng.random() < 0.5 else rng.standard_t(3, n)
    y = score + noise * (spreads if "spreads" in traits else 1)
    if rarity and loss == "linear":
        y *= rng.random(n) < 0.003
    return np.round(y) if "ties" in traits else y


def generate_problem(rng, loss, row_count, column_count=3):
    """Return an unfitted model, normal features, and targets that increase with each feature."""
    X = rng.normal(size=(row_count, column_count))
    scores = X.sum(axis=1) * 0.5 / np.sqrt(column_count)
    if loss in ("linear", "huber", "lad", "p90", "p99"):
        return clone(LOSSES[loss][0]), X, scores + rng.standard_t(5, row_count)
    return clone(LOSSES[loss][0]), X, targets(rng, loss, scores, [], 1)


def get_parameters(model):
    """Return a row for each output, with the intercept last."""
    return np.column_stack([np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)])


def fit_by_streaming(model, X, y, weights=None):
    """Fit a clone by the streaming method, which may make several passes over the rows."""
    return clone(model).fit_stream([(X, y, weights)])


def learn(table, interface):
    model, X, y, w = clone(LOSSES[table.loss][0]), table.columns(), table.y, table.weights
    model.set_params(alpha=table.alpha)
    classes = (
        {"classes": np.arange(max(table.oracle.outputs, 2))} if table.oracle.classifies else {}
    )
    parts = [rows for rows in np.array_split(np.arange(len(y)), 7) if len(rows)]

    def chunk(model, rows):
        weights = None if w is None else w[rows]
        return model.partial_fit(X.take(rows, axis=0), y[rows], sample_weight=weights, **classes)

    if interface in EXACT:
        return model.set_params(n_jobs=2 if interface == "threads" else None).fit(X, y, w)
    if interface == "stream":
        return fit_by_streaming(model, X, y, w)
    if interface == "shuffled stream":
        rows = np.random.default_rng(0).permutation(len(y))
        return fit_by_streaming(
            model, X.take(rows, axis=0), y[rows], None if w is None else w[rows]
        )
    if interface == "partial_fit":
        return [chunk(model, rows) for rows in parts][-1]
    if interface == "merge":
        return clipcore.merge(chunk(clone(model), rows) for rows in parts)
    if interface in ("dask", "dask in order"):
        model.set_params(shuffle=interface == "dask")
        rows = max(len(y) // 3, 1)
        if table.n_levels:
            frame = dd.from_pandas(X.assign(y=y, w=1.0 if w is None else w), chunksize=rows)
            return clipcore.dask.fit(model, frame, "y", "w")
        lazy = [None if part is None else da.from_array(part, rows) for part in (y, w)]
        return clipcore.dask.fit(model, da.from_array(X, (rows, -1)), *lazy)
    with tempfile.TemporaryDirectory() as folder:
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y, w=1.0 if w is None else w)
        frame.to_parquet(Path(folder) / "table")
        return model.fit_stream(Path(folder) / "table", weight="w", **classes)


def compare(table, model, reference):
    """The largest gap in the model's standard errors, and the loss over the reference's."""
    ours = get_parameters(model)
    theirs = np.column_stack([reference.coef, reference.intercept])
    gaps = np.abs(ours - theirs) / (model.standard_errors_ + 1e-7 * (1 + np.abs(theirs)))
    losses = [table.mean_loss(x[:, :-1], x[:, -1], reference.factors) for x in (ours, theirs)]
    gaps *= np.isfinite(model.conf_int()).all(axis=-1)  # a separated coefficient is infinite
    return np.nan_to_num(gaps).max(), (losses[0] + 1e-6) / (losses[1] + 1e-6)
