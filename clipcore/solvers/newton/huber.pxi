# Huber's joint estimate of the coefficients and the scale.

cdef double MAX_SCALE_FACTOR = 10  # in one update
cdef double MIN_HUBER_SCALE = 1e-9  # in the targets' units; below it, most rows fit exactly
cdef double INNER_ACCURACY = 0.1  # of the coefficients, relative to the last change of the scale
cdef Py_ssize_t MAX_SCALE_UPDATES = 200


@cython.final
cdef class HuberSolver(NewtonSolver):
    """Finds the scale s at which the mean of min(|residual| / s, threshold)^2 is 1.

    Each update of s is a Newton step along the path of the solutions for a fixed s, so it allows
    for the response of the coefficients and of the penalty.

    References
    ----------
    Huber (1964), Robust estimation of a location parameter, Proposal 2.
    """

    cdef int solve_roughly(self) except -1 nogil:
        self.solve_scale(self.problem.size)
        return 0

    cdef bint solve_final_stage(self) except -1 nogil:
        if not self.solve_scale(TIGHT_TOLERANCE if self.is_tight else LOOSE_TOLERANCE):
            return False
        return not self.plan_verification() or NewtonSolver.solve_final_stage(self)

    cdef bint solve_scale(self, double tolerance) except -1 nogil:
        cdef Py_ssize_t _, size = self.problem.size
        cdef double weight = self.clipping.row_count * self.objective.share
        cdef double change = 1, last_change, max_change = log(MAX_SCALE_FACTOR), inner_tolerance
        cdef double scale
        for _ in range(MAX_SCALE_UPDATES):
            scale, last_change = self.loss.scale, change
            inner_tolerance = max(tolerance, weight * (INNER_ACCURACY * min(fabs(change), 1))**2)
            if not self.iterate(inner_tolerance, INNER):
                return False
            change = self.compute_log_scale_change()
            if weight * change * change <= tolerance and (
                self.monitor.decrement <= tolerance * self.dispersion
                or inner_tolerance == tolerance
            ) or fabs(change) * scale <= PREDICTION_ROUNDING and inner_tolerance == tolerance:
                return True
            if change * last_change < 0 and fabs(change) > fabs(last_change) / 2:
                max_change = fabs(last_change) / 2  # it would oscillate
            change = clamp(change, -max_change, max_change)
            max_change = min(max_change * (2 if change * last_change > 0 else 1),
                             log(MAX_SCALE_FACTOR))
            self.loss.scale *= exp(change)
            if self.loss.scale < MIN_HUBER_SCALE:
                self.loss.scale = scale if self.objective.share < 1 else 0
                return False
            blas.axpy(size, scale - self.loss.scale, self.work, self.step)
            if compute_max_norm(size, self.step) <= scale:
                blas.axpy(size, 1, self.step, self.objective.coef)
            self.options.has_hessian = fabs(change) > MAX_SCREENING_ERROR or self.has_constraint
            self.hessian_error += fabs(change)
            self.secants.count = 0
        return False

    cdef double compute_log_scale_change(self) noexcept nogil:
        """Return the Newton update of log(s), and write -d(coef)/ds to `work`."""
        cdef Py_ssize_t j, size = self.problem.size
        cdef const PassSums* sums = &self.objective.main.sums
        cdef const double* inliers = self.objective.main.inlier_gradient
        cdef double* outliers = self.line_search.start  # the gradient's derivative in s
        cdef double scale = self.loss.scale, variance = scale * scale
        cdef double excess = (sums.squared_gradient - sums.weight * variance
                              + 2 * blas.dot(size, inliers, self.step))
        for j in range(size):
            outliers[j] = (self.objective.main.gradient[j] - inliers[j]) / scale
        set_zero(size, self.work)
        if not self.has_constraint:
            self.objective.system.solve(outliers, self.work)
        # The derivative of the excess in s^2, in which it is linear while no row changes side.
        cdef double slope = ((sums.squared_gradient - sums.inlier_squares) / variance - sums.weight
                             - blas.dot(size, inliers, self.work) / scale)
        if not slope < 0:
            return copysign(INFINITY, excess)
        return log(larger(1 - excess / (slope * variance), MIN_SCALE)) / 2
