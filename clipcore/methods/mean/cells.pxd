cimport cython
from libc.stdint cimport int32_t

from clipcore.methods.mean.held cimport HeldRows
from clipcore.methods.mean.moments cimport Moments


# The held cells of one column, from the heaviest row to the lightest.
cdef struct Cells:
    Py_ssize_t n
    double* values
    int32_t* rows


@cython.final
cdef class VariedCells:
    cdef list arrays
    cdef object order
    cdef Cells* columns
    cdef double* spare  # room for a number for each row

    cdef Py_ssize_t held_row(self, Py_ssize_t rank) noexcept
    cdef void* allocate(self, Py_ssize_t size) except NULL
    cdef int transpose(self, HeldRows held, Moments moments) except -1
