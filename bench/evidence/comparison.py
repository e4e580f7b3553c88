"""Error quantiles of the mean and of linear regression, beside their rivals'."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.evidence.bootstrap import bootstrap, plus_minus
from bench.evidence.cases import GAUSSIAN, PARETO, STUDENT, mean, regression
from bench.evidence.report import Report

RUNS, LEVELS = 10_000, (0.5, 0.99, 0.999)
Distances = dict[str, np.ndarray]  # by method, one for each run


def simulate(case: Callable, runs: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(4)
    results = [case(rng) for _ in range(runs)]
    return {method: np.array([errors[method] for errors in results]) for method in results[0]}


def distances(errors: dict[str, np.ndarray], columns: slice = slice(None)) -> Distances:
    return {method: np.linalg.norm(e[:, columns], axis=1) for method, e in errors.items()}


def over_the_first(runs: np.ndarray) -> np.ndarray:
    quantiles = np.quantile(runs, LEVELS, axis=0)
    return quantiles[:, 1:] / quantiles[:, :1]


def tabulate(report: Report, name: str, cases: dict[str, Distances]) -> None:
    rows = []
    for case, results in cases.items():
        ratios = bootstrap(over_the_first, np.transpose(list(results.values())))
        for level, values, bars in zip(LEVELS, *ratios, strict=True):
            rows.append([case, f"{100 * level:g}%", *map(plus_minus, values, bars)])
    report.table(name, ["Data", "Quantile", *list(results)[1:]], rows)


def draw(axes: Axes, title: str, results: Distances) -> None:
    """The classical estimator and ours, out to the worst run in a thousand."""
    odds = np.geomspace(2, 1000, 40)
    for (method, runs), colour in zip(results.items(), ("C1", "C0"), strict=False):
        curve, bar = bootstrap(partial(np.quantile, q=1 - 1 / odds), runs)
        axes.semilogx(odds, curve, color=colour, linewidth=2, label=method)
        axes.fill_between(odds, curve - 2 * bar, curve + 2 * bar, color=colour, alpha=0.2, lw=0)
    axes.set_xticks([2, 10, 100, 1000], ["1 in 2", "1 in 10", "1 in 100", "1 in 1,000"])
    axes.set(title=title, xlabel="share of runs with a larger error", ylim=0)
    axes.set_ylabel("distance from the truth")
    axes.minorticks_off()
    axes.legend(loc="upper left")


def run(report: Report, runs: int) -> None:
    means = {
        f"{name}, d = {d}": distances(simulate(partial(mean, noise, d), runs))
        for name, noise, d in [
            ("Gaussian", GAUSSIAN, 1),
            ("t(2.1)", STUDENT, 1),
            ("Pareto(2.1)", PARETO, 1),
            ("Pareto(2.1)", PARETO, 32),
        ]
    }
    skewed = simulate(partial(regression, PARETO), runs)
    regressions = {
        "Gaussian": distances(simulate(partial(regression, GAUSSIAN), runs)),
        "t(2.1)": distances(simulate(partial(regression, STUDENT), runs)),
        "Pareto(2.1)": distances(skewed),
        "Pareto(2.1), slopes alone": distances(skewed, slice(-1)),
    }
    tabulate(report, "means", means)
    tabulate(report, "regressions", regressions)

    figure = Figure((8, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw(left, "Mean of 32 Pareto(2.1) columns, 2,000 rows", means["Pareto(2.1), d = 32"])
    draw(right, "Regression with Pareto(2.1) noise, 4,000 rows", regressions["Pareto(2.1)"])
    report.figure("error-tails", figure)
