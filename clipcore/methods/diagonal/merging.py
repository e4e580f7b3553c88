"""How shards of the diagonal method add up."""

from dataclasses import replace

import numpy as np

from clipcore._checks import Array
from clipcore.methods.diagonal.estimate import DiagonalEstimate
from clipcore.methods.diagonal.state import (
    DiagonalState,
    Iterates,
    RunningLoss,
    Scaling,
    TargetScales,
    Totals,
)
from clipcore.methods.diagonal.targets import RESIDUAL_NODES
from clipcore.methods.scales import NO_SCALE, in_users_units, units
from clipcore.methods.settings import Settings


def merge_states(
    shards: list[tuple[DiagonalState, DiagonalEstimate]], settings: Settings
) -> DiagonalState:
    """Average each coefficient over the shards, weighted by its column's diagonal curvature.

    The merged stream goes on at the pace of the largest shard.
    """
    shards = sorted(shards, key=lambda shard: -shard[1].n_rows)
    states, estimates = [shard[0] for shard in shards], [shard[1] for shard in shards]
    largest, scaling = states[0], common_scaling([state.scaling for state in states])
    # In the merged model a shard's row z is `ratio * z + offset`, and weighs `weight` as much.
    scales = np.array([state.scaling.scale for state in states])
    ratios = np.where(scales == NO_SCALE, 0, scaling.scale / scales)
    offsets = np.array([state.scaling.centre - scaling.centre for state in states]) * scaling.scale
    weights = largest.totals.weight_unit / np.array([s.totals.weight_unit for s in states])
    masses = weights * [state.totals.weight for state in states]
    squares = ratios**2 * [state.squares for state in states]
    counts = np.array([state.totals.n_rows for state in states])
    targets = merge_targets(states, weights, masses / masses.sum())
    growth, pace = int(counts.sum()) / largest.totals.n_rows, largest.pace
    return DiagonalState(
        scaling,
        merge_totals(states, weights, float(masses.sum()), targets.slope_unit),
        targets,
        merge_losses([state.running_loss for state in states], weights, masses / masses.sum()),
        merge_iterates(states, estimates, settings, scaling, weights[:, None] * squares),
        replace(pace, averaged=pace.averaged * growth, path_weight=pace.path_weight * growth**3),
        largest.history * [growth, growth, 1],
        np.sum(squares + offsets**2 * counts[:, None], axis=0),
        np.sum([state.counts for state in states], axis=0),
    )


def common_scaling(scalings: list[Scaling]) -> Scaling:
    centres = np.array([scaling.centre for scaling in scalings])
    centre = np.sort(centres, axis=0)[(len(centres) - 1) // 2]
    with np.errstate(divide="ignore"):  # a column may be constant in each shard, and yet vary
        between = np.minimum(1 / np.abs(centres - centre).max(axis=0), NO_SCALE)
    return Scaling(centre, np.min([between, *(scaling.scale for scaling in scalings)], axis=0))


def merge_totals(
    states: list[DiagonalState], weights: Array, weight: float, slope_unit: float
) -> Totals:
    n_rows = sum(state.totals.n_rows for state in states)
    energy = sum(
        (w * slope_unit / state.targets.slope_unit) ** 2 * state.totals.energy
        for w, state in zip(weights, states, strict=True)
        if state.targets.slope_unit
    )
    return replace(
        states[0].totals,
        n_rows=n_rows,
        n_clipped=sum(state.totals.n_clipped for state in states),
        weight=weight,
        usual_weight=weight / n_rows,
        energy=float(energy),
    )


def merge_targets(states: list[DiagonalState], weights: Array, shares: Array) -> TargetScales:
    """Take the units of the largest shard that has any, and pool the residuals in them."""
    parts = [state.targets for state in states]
    informed = next((part for part in parts if part.slope_unit), parts[0])
    if informed.residuals is None:
        return informed
    scales = [(part if part.slope_unit else informed).residual_scale for part in parts]
    nodes = np.multiply(RESIDUAL_NODES, informed.target_spread or 1)
    below = np.zeros(len(nodes))
    for weight, part in zip(weights, parts, strict=True):
        assert part.residuals is not None
        own_nodes = np.multiply(RESIDUAL_NODES, part.target_spread or nodes[0])
        below += weight * np.interp(nodes, own_nodes, part.residuals.cumsum(), 0)
    scale = float(np.exp(shares @ np.log(scales)))
    return replace(informed, residual_scale=scale, residuals=np.diff(below, prepend=0))


def merge_losses(parts: list[RunningLoss], weights: Array, shares: Array) -> RunningLoss:
    pairs = list(zip(weights.tolist(), parts, strict=True))
    return RunningLoss(
        tested=sum(w * part.tested for w, part in pairs),
        loss=sum(w * part.loss for w, part in pairs),
        constant_loss=sum(w * part.constant_loss for w, part in pairs),
        constant=shares @ [part.constant for part in parts],
        constant_curvature=sum(w * part.constant_curvature for w, part in pairs),
        tests_first=parts[0].tests_first,
    )


def merge_iterates(
    states: list[DiagonalState],
    estimates: list[DiagonalEstimate],
    settings: Settings,
    scaling: Scaling,
    curvatures: Array,
) -> Iterates:
    d = len(scaling.scale) - settings.intercept
    shares = (curvatures / (curvatures.sum(axis=0) + 1e-300))[:, None]
    coef = np.sum(shares[..., :d] * [estimate.coef for estimate in estimates], axis=0)
    zeros = np.zeros(states[0].iterates.x.shape)
    average = zeros.copy()
    average[:, :d] = coef / units(scaling.scale)[:d]
    if settings.intercept:  # keep each shard's score at its own centre, on average
        for state, share in zip(states, shares[:, 0, -1], strict=True):
            offset = (state.scaling.centre - scaling.centre)[:-1]
            average[:, -1] += share * (state.iterates.average[:, -1] - coef @ offset)
    path_mean = np.column_stack(in_users_units(settings, average, scaling.centre, scaling.scale))
    return Iterates(
        x=average,
        total=zeros,
        epoch_total=zeros,
        average=average,
        anchor=average,
        drift=zeros,
        path_mean=path_mean[:, : len(scaling.scale)],
        path_spread=np.sum(shares**2 * [each.reading.wander for each in estimates], axis=0),
    )
