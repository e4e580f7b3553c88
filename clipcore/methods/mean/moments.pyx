"""Exact weighted moments of each column, about a centre and in units that can both move."""

import numpy as np

from clipcore.methods.mean.state import PER_COLUMN

cimport cython
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport frexp, ldexp

from clipcore._core.memory cimport data

cdef Py_ssize_t N_FIELDS = len(PER_COLUMN)
cdef double UNSEEN = 2.0**1000  # the scale at first, which makes any deviation look enormous


cdef double scale_for(double size) noexcept nogil:
    """A power of two that brings the size to about 1. Scaling by it is exact."""
    cdef int exponent
    frexp(min(size, DBL_MAX), &exponent)
    return max(ldexp(1, -exponent), DBL_MIN)


cdef void rescale(Column* column, double scale) noexcept nogil:
    cdef double ratio = scale / column.scale
    column.scale = scale
    column.sums *= ratio
    column.cross *= ratio
    column.squares *= ratio * ratio
    column.excess *= ratio * ratio


cdef void widen(Column* column, double distance) noexcept nogil:
    rescale(column, scale_for(distance))


@cython.final
cdef class Moments:
    def __cinit__(self, Py_ssize_t d):
        cdef Py_ssize_t j, line = sizeof(Column)
        block = np.zeros((d + 1) * N_FIELDS)
        cdef Py_ssize_t first = (-<size_t>data(block)) % line // sizeof(double)
        self.d, self.table = d, block[first:first + d * N_FIELDS]
        self.columns = <Column*>data(self.table)
        self.weight_scale = UNSEEN
        for j in range(d):
            self.columns[j].scale = UNSEEN

    cdef Moments copy(self):
        cdef Moments other = Moments(self.d)
        other.table[:] = self.table
        other.weight_scale = self.weight_scale
        other.weight, other.weight_squares = self.weight, self.weight_squares
        return other

    cdef void fit_weight(self, double weight) noexcept nogil:
        """Widen the weights' unit, if need be, to take this one without overflow."""
        if weight * self.weight_scale > 1:
            self.rescale_weights(scale_for(weight))

    cdef void rescale_weights(self, double scale) noexcept nogil:
        cdef Py_ssize_t j
        cdef double ratio = scale / self.weight_scale
        self.weight_scale = scale
        self.weight *= ratio
        self.weight_squares *= ratio * ratio
        for j in range(self.d):
            self.columns[j].sums *= ratio
            self.columns[j].cross *= ratio * ratio
            self.columns[j].squares *= ratio * ratio
            self.columns[j].excess *= ratio * ratio

    cdef double mean(self, const Column* column) noexcept nogil:
        return column.sums / self.weight if self.weight > 0 else 0

    cdef double scatter(self, const Column* column, double x) noexcept nogil:
        """The sum of w^2 (z - x)^2."""
        return max(column.squares - x * (2 * column.cross - x * self.weight_squares), 0)

    cdef void shift(self, Column* column, double x) noexcept nogil:
        """Turn the sums of z into those of z - x."""
        column.squares = self.scatter(column, x)
        column.sums -= x * self.weight
        column.cross -= x * self.weight_squares

    cdef void move_centre(self, Column* column, double centre) noexcept nogil:
        fit_cell(column, centre)
        self.shift(column, deviation(column, centre))
        column.centre = centre

    cdef void add(self, Moments other, double n_other) noexcept:
        """Add the moments of `n_other` more rows. It changes `other`."""
        cdef Py_ssize_t j
        cdef Column* ours
        cdef Column* theirs
        self.rescale_weights(min(self.weight_scale, other.weight_scale))
        other.rescale_weights(self.weight_scale)
        for j in range(self.d):
            ours, theirs = self.columns + j, other.columns + j
            if self.weight == 0:
                ours.centre = theirs.centre
            if theirs.centre != ours.centre:
                other.move_centre(theirs, ours.centre)
                theirs.n_varied = n_other
            rescale(ours, min(ours.scale, theirs.scale))
            rescale(theirs, ours.scale)
            ours.sums += theirs.sums
            ours.cross += theirs.cross
            ours.squares += theirs.squares
            ours.excess += theirs.excess
            ours.n_varied += theirs.n_varied
        self.weight += other.weight
        self.weight_squares += other.weight_squares

    def state(self):
        """The first fields of a `MeanState`."""
        return (*self.table.reshape(-1, N_FIELDS).T.copy(), self.weight_scale, self.weight,
                self.weight_squares, self.weight_limit)

    def restore(self, state):
        for field, name in enumerate(PER_COLUMN):
            self.table[field::N_FIELDS] = getattr(state, name)
        self.weight_scale, self.weight_limit = state.weight_scale, state.weight_limit
        self.weight, self.weight_squares = state.weight, state.weight_squares
