"""A bounded set of rows, kept exactly: their non-zero cells, weights, places and clusters."""

from dataclasses import replace

import numpy as np

from clipcore.methods.mean import state as states

cimport cython
from libc.string cimport memmove

from clipcore._core.loop cimport require_finite
from clipcore._core.memory cimport data
from clipcore._core.rows cimport column_of, row_size, weight

MOST_ROWS = 1024
COLUMNS_PER_ROW = 16  # a very wide mean holds more rows, since making room costs O(d)
MOST_CELLS = 2**18
FEWEST_ROWS = 32  # however many cells they have


@cython.final
cdef class HeldRows:
    """The rows are stored as in a CSR matrix."""

    def __cinit__(self, Py_ssize_t d):
        self.d = d
        self.most_rows = max(MOST_ROWS, d // COLUMNS_PER_ROW)
        self.most_cells = max(MOST_CELLS, FEWEST_ROWS * d)
        self.arrays = arrays = states.HeldRows(
            np.empty(0), np.empty(0, np.int32), np.zeros(self.most_rows + 1, np.int64),
            np.empty(self.most_rows), *np.empty((2, self.most_rows), np.int64),
        )
        self.starts, self.weights = <int64_t*>data(arrays.starts), data(arrays.weights)
        self.positions = <int64_t*>data(arrays.positions)
        self.clusters = <int64_t*>data(arrays.clusters)
        self.reserve(min(MOST_ROWS * d, MOST_CELLS + d))

    cdef int reserve(self, Py_ssize_t cells) except -1:
        cdef Py_ssize_t used = self.starts[self.n]
        values, columns = np.empty(cells), np.empty(cells, np.int32)
        values[:used], columns[:used] = self.arrays.values[:used], self.arrays.columns[:used]
        self.arrays = replace(self.arrays, values=values, columns=columns)
        self.values, self.columns, self.room = data(values), <int32_t*>data(columns), cells
        return 0

    cdef bint is_full(self) noexcept nogil:
        return self.n == self.most_rows or self.starts[self.n] >= self.most_cells

    cdef int append(self, const Tile* row, int64_t position, int64_t cluster) except -1 nogil:
        cdef Py_ssize_t k, end = self.starts[self.n]
        cdef Py_ssize_t size = row_size(row, self.d)
        require_finite(row.values, size)
        if end + size > self.room:
            with gil:
                self.reserve(min(2 * (end + size), self.most_cells + self.d))
        for k in range(size):
            if row.values[k] != 0:
                self.values[end] = row.values[k]
                self.columns[end] = <int32_t>column_of(row, k)
                end += 1
        self.weights[self.n], self.positions[self.n] = weight(row, 0), position
        self.clusters[self.n] = cluster
        self.n += 1
        self.starts[self.n] = end
        return 0

    cdef Tile row(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t first = self.starts[i], size = self.starts[i + 1] - first
        return Tile(1, self.values + first, 0, self.columns + first, size, NULL, self.weights + i)

    cdef void drop_weightless(self) noexcept nogil:
        """Forget the rows whose weight has been set to 0."""
        cdef Py_ssize_t i, first, size, kept = 0, end = 0
        for i in range(self.n):
            first, size = self.starts[i], self.starts[i + 1] - self.starts[i]
            if self.weights[i] == 0:
                continue
            if first != end:
                memmove(self.values + end, self.values + first, size * sizeof(double))
                memmove(self.columns + end, self.columns + first, size * sizeof(int32_t))
            self.weights[kept], self.positions[kept] = self.weights[i], self.positions[i]
            self.clusters[kept], self.starts[kept] = self.clusters[i], end
            kept, end = kept + 1, end + size
        self.n, self.starts[kept] = kept, end

    def state(self):
        cdef Py_ssize_t n = self.n, cells = self.starts[n]
        sizes = cells, cells, n + 1, n, n, n
        return states.HeldRows(
            *[array[:size].copy() for array, size in zip(vars(self.arrays).values(), sizes)]
        )

    def restore(self, state):
        """Fill an empty set. Its rows are checked, since compiled loops will index by them."""
        given = (state.values, state.columns, state.starts, state.weights, state.positions,
                 state.keys())
        values, columns, starts, weights, positions, clusters = given
        n, cells = len(weights), len(values)
        if not (n <= self.most_rows and cells < self.most_cells + self.d
                and (len(starts), len(columns)) == (n + 1, cells)
                and len(positions) == len(clusters) == n
                and starts[0] == 0 and starts[n] == cells and np.all(np.diff(starts) >= 0)):
            raise ValueError("the state's held rows do not match in size")
        rows = np.repeat(np.arange(n), np.diff(starts).astype(np.intp))
        in_order = np.diff(rows * self.d + columns.astype(np.int64)) > 0
        if not (np.all((0 <= columns) & (columns < self.d)) and np.all(in_order)):
            raise ValueError("the state's held 'columns' are out of range or out of order")
        if not (np.isfinite(values).all() and np.all((0 < weights) & (weights < np.inf))):
            raise ValueError("the state's held rows have an impossible value or weight")
        if cells > self.room:
            self.reserve(cells)
        for array, part in zip(vars(self.arrays).values(), given):
            array[:len(part)] = part
        self.n = n
