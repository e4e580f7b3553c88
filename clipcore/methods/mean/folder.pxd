cimport cython
from libc.stdint cimport int32_t

from clipcore._core.memory cimport Memory
from clipcore._core.rows cimport Columns, Stretch, Tile
from clipcore.methods.mean.moments cimport Moments
from clipcore.methods.mean.sweep cimport Sweep


@cython.final
cdef class Folder:
    cdef Moments moments
    cdef Sweep sweep
    cdef Memory memory
    cdef Py_ssize_t d, n_centred
    cdef double short_share, cell_limit, row_limit
    cdef int32_t* centred  # the columns whose centre is not 0
    cdef double* centred_cells
    cdef int32_t* listed
    cdef double* pulls  # w z, for the listed columns of one row

    cdef void refresh(self) noexcept nogil
    cdef void follow(self) noexcept nogil
    cdef bint fold_block_if_short(self, const Tile* tile, Py_ssize_t* n) noexcept nogil
    cdef bint fold_columns_if_short(self, const Columns* rows, Py_ssize_t n) noexcept nogil
    cdef bint fold_stretch_if_short(self, const Stretch* rows, Py_ssize_t n) noexcept nogil
    cdef bint block_is_short(self) noexcept nogil
    cdef Py_ssize_t fold_while_short(self, const Stretch* rows, Py_ssize_t n) noexcept nogil
    cdef bint fold_if_short(self, const Tile* row) noexcept nogil
    cdef bint fold_dense_if_short(self, const double* cells, double w) noexcept nogil
    cdef void fold(self, const Tile* row) noexcept nogil
    cdef void fold_copies(self, const double* cells, double copies) noexcept nogil
    cdef Tile with_centred(self, const Tile* row) noexcept nogil
