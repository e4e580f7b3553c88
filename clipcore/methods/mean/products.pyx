"""Adds folded rows to a `Scatter`."""

import numpy as np

from clipcore.methods.mean.scatter import Scatter

cimport cython

from clipcore._core.kernels cimport PAD, fused
from clipcore._core.memory cimport data
from clipcore._core.rows cimport cells_of, weight

cdef enum:
    RUN = 256  # rows that are turned into columns at a time
    FEWEST_CLUSTERS = 64  # to make room for


@cython.final
cdef class Products:
    def __cinit__(self, scatter):
        self.d, self.is_clustered = len(scatter.origin), scatter.is_clustered
        self.kernels, self.memory, self.n_closed = fused(), Memory(), scatter.n_closed
        self.arrays = {"origin": scatter.origin.copy(), "gram": scatter.gram.copy()}
        self.origin, self.gram = data(self.arrays["origin"]), data(self.arrays["gram"])
        self.vectors = self.memory.scratch((RUN + 1) * (self.d + 1))
        self.has_origin = scatter.gram.any() or len(scatter.keys)
        self.make_room(scatter.keys, scatter.sums)

    cdef void anchor(self, Moments moments) noexcept nogil:
        """Until there are rows, the origin follows the moments' centres."""
        cdef Py_ssize_t j
        if not self.has_origin:
            for j in range(self.d):
                self.origin[j] = moments.columns[j].centre
        self.has_origin = True

    cdef int add(self, const Tile* row, int64_t key, double copies) except -1 nogil:
        cdef Py_ssize_t i, j, d = self.d
        cdef double w = weight(row, 0)
        cdef double* v = self.vectors
        cdef double* sums
        if row.columns == NULL:
            for j in range(d):
                v[j] = w * (row.values[j] - self.origin[j])
        else:
            for j in range(d):
                v[j] = -w * self.origin[j]
            for i in range(row.n_values):
                v[row.columns[i]] = w * (row.values[i] - self.origin[row.columns[i]])
        v[d] = w
        if self.is_clustered:
            sums = self.sums_of(key)
            for j in range(d + 1):
                sums[j] += copies * v[j]
            return 0
        for i in range(d + 1):
            for j in range(i + 1):
                self.gram[i * (d + 1) + j] += copies * v[i] * v[j]
        return 0

    cdef void add_block(self, const Tile* tile, Py_ssize_t n) noexcept nogil:
        """Add n dense rows that have no clusters."""
        cdef Py_ssize_t i, j, size, first = 0, d = self.d, stride = tile.stride
        cdef double origin
        cdef const double* cells
        cdef double* column
        cdef double* weights = self.vectors + d * RUN
        while first < n:
            size = min(RUN, n - first)
            if first == 0 or tile.weights != NULL:
                for i in range(size):
                    weights[i] = weight(tile, first + i)
            for j in range(d):
                column, origin = self.vectors + j * RUN, self.origin[j]
                cells = tile.values + first * stride + j
                for i in range(size):
                    column[i] = weights[i] * (cells[i * stride] - origin)
            self.add_run(size)
            first += size

    cdef void add_columns(self, const Columns* rows, Py_ssize_t n) noexcept nogil:
        """The same for n that lie by columns."""
        cdef Py_ssize_t i, j, size, first = 0
        cdef double origin
        cdef const double* cells
        for i in range(RUN):
            self.vectors[self.d * RUN + i] = 1
        while first < n:
            size = min(RUN, n - first)
            for j in range(self.d):
                cells, origin = cells_of(rows, j) + first, self.origin[j]
                for i in range(size):
                    self.vectors[j * RUN + i] = cells[i] - origin
            self.add_run(size)
            first += size

    cdef void add_run(self, Py_ssize_t size) noexcept nogil:
        """Add the products of the d + 1 columns in `vectors`."""
        cdef Py_ssize_t i, j, d = self.d
        cdef double* dots = self.vectors + (d + 1) * RUN
        for j in range(d + 1):  # the kernel reads whole vectors
            for i in range(size, min(size + PAD, RUN)):
                self.vectors[j * RUN + i] = 0
        for i in range(d + 1):
            self.kernels.project(i + 1, size, self.vectors, RUN, self.vectors + i * RUN, dots)
            for j in range(i + 1):
                self.gram[i * (d + 1) + j] += dots[j]

    cdef double* sums_of(self, int64_t key) except NULL nogil:
        if self.n_open == self.room:
            with gil:
                self.make_room(self.arrays["keys"], self.arrays["sums"])
        cdef int64_t* slot = self.slot_of(key)
        if slot[0] < 0:
            slot[0], self.keys[self.n_open] = self.n_open, key
            self.n_open += 1
        return self.sums + slot[0] * (self.d + 1)

    cdef inline int64_t* slot_of(self, int64_t key) noexcept nogil:
        """Keys are hashes already, and at most half of the slots are taken."""
        cdef int64_t mask = 2 * self.room - 1, place = key & mask
        while self.slots[place] >= 0 and self.keys[self.slots[place]] != key:
            place = (place + 1) & mask
        return self.slots + place

    cdef int make_room(self, keys, sums) except -1:
        """Hold these clusters, with room for more."""
        cdef Py_ssize_t k, n = len(keys), room = FEWEST_CLUSTERS
        while room <= n:
            room *= 2
        arrays = {"keys": np.zeros(room, np.int64), "sums": np.zeros(room * (self.d + 1)),
                  "slots": np.full(2 * room, -1, np.int64)}
        arrays["keys"][:n], arrays["sums"][:len(sums)] = keys, sums
        self.arrays.update(arrays)
        self.keys, self.sums = <int64_t*>data(arrays["keys"]), data(arrays["sums"])
        self.slots, self.room, self.n_open = <int64_t*>data(arrays["slots"]), room, n
        for k in range(n):
            self.slot_of(self.keys[k])[0] = k
        return 0

    def state(self):
        cdef Py_ssize_t i, j, n = self.n_open, size = self.d + 1
        for i in range(size):
            for j in range(i):
                self.gram[j * size + i] = self.gram[i * size + j]
        arrays = self.arrays
        return Scatter(arrays["origin"].copy(), arrays["gram"].copy(), self.is_clustered,
                       self.n_closed, arrays["keys"][:n].copy(), arrays["sums"][:n * size].copy())
