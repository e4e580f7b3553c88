"""Four problems on the RAND Health Insurance Experiment: one pass, beside the batch answers."""

from functools import partial
from timeit import repeat

import numpy as np
import pandas as pd
import statsmodels.api as sm

import clipcore
from clipcore import oracles, theory

data = sm.datasets.randhie.load_pandas()
X, visits = data.exog.to_numpy(float), data.endog.to_numpy(float)
A = np.column_stack([X, np.ones(len(X))])
targets = {"mean": None, "linear": visits, "logistic": (visits > 0) * 1.0, "lad": visits}

batch = {
    "mean": X.mean(axis=0),
    "linear": sm.OLS(visits, A).fit().params,
    "logistic": sm.Logit(targets["logistic"], A).fit(disp=False).params,
    "lad": sm.QuantReg(visits, A).fit().params,
}
losses = {
    "mean": lambda x: np.mean((X - x) ** 2),
    "linear": lambda x: np.mean((A @ x - visits) ** 2),
    "logistic": lambda x: np.mean(np.logaddexp(0, A @ x) - targets["logistic"] * (A @ x)),
    "lad": lambda x: np.mean(np.abs(A @ x - visits)),
}
ESTIMATORS = {
    "mean": clipcore.ClippedMean,
    "linear": clipcore.ClippedLinearRegression,
    "logistic": clipcore.ClippedLogisticRegression,
    "lad": clipcore.ClippedLADRegression,
}
ORACLES = {
    "mean": oracles.Mean(),
    "linear": oracles.Squared(),
    "logistic": oracles.Logistic(),
    "lad": oracles.Absolute(),
}


def by_default(problem):
    model = ESTIMATORS[problem]().fit(X, targets[problem])
    return model.mean_ if problem == "mean" else np.append(model.coef_, model.intercept_)


def by_theorem(problem, pilot=1000):
    order = np.random.default_rng(0).permutation(len(X))  # the theorems assume independent rows
    if problem == "mean":
        basis = np.eye(X.shape[1])
        stream = [X[order]]
    else:  # whitened, since the theorems' steps shrink as the condition number grows
        basis = np.linalg.inv(np.linalg.qr(A[order[:pilot]] / np.sqrt(pilot), mode="r"))
        stream = [A[order] @ basis, targets[problem][order]]
    plan = theory.from_pilot(problem, *(part[:pilot] for part in stream), horizon=len(X))
    sgd = plan.start(ORACLES[problem], np.zeros(len(basis))).update(*stream)
    return basis @ plan.estimate(sgd)


def compare(solve):
    """Tabulate `solve`'s answers beside the batch ones."""
    columns, names = {}, [*data.exog_name, "intercept"]
    for problem, exact in batch.items():
        estimate = solve(problem)
        seconds = min(repeat(partial(solve, problem), number=1, repeat=5))
        columns[problem, "batch"] = dict(zip(names, exact, strict=False))
        columns[problem, "1 pass"] = dict(zip(names, estimate, strict=False)) | {
            "loss / batch": losses[problem](estimate) / losses[problem](exact),
            "million rows/s": len(X) / seconds / 1e6,
        }
    return pd.DataFrame(columns, index=[*names, "loss / batch", "million rows/s"])


defaults, theorems = compare(by_default), compare(by_theorem)
layout = {"float_format": "{:.3f}".format, "na_rep": ""}
print(f"RAND Health Insurance Experiment, {len(X):,} rows: the mean of each column, doctor visits")
print("(linear and least absolute deviations), and whether there was a visit (logistic).")
print("\nThe default estimators, on the raw columns, with no tuning:\n")
print(defaults.to_string(**layout))
print("\nThe paper's algorithm at its theorems' cautious settings. The rows are shuffled, and a")
print("pilot of 1,000 gives the constants and whitens the regressions' columns (all timed):\n")
print(theorems.to_string(**layout))
