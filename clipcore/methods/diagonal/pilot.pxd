cimport cython
from libc.stdint cimport int32_t, int64_t

from clipcore._core.memory cimport Memory
from clipcore._core.rows cimport Tile


@cython.final
cdef class Pilot:
    cdef Memory memory
    cdef Py_ssize_t d, n
    cdef double* values
    cdef int32_t* columns
    cdef int64_t* starts
    cdef double* targets
    cdef double* weights
    cdef double* spare  # room for two numbers for each row

    cdef int append(self, const Tile* row) except -1 nogil
    cdef Tile row(self, Py_ssize_t i) noexcept nogil
    cdef object used_columns(self)
    cdef object dense(self, Py_ssize_t first, columns)


cdef double median_of(double* values, Py_ssize_t n) noexcept nogil
cdef double spread_of(double* values, Py_ssize_t n, double centre) noexcept nogil
