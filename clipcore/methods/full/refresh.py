"""Making room in the sample, for the stream or for another pass."""

from dataclasses import replace

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.archiving import folded_away
from clipcore.methods.full.block import uniforms
from clipcore.methods.full.capacity import LEAST_CAPACITY, capacity_of
from clipcore.methods.full.clusters import n_buckets
from clipcore.methods.full.fitting import Fit, fit, nearby_fit
from clipcore.methods.full.forgetting import without_old_rows
from clipcore.methods.full.frame import Change
from clipcore.methods.full.guiding import guide_at, rate_for
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.problem import Problem
from clipcore.methods.full.sample import Sample
from clipcore.methods.full.state import FullState, Quadratic
from clipcore.methods.settings import Settings

GROWTH = 8  # the most at a time, so that the rows to come can show how much room they take
KEPT_SHARE, REREAD_SHARE = 0.5, 0.8  # of the capacity: after a refresh, and after a further pass
# A guide is kept until the rows have grown this many times, or the exact ones fill this share.
GUIDED_GROWTH, MOST_EXACT = 20, 0.3
GLIMPSE = 1 / 8  # of the sampled rows, which is enough to scale the columns and to set the level


@np.errstate(all="ignore")
def refreshed(settings: Settings, state: FullState) -> FullState:
    """The state with room for more rows: a larger sample if its columns earn one, or a thinner."""
    layout = Layout(settings, state.columns)
    capacity, state = capacity_of(layout, state), without_old_rows(settings, state)
    if (state.guide is None or settings.half_life) and len(state.sample) < REREAD_SHARE * capacity:
        return replace(
            state, capacity=min(capacity, GROWTH * max(len(state.sample), LEAST_CAPACITY))
        )
    if may_keep_guide(layout, state, capacity) and (moved := at_nearby_fit(layout, state)):
        return thinned(moved, capacity)
    result = fit(Problem(layout, state), rough=True)
    if layout.is_wide:
        return replace(folded_away(result), capacity=capacity)
    return guided_anew(result, capacity)


def may_keep_guide(layout: Layout, state: FullState, capacity: int) -> bool:
    if state.guide is None or state.frame is None or layout.settings.half_life or state.is_pinned():
        return False
    return bool(
        not state.guide.holds_every_row()
        and state.n_rows <= GUIDED_GROWTH * state.frame.counts[layout.d]
        and np.sum(state.sample.chances == 1) <= MOST_EXACT * capacity
    )


def at_nearby_fit(layout: Layout, state: FullState) -> FullState | None:
    """The summary about the present fit, if that is close. Few rows but the exact are needed."""
    assert state.summary is not None and state.frame is not None
    glimpse = Problem(layout, replace(state, sample=lowered_alike(state, GLIMPSE)))
    if (x := nearby_fit(glimpse)) is None:
        return None
    x = Change(layout, glimpse.frame, state.frame).point(x)
    return replace(state, summary=state.summary.about(x))


def lowered_alike(state: FullState, share: float) -> Sample:
    """The exact rows, and this share of the others."""
    chances = state.sample.chances
    return with_chances(state.sample, np.where(chances == 1, 1, share * chances), state.n_rows)


def thinned(state: FullState, capacity: int) -> FullState:
    """Lower alike the chances of the rows that are in the summary, and of those to come."""
    assert state.guide is not None
    share = min(KEPT_SHARE * capacity / len(state.sample), 1)
    guide = replace(state.guide, gains=share * state.guide.gains)
    return replace(state, sample=lowered_alike(state, share), guide=guide, capacity=capacity)


def guided_anew(result: Fit, capacity: int) -> FullState:
    """Give each row its chance at the fit, and fold those that are no longer exact."""
    problem, x = result.problem, result.solution.x
    layout, state, sample = problem.layout, problem.state, problem.state.sample
    if state.is_pinned() and state.summary is not None:
        x = state.summary.point
    guide, at, scales, importance = guide_at(result, x, capacity)
    rate = rate_for(importance * problem.counted, np.ones(len(sample)), KEPT_SHARE * capacity)
    guide = replace(guide, gains=guide.gains * rate)
    if state.guide is not None:
        guide = replace(
            guide, pinned_for=state.guide.pinned_for, earlier_doubt=state.guide.earlier_doubt
        )
    lowered = np.minimum(sample.chances, rate * importance)
    folded = problem.exact & (lowered < 1)
    weights = np.where(folded, problem.weights, 0)
    curvature = problem.gram(weights, at.curvatures, problem.family.form)
    summary = Quadratic(x, problem.pull(weights, at.slopes), curvature)
    cluster_sums = state.cluster_sums
    if state.is_clustered():
        sums = problem.design.pull_by_cluster(
            weights * at.slopes, layout.n_scores, sample.clusters, n_buckets(layout)
        )
        cluster_sums = sums if cluster_sums is None else sums + cluster_sums
    sample = replace(
        sample,
        odds=np.where(folded, 1, sample.odds),
        scales=np.where(folded, scales, sample.scales),
        scores=np.where(folded[:, None], problem.scores(x).T, sample.scores),
    )
    sample = with_chances(sample, lowered, state.n_rows)
    return replace(
        state,
        sample=sample,
        capacity=max(capacity, int(len(sample) / REREAD_SHARE)),
        guide=guide,
        summary=summary + state.summary if state.summary else summary,
        cluster_sums=cluster_sums,
    )


def with_chances(sample: Sample, lowered: Array, n_rows: int) -> Sample:
    """The rows that stay when their chances fall to these."""
    first_draw = (1 << 62) + (n_rows % (1 << 36) << 25)  # far from the stream's, and from the last
    stays = uniforms(first_draw, len(sample)) * sample.chances < lowered
    return replace(sample, chances=lowered).take(np.flatnonzero(stays))


@np.errstate(all="ignore")
def for_another_pass(result: Fit, before: FullState | None) -> FullState:
    """The state before a source, set to expand each of its rows about the present fit."""
    problem, x = result.problem, result.solution.x
    layout, state = problem.layout, problem.state
    guide, *_, importance = guide_at(result, x, state.capacity)
    rate = rate_for(importance, problem.counted, REREAD_SHARE * state.capacity)
    guide = replace(
        guide, gains=guide.gains * rate, pinned_for=state.n_rows, earlier_doubt=result.worst
    )
    before = before or FullState(state.columns, Sample.empty(layout.d, layout.n_scores), 0)
    before = before.in_frame(layout, problem.frame)
    summary = Quadratic(x, np.zeros(layout.size), layout.zero_gram())
    summary = summary + before.summary if before.summary else summary
    if state.is_clustered() and before.cluster_sums is None:
        before = replace(before, cluster_sums=np.zeros((n_buckets(layout), layout.size)))
    return replace(before, capacity=state.capacity, guide=guide, summary=summary)
