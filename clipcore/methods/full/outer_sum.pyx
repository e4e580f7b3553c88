"""Weighted sums of the rows' outer products."""

import numpy as np

cimport cython
from libc.math cimport fabs, sqrt

from clipcore._core cimport blas
from clipcore._core.kernels cimport PAD, padded
from clipcore._core.memory cimport data
from clipcore.methods.full.block cimport entry, pull
from clipcore.methods.full.design cimport Design
from clipcore.methods.full.family cimport PLAIN, SHARES, STEP

cdef Py_ssize_t NARROW = 48  # up to this width, our own outer product is faster than BLAS's


@cython.final
cdef class OuterSum:
    """Adds ``weight * kron(C, a a')`` to a copy of a Gram matrix's parts, for rows a.

    `form` says how C follows from a row's vector, and rows have `p` dense columns. Only the lower
    half of the dense blocks is kept up to date, until `parts` mirrors it. A softmax's blocks add
    up to zero along each row, so those on the diagonal are left to `parts` too. An output after
    the scores has a single coefficient, whose column is the `border`.
    """

    def __cinit__(self, gram, Py_ssize_t p, Py_ssize_t n_scores, Py_ssize_t n_outputs, Form form):
        blas.load()
        self.matrix, self.diagonal = np.array(gram.matrix, order="C"), gram.diagonal.copy()
        self.n_scores, self.n_outputs, self.small = n_scores, n_outputs, gram.small
        self.stride = self.matrix.shape[1]
        self.n_columns = (len(self.matrix) - (n_outputs - n_scores)) // n_scores
        self.n_small = (self.stride - (n_outputs - n_scores)) // n_scores
        self.slot_array = np.full(len(self.matrix), -1, np.int64)
        self.slot_array[gram.small] = np.arange(self.stride)
        self.border = np.zeros(len(self.matrix) + PAD)
        self.border[:len(self.matrix)] = self.matrix[:, self.stride - 1]
        self.cells, self.own, self.edge = data(self.matrix), data(self.diagonal), data(self.border)
        self.slots, self.memory = <int64_t*>data(self.slot_array), Memory()
        self.p, self.form = p, form
        if p > NARROW:
            self.scaled = self.memory.scratch(STEP * padded(p))

    def add_design(self, Design design not None, const double[::1] weights not None,
                   const double[:, ::1] vectors not None):
        cdef Py_ssize_t start = 0, n = design.block.n
        cdef Block rows
        cdef double* room = design.room(self.memory, STEP)
        with nogil:
            while start < n:
                rows = design.part(start, STEP, room)
                self.add(&rows, &weights[start], &vectors[0, start], n)
                start += STEP

    cdef void add(self, const Block* rows, const double* weights, const double* vectors,
                  Py_ssize_t stride) noexcept nogil:
        """Add up to STEP rows, whose `vectors` have their outputs `stride` apart."""
        cdef double a[STEP]
        cdef Py_ssize_t i, k, j
        cdef const double* first
        cdef const double* second
        cdef double* corner
        for k in range(self.n_outputs):
            for j in range(k if self.form == SHARES else k + 1):
                first, second = vectors + k * stride, vectors + j * stride
                for i in range(rows.n):
                    if self.form == PLAIN:
                        a[i] = weights[i] * first[i]
                    elif self.form == SHARES:
                        a[i] = -weights[i] * first[i] * second[i]
                    else:
                        a[i] = weights[i] * first[i] * second[i]
                if k < self.n_scores:
                    corner = self.cells + k * self.n_columns * self.stride + j * self.n_small
                    self.add_dense(rows, a, corner)
                    if rows.starts != NULL:
                        self.add_entries(rows, a, corner)
                elif j < k:
                    pull(rows, a, self.edge)
                else:
                    for i in range(rows.n):
                        self.edge[self.n_columns] += a[i]

    cdef void add_dense(self, const Block* rows, const double* a, double* corner) noexcept nogil:
        cdef Py_ssize_t i, j, count, sign
        cdef double root
        if rows.p <= NARROW:
            rows.kernels.add_outer(rows.n, rows.p, rows.z, rows.width, a, corner, self.stride)
            return
        for sign in range(-1, 2, 2):
            count = 0
            for i in range(rows.n):
                if sign * a[i] > 0:
                    root = sqrt(fabs(a[i]))
                    for j in range(rows.p):
                        self.scaled[count * rows.width + j] = root * rows.z[i * rows.width + j]
                    count += 1
            if count:
                blas.syrk(count, rows.p, sign, self.scaled, rows.width, corner, self.stride, False)

    cdef void add_entries(self, const Block* rows, const double* a, double* corner) noexcept nogil:
        cdef Py_ssize_t i, j, e, other, column, slot
        cdef double amount
        cdef double* line
        for i in range(rows.n):
            if a[i] == 0:
                continue
            for e in range(rows.starts[i], rows.ends[i]):
                column, amount = rows.p + rows.columns[e], a[i] * entry(rows, e)
                line = corner + column * self.stride
                for j in range(rows.p):
                    line[j] += amount * rows.z[i * rows.width + j]
                for other in range(rows.starts[i], rows.ends[i]):
                    slot = self.slots[rows.p + rows.columns[other]]
                    if slot >= 0:
                        line[slot] += amount * entry(rows, other)
                if self.slots[column] < 0:
                    self.own[column] += amount * entry(rows, e)

    def parts(self):
        """The whole matrix, its diagonal and its small columns."""
        cdef Py_ssize_t k, j, m = self.n_scores, columns = self.n_columns
        matrix = self.matrix.copy()
        blocks = matrix[:m * columns, :m * self.n_small].reshape(m, columns, m, self.n_small)
        for k in range(m):
            for j in range(k + 1):
                mirror(blocks[k, :, j], self.p, self.small)
                if j < k:
                    blocks[j, :, k] = blocks[k, :, j]
        if self.form == SHARES:
            for k in range(m):
                blocks[k, :, k] = 0
                blocks[k, :, k] = -blocks[k].sum(axis=1)
        if self.n_outputs > self.n_scores:
            matrix[:, self.stride - 1] = self.border[:columns + 1]
            matrix[columns] = self.border[self.small]
        return matrix, self.diagonal.copy(), self.small


cdef void mirror(double[:, :] block, Py_ssize_t p, const int64_t[::1] small) noexcept:
    cdef Py_ssize_t i, slot
    for slot in range(1, block.shape[1]):
        for i in range(min(slot, p)):
            block[i, slot] = block[small[slot], i]
