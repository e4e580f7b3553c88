"""A quick look at each column, which spares most of them the full search for far cells."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

cdef double LARGEST = 1e308


def largest_deviations(const double[:, ::1] rows not None, const double[::1] centre not None,
                       entries, const double[::1] counted not None, Py_ssize_t n_columns):
    """Each column's largest deviation, and how many of its cells deviate.

    A row stands for `counted` rows. The intercept's place is left at zero.
    """
    cdef Py_ssize_t i, j, e, d = rows.shape[1]
    cdef const int64_t[::1] starts = entries.starts
    cdef const int32_t[::1] columns = entries.columns
    cdef const double[::1] values = entries.values
    cdef double[::1] largest = np.zeros(n_columns), counts = np.zeros(n_columns)
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(d):
                note_largest(rows[i, j] - centre[j], counted[i], &largest[j], &counts[j])
            for e in range(starts[i], starts[i + 1]):
                j = d + 1 + columns[e]
                note_largest(values[e], counted[i], &largest[j], &counts[j])
    return largest.base, counts.base


cdef inline void note_largest(double deviation, double counted, double* largest,
                              double* count) noexcept nogil:
    largest[0] = max(largest[0], min(fabs(deviation), LARGEST))
    count[0] += counted if deviation != 0 else 0


def capped_squares(const double[:, ::1] rows not None, const double[::1] centre not None, entries,
                   const double[::1] counted not None, const double[::1] factor not None,
                   const double[::1] cap not None, double least):
    """For the squares of each column's deviations times `factor`: their sum, their sum under
    `cap`, and how many are at least `least`."""
    cdef Py_ssize_t i, j, e, d = rows.shape[1]
    cdef const int64_t[::1] starts = entries.starts
    cdef const int32_t[::1] columns = entries.columns
    cdef const double[::1] values = entries.values
    cdef double[::1] whole = np.zeros(len(cap)), capped = whole.copy(), large = whole.copy()
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(d):
                note_square((rows[i, j] - centre[j]) * factor[j], counted[i], cap[j], least,
                            &whole[j], &capped[j], &large[j])
            for e in range(starts[i], starts[i + 1]):
                j = d + 1 + columns[e]
                note_square(values[e] * factor[j], counted[i], cap[j], least,
                            &whole[j], &capped[j], &large[j])
    return np.asarray(whole), np.asarray(capped), np.asarray(large)


cdef inline void note_square(double deviation, double counted, double cap, double least,
                             double* whole, double* capped, double* large) noexcept nogil:
    cdef double square = deviation * deviation
    whole[0] += counted * square
    capped[0] += counted * min(square, cap)
    large[0] += counted if square >= least else 0
