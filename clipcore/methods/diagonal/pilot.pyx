"""The pilot: the first rows, held until their medians can set the method's units."""

import numpy as np

from clipcore.methods.diagonal.state import HeldRows

cimport cython
from libc.math cimport fabs

from clipcore._core.limits cimport LARGEST, SMALLEST
from clipcore._core.loop cimport require_finite
from clipcore._core.memory cimport data, to_array
from clipcore._core.rows cimport column_of, row_size, target, weight
from clipcore._core.select cimport select

cdef Py_ssize_t ENOUGH = 127  # values for a median


cdef double median_of(double* values, Py_ssize_t n) noexcept nogil:
    """The median of an even sample of the values, which it overwrites."""
    cdef Py_ssize_t i
    if n > ENOUGH:
        for i in range(ENOUGH):
            values[i] = values[i * n // ENOUGH]
        n = ENOUGH
    return select(values, n, (n - 1) // 2)


cdef double spread_of(double* values, Py_ssize_t n, double centre) noexcept nogil:
    """The median of the deviations that are not zero, or 0. It overwrites the values."""
    cdef Py_ssize_t i, kept = 0
    cdef double deviation
    for i in range(n):
        deviation = min(fabs(values[i] - centre), LARGEST)
        if deviation > SMALLEST:
            values[kept] = deviation
            kept += 1
    return median_of(values, kept) if kept else 0


@cython.final
cdef class Pilot:
    """The rows are stored as in a CSR matrix, so room that sparse ones leave is never touched."""

    def __cinit__(self, Py_ssize_t d, Py_ssize_t capacity):
        self.d, self.memory = d, Memory()
        self.values = self.memory.scratch(capacity * d)
        self.columns = <int32_t*>self.memory.scratch(capacity * d // 2 + 1)
        self.starts = <int64_t*>self.memory.scratch(capacity + 1)
        self.targets, self.weights = self.memory.scratch(capacity), self.memory.scratch(capacity)
        self.spare = self.memory.scratch(2 * capacity)

    cdef int append(self, const Tile* row) except -1 nogil:
        cdef Py_ssize_t k, end = self.starts[self.n], size = row_size(row, self.d)
        require_finite(row.values, size)
        for k in range(size):
            if row.values[k] != 0:
                self.values[end], self.columns[end] = row.values[k], <int32_t>column_of(row, k)
                end += 1
        self.targets[self.n], self.weights[self.n] = target(row, 0), weight(row, 0)
        self.n += 1
        self.starts[self.n] = end
        return 0

    cdef Tile row(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t first = self.starts[i]
        return Tile(1, self.values + first, 0, self.columns + first, self.starts[i + 1] - first,
                    self.targets + i, self.weights + i)

    cdef object used_columns(self):
        """Those that are not all zero, in order."""
        cdef Py_ssize_t k
        used = np.zeros(self.d, np.uint8)
        cdef unsigned char* is_used = <unsigned char*>data(used)
        for k in range(self.starts[self.n]):
            is_used[self.columns[k]] = True
        return np.flatnonzero(used)

    cdef object dense(self, Py_ssize_t first, columns):
        """The rows from `first` on, in the `used_columns`, or if that is None, in all."""
        cdef Py_ssize_t i, j, k, width = self.d if columns is None else len(columns)
        cdef const Py_ssize_t* listed = NULL
        if columns is not None:
            listed = <const Py_ssize_t*>data(columns)
        X = np.zeros((self.n - first, width))
        cdef double* cells = data(X)
        for i in range(first, self.n):
            j = 0
            for k in range(self.starts[i], self.starts[i + 1]):
                if listed == NULL:
                    j = self.columns[k]
                else:
                    while listed[j] < self.columns[k]:
                        j += 1
                cells[(i - first) * width + j] = self.values[k]
        return X

    def state(self, Py_ssize_t first=0):
        first = min(max(first, 0), self.n)
        return HeldRows(self.dense(first, None), to_array(self.targets + first, self.n - first),
                        to_array(self.weights + first, self.n - first))
