"""The units in which the solver works, and the statistics of the targets that clipping needs."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from clipcore._checks import Array, Indices
from clipcore.oracles import Loss, Tweedie
from clipcore.solvers.newton._compiled import FeatureOutlierDetector, Problem, create_loss
from clipcore.solvers.newton.options import SolverOptions
from clipcore.solvers.newton.rows import Category, Rows

MEDIAN_SAMPLE_SIZE = 2048  # enough to find a value that nearly all targets share
MIN_SCALE = 1e-300  # a smaller one has no finite inverse
MAX_WEIGHT = 1e50  # relative to the weights' scale
MAX_RIDGE = 1e290
EXACT_FIT_DISPERSION = 1e-20  # a smaller one, in the targets' units, is rounding


class NonFiniteFeatureError(ValueError):
    """A dense column has NaN or inf."""


@dataclass(frozen=True)
class Standardization:
    """The solver reads a feature as ``(value - center) * inverse_scale``, a target as
    ``(y - target_center) / target_scale``, and a weight as ``weight / weight_scale``.

    Only dense columns have a center. `outlier_rows` is sorted, and lists the rows whose weight is
    multiplied by `outlier_weights`, since one of their features is an outlier. If it
    `is_from_pilot`, only a subsample has been scanned for those, and a solver that cannot confirm
    that there are none raises `UnscannedFeaturesError`.
    """

    center: Array
    inverse_scale: Array
    target_center: float = 0.0
    target_scale: float = 1.0
    weight_scale: float = 1.0
    has_log_link: bool = False
    is_from_pilot: bool = False
    outlier_rows: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    outlier_weights: Array = field(default_factory=lambda: np.empty(0))

    @property
    def prediction_scale(self) -> float:
        """The user's raw prediction is ``prediction_center + prediction_scale * raw``."""
        return 1.0 if self.has_log_link else self.target_scale

    @property
    def prediction_center(self) -> float:
        return math.log(self.target_scale) if self.has_log_link else self.target_center

    @property
    def coef_scales(self) -> Array:
        return self.inverse_scale * self.prediction_scale

    def take(self, indices: Indices) -> "Standardization":
        """Return the standardization of ``rows.take(indices)``, for sorted indices."""
        positions = indices.searchsorted(self.outlier_rows).clip(max=len(indices) - 1)
        is_taken = indices[positions] == self.outlier_rows
        return replace(
            self, outlier_rows=positions[is_taken], outlier_weights=self.outlier_weights[is_taken]
        )


class TargetStatistics(NamedTuple):
    row_count: float  # the sum of the copies
    varied_count: float  # of the rows whose target differs from the median
    total_weight: float  # standardized
    min_dispersion: float  # the noise that labels, or the share of zeros, prove


def get_loss_degree(oracle: Loss) -> float:
    """Return the power of the target's unit by which the loss grows."""
    if isinstance(oracle, Tweedie):
        return 2 - oracle.power
    return 1 if oracle.kinked else 2


def compute_ridge(
    rows: Rows, oracle: Loss, alpha: float, units: Standardization, statistics: TargetStatistics
) -> Array:
    """Return the penalty's Hessian for each standardized column."""
    if not alpha:
        return np.zeros(rows.features.column_count)
    roots = units.coef_scales / np.float64(units.target_scale) ** (get_loss_degree(oracle) / 2)
    ridge = np.minimum(alpha * statistics.total_weight * roots * roots, MAX_RIDGE)
    ridge[rows.features.dense_count] = 0
    return ridge * rows.features.is_free


def compute_lower_median(values: Array) -> float:
    rank = (len(values) - 1) // 2
    return float(np.partition(values, rank)[rank])


