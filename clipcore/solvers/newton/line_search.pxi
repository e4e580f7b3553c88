# How far to move along a direction. Each trial is one pass, whose sums the next iteration uses.

cdef double ARMIJO_SHARE = 1e-4  # of the decrease that the initial slope predicts
cdef double LOSS_ROUNDING = 1e-13  # a smaller relative change of the loss is noise
cdef double MIN_BACKTRACK = 0.2, MAX_BACKTRACK = 0.5
cdef Py_ssize_t MAX_BACKTRACK_COUNT = 60, PANEL_COUNT = 8
cdef double DAMPING_FACTOR = 100


@cython.final
cdef class LineSearch:
    """Backtracks to Armijo's condition, or where the loss is flat to rounding, to the approximate
    Wolfe condition of Hager and Zhang (2005). The clipped rows' bounds are held fixed."""

    cdef Memory memory
    cdef double* start
    cdef double* start_gradient
    cdef double* start_main_gradient
    cdef double slope_ratio  # of the accepted point's slope to the initial one

    def __cinit__(self, Py_ssize_t size):
        self.memory = Memory()
        self.start, self.start_gradient = self.memory.scratch(size), self.memory.scratch(size)
        self.start_main_gradient = self.memory.scratch(size)

    cdef void move(self, Objective objective, const double* step, double length) noexcept nogil:
        copy_values(objective.size, self.start, objective.coef)
        blas.axpy(objective.size, length, step, objective.coef)

    cdef double search(self, Objective objective, const double* step, double length,
                       bint is_interpolated) except -1 nogil:
        """Move the objective's coefficients, update its gradient, and return the length.

        With `is_interpolated`, the loss is quadratic, so one trial gives the exact minimum.
        """
        cdef Py_ssize_t _, size = objective.size
        cdef double slope, change, share, start_loss = objective.main.sums.loss
        cdef double start_slope = blas.dot(size, objective.gradient, step)
        cdef double start_main_slope = blas.dot(size, objective.main.gradient, step)
        copy_values(size, objective.coef, self.start)
        copy_values(size, objective.gradient, self.start_gradient)
        copy_values(size, objective.main.gradient, self.start_main_gradient)
        for _ in range(MAX_BACKTRACK_COUNT):
            self.move(objective, step, length)
            objective.evaluate()
            objective.assemble_gradient()
            slope = blas.dot(size, objective.gradient, step)
            self.slope_ratio = slope / start_slope
            if is_interpolated and start_slope < slope < INFINITY:
                return self.interpolate(objective, step, length, start_loss, start_main_slope)
            # The clipped rows have slopes and no loss. The trapezoid rule is exact for the penalty.
            change = objective.main.sums.loss - start_loss + length / 2 * (
                start_slope - start_main_slope + slope
                - blas.dot(size, objective.main.gradient, step))
            if objective.clipping.rows.count and slope > 0 and 0 <= change < INFINITY:
                change += self.correct_trapezoid(objective, step, length)
            if isfinite(slope) and isfinite(change) and (
                slope <= 0 or change <= ARMIJO_SHARE * length * start_slope
                or (change <= LOSS_ROUNDING * fabs(start_loss) and slope <= -start_slope / 2)
            ):
                return length
            # The minimum of a parabola through both slopes, or through both losses.
            share = larger(1 / (1 - self.slope_ratio), 0)
            share = larger(0.5 / (1 - change / (length * start_slope)), share)
            length *= clamp(share, MIN_BACKTRACK, MAX_BACKTRACK)
            objective.main.options.damping = clamp(DAMPING_FACTOR * objective.main.options.damping,
                                                   1 / DAMPING_FACTOR, 1)
        self.move(objective, step, 0)
        objective.evaluate()
        objective.assemble_gradient()
        return 0

    cdef double correct_trapezoid(self, Objective objective, const double* step,
                                  double length) except? -1 nogil:
        """Return what the composite rule adds to the integral of the clipped rows' slope."""
        cdef Py_ssize_t k
        cdef double weight, total = 0
        for k in range(PANEL_COUNT + 1):  # the last node leaves the coefficients as they were
            self.move(objective, step, length * k / PANEL_COUNT)
            objective.clipping.run_pass(objective.clipping.rows, &objective.main.options, NO_NORMS,
                                        False, False)
            weight = 1 if 0 < k < PANEL_COUNT else (1 - PANEL_COUNT) / 2.0
            total += weight * blas.dot(objective.size, objective.clipping.row_pass.gradient, step)
        return total * length / PANEL_COUNT

    cdef double interpolate(self, Objective objective, const double* step, double length,
                            double start_loss, double start_main_slope) except -1 nogil:
        cdef Py_ssize_t j
        cdef double share = 1 / (1 - self.slope_ratio)
        cdef double* gradient = objective.main.gradient
        for j in range(objective.size):
            gradient[j] = share * gradient[j] + (1 - share) * self.start_main_gradient[j]
        length, self.slope_ratio = share * length, 0
        objective.main.sums.loss = start_loss + length / 2 * (
            start_main_slope + blas.dot(objective.size, gradient, step))
        self.move(objective, step, length)
        objective.assemble_gradient()
        return length
