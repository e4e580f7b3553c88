"""The rows that were clipped or decide the fit, and the column at fault in each."""

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.estimate import TARGET, Influence
from clipcore.methods.full.clipping import sizes
from clipcore.methods.full.metric import metric_of, sketched_norms
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.sandwich import Sandwich

# A row that is not clipped decides the fit if it moves it by this many standard errors, and by
# this many times as much as the usual row.
NOTABLE, UNUSUAL = 0.1, 10
MOST_DECIDING = 100
HIGHEST_LEVERAGE, STEEPEST = 0.9, 1e100  # bounds that keep the ranking finite
FAR = 5  # in its column's usual deviations, a cell that is to blame if the residual is less so


def influential(sandwich: Sandwich) -> Influence:
    problem, solution = sandwich.problem, sandwich.solution
    if not len(problem.counted):
        return Influence.none()
    slopes = sizes(sandwich.at.slopes[: problem.layout.n_scores])
    if solution.at_kink or problem.layout.is_wide:
        gram = problem.plain_gram(sandwich.weights)
        norms = sketched_norms(problem.design, metric_of(problem.layout, gram))
        leverages = np.zeros(len(norms))
    else:
        norms, leverages = sandwich.norms, np.minimum(sandwich.leverages, HIGHEST_LEVERAGE)
    lengths = problem.weights * slopes * np.sqrt(norms)
    weights = sandwich.weights / problem.counted
    dispersion = problem.counted @ (weights * slopes) ** 2 / sandwich.weights.sum()
    if not solution.at_kink and not problem.layout.is_wide:
        dispersion = sandwich.noise.dispersion
    moves = np.nan_to_num(lengths / (1 - leverages) / np.sqrt(dispersion), posinf=np.inf)
    moves = np.where(problem.fade > 0, moves / problem.fade, np.inf) * problem.exact
    usual = np.sqrt(problem.n_used / problem.n_rows)
    clipped = solution.factors * problem.fade < 1
    deciding = np.flatnonzero(~clipped & (moves > max(NOTABLE, UNUSUAL * usual)))
    rows = np.append(
        np.flatnonzero(clipped), deciding[np.argsort(-moves[deciding])][:MOST_DECIDING]
    )
    rows = rows[np.argsort(-moves[rows], kind="stable")]
    squares = np.minimum(slopes, STEEPEST) ** 2
    shares = sandwich.weights**2 / problem.counted + np.finfo(float).tiny
    usual_slope = np.sqrt(np.average(squares, weights=shares))
    columns = at_fault(problem, rows, np.where(problem.fade < 1, 0, slopes / usual_slope)[rows])
    positions = problem.state.sample.positions[rows].astype(np.int64)
    return Influence(positions, columns, moves[rows], clipped[rows])


def at_fault(problem: Problem, rows: Indices, residuals: Array) -> Indices:
    """The term of each row's farthest cell, or the target if its residual stands out more."""
    layout, frame, sample = problem.layout, problem.frame, problem.state.sample
    cells = np.abs(sample.rows[rows] - frame.centre) * frame.scale[: layout.d]
    columns, entries = cells.argmax(axis=1), sample.entries.take(rows)
    owners, places = entries.rows(), layout.d + 1 + entries.columns
    if problem.gaps is not None:
        marked = problem.gaps[entries.columns]
        cells[owners[marked >= 0], marked[marked >= 0]] = 0
        columns = cells.argmax(axis=1)
    farthest, values = cells.max(axis=1), np.abs(entries.values) * frame.scale[places]
    np.maximum.at(farthest, owners, values)
    columns[owners[values == farthest[owners]]] = places[values == farthest[owners]]
    terms = np.full(layout.n_columns, TARGET)
    terms[layout.term_columns] = np.arange(len(layout.term_columns))
    is_far = (farthest > FAR) | (problem.fade[rows] < 1)
    # A far cell makes a large residual too, so the target is blamed only if no cell explains it.
    return np.where(is_far & (farthest**2 > residuals), terms[columns], TARGET)