def standardize_targets(rows: Rows, oracle: Loss) -> tuple[Standardization, TargetStatistics]:
    """Return the units of the targets and weights, with those of the features still unset."""
    y, weights, copies = map(rows.select, (rows.targets, rows.weights, rows.copies))
    sample = y[:: math.ceil(len(y) / MEDIAN_SAMPLE_SIZE) | 1 if len(y) > MEDIAN_SAMPLE_SIZE else 1]
    median = compute_lower_median(sample)
    is_varied = y != median
    center, scale, min_dispersion = 0.0, 1.0, 1.0
    if not oracle.log_link:
        center, min_dispersion = median * rows.features.has_intercept, EXACT_FIT_DISPERSION
        varied = sample[sample != center]
        if len(varied) or len(varied := y[y != center]):
            scale = compute_lower_median(np.abs(varied - center))
    elif not oracle.classifies and (positive_count := np.count_nonzero(y)):
        zero_share = 1 - positive_count / len(y)
        rank = len(y) - 1 - positive_count // 2
        scale = float(np.partition(y, rank)[rank]) * (1 - zero_share)
        min_dispersion = -1 / math.log(zero_share) if zero_share else EXACT_FIT_DISPERSION
    row_count = total_weight = float(len(y) if copies is None else copies.sum())
    varied_count = np.count_nonzero(is_varied) if copies is None else copies.sum(where=is_varied)
    weight_scale = 1.0
    if weights is not None:
        largest = float(weights.max())
        weight_scale = largest * max(
            math.exp(np.log(weights).mean() - math.log(largest)), 1 / MAX_WEIGHT
        )
        weight_scale = max(weight_scale, MIN_SCALE)
        relative = weights / weight_scale
        total_weight = float(relative.sum() if copies is None else relative @ copies)
    dense_count = rows.features.dense_count
    units = Standardization(
        np.zeros(dense_count),
        np.ones(dense_count + 1),
        center,
        min(max(scale, MIN_SCALE), 1 / MIN_SCALE),
        weight_scale,
        oracle.log_link,
    )
    return units, TargetStatistics(row_count, float(varied_count), total_weight, min_dispersion)


def standardize_features(
    rows: Rows,
    oracle: Loss,
    units: Standardization,
    options: SolverOptions,
    allows_pilot: bool,
    *threads: Any,
) -> Standardization:
    """Return `units` with the features' centers, scales and outliers."""
    features = rows.features
    dense_rows = replace(rows, features=features.get_dense_part())
    units = replace(units, center=units.center.copy(), inverse_scale=units.inverse_scale.copy())
    problem = Problem(dense_rows, units, create_loss(oracle), *threads)
    detector = FeatureOutlierDetector(problem, options.delta, options.growth)
    has_only_indicators = all(category.values is None for category in features.categories)
    is_from_pilot = (
        allows_pilot and has_only_indicators and features.sparse is None and detector.scan_pilot()
    )
    if not is_from_pilot and (column := detector.scan_dense_columns()) >= 0:
        raise NonFiniteFeatureError(f"X contains NaN or inf in dense column {column}")
    scales, first = [units.inverse_scale], features.dense_count + 1
    for category in features.categories:
        scale = 1.0
        if category.values is not None:
            is_free = features.is_free[first : first + category.level_count]
            level_scales = detector.scan_sparse_columns(get_entries(rows, category, is_free))
            scale = compute_lower_median(level_scales[is_free]) if is_free.any() else 1.0
        scales.append(np.full(category.level_count, scale))
        first += category.level_count
    if features.sparse is not None:
        matrix: Any = scipy.sparse.csc_array(rows.select(features.sparse), dtype=np.float64)
        matrix.indices = rows.get_indices(matrix.indices)
        scales.append(detector.scan_sparse_columns(matrix))
    outlier_rows, outlier_weights = detector.get_outliers()
    return replace(
        units,
        inverse_scale=np.concatenate(scales),
        is_from_pilot=is_from_pilot,
        outlier_rows=outlier_rows,
        outlier_weights=outlier_weights,
    )


def get_entries(rows: Rows, category: Category, is_free: Any) -> Any:
    """Return a category's values in its free levels, as a CSC matrix."""
    levels = category.code_to_level[rows.select(category.codes)]
    positions = np.flatnonzero(is_free[levels] & (levels >= 0))
    values = rows.select(category.values)[positions].astype(np.float64)
    shape = rows.features.row_count, category.level_count
    return scipy.sparse.csc_array((values, (rows.get_indices(positions), levels[positions])), shape)
