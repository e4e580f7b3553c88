"""Clusters' gradients are summed in a fixed number of buckets, so that memory stays bounded."""

from clipcore._checks import Array
from clipcore.methods.full.layout import Layout

MOST_BUCKETS, FEWEST_BUCKETS = 1 << 16, 1 << 4  # sharing them costs 0.7 / sqrt(buckets) of an error
MOST_CELLS = 1 << 25


def n_buckets(layout: Layout) -> int:
    fitting = 1 << max(MOST_CELLS // layout.size, 1).bit_length() - 1
    count, stored = max(min(fitting, MOST_BUCKETS), FEWEST_BUCKETS), layout.columns.stored_layout
    if stored is None:
        return count
    return (
        stored.bucket_count
        if layout.columns.has_stored_shapes()
        else min(count, stored.bucket_count)
    )


def fewer_buckets(sums: Array, count: int) -> Array:
    return sums if len(sums) <= count else sums.reshape(-1, count, sums.shape[1]).sum(axis=0)
