cimport cython

from clipcore._core.iterate cimport Iterate
from clipcore._core.kernels cimport Region
from clipcore._core.loop cimport Learner
from clipcore._core.rows cimport Tile
from clipcore.oracles cimport Loss
from clipcore.schedules cimport Schedule
from clipcore.sets cimport ConvexSet


@cython.final
cdef class Descent(Learner):
    cdef Iterate point
    cdef Loss loss
    cdef Schedule step, level
    cdef ConvexSet constraint
    cdef Region region
    cdef bint spans_rows
    cdef double radius, squared_norm
    cdef double* gradient
    cdef double* candidate
    cdef double* work

    cdef Py_ssize_t shortcut(self, const Tile* tile) except -1 nogil
    cdef int one_row(self, const Tile* tile) except -1 nogil
    cdef int by_gradient(self, const Tile* tile) except -1 nogil
    cdef int descend(self, const Tile* tile, double amount,
                     const double* direction) except -1 nogil
    cdef int by_slope(self, const Tile* tile) except -1 nogil
    cdef Py_ssize_t by_blocks(self, const Tile* tile) except -1 nogil
    cdef Py_ssize_t by_walking(self, const Tile* tile) except -1 nogil
    cdef int take_sparse_row(self, const Tile* tile) except -1 nogil
    cdef int shrink_to_ball(self, double growth) except -1 nogil
    cdef int carefully(self, const Tile* tile) except -1 nogil
    cdef double factor_gradient(self, const Tile* tile) except? -1 nogil
