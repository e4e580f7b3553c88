cimport cython
from libc.stdint cimport int32_t

from clipcore._core.kernels cimport Kernels
from clipcore._core.memory cimport Memory
from clipcore._core.rows cimport Tile
from clipcore.methods.diagonal.pilot cimport Pilot


@cython.final
cdef class Scaler:
    cdef const Kernels* kernels
    cdef Memory memory
    cdef Py_ssize_t d, p, width  # the columns, with the intercept's, and padded
    cdef double* centre
    cdef double* scale
    cdef double* z
    cdef int32_t* z_columns
    cdef Py_ssize_t n_centred
    cdef int32_t* centred  # the columns whose centre is not 0
    cdef double* centred_cells

    cdef int calibrate(self, Pilot pilot, const Py_ssize_t* used, Py_ssize_t n_used) except -1
    cdef void share_scale(self) noexcept nogil
    cdef void list_centred(self) noexcept nogil
    cdef void standardise(self, const Tile* tile, Py_ssize_t n, Tile* out) noexcept nogil
    cdef int standardise_extreme(self, const Tile* row, Tile* out) except -1 nogil


cdef double UNSEEN
