"""The held rows by column: for each, the cells that differ from its centre."""

import numpy as np

cimport cython
from libc.string cimport memset

from clipcore._core.memory cimport data
from clipcore._core.select cimport select

cdef Py_ssize_t CELLS_PER_GAP = 64


cdef double median(const double* values, Py_ssize_t n, Py_ssize_t most,
                   double* spare) noexcept nogil:
    """The median of up to `most` evenly spaced values."""
    cdef Py_ssize_t i, size = min(n, most)
    cdef double lower, upper, step = <double>n / size
    for i in range(size):
        spare[i] = values[<Py_ssize_t>(i * step)]
    upper = select(spare, size, size // 2)
    if size % 2:
        return upper
    lower = spare[0]
    for i in range(size // 2):  # `select` leaves the lesser values first
        lower = max(lower, spare[i])
    return upper if lower == upper else lower / 2 + upper / 2


cdef inline Py_ssize_t room_for(Py_ssize_t n) noexcept nogil:
    """Columns a power of two apart would collide in the cache."""
    return n + n // CELLS_PER_GAP


@cython.final
cdef class VariedCells:
    """Rows are numbered from the heaviest, and `order` gives their indices among the held.

    If the moments are empty, this first centres them on the medians of `sample` rows.
    """

    def __cinit__(self, HeldRows held not None, Moments moments not None, Py_ssize_t sample):
        cdef Py_ssize_t j, k, kept
        cdef Cells* cells
        cdef double centre
        self.arrays = []
        self.order = (-held.arrays.weights[:held.n]).argsort(kind="stable")
        self.spare = <double*>self.allocate(held.n * sizeof(double))
        self.transpose(held, moments)
        for j in range(held.d):
            cells = self.columns + j
            if cells.n < held.n or held.n == 0:  # mostly zeros, and centred on 0
                continue
            if moments.weight == 0:
                moments.columns[j].centre = median(cells.values, cells.n, sample, self.spare)
            centre, kept = moments.columns[j].centre, 0
            for k in range(cells.n):
                if cells.values[k] != centre:
                    cells.values[kept], cells.rows[kept] = cells.values[k], <int32_t>k
                    kept += 1
            cells.n = kept

    cdef Py_ssize_t held_row(self, Py_ssize_t rank) noexcept:
        return (<Py_ssize_t*>data(self.order))[rank]

    cdef void* allocate(self, Py_ssize_t size) except NULL:
        array = np.empty(size // sizeof(double) + 1)
        self.arrays.append(array)
        return data(array)

    cdef int transpose(self, HeldRows held, Moments moments) except -1:
        """List each column's non-zero cells, or all of them if its centre may not be 0."""
        cdef Py_ssize_t i, j, k, row, total = 0, n = held.n
        cdef Cells* cells
        self.columns = <Cells*>self.allocate(held.d * sizeof(Cells))
        memset(self.columns, 0, held.d * sizeof(Cells))
        for k in range(held.starts[n]):
            self.columns[held.columns[k]].n += 1
        for j in range(held.d):
            if 2 * self.columns[j].n >= n or moments.columns[j].centre != 0:
                self.columns[j].n = n
            total += room_for(self.columns[j].n)
        cdef double* values = <double*>self.allocate(total * sizeof(double))
        cdef int32_t* rows = <int32_t*>self.allocate(total * sizeof(int32_t))
        memset(values, 0, total * sizeof(double))
        for j in range(held.d):
            cells = self.columns + j
            cells.values, cells.rows = values, rows
            values, rows = values + room_for(cells.n), rows + room_for(cells.n)
            if cells.n < n:
                cells.n = 0
        for i in range(n):
            row = self.held_row(i)
            for k in range(held.starts[row], held.starts[row + 1]):
                cells = self.columns + held.columns[k]
                if cells.n == n:
                    cells.values[i] = held.values[k]
                else:
                    cells.values[cells.n], cells.rows[cells.n] = held.values[k], <int32_t>i
                    cells.n += 1
        return 0
