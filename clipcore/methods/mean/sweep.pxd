cimport cython
from libc.stdint cimport int32_t

from clipcore._core.kernels cimport Kernels
from clipcore._core.memory cimport Memory
from clipcore._core.rows cimport Columns, Stretch, Tile
from clipcore.methods.mean.moments cimport Moments


# One column's share of a block of sparse rows.
cdef struct Entries:
    double centre, scale
    double sums, squares
    int32_t n_stored, n_varied


@cython.final
cdef class Sweep:
    cdef const Kernels* kernels
    cdef Memory memory
    cdef Py_ssize_t d, abreast
    cdef double* centre
    cdef double* scale
    cdef double* sums
    cdef double* squares
    cdef Entries* entries

    cdef void follow(self, Moments moments) noexcept nogil
    cdef Py_ssize_t measure(self, const Tile* tile, Py_ssize_t n) noexcept nogil
    cdef void measure_columns(self, const Columns* rows, Py_ssize_t n) noexcept nogil
    cdef void measure_sparse(self, const Stretch* rows, Py_ssize_t n) noexcept nogil
    cdef void add_sums(self, Moments moments, Py_ssize_t n) noexcept nogil
    cdef void count_varied(self, Moments moments, Py_ssize_t j, const double* cells,
                           Py_ssize_t n, Py_ssize_t step) noexcept nogil
    cdef void count_sparse_varied(self, Moments moments) noexcept nogil
