cimport cython
from libc.stdint cimport int32_t, int64_t

from clipcore._core.rows cimport Tile


@cython.final
cdef class HeldRows:
    cdef Py_ssize_t d, n, most_rows, most_cells, room
    cdef object arrays  # a `state.HeldRows`, with room to spare
    cdef double* values
    cdef int32_t* columns
    cdef int64_t* starts
    cdef double* weights
    cdef int64_t* positions
    cdef int64_t* clusters

    cdef int reserve(self, Py_ssize_t cells) except -1
    cdef bint is_full(self) noexcept nogil
    cdef int append(self, const Tile* row, int64_t position, int64_t cluster) except -1 nogil
    cdef Tile row(self, Py_ssize_t i) noexcept nogil
    cdef void drop_weightless(self) noexcept nogil
