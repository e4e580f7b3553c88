cimport cython
from libc.stdint cimport int64_t

from clipcore._core.kernels cimport Kernels
from clipcore._core.memory cimport Memory
from clipcore._core.rows cimport Columns, Tile
from clipcore.methods.mean.moments cimport Moments


@cython.final
cdef class Products:
    cdef const Kernels* kernels
    cdef Memory memory
    cdef dict arrays
    cdef bint is_clustered, has_origin
    cdef Py_ssize_t d, n_open, n_closed, room
    cdef double* origin
    cdef double* gram  # its lower triangle
    cdef double* vectors  # scratch, for some rows' values of v
    cdef int64_t* keys
    cdef double* sums
    cdef int64_t* slots  # a hash table of the open clusters' numbers, with -1 for none

    cdef void anchor(self, Moments moments) noexcept nogil
    cdef int add(self, const Tile* row, int64_t key, double copies) except -1 nogil
    cdef void add_block(self, const Tile* tile, Py_ssize_t n) noexcept nogil
    cdef void add_columns(self, const Columns* rows, Py_ssize_t n) noexcept nogil
    cdef void add_run(self, Py_ssize_t size) noexcept nogil
    cdef double* sums_of(self, int64_t key) except NULL nogil
    cdef int64_t* slot_of(self, int64_t key) noexcept nogil
    cdef int make_room(self, keys, sums) except -1
