"""Merging estimators that were fitted on different rows."""

import copy
from collections.abc import Iterable

from clipcore import sharding
from clipcore.estimators.base import ClippedEstimator, Estimator, adopt, fitted_model


def merge(models: Iterable[Estimator]) -> Estimator:
    """Return one estimator that stands for all the shards' rows, and can go on learning.

    The shards are left as they were. They must agree in class, parameters, columns and labels.
    Give each one `total_rows`, so that it clips at the whole data's level. Shards that have seen
    no rows are skipped.
    """
    shards = list(models)
    for shard in shards:
        if not isinstance(shard, ClippedEstimator):
            raise TypeError(f"merge takes clipcore estimators, got {type(shard).__name__}")
    shards = [shard for shard in shards if shard.__sklearn_is_fitted__()]
    if not shards:
        raise ValueError("merge needs at least one fitted estimator")
    first = shards[0]
    for shard in shards[1:]:
        if type(shard) is not type(first):
            raise ValueError(f"cannot merge a {type(first).__name__} and a {type(shard).__name__}")
    return adopt(copy.copy(first), sharding.merge([*map(fitted_model, shards)]))
