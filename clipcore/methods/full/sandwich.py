"""What a fit's errors are made of: the curvature, and the scatter of the gradients."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from clipcore._checks import Array
from clipcore.methods.full.audit import Yardstick
from clipcore.methods.full.clipping import directions_of
from clipcore.methods.full.clusters import n_buckets
from clipcore.methods.full.family import Form
from clipcore.methods.full.fitting import Fit
from clipcore.methods.full.gram import Gram, Inverse
from clipcore.methods.full.kinks import kink_curvature
from clipcore.methods.full.metric import exact_norms
from clipcore.methods.full.problem import Expansion
from clipcore.methods.full.strain import Strain

REACH = 2  # a clipped row counts up to this many times the level, for the mass clipped away
HIGHEST_LEVERAGE = 1 - 1e-6


class Noise(NamedTuple):
    """Of the rows together, as if a gradient's variance were `dispersion` times its curvature."""

    dispersion: float
    kurtosis: float
    row_curvature: float  # of a typical row, where the larger count for more


def compute_leverage_weights(leverages: Array) -> tuple[Array, Array]:
    """Return the weights on each row's own squared gradient, and on the pooled variance.

    A row hides its noise by its leverage, so the fourth power of that is the pooled share.
    """
    pooled = np.square(np.square(leverages))
    return (1 - pooled) * np.exp(-(1 + leverages) * np.log(1 - leverages)), pooled


def compute_cluster_correction(cluster_count: int, row_count: float, rank: int) -> float:
    """Return the small-sample factor CR1 on a clustered variance."""
    return cluster_count / max(cluster_count - 1, 1) * (row_count - 1) / max(row_count - rank, 1)


class Sandwich:
    def __init__(self, fit: Fit) -> None:
        self.fit, self.problem, self.solution = fit, fit.problem, fit.solution
        self.archive = fit.problem.state.archive
        self.weights = fit.counted * fit.problem.weights * fit.solution.factors

    @cached_property
    def at(self) -> Expansion:
        return self.problem.expand_at(self.solution.x)

    @cached_property
    def yardstick(self) -> Yardstick:
        return Yardstick(self.problem, self.solution)

    @cached_property
    def curvature(self) -> Gram:
        if not self.solution.at_kink:
            return self.solution.curvature
        own = kink_curvature(self.problem, self.solution.x, self.fit.counted)
        return own + self.archive.quadratic.curvature if self.archive else own

    @cached_property
    def inverse(self) -> Inverse:
        ridge = self.problem.ridge(self.solution.x)
        return self.problem.invert(self.curvature.plus_diagonal(ridge))

    @cached_property
    def norms(self) -> Array:
        """Each exact row's ``a' H^-1 a``. The others have little, and get 0."""
        problem, slopes = self.problem, self.at.slopes
        rows, norms = np.flatnonzero(problem.exact), np.zeros(len(self.weights))
        directions = directions_of(slopes)[:, rows]
        norms[rows] = exact_norms(problem.layout, problem.design_of(rows), self.inverse, directions)
        return norms

    @cached_property
    def leverages(self) -> Array:
        own = self.problem.unit_weights * self.solution.factors * self.at.stiffness
        return np.fmin(own * self.norms, HIGHEST_LEVERAGE)

    @cached_property
    def reach(self) -> Array:
        return np.minimum(REACH * self.solution.factors, 1)

    @cached_property
    def noise(self) -> Noise:
        problem, counted = self.problem, self.problem.counted * self.problem.copies
        squares = np.where(
            self.reach > 0, (problem.unit_weights * self.reach) ** 2 * self.at.squares, 0
        )
        curvatures = problem.unit_weights * self.solution.factors * self.at.stiffness
        sums = np.array([counted @ squares, counted @ (curvatures * (1 - self.leverages))])
        kurtosis = (counted @ squares**2 / sums[0] ** 2) / (counted @ curvatures**2 / sums[1] ** 2)
        row_curvature = counted @ curvatures**2 / (counted @ curvatures)
        if self.archive is not None:
            diagonal = self.archive.quadratic.curvature.whole_diagonal()
            mass = diagonal[problem.layout.intercepts].sum()
            sums += mass * np.array([self.archive.energy / max(self.inverse.rank, 1), 1])
        return Noise(*np.nan_to_num([sums[0] / sums[1], kurtosis, row_curvature], posinf=0))

    @cached_property
    def scatter(self) -> Gram:
        """The gradient's variance, less what `cluster_sums` has, with the doubt of the fit."""
        if self.solution.at_kink and self.cluster_sums is None:
            scatter = self.yardstick.scatter
        else:
            scatter = self.problem.layout.zero_gram()
            scatter = self._of_rows() if self.cluster_sums is None else scatter
            scatter = scatter + self.archive.scatter if self.archive else scatter
        if self.archive is not None and not self.fit.is_old():
            scatter += Strain(self.problem, self.solution.x).doubt()
        return scatter + self.fit.doubt if self.fit.doubt else scatter

    def _of_rows(self) -> Gram:
        problem, at = self.problem, self.at
        own, pooled = compute_leverage_weights(self.leverages)
        own = problem.counted * problem.copies * own
        scatter = problem.gram(own, problem.unit_weights * self.reach * at.slopes, Form.OUTER)
        usual = pooled * self.weights * self.noise.dispersion
        return scatter + problem.gram(usual, at.curvatures, problem.family.form)

    @cached_property
    def n_clusters(self) -> int:
        """Of the rows held: all of them, unless there are so many that it does not matter."""
        return len(np.unique(self.problem.state.sample.clusters))

    @cached_property
    def cluster_sums(self) -> Array | None:
        """Rows whose outer products add up to the clusters' part of the gradient's variance."""
        problem, state, layout = self.problem, self.problem.state, self.problem.layout
        if not state.is_clustered():
            return None
        keys, count = state.sample.clusters, n_buckets(layout)
        if state.cluster_sums is None and self.n_clusters <= count:  # a bucket for each
            keys = np.unique(keys, return_inverse=True)[1].astype(float)
            count = 1 << self.n_clusters.bit_length()
        amounts = problem.exact * problem.weights * self.reach * self.at.slopes
        sums = problem.design.pull_by_cluster(amounts, layout.n_scores, keys, count)
        sums = sums if state.cluster_sums is None else sums + state.cluster_sums
        correction = compute_cluster_correction(
            self.n_clusters, problem.counts_as, self.inverse.rank
        )
        return sums[sums.any(axis=1)] * np.sqrt(correction)

    def whole_scatter(self) -> Gram:
        if (sums := self.cluster_sums) is None:
            return self.scatter
        return self.scatter + Gram.of_rows(sums, self.problem.layout.small)

    def between(self, vectors: Array) -> Array:
        """The covariance of the gradient's products with these vectors, which are on axis 0."""
        product = vectors.T @ (self.scatter @ vectors)
        if self.cluster_sums is not None:
            product += (parts := self.cluster_sums @ vectors).T @ parts
        return product
