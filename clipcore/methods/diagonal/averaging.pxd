cimport cython

from clipcore._core.iterate cimport Iterate
from clipcore._core.memory cimport Memory
from clipcore.methods.diagonal.scaler cimport Scaler


cdef struct Progress:  # `state.Pace` explains each
    double step, gain, mixing, usual_norm, usual_curvature
    double rows, curvatures, secants, epoch_stride, stride, lag
    double emphasis, averaged, path_weight
    long long next_epoch, period


@cython.final
cdef class Averager:
    cdef Scaler scaler
    cdef Memory memory
    cdef Progress progress
    cdef Iterate* points
    cdef Py_ssize_t m, p, width
    cdef double alpha
    cdef object constrain
    cdef bint adapts, corrects
    cdef double* x
    cdef double* total
    cdef double* epoch_total
    cdef double* average
    cdef double* anchor
    cdef double* drift
    cdef double* path_mean
    cdef double* path_spread
    cdef double* history
    cdef double* squares
    cdef double* counts

    cdef double* iterate(self, str name) except NULL
    cdef void start(self, const double* intercepts, double usual_norm,
                    double usual_curvature) noexcept nogil
    cdef void penalise(self, double* x) noexcept nogil
    cdef int project(self, double* x) except -1 nogil
    cdef int correct_steps(self) except -1 nogil
    cdef void average_epoch(self, double* end, double* wander) noexcept nogil
    cdef void record_epoch(self, double* history) noexcept nogil
    cdef void close_epoch(self) noexcept nogil
    cdef void rescale_band(self, Py_ssize_t first, Py_ssize_t n, double root) noexcept nogil
    cdef double rescale_columns(self, double n_rows) noexcept nogil
    cdef double agreement(self, double unit) noexcept nogil
    cdef void adapt_gain(self, long long n_rows, double live, double unit) noexcept nogil
    cdef long long epoch_rows(self, long long n_rows) noexcept nogil
    cdef void open_epoch(self, long long n_rows) noexcept nogil
    cdef tuple read(self)
    cdef tuple state(self)
    cdef int restore(self, state) except -1
