"""Which held rows matter most, when there is no room for them all."""

import numpy as np

from clipcore.methods import level

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from clipcore._core.memory cimport data
from clipcore.methods.mean.cells cimport Cells, VariedCells
from clipcore.methods.mean.moments cimport Column
from clipcore.methods.mean.outliers cimport energy, outlier_count, sentinel_bound

cdef Py_ssize_t MOST_SENTINELS = level.MOST_SENTINELS
cdef Py_ssize_t MEDIAN_SAMPLE = 35  # enough to find the most common value of a rare column


cdef object greatest_shares(HeldRows held, Moments moments, double most_outliers):
    """For each held row, its greatest share of a column's energy. Its weight counts as a column."""
    cdef VariedCells varied = VariedCells(held, moments, MEDIAN_SAMPLE)
    cdef Py_ssize_t i, j, k
    cdef Cells* cells
    cdef const Column* column
    cdef double rest
    shares_array, weights_array = np.zeros(held.n), held.arrays.weights[varied.order]
    cdef double* shares = data(shares_array)
    cdef double* w = data(weights_array)
    moments.fit_weight(w[0])
    for i in range(held.n):
        w[i] *= moments.weight_scale
        varied.spare[i] = w[i] * w[i]
    rest = energy(varied.spare, held.n, moments.weight_squares, most_outliers)
    for i in range(held.n):
        shares[i] = varied.spare[i] / rest
    for j in range(held.d):
        column, cells = moments.columns + j, varied.columns + j
        if cells.n == 0:
            continue
        for k in range(cells.n):  # halved, lest they overflow
            cells.values[k] = w[cells.rows[k]] * fabs(cells.values[k] / 2 - column.centre / 2)
        rest = sqrt(moments.scatter(column, moments.mean(column))) / 2 / column.scale
        raise_shares(cells, rest, column.n_varied + cells.n, most_outliers, varied.spare, shares)
        if rest == 0 and cells.n <= min(MOST_SENTINELS, held.n // 2):
            # Nothing else has varied yet, so later rows might show any of these to be sentinels.
            for k in range(cells.n):
                shares[cells.rows[k]] = max(shares[cells.rows[k]], 1)
    by_row = np.empty(held.n)
    by_row[varied.order] = shares_array
    return by_row


cdef void raise_shares(const Cells* lengths, double rest, double n_varied, double most_outliers,
                       double* spare, double* shares) noexcept nogil:
    """Raise each row's share to that in one column, whose folded rows have the norm `rest`."""
    cdef Py_ssize_t k, n = lengths.n
    memcpy(spare, lengths.values, n * sizeof(double))
    # More rows will allow more sentinels than these few do.
    cdef Py_ssize_t most = <Py_ssize_t>min(MOST_SENTINELS, n_varied - 1)
    cdef double bound = sentinel_bound(spare, n, most, rest), unit = rest
    for k in range(n):
        if lengths.values[k] > bound:
            shares[lengths.rows[k]] = INFINITY
        else:
            unit = max(unit, lengths.values[k])
    if not 0 < unit < INFINITY:
        return
    for k in range(n):
        spare[k] = 0 if lengths.values[k] > bound else (lengths.values[k] / unit)**2
    cdef double z = outlier_count(n_varied, most_outliers)
    cdef double precision = 1 / energy(spare, n, (rest / unit)**2, z)
    for k in range(n):
        shares[lengths.rows[k]] = max(shares[lengths.rows[k]], spare[k] * precision)
