cimport cython
from libc.stdint cimport int64_t

from clipcore._core.clamp cimport clamp
from clipcore._core.memory cimport Memory
from clipcore._core.rows cimport Tile
from clipcore.methods.full.block cimport Block
from clipcore.methods.full.family cimport STEP, Family, Points
from clipcore.methods.full.held cimport Extras
from clipcore.methods.full.outer_sum cimport OuterSum


@cython.final
cdef class Folder:
    cdef Family family
    cdef Memory memory
    cdef OuterSum curvature
    cdef object gradient, cluster_sums, gaps, owners
    cdef Block tile, queue
    cdef Points at
    cdef Py_ssize_t batch, n_buckets
    cdef double* buckets
    cdef double* amounts
    cdef double keys[STEP]
    cdef double origin, target_factor, offset_factor, weight_factor, least_odds, odds_per_chance
    cdef double time, rate
    cdef double gains[4]
    cdef double recency[STEP]
    cdef double norms[STEP]
    cdef double targets[STEP]
    cdef double scales[STEP]
    cdef double weights[STEP]
    cdef double chances[STEP]
    cdef double queue_weights[STEP]
    cdef int64_t bounds[4 * STEP]  # the starts and ends of the tile's rows, and of the queue's
    cdef double* centre
    cdef double* scale
    cdef double* panel
    cdef double* scores
    cdef double* queue_vectors
    cdef double* sums
    cdef const double* anchor
    cdef const double* inverse
    cdef const double* bands
    cdef const double* balance

    cdef void expand(self, const Tile* tile, Py_ssize_t n, const Extras* extras,
                     const Py_ssize_t* sources, const double* times) noexcept nogil
    cdef void bind(self, const Extras* extras) noexcept nogil
    cdef void leave_out(self, Py_ssize_t i) noexcept nogil
    cdef void fold(self, Py_ssize_t n, const double* draws) noexcept nogil
    cdef void enqueue(self, Py_ssize_t i, double w) noexcept nogil
    cdef void flush(self) noexcept nogil
    cdef list arrays(self)

    cdef inline double odds_of(self, Py_ssize_t i) noexcept nogil:
        """The odds that row i counts in the curvature."""
        return clamp(self.chances[i] * self.odds_per_chance, self.least_odds, 1)


cdef inline double total_of(Py_ssize_t n, const double* values,
                            const double* weights) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(n):
        total += values[i] if weights == NULL else values[i] * weights[i]
    return total
