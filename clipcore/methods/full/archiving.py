"""A state without rows, for a file or a pickle, or for a model too wide to audit."""

from dataclasses import replace

import numpy as np

from clipcore.methods.full.estimate import FullEstimate
from clipcore.methods.full.fitting import Fit
from clipcore.methods.full.frame import Frame
from clipcore.methods.full.goodness import get_loss_unit
from clipcore.methods.full.objective import Objective
from clipcore.methods.full.sample import Sample
from clipcore.methods.full.sandwich import Sandwich
from clipcore.methods.full.state import Archive, FullState, Quadratic, Reading

GRID = 16  # steps to a unit of the frame, to which centres are rounded


@np.errstate(all="ignore")
def archived(estimate: FullEstimate, reading: Reading) -> FullState:
    """The state that `folded_away` gives, with the reading, and with no row's value."""
    state = folded_away(estimate.fit, estimate)
    assert state.archive is not None and state.frame is not None
    state = replace(state, archive=replace(state.archive, reading=reading))
    return state.in_frame(estimate.problem.layout, blurred(estimate.problem.frame))


@np.errstate(all="ignore")
def folded_away(result: Fit, estimate: FullEstimate | None = None) -> FullState:
    """Every row goes into one quadratic about the fit."""
    estimate = estimate or FullEstimate(result)
    problem, layout, state = result.problem, result.problem.layout, result.problem.state
    # Where classes separate the fit is flat, and later rows would wipe these out.
    sandwich = Sandwich(estimate.separation.finite) if estimate.separation else estimate.sandwich
    x, frame = sandwich.solution.x, problem.frame
    if layout.settings.constraint is None and sandwich.fit is result:
        gradient = -problem.ridge(x) * x
    else:
        objective = Objective(
            problem, sandwich.weights, state.archive.quadratic if state.archive else None, False
        )
        gradient = objective.gradient(x, sandwich.weights * sandwich.at.slopes)
    loss, constant_loss = np.nan_to_num(np.divide(estimate.losses(), get_loss_unit(problem)))
    predicted_total, target_total = estimate.totals() or (0, 0)
    archive = Archive(
        quadratic=Quadratic(x, gradient, sandwich.curvature),
        scatter=layout.zero_gram() if layout.is_wide else sandwich.whole_scatter(),
        squares=frame.counts,  # by the choice of the scales
        counts=frame.counts,
        n_rows=state.n_rows,
        effective_rows=float(estimate.effective_rows),
        n_clipped=estimate.n_clipped,
        n_varied=problem.n_varied,
        weight=state.weight,
        energy=sandwich.solution.dispersion * sandwich.inverse.rank,
        loss=float(loss),
        constant_loss=float(constant_loss),
        surplus=float(np.nan_to_num(predicted_total - target_total)),
    )
    sample = Sample.empty(layout.d, layout.n_scores)
    return replace(
        state, sample=sample, guide=None, summary=None, cluster_sums=None, archive=archive
    )


def blurred(frame: Frame) -> Frame:
    """A median is some row's own value, so round it."""
    steps, varied = GRID * frame.scale[: len(frame.centre)], frame.counts[: len(frame.centre)] > 0
    centre = np.where(varied, np.round(frame.centre * steps) / steps, frame.centre)
    unit = 2.0 ** np.round(np.log2(frame.unit))
    origin = np.round(frame.origin / unit * GRID) * (unit / GRID)
    return replace(frame, centre=centre, unit=float(unit), origin=float(origin))
