"""A fit in the user's units, with its errors. Each part is worked out when it is first read."""

from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.methods.estimate import Estimate, Influence
from clipcore.methods.full import goodness, thin
from clipcore.methods.full.fitting import Fit
from clipcore.methods.full.influence import influential
from clipcore.methods.full.readout import Readout
from clipcore.methods.full.sandwich import Sandwich
from clipcore.methods.full.separation import Separation, separation
from clipcore.methods.full.state import Reading
from clipcore.methods.full.strain import Strain


class Reason(IntEnum):
    """For having no interval. A name is shown in lower case, with spaces."""

    NONE = 0
    NOT_IDENTIFIED = 1
    TOO_FEW_ROWS = 2
    TOO_FEW_ROWS_BEYOND_THE_QUANTILE = 3
    TIED_TARGETS = 4
    TOO_MANY_COLUMNS = 5
    TOO_FEW_CLUSTERS = 6
    A_FEW_ROWS_HAVE_ALL_THE_WEIGHT = 7
    FAR_FROM_THE_SAVED_ROWS = 8


def compute_degrees_of_freedom(effective_count: float, row_count: float, term_count: int) -> float:
    return effective_count - 1 - (term_count - 1) * min(effective_count / row_count, 1) ** 0.5


class FullEstimate(Estimate):
    interval_method = "the sandwich of clipped gradients"

    def __init__(self, fit: Fit) -> None:
        self.fit, self.problem, self.readout = fit, fit.problem, Readout(fit.problem)
        settings, state = fit.problem.settings, fit.problem.state
        archive = state.archive
        self.stored = archive.reading if archive and fit.is_old() else None
        if self.stored is not None:
            coef, intercept = self.stored.coef.copy(), self.stored.intercept.copy()
        else:
            parameters, d = self.readout.parameters(fit.solution.x), len(state.columns.terms)
            coef, intercept = parameters[:, :d].copy(), parameters[:, d:].sum(axis=1)
            if settings.constraint is not None:  # only rounding can have left the set
                coef[:] = [settings.constraint.project(row) for row in coef]
        n_clipped = np.count_nonzero(fit.solution.factors * fit.problem.fade < 1)
        n_clipped += archive.n_clipped if archive else 0
        super().__init__(settings, coef, intercept, state.n_rows, int(n_clipped))

    @np.errstate(all="ignore")
    def has_left_archive(self) -> bool:
        """Whether the fit is so far from the archived rows' that their summary says little."""
        if self.problem.state.archive is None or self.fit.is_old():
            return False
        return Strain(self.problem, self.fit.solution.x).has_failed()

    @cached_property
    def sandwich(self) -> Sandwich:
        return Sandwich(self.fit)

    @cached_property
    @np.errstate(all="ignore")
    def separation(self) -> Separation | None:
        return separation(self.fit, self.readout)

    @cached_property
    @np.errstate(all="ignore")
    def _plain_variances(self) -> Array:
        sandwich, inverse = self.sandwich, self.sandwich.inverse
        variances = inverse.sandwich(sandwich.scatter, self.readout(inverse.root))
        if sandwich.cluster_sums is not None:
            moves = self.readout(inverse @ sandwich.cluster_sums.T)
            variances += np.einsum("ij,ij->i", moves, moves)
        return np.maximum(variances, 0)

    @cached_property
    @np.errstate(all="ignore")
    def _errors_and_reasons(self) -> tuple[Array, Indices]:
        places = self.readout.places
        if self.stored is not None:
            return self.stored.errors, self.stored.reasons
        if reason := self._reason_for_all():
            return np.zeros(places.shape), np.full(places.shape, reason)
        sandwich, variances = self.sandwich, self._plain_variances
        reasons = np.full(len(variances), Reason.NONE)
        if self.fit.solution.at_kink:
            variances, too_few, tied = thin.at_a_kink(sandwich, self.readout, variances)
            too_few = too_few | self.readout.undetermined(sandwich.inverse)
            reasons[too_few] = Reason.TOO_FEW_ROWS_BEYOND_THE_QUANTILE
            reasons[tied] = Reason.TIED_TARGETS
            inverse = self.problem.invert(
                sandwich.yardstick.scatter.plus_diagonal(self.problem.ridge(self.fit.solution.x))
            )
        else:
            inverse = sandwich.inverse
            if sandwich.cluster_sums is None:
                variances = thin.toward_pooled(sandwich, self.readout, variances)
        is_unknown = self.readout.undetermined(inverse) | ~np.isfinite(variances)
        reasons[is_unknown] = Reason.NOT_IDENTIFIED
        if self.separation is not None:
            is_open = self.separation.sides != 0
            variances = np.where(is_open, self.separation.variances, variances)
            reasons[is_open] = Reason.NONE
        errors = np.sqrt(variances) * self.problem.units
        return np.where(reasons, 0, np.nan_to_num(errors))[places], reasons[places]

    def _reason_for_all(self) -> Reason:
        if self.problem.layout.is_wide:
            return Reason.TOO_MANY_COLUMNS
        if not self.problem.family.clips and self.has_left_archive():
            return Reason.FAR_FROM_THE_SAVED_ROWS  # bounded slopes could be stuck anywhere
        if max(self.n_rows, self.problem.counts_as) <= self.readout.places.shape[1]:
            return Reason.TOO_FEW_ROWS
        if self.problem.state.is_clustered():
            return Reason.TOO_FEW_CLUSTERS if self.effective_rows < 2 else Reason.NONE
        return Reason.A_FEW_ROWS_HAVE_ALL_THE_WEIGHT if self.freedom < 1 else Reason.NONE

    def standard_errors(self) -> Array:
        errors, reasons = self._errors_and_reasons
        return np.where(reasons, np.nan, errors)

    def why_no_interval(self) -> Any:
        names = np.array([reason.name.lower().replace("_", " ") for reason in Reason], object)
        reasons = self._errors_and_reasons[1]
        return names[reasons[reasons != Reason.NONE]]

    @np.errstate(all="ignore")
    def _stretch(self) -> Array:
        """What turns each plain error in the frame into the one that is reported."""
        plain = np.sqrt(self._plain_variances[self.readout.places])
        return np.where(plain > 0, self.standard_errors() / plain, 0 * self.standard_errors())

    def covariance(self) -> Array:
        if self.problem.layout.is_wide or self._errors_and_reasons[1].all():
            return super().covariance()
        inverse, places = self.sandwich.inverse, self.readout.places.ravel()
        vectors = inverse.root @ self.readout(inverse.root)[places].T
        vectors[places, np.arange(len(places))] += inverse.diagonal[places]
        stretch = self._stretch().ravel()
        return self.sandwich.between(vectors) * stretch * stretch[:, None]

    def variance_of(self, weights: Array) -> float:
        if self.problem.layout.is_wide:
            return super().variance_of(weights)
        used, whole = weights != 0, np.zeros(self.problem.layout.size)
        if self._errors_and_reasons[1][used].any():
            return np.nan
        inverse = self.sandwich.inverse
        whole[self.readout.places[used]] = (weights * self._stretch())[used]
        vector = inverse.root @ (whole @ self.readout(inverse.root)) + inverse.diagonal * whole
        return max(float(self.sandwich.between(vector[:, None]).item()), 0)

    @cached_property
    def effective_rows(self) -> float:
        problem, state = self.problem, self.problem.state
        if self.stored is not None:
            return self.stored.effective_rows
        earlier = state.archive.effective_rows if state.archive else 0
        if state.is_clustered():
            return earlier + self.sandwich.n_clusters
        if self.settings.frequency_weights:
            return state.weight
        weights = problem.frame.weights(state.sample.weights) * problem.decays
        if not len(weights):
            return earlier
        evenness = np.average(weights, weights=problem.counted) ** 2
        evenness /= np.average(weights**2, weights=problem.counted)
        if self.settings.half_life is not None:
            return earlier + evenness * problem.counted.sum()
        return earlier + evenness * (state.n_rows - (state.archive.n_rows if state.archive else 0))

    @cached_property
    def freedom(self) -> float:
        if self.stored is not None:
            return self.stored.freedom
        if self.problem.state.is_clustered():
            return self.effective_rows - 1
        freedom = compute_degrees_of_freedom(
            self.effective_rows, self.problem.counts_as, self.readout.places.shape[1]
        )
        if self.fit.solution.at_kink:
            return min(freedom, thin.freedom_at_a_kink(self.problem, self.effective_rows))
        return freedom

    def open_sides(self) -> Indices:
        if self.stored is not None:
            return self.stored.open_sides
        return (
            self.separation.sides[self.readout.places] if self.separation else super().open_sides()
        )

    def centres(self) -> Array:
        if self.stored is not None:
            return self.stored.centres
        if self.separation is None:
            return self.parameters()
        finite = self.readout.parameters(self.separation.finite.solution.x)
        return np.where(self.open_sides(), finite, self.parameters())

    @np.errstate(all="ignore")
    def influence(self) -> Influence:
        found, archive = influential(self.sandwich), self.problem.state.archive
        if archive is None or (old := archive.reading) is None:
            return found
        both = zip(found, (old.positions, old.columns, old.influence, old.clipped), strict=True)
        found = Influence._make(map(np.concatenate, both))
        order = np.argsort(-found.influence, kind="stable")
        return Influence._make(part[order] for part in found)

    @np.errstate(all="ignore")
    def totals(self) -> tuple[float, float] | None:
        layout, actual = self.problem.layout, self.problem.state.target_total
        if not layout.loss.log_link or layout.n_scores > 1 or not self.problem.state.has_totals:
            return None
        return actual + goodness.surplus(self.fit), actual

    @np.errstate(all="ignore")
    def losses(self) -> tuple[float, float]:
        model, constant = goodness.mean_losses(self.fit) * goodness.get_loss_unit(self.problem)
        return float(model), float(constant)

    def reading(self) -> Reading:
        found, largest = self.influence(), np.finfo(float).max
        return Reading(
            np.array(self.coef),
            np.array(self.intercept),
            *self._errors_and_reasons,
            self.open_sides(),
            np.array(self.centres()),
            float(self.freedom),
            float(self.effective_rows),
            found.positions,
            found.columns,
            np.minimum(found.influence, largest),
            found.clipped,
        )
