cimport cython
from libc.stdint cimport int64_t

from clipcore._core.memory cimport Memory
from clipcore.methods.full.block cimport Block
from clipcore.methods.full.family cimport Form


@cython.final
cdef class OuterSum:
    cdef Py_ssize_t n_scores, n_outputs, n_columns, n_small, stride, p
    cdef Form form
    cdef readonly object matrix, diagonal, border
    cdef object small, slot_array
    cdef Memory memory
    cdef double* cells
    cdef double* own
    cdef double* edge
    cdef double* scaled
    cdef const int64_t* slots

    cdef void add(self, const Block* rows, const double* weights, const double* vectors,
                  Py_ssize_t stride) noexcept nogil
    cdef void add_dense(self, const Block* rows, const double* a, double* corner) noexcept nogil
    cdef void add_entries(self, const Block* rows, const double* a, double* corner) noexcept nogil
