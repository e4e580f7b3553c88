"""Error against the number of rows."""

import numpy as np
from matplotlib.figure import Figure

from bench.evidence.bootstrap import bootstrap, plus_minus
from bench.evidence.problems import METHODS, PROBLEMS, Problem
from bench.evidence.report import Report

RUNS, D_EFF, DELTA = 100, 8, 0.01
HORIZONS = [500 * 4**k for k in range(5)]


def simulate(problem: Problem, runs: int) -> np.ndarray:
    """Errors by run, method and horizon."""
    rng, errors = np.random.default_rng(1), np.empty((runs, len(METHODS), len(HORIZONS)))
    for run in errors:
        stream = problem.sample(rng, HORIZONS[-1])
        for k, horizon in enumerate(HORIZONS):
            sample, plan = tuple(part[:horizon] for part in stream), problem.plan(horizon, DELTA)
            run[:, k] = problem.theorem_error(plan, sample), problem.default_error(sample)
    return errors


def slopes(errors: np.ndarray) -> np.ndarray:
    return np.polyfit(np.log(HORIZONS), np.log(np.median(errors, axis=0)).T, 1)[0]


def run(report: Report, runs: int) -> None:
    figure, rows = Figure((9, 2.8), layout="constrained"), []
    for kind, axes in zip(PROBLEMS, figure.subplots(1, len(PROBLEMS)), strict=True):
        problem = kind(D_EFF)
        errors = simulate(problem, runs)
        rates = [problem.plan(horizon, DELTA).rate for horizon in HORIZONS]
        axes.loglog(HORIZONS, rates, "k--", label="the corollary's rate")
        medians, bars = bootstrap(lambda errors: np.median(errors, axis=0), errors)
        for method, median, bar in zip(METHODS, medians, bars, strict=True):
            axes.errorbar(HORIZONS, median, 2 * bar, marker=".", label=f"{method} settings")
        axes.set(title=problem.name, xlabel="rows, T", ylabel=f"median {problem.measure}")
        rows.append([problem.name, problem.measure, *map(plus_minus, *bootstrap(slopes, errors))])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    report.figure("horizon", figure)
    report.table("horizon", ["Problem", "Error", *(f"Slope, {m}" for m in METHODS)], rows)
