"""The error's 1 - delta quantile against ln(1/delta), for several effective dimensions."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bench.evidence.bootstrap import bootstrap, plus_minus
from bench.evidence.problems import METHODS, PROBLEMS, Problem
from bench.evidence.report import Report

RUNS, HORIZON, D_EFFS = 2000, 2000, (2, 8, 32)
DELTAS = np.array([0.4, 0.1, 0.03, 0.01, 0.003])
LOGS, TABLED = -np.log(DELTAS), 3


def simulate(problem: Problem, runs: int) -> np.ndarray:
    """Errors by run, method and delta. Each delta has its own plan; the default has no say."""
    rng, errors = np.random.default_rng(2), np.empty((runs, len(METHODS), len(DELTAS)))
    plans = [problem.plan(HORIZON, delta) for delta in DELTAS]
    for run in errors:
        sample = problem.sample(rng, HORIZON)
        run[0] = [problem.theorem_error(plan, sample) for plan in plans]
        run[1] = problem.default_error(sample)
    return errors


def quantiles(errors: np.ndarray) -> np.ndarray:
    """By method and delta."""
    return np.diagonal(np.quantile(errors, 1 - DELTAS, axis=0), axis1=0, axis2=2)


def growth(values: np.ndarray) -> np.ndarray:
    return values / values[..., :1]


def paper_shape(d_eff: int) -> np.ndarray:
    return growth(np.sqrt(d_eff + np.sqrt(d_eff) * LOGS))


def draw(column: list[Axes], problem: Problem, errors: np.ndarray, colour: str) -> None:
    values, bars = bootstrap(lambda errors: growth(quantiles(errors)), errors)
    for axes, method, value, bar in zip(column, METHODS, values, bars, strict=True):
        # The defaults' excess loss falls as 1/T, so its root is what compares with a rate.
        if method == "default" and problem.measure == "excess loss":
            value, bar = np.sqrt(value), bar / (2 * np.sqrt(value))
        axes.errorbar(LOGS, value, 2 * bar, color=colour, marker=".")
        axes.plot(LOGS, paper_shape(problem.d_eff), "--", color=colour, linewidth=1)
        axes.set_title(f"{problem.name}, {method} settings", fontsize="medium")


def run(report: Report, runs: int) -> None:
    figure, rows = Figure((9, 5.2), layout="constrained"), []
    grid = figure.subplots(len(METHODS), len(PROBLEMS), sharex=True, sharey=True)
    colours = dict(zip(D_EFFS, ("C1", "C0", "C3"), strict=True))
    for kind, column in zip(PROBLEMS, grid.T, strict=True):
        for problem in map(kind, D_EFFS):
            errors = simulate(problem, runs)
            draw(column, problem, errors, colours[problem.d_eff])
            rate = problem.plan(HORIZON, DELTAS[TABLED]).rate
            constants = bootstrap(lambda errors: quantiles(errors)[:, TABLED], errors / rate)
            rows.append([problem.name, problem.d_eff, *map(plus_minus, *constants)])
    for axes in grid.flat:
        axes.plot(LOGS, growth(np.sqrt(LOGS)), "k:")
    keys = [Line2D([], [], color=c, marker=".", label=f"tr/op = {d}") for d, c in colours.items()]
    keys.append(Line2D([], [], color="k", ls="--", lw=1, label="root of tr + √(tr op) ln(1/δ)"))
    keys.append(Line2D([], [], color="k", ls=":", label="root of tr ln(1/δ)"))
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))
    figure.supxlabel("ln(1/δ)", fontsize="medium")
    figure.supylabel(f"1 − δ quantile of the error, over that at δ = {DELTAS[0]}", size="medium")
    report.figure("tails", figure)
    report.table("constants", ["Problem", "tr/op", *(f"Constant, {m}" for m in METHODS)], rows)
