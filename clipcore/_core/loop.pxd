from clipcore._core.memory cimport Memory
from clipcore._core.rows cimport Columns, Rows, Stretch, Tile
from clipcore.oracles cimport Oracle


cdef class Learner:
    cdef readonly Py_ssize_t d
    cdef readonly object lock
    cdef readonly long long n_rows, n_clipped
    cdef Oracle oracle
    cdef Memory memory
    cdef Rows rows
    cdef bint busy, keeps_sparse, takes_stretches, takes_columns, calls_back

    cdef int setup(self, Py_ssize_t d, Oracle oracle) except -1
    cdef Py_ssize_t take(self, const Tile* tile) except -1 nogil
    cdef Py_ssize_t take_stretch(self, const Stretch* rows) except -1 nogil
    cdef Py_ssize_t take_columns(self, const Columns* rows) except -1 nogil
    cdef Py_ssize_t take_in_place(self, Py_ssize_t most) except -1 nogil
    cdef int run(self, Py_ssize_t budget) except -1 nogil
    cdef int check_targets(self) except -1
    cdef int consume(self) except -1
    cdef int bind_extras(self, extras) except -1
    cdef void end_call(self) noexcept


cdef int require_finite(const double* values, Py_ssize_t n) except -1 nogil
