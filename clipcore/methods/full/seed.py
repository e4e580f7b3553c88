"""Starting a tracker from a solved fit."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clipcore._checks import Array
from clipcore.methods import level
from clipcore.methods.full.fitting import Fit, fit
from clipcore.methods.full.forgetting import without_old_rows
from clipcore.methods.full.frame import Frame
from clipcore.methods.full.gram import Gram
from clipcore.methods.full.kinks import half_band, log_bands
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.newton import LEAST_DISPERSION, PRIOR
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.state import FullState
from clipcore.methods.full.tracker import Tracker
from clipcore.methods.full.widening import Widening
from clipcore.methods.settings import Settings

VAGUE = 1e6  # a variance, over that which one row would leave
# The next solve is due when the rows have grown by a share that rises with them, or by MOST_ROWS.
FIRST_GROWTH, LAST_GROWTH, ROWS_TO_DOUBLE, MOST_ROWS = 0.25, 4, 1024, 1 << 19


class Running(NamedTuple):
    """The tracker's struct of the same name, which describes the fields."""

    time: float
    weight: float
    squares: float
    curvatures: float
    scale: float
    allowance: float
    outliers: float
    least_dispersion: float
    vague: float
    band_share: float
    n_rows: int
    due: int
    growth: float = 1.0
    log_band: float = 0.0
    drift: float = 0.0
    scatter: float = 0.0


@dataclass(frozen=True)
class Seed:
    """Each array but the last two has a row for each score."""

    frame: Frame
    x: Array
    covariance: Array  # the inverse of the dense columns' curvature
    variances: Array  # and of each sparse column's
    energies: Array  # of each column; 0 until it varies
    bands: Array
    running: Running

    def widened(self, widening: Widening) -> "Seed":
        return replace(
            self,
            frame=widening.frame(self.frame),
            x=widening.by_column(self.x),
            variances=widening.by_sparse_column(self.variances),
            energies=widening.by_column(self.energies),
            bands=widening.by_column(self.bands),
        )

    def tracker(self, layout: Layout) -> Tracker:
        return Tracker(layout.family, self, layout.columns.gap_of_each(), layout.settings.half_life)


@np.errstate(all="ignore")
def new_tracker(settings: Settings, state: FullState) -> Tracker:
    layout = Layout(settings, state.columns)
    result = fit(Problem(layout, without_old_rows(settings, state)), rough=layout.loss.log_link)
    return seed_from(result).tracker(layout)


def seed_from(result: Fit) -> Seed:
    problem, solution, layout = result.problem, result.solution, result.problem.layout
    if solution.at_kink:
        bands, band_share, hessian = smoothed_kink(problem, solution.x)
    else:
        bands, band_share, hessian = np.zeros(layout.n_columns), 1.0, solution.curvature
    free, p = layout.by_score(layout.free)[0], layout.d + 1
    used = free & (problem.frame.counts > 0)
    running = running_sums(result, hessian, int(used.sum()) * layout.n_scores, band_share)
    hessian = hessian.plus_diagonal(problem.ridge(solution.x) + 1 / np.float64(running.vague))
    variances = np.where(used[p:], 1 / layout.by_score(hessian.whole_diagonal())[:, p:], 0)
    pairs = np.outer(used[:p], used[:p])
    covariance = np.linalg.inv(np.where(pairs, layout.dense_blocks(hessian), np.eye(p))) * pairs
    covariance = (covariance + covariance.transpose(0, 2, 1)) / 2  # forgetting would grow any gap
    # A column that is held at zero has varied, so that it never becomes vague.
    energies = np.where(free, problem.frame.counts, np.inf)
    x = layout.by_score(solution.x)
    return Seed(problem.frame, x, covariance, variances, energies, bands, running)


def smoothed_kink(problem: Problem, x: Array) -> tuple[Array, float, Gram]:
    """The bands, the share of the rows within them, and the curvature that those give."""
    weights, share = problem.counted * problem.weights, 2 * half_band(problem)
    bands = log_bands(problem, problem.scores(x)[0] - problem.targets, problem.plain_gram(weights))
    widths = np.exp2(problem.design.scores(bands[None])[0])
    curvature = problem.plain_gram(weights * share * problem.family.jump / (2 * widths))
    if problem.state.archive is not None:
        curvature += problem.state.archive.quadratic.curvature
    return bands, share, curvature


def running_sums(result: Fit, hessian: Gram, rank: int, band_share: float) -> Running:
    problem, solution, state = result.problem, result.solution, result.problem.state
    weight, delta = state.weight / problem.frame.usual_weight, problem.settings.delta
    curvatures = float(hessian.whole_diagonal()[problem.layout.intercepts].sum())
    if problem.layout.loss.log_link:
        vague = 1 / (PRIOR * max(solution.dispersion, LEAST_DISPERSION))
    else:
        vague = VAGUE * (weight / curvatures if curvatures else 1)
    growth = min(FIRST_GROWTH + state.n_rows / ROWS_TO_DOUBLE, LAST_GROWTH)
    return Running(
        time=state.clock,
        weight=weight,
        squares=solution.dispersion * curvatures if problem.n_rows > rank else 0,
        curvatures=curvatures,
        scale=problem.scale_in(solution.x),
        allowance=rank * level.level_ratio(max(problem.n_rows, 1), max(rank, 1), delta) ** 2,
        outliers=math.log(1 / delta),
        least_dispersion=problem.least_dispersion,
        vague=vague,
        band_share=band_share,
        n_rows=state.n_rows,
        due=state.n_rows + min(math.ceil(state.n_rows * growth), MOST_ROWS),
    )
