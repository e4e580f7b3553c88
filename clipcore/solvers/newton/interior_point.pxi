# The exact minimum of a pinball loss, by a primal-dual interior-point method.

cdef Py_ssize_t MAX_INTERIOR_POINT_ITERATIONS = 400
cdef double BOUNDARY_SHARE = 0.99  # of the way to the boundary that a step may go
cdef double MAX_RESIDUAL = 1e6  # only the sign of a larger one matters, until the fit nears it
cdef double MATRIX_FREE_ACCURACY = 1e-3  # the relative residual of each linear solve
cdef double FEASIBILITY_TOLERANCE = 1e-6  # on the share that is left of the initial dual residual
cdef double MAX_DUAL_RESIDUAL = 0.01  # as a share of one row's subgradient


@cython.final
cdef class InteriorPointSolver:
    """Mehrotra's predictor-corrector method, in the Frisch-Newton form.

    A residual is split as positive - negative, and the row's subgradient g has the slacks
    upper = max_gradient - g and lower = g - min_gradient. The products positive * upper and
    negative * lower are driven to zero together.

    Parameters
    ----------
    problem : Problem
        Its loss is a `PinballLoss`.
    penalty : Penalty
    is_direct, constraint
        As in `LeastSquares`.

    References
    ----------
    Mehrotra (1992), On the implementation of a primal-dual interior point method.
    Portnoy and Koenker (1997), The Gaussian hare and the Laplacian tortoise.
    """

    cdef Problem problem
    cdef Penalty penalty
    cdef readonly LeastSquares least_squares
    cdef Memory memory
    cdef Py_ssize_t row_count, size
    cdef bint is_linear, has_constraint, is_step_found
    cdef double min_gradient, max_gradient, total_weight
    cdef double* coef
    cdef double* step
    cdef double* gradient
    cdef const double* weights
    cdef double* positive
    cdef double* negative
    cdef double* upper
    cdef double* lower
    cdef double* curvatures  # the change of g for a unit change of the residual, times the weight
    cdef double* positive_targets  # the change that each product should make, over its slack
    cdef double* negative_targets
    cdef double* values  # the weighted g that a step of zero would give; then the change of g
    cdef double* changes  # of the residuals
    cdef double primal_length, dual_length
    cdef readonly Py_ssize_t iteration_count
    cdef readonly double gap

    def __init__(self, Problem problem not None, Penalty penalty not None, is_direct=None,
                 constraint=None):
        cdef Py_ssize_t n = problem.selection.count
        cdef PinballLoss loss = problem.loss
        self.problem, self.penalty, self.row_count, self.size = problem, penalty, n, problem.size
        self.least_squares = LeastSquares(problem, penalty, is_direct, constraint)
        self.has_constraint = constraint is not None
        self.is_linear = penalty.is_linear and not self.has_constraint
        self.min_gradient, self.max_gradient = loss.min_gradient, loss.max_gradient
        self.memory = memory = Memory()
        self.coef, self.step = memory.scratch(self.size), memory.scratch(self.size)
        self.gradient = memory.scratch(self.size)
        self.positive, self.negative = memory.scratch(n), memory.scratch(n)
        self.upper, self.lower = memory.scratch(n), memory.scratch(n)
        self.positive_targets, self.negative_targets = memory.scratch(n), memory.scratch(n)
        self.curvatures, self.values = memory.scratch(n), memory.scratch(n)
        self.changes = memory.scratch(n)

    def solve(self, start, double tolerance):
        """Return the coefficients, and whether the mean product fell to `tolerance`."""
        cdef double limit = MAX_RESIDUAL
        cdef bint is_converged
        cdef const double[::1] near
        coef = np.asarray(<double[:self.size]>self.coef)
        coef[:] = start
        weights, residuals = compute_row_values(self.problem, coef)
        self.weights, self.total_weight = data(weights), weights.sum()
        while True:
            near = residuals.clip(-limit, limit)
            with nogil:
                self.initialize(&near[0])
                is_converged = self.follow_path(tolerance, limit * MAX_RESIDUAL)
            is_far = np.abs(residuals) > limit
            if not (is_converged and is_far.any()):
                break
            old, residuals = residuals, compute_row_values(self.problem, coef)[1]
            if np.abs(residuals - old)[is_far].max() <= limit / 2:
                break
            limit *= MAX_RESIDUAL
        self.weights = NULL
        return coef.copy(), is_converged

    def get_gradient(self):
        """Return the gradient of the rows' subgradients and the penalty, at the last step."""
        return to_array(self.gradient, self.size)

    cdef void initialize(self, const double* residuals) noexcept nogil:
        """Start every subgradient at 0, with both parts a mean residual from the boundary."""
        cdef Py_ssize_t i
        cdef double margin = 0
        for i in range(self.row_count):
            margin += self.weights[i] * fabs(residuals[i])
        margin = max(margin / self.total_weight, MIN_HUBER_SCALE)
        for i in range(self.row_count):
            self.positive[i] = larger(residuals[i], 0) + margin
            self.negative[i] = larger(-residuals[i], 0) + margin
            self.upper[i], self.lower[i] = self.max_gradient, -self.min_gradient
        self.primal_length = self.dual_length = 0
        self.gap = self.compute_gap()

    cdef bint follow_path(self, double tolerance, double max_movement) except -1 nogil:
        """Return whether it converged. An unbounded problem shows as a move past `max_movement`."""
        cdef Py_ssize_t _
        cdef double infeasibility = 1, movement = 0, target
        tolerance *= min(-self.min_gradient, self.max_gradient)
        for _ in range(MAX_INTERIOR_POINT_ITERATIONS):
            self.iteration_count += 1
            self.set_predictor_targets()
            self.least_squares.factor(self.curvatures, self.values)
            self.compute_direction()
            target = self.gap * min(self.compute_gap() / self.gap, 1)**3
            self.set_corrector_targets(target)
            self.least_squares.run(ProductOptions(NULL, NULL, NULL, self.values, NULL, False))
            self.compute_direction()
            movement += self.primal_length * compute_max_norm(self.row_count, self.changes)
            if not (movement <= max_movement
                    and isfinite(blas.dot(self.size, self.step, self.step))):
                return False
            self.take_step()
            infeasibility *= 1 - self.dual_length
            if self.gap <= tolerance and infeasibility <= FEASIBILITY_TOLERANCE:
                return self.is_step_found and self.is_dual_feasible()
        return False

    cdef bint is_dual_feasible(self) except -1 nogil:
        """A step ignores a linear term along a direction that no row spans, where the problem is
        unbounded. The subgradients then do not cancel it."""
        cdef Py_ssize_t i
        if self.penalty.gradient == NULL or self.has_constraint or (
            not self.least_squares.system.is_direct
        ):
            return True
        for i in range(self.row_count):
            self.values[i] = self.weights[i] * (self.max_gradient - self.upper[i])
        self.least_squares.run(ProductOptions(NULL, NULL, NULL, self.values, NULL, False))
        copy_values(self.size, self.least_squares.row_pass.total, self.gradient)
        self.penalty.add_gradient(self.coef, 1, self.gradient)
        return compute_max_norm(self.size, self.gradient) <= MAX_DUAL_RESIDUAL * min(
            -self.min_gradient, self.max_gradient) * self.total_weight / self.row_count

    cdef void set_predictor_targets(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.row_count):
            self.curvatures[i] = self.weights[i] * self.upper[i] * self.lower[i] / (
                self.positive[i] * self.lower[i] + self.negative[i] * self.upper[i])
        for i in range(self.row_count):
            self.positive_targets[i] = -self.positive[i]
            self.negative_targets[i] = -self.negative[i]
        self.set_values()

    cdef void set_corrector_targets(self, double gap) noexcept nogil:
        """Aim at this gap, less the second-order terms of the predictor's step."""
        cdef Py_ssize_t i
        for i in range(self.row_count):
            self.positive_targets[i] = ((gap + self.positive_targets[i] * self.values[i])
                                        / self.upper[i] - self.positive[i])
        for i in range(self.row_count):
            self.negative_targets[i] = ((gap - self.negative_targets[i] * self.values[i])
                                        / self.lower[i] - self.negative[i])
        self.set_values()

    cdef void set_values(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.row_count):
            self.values[i] = (self.weights[i] * (self.max_gradient - self.upper[i])
                              - self.curvatures[i] * (self.positive_targets[i]
                                                      - self.negative_targets[i]))

    cdef int compute_direction(self) except -1 nogil:
        """Solve for `step`, turn the targets into the changes of both parts of each residual and
        `values` into the change of g, and find the longest feasible lengths."""
        cdef Py_ssize_t i
        cdef double change, first, second, scale, primal = 0, dual = 0
        copy_values(self.size, self.least_squares.row_pass.total, self.gradient)
        self.penalty.add_gradient(self.coef, 1, self.gradient)
        self.is_step_found = self.least_squares.compute_step(self.coef, self.gradient,
                                                             MATRIX_FREE_ACCURACY, self.step)
        self.least_squares.run(ProductOptions(self.step, self.changes, NULL, NULL, NULL, False))
        for i in range(self.row_count):
            first, second = self.positive[i] * self.lower[i], self.negative[i] * self.upper[i]
            change = ((self.changes[i] - self.positive_targets[i] + self.negative_targets[i])
                      / (first + second))
            self.values[i] = change * self.upper[i] * self.lower[i]
            self.positive_targets[i] += change * first
            self.negative_targets[i] -= change * second
            dual = larger(larger(change * self.lower[i], -change * self.upper[i]), dual)
            scale = -1 / (self.positive[i] * self.negative[i])
            primal = larger(larger(self.positive_targets[i] * self.negative[i] * scale,
                                   self.negative_targets[i] * self.positive[i] * scale), primal)
        self.primal_length = min(BOUNDARY_SHARE / primal, 1) if primal else 1
        self.dual_length = min(BOUNDARY_SHARE / dual, 1) if dual else 1
        if not self.is_linear:  # only a linear program's two lengths are independent
            self.primal_length = self.dual_length = min(self.primal_length, self.dual_length)
        return 0

    cdef double compute_gap(self) noexcept nogil:
        """Return the weighted mean of the products after the step."""
        cdef Py_ssize_t i
        cdef double primal = self.primal_length, change, total = 0
        for i in range(self.row_count):
            change = self.dual_length * self.values[i]
            total += self.weights[i] * (
                (self.positive[i] + primal * self.positive_targets[i]) * (self.upper[i] - change)
                + (self.negative[i] + primal * self.negative_targets[i]) * (self.lower[i] + change))
        return total / (2 * self.total_weight)

    cdef void take_step(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double change
        self.gap = self.compute_gap()
        blas.axpy(self.size, self.primal_length, self.step, self.coef)
        for i in range(self.row_count):
            change = self.dual_length * self.values[i]
            self.upper[i], self.lower[i] = self.upper[i] - change, self.lower[i] + change
            self.positive[i] += self.primal_length * self.positive_targets[i]
            self.negative[i] += self.primal_length * self.negative_targets[i]
