from clipcore._core.kernels cimport VectorOps
from clipcore._core.part cimport Part

cdef enum:
    EXPANDED = 128  # the most rows that `Loss.expand` is given at once


cdef class Oracle(Part):
    cdef readonly bint needs_target, takes_target
    cdef str domain  # the targets allowed, in words; None if all are
    cdef double lowest, highest

    cdef double gradient(self, const VectorOps* ops, Py_ssize_t d, const double* x,
                         const double* row, double y, double* out) except -1 nogil


# A loss near one score. `secant` is a cautious curvature: a Newton step that uses it does not
# pass the row's own minimum, or where there is none, moves the score by a modest amount.
cdef struct Local:
    double slope, curvature, secant


cdef class Loss(Oracle):
    cdef readonly Py_ssize_t outputs
    cdef readonly bint log_link, scaled, kinked, classifies

    cdef double slope(self, double score, double y) noexcept nogil
    cdef double value(self, const double* scores, double y, double scale) noexcept nogil
    cdef void expand(self, Py_ssize_t n, const double* scores, const double* y, double scale,
                     Local* out) noexcept nogil
    cdef void expand_all(self, Py_ssize_t n, double* scores, const double* y, double* slopes,
                         Local* out) noexcept nogil
    cdef void start(self, double* targets, Py_ssize_t n, double* scores) noexcept nogil
    cdef double implicit_slope(self, double score, double y, double reach,
                               double usual_secant) noexcept nogil
    cdef double scale_of(self, const double* sizes, double rows_each) noexcept nogil


cdef inline Local expand_one(Loss loss, double score, double y, double scale) noexcept nogil:
    cdef Local local
    loss.expand(1, &score, &y, scale, &local)
    return local
