cimport cython
from libc.stdint cimport int32_t, int64_t

from clipcore._core.memory cimport Memory
from clipcore.methods.full.block cimport Block
from clipcore.methods.full.family cimport Family, Points


cdef struct Running:
    double time, growth  # of the last row, and the factor on its weight, by which others fade
    double weight, squares, curvatures  # sums over the rows, of which squares is of the slopes
    double scale, log_band  # Huber's scale; and at a kink, the change of the bands since the seed
    double allowance  # the squared clip level, over the dispersion
    double outliers, least_dispersion  # as in the level
    double vague  # the variance of a coefficient that no row has shown
    double band_share  # of the rows, that a kink's band should hold
    double drift, scatter  # the sum of the slopes since the seed, and of their squares
    long long n_rows, due  # the rows so far, and when to solve again


@cython.final
cdef class Tracker:
    cdef Running running
    cdef Family family
    cdef Memory memory
    cdef object seed, owners
    cdef Block row
    cdef Points at
    cdef double origin, target_factor, gain, shift, weight_factor, rate
    cdef int64_t bounds[2]
    cdef double* centre
    cdef double* scale
    cdef double* x
    cdef double* covariance
    cdef double* variances
    cdef double* energies
    cdef double* bands
    cdef double* spread
    cdef double* norms
    cdef double* scores
    cdef double target, width
    cdef double interval, rise  # the last step in time, and its factor on the growth

    cdef void read(self, const double* cells, const int32_t* columns, const double* values,
                   Py_ssize_t n_entries, double offset, double* out) noexcept nogil
    cdef void learn(self, double y, double w, double time) noexcept nogil
    cdef void grow(self, double time) noexcept nogil
    cdef double fade(self) noexcept nogil
    cdef double look_at(self, Py_ssize_t j, double square) noexcept nogil
    cdef double measure(self) noexcept nogil
    cdef double curvature_of(self, Py_ssize_t k) noexcept nogil
    cdef double clip(self, double own, double w) noexcept nogil
    cdef void follow_kink(self, double w) noexcept nogil
    cdef void watch_drift(self, double w) noexcept nogil
    cdef void step(self, Py_ssize_t k, double w) noexcept nogil
