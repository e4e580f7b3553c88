"""The products with a block of standardised rows that the solvers and the stream share."""

import numpy as np

from libc.math cimport fabs


cdef void with_intercept(const double[:] centre, const double[:] scale, double* padded_centre,
                         double* padded_scale) noexcept:
    """A frame for `standardise`, which reads rows as zero past their cells, and gives 1 there."""
    cdef Py_ssize_t j, d = centre.shape[0]
    for j in range(d):
        padded_centre[j], padded_scale[j] = centre[j], scale[j]
    padded_centre[d], padded_scale[d] = -1, 1


cdef void fill_gaps(Block* rows) noexcept nogil:
    """Read a missing cell as its column's centre, which may be far from the zero it came as."""
    cdef Py_ssize_t i, e
    if rows.starts == NULL or rows.gaps == NULL:
        return
    for i in range(rows.n):
        for e in range(rows.starts[i], rows.ends[i]):
            if rows.gaps[rows.columns[e]] >= 0:
                rows.z[i * rows.width + rows.gaps[rows.columns[e]]] = 0


cdef void add_entry_scores(const Block* rows, const double* x, double* scores) noexcept nogil:
    cdef Py_ssize_t i, e
    cdef double total
    if rows.starts == NULL:
        return
    for i in range(rows.n):
        total = 0
        for e in range(rows.starts[i], rows.ends[i]):
            total += entry(rows, e) * x[rows.p + rows.columns[e]]
        scores[i] += total


cdef void add_entry_norms(const Block* rows, const double* inverse, double* norms) noexcept nogil:
    """Add the entries' squared lengths in a diagonal metric over the sparse columns."""
    cdef Py_ssize_t i, e
    cdef double total
    if rows.starts == NULL:
        return
    for i in range(rows.n):
        total = 0
        for e in range(rows.starts[i], rows.ends[i]):
            total += entry(rows, e) * inverse[rows.columns[e]] * entry(rows, e)
        norms[i] += total


cdef void pull(const Block* rows, const double* amounts, double* total) noexcept nogil:
    """Add the rows, times their amounts, to a vector with room for padding after it."""
    cdef Py_ssize_t i, e
    rows.kernels.add_rows(rows.n, rows.z, rows.width, amounts, total)
    if rows.starts == NULL:
        return
    for i in range(rows.n):
        if amounts[i]:
            for e in range(rows.starts[i], rows.ends[i]):
                total[rows.p + rows.columns[e]] += amounts[i] * entry(rows, e)


cdef void pull_by_cluster(const Block* rows, const double* amounts, Py_ssize_t stride,
                          Py_ssize_t n_scores, Py_ssize_t n_outputs, const double* keys,
                          double* buckets, Py_ssize_t n_buckets) noexcept nogil:
    """Add each row's gradient to the bucket of its key, with the key's sign.

    Clusters that share a bucket then add their squares on average. `n_buckets` is a power of 2.
    """
    cdef Py_ssize_t i, j, k, e, size = n_scores * rows.n_columns + n_outputs - n_scores
    cdef double amount, sign
    cdef double* total
    for i in range(rows.n):
        total = buckets + (<int64_t>fabs(keys[i]) & (n_buckets - 1)) * size
        sign = -1 if keys[i] < 0 else 1
        for k in range(n_scores):
            amount = sign * amounts[k * stride + i]
            for j in range(rows.p):
                total[j] += amount * rows.z[i * rows.width + j]
            if rows.starts != NULL and amount:
                for e in range(rows.starts[i], rows.ends[i]):
                    total[rows.p + rows.columns[e]] += amount * entry(rows, e)
            total += rows.n_columns
        if n_outputs > n_scores:
            total[0] += sign * amounts[n_scores * stride + i]


def uniforms(long long start, Py_ssize_t n):
    cdef Py_ssize_t i
    cdef double[::1] numbers = np.empty(n)
    for i in range(n):
        numbers[i] = uniform(start + i)
    return numbers.base
