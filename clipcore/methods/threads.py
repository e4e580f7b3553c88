"""One pass over several threads: a shard for each, then a merge."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from clipcore.methods.columns import Extras
from clipcore.methods.method import Method
from clipcore.methods.settings import Settings

SMALLEST_SHARD = 1 << 15


def learn_in_threads(
    start: Method,
    settings: Settings,
    X: Any,
    y: Any,
    weights: Any,
    scramble: bool,
    jobs: int,
    extras: Extras | None,
    d: int,
) -> Method:
    """Feed a method that has no rows, and return it, or the merge of its copies, of d terms.

    Each thread takes a stretch of the pass that one alone would make.
    """
    rows = X.shape[0] if weights is None or jobs < 2 else int(np.count_nonzero(weights))
    jobs = min(jobs, rows // SMALLEST_SHARD)
    if jobs < 2 or not start.merges_well:
        start.update(X, y, weights, scramble, None, extras)
        return start
    state = start.state(True)
    shard_settings = replace(settings, total_rows=settings.total_rows or rows)
    shards = [start.from_state(d, shard_settings, state) for _ in range(jobs)]

    def feed(k: int) -> None:
        shards[k].update(X, y, weights, scramble, (k, jobs), extras)

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(feed, range(jobs)))
    return start.merged(shards, settings)
