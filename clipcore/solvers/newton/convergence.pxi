# When to stop, and which passes should also compute the Hessian.
#
# A step's size is its squared Newton decrement g' H^-1 g over the dispersion, which is its squared
# length in standard errors.

cdef double LOOSE_TOLERANCE = 1e-5, TIGHT_TOLERANCE = 1e-20
cdef double MAX_EXTRAPOLATION_GAIN = 1e5  # so an unchecked step is within one standard error
cdef double FRESH_TOLERANCE = 1e-12  # a step with the current Hessian then leaves only rounding
cdef double STALL_TOLERANCE = 1e-10  # below it, a decrement that stops falling is rounding
cdef Py_ssize_t MAX_STALL_COUNT = 3
cdef double PREDICTION_ROUNDING = 1e-13  # relative to the largest coefficient
# A block-diagonal metric understates the error along correlated columns, by up to this factor.
cdef double JACOBI_MARGIN = 100
cdef double MAX_RATE = 0.99, FIRST_JACOBI_RATE = 0.5


@cython.final
cdef class ConvergenceMonitor:
    """Tracks the decrements, to predict how many more steps a linear system will take."""

    cdef double decrement, first_decrement, least_decrement, last_ratio
    cdef Py_ssize_t age  # steps since the last restart
    cdef Py_ssize_t stall_count

    cdef void reset(self) noexcept nogil:
        self.decrement = self.least_decrement = INFINITY
        self.stall_count = 0
        self.restart()

    cdef void restart(self) noexcept nogil:
        self.age = -1

    cdef void record(self, double decrement) noexcept nogil:
        self.age += 1
        if not self.age:
            self.first_decrement = decrement
        self.stall_count = self.stall_count + 1 if decrement >= self.least_decrement else 0
        self.last_ratio, self.decrement = decrement / self.decrement, decrement
        self.least_decrement = min(self.least_decrement, decrement)

    cdef double estimate_rate(self, double first_rate) noexcept nogil:
        """Return the factor by which a step shrinks the error; `first_rate` after a restart."""
        if self.age:
            first_rate = pow(self.decrement / self.first_decrement, 0.5 / self.age)
        return smaller(first_rate, MAX_RATE)


cdef inline double count_steps(double decrement_ratio, double rate) noexcept nogil:
    """Return the steps that divide a squared decrement by this ratio."""
    return log(larger(decrement_ratio, 1)) / (-2 * log(clamp(rate, DBL_EPSILON, MAX_RATE)))
