from clipcore.oracles cimport Local, Loss

cdef enum:
    STEP = 128  # the most rows that are expanded at once


# How a row's matrix over the outputs follows from one number v for each output.
cpdef enum Form:
    PLAIN  # v, for a single output
    SHARES  # diag(v) - v v'
    OUTER  # v v'


# Rows to expand the loss at, and room for the result. Outputs are `stride` numbers apart.
cdef struct Points:
    Py_ssize_t n, stride
    const double* scores
    const double* targets
    const double* scales
    double* slopes
    double* curvatures
    double* stiffness  # the size of the curvature
    double* squares  # the squared size of the slope


cdef class Family:
    cdef readonly Loss loss
    cdef readonly Py_ssize_t n_scores, n_outputs
    cdef readonly Form form
    cdef readonly double degree, lowest_slope, highest_slope
    cdef readonly bint clips, fits_scale

    cdef void expand_some(self, const Points* at, double damping,
                          const double* balance) noexcept nogil
