cimport cython
from libc.math cimport copysign
from libc.stdint cimport int32_t, int64_t

from clipcore._core.rows cimport Tile
from clipcore.methods.full.block cimport uniform
from clipcore.methods.full.family cimport Points


# The parts of one call's rows that `Rows` does not read. A part that is absent is NULL.
cdef struct Extras:
    const int64_t* starts
    const int32_t* columns
    const double* values
    const double* offsets
    const int64_t* positions
    const int64_t* clusters
    const double* times
    double* scores
    long long first_position


cdef inline double cluster_of(const Extras* extras, Py_ssize_t source) noexcept nogil:
    """As many bits of the row's key as a float holds, well mixed; 0 if it has none."""
    if extras.clusters == NULL:
        return 0
    cdef double mixed = uniform(extras.clusters[source]) - 0.5
    return mixed * (1LL << 53) + copysign(1, mixed)


@cython.final
cdef class Held:
    cdef Py_ssize_t n, d, n_scores, room, entry_room
    cdef object row_array, field_array, score_array, start_array, column_array, value_array
    cdef double* rows
    cdef double* fields
    cdef double* scores
    cdef int64_t* starts
    cdef int32_t* columns
    cdef double* values

    cdef int add(self, const Tile* tile, Py_ssize_t i, const Extras* extras, Py_ssize_t source,
                 double time) except -1 nogil
    cdef void note_folded(self, double chance, double odds, const Points* at,
                          Py_ssize_t i) noexcept nogil
    cdef int grow(self, Py_ssize_t used, Py_ssize_t more) except -1
