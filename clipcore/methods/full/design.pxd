cimport cython

from clipcore._core.memory cimport Memory
from clipcore.methods.full.block cimport Block


@cython.final
cdef class Design:
    cdef Block block  # its `z` is NULL unless all the rows are kept standardised
    cdef const double* cells
    cdef const unsigned char* kept
    cdef double* centre
    cdef double* scale
    cdef Py_ssize_t batch
    cdef list owners

    cdef int scale_entries(self, Py_ssize_t count) except -1
    cdef double* room(self, Memory memory, Py_ssize_t n_rows) except? NULL
    cdef Block part(self, Py_ssize_t start, Py_ssize_t most, double* room) noexcept nogil
