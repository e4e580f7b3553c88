# The iteration for smooth losses: damped Newton steps, with L-BFGS between factorizations.

cdef Py_ssize_t MAX_ITERATIONS = 1000
cdef double TYPICAL_JACOBI_PASSES = 12  # a first factorization that costs more is postponed
cdef Py_ssize_t SUBSAMPLE_GROWTH = 8
cdef double MIN_SUBSAMPLE_ROWS = 2048, SUBSAMPLE_ROWS_PER_COEFFICIENT = 30
# The relative error allowed in the Hessian: to take steps, to rule out clipping, and to clip.
cdef double MAX_HESSIAN_ERROR = 0.5, MAX_SCREENING_ERROR = 1e-2
cdef double LOOSE_CLIPPING_ERROR = 1e-3, TIGHT_CLIPPING_ERROR = 1e-9
cdef double NEWTON_RATE_SHARE = 0.125  # of the Hessian's largest change: a fresh step's usual rate
# Limits on measuring the rows in a subsample's metric, a step away from the solution.
cdef double MAX_SAMPLED_DIAGONAL_RATIO = 2, MAX_LOSS_SHARE = 0.1
# A row that mostly fits itself only after a restart was masked by the rows of high leverage.
cdef double MASKED_LEVERAGE = 0.5, RESTART_TOLERANCE = 1e-3
cdef double PRELIMINARY_TOLERANCE = 0.05  # for a fit that is known to be followed by a restart
cdef Py_ssize_t MAX_RESTARTS = 2
# Along an exponential tail, as where classes separate, a step of length t leaves exp(-t) of the
# slope. After two such steps the length grows.
cdef double TAIL_SLOPE_SHARE = 0.8, TAIL_GROWTH = 3, MAX_TAIL_LENGTH = 27
cdef double MIN_AITKEN_LENGTH = 0.5


cdef enum Stage:
    WARM_START  # gives a start for another stage
    INNER  # is within an outer iteration
    MEASURED  # gives a start, and measures the rows in each pass
    FINAL  # is confirmed by a pass that measures the rows


cdef class NewtonSolver:
    """Solves the clipped estimating equation of a smooth loss.

    Parameters
    ----------
    problem : Problem
    penalty : Penalty
    statistics : TargetStatistics
    options : SolverOptions
    constraint : callable or None
        As in `SchurCholesky`.

    References
    ----------
    Nocedal and Wright (2006), Numerical Optimization, chapters 3 and 7.
    """

    cdef Problem problem
    cdef BatchedLoss loss
    cdef Objective objective
    cdef Clipping clipping
    cdef LineSearch line_search
    cdef LBFGS secants
    cdef ConvergenceMonitor monitor
    cdef object constraint
    cdef Costs costs
    cdef PassOptions* options  # of the next main pass
    cdef double* step
    cdef double* work
    cdef bint is_clipped, is_tight, has_totals, has_constraint, is_step_found
    cdef bint needs_exact_norms, may_restart
    cdef bint is_single_pass  # whether the first full pass of a quadratic loss may be the last
    cdef double hessian_error  # estimated, relative: from sampling, damping and movement
    cdef double metric_error  # the same, when the last main pass measured the rows
    cdef Py_ssize_t exact_update_count, tail_step_count
    cdef double step_length
    cdef double clipped_step_length  # of the last step, if it was a Newton step with clipping; or 0
    cdef readonly double dispersion
    cdef readonly Py_ssize_t iteration_count

    def __init__(self, Problem problem not None, Penalty penalty not None, statistics, options,
                 constraint=None):
        self.problem, self.loss, self.constraint = problem, problem.loss, constraint
        self.has_constraint, self.has_totals = constraint is not None, options.has_totals
        self.is_clipped = self.loss.is_clipped and options.is_clipped
        self.clipping = Clipping(statistics, options.delta, options.growth)
        self.objective = Objective(problem, penalty, self.clipping, options.sample_size)
        self.line_search, self.secants = LineSearch(problem.size), LBFGS(problem.size, self.loss)
        self.monitor = ConvergenceMonitor()
        self.costs = estimate_costs(problem, self.has_constraint)
        self.step = self.objective.memory.scratch(problem.size)
        self.work = self.objective.memory.scratch(problem.size)
        cdef bint is_forced = (options.is_direct or self.has_constraint
                               or penalty.hessian is not None)
        self.costs.can_factor |= is_forced
        self.is_tight = options.is_tight and self.costs.can_factor
        self.set_system(is_forced or self.is_factorization_cheaper())

    # Choosing the linear system

    cdef int set_system(self, bint is_direct) except -1:
        if is_direct:
            self.objective.set_system(
                SchurCholesky(self.problem, self.costs.eliminated_count, self.constraint))
        else:
            self.objective.set_system(BlockJacobi(self.problem))
        self.options, self.secants.count = &self.objective.main.options, 0
        self.options.has_hessian, self.options.has_totals = True, False
        self.options.leverage_cutoff = INFINITY
        self.options.norm_mode = MEAN_NORMS if self.is_clipped else NO_NORMS
        return 0

    cdef double get_factorization_cost(self, double row_share) noexcept nogil:
        """Return it in passes over `objective.share` of the rows."""
        cdef double row_count = self.problem.selection.count
        return ((self.costs.hessian * row_count * row_share + self.costs.factorization)
                / (self.costs.gradient * row_count * self.objective.share + ITERATION_COST))

    cdef bint is_factorization_cheaper(self) noexcept:
        cdef double cost = self.get_factorization_cost(
            1.0 / SUBSAMPLE_GROWTH if self.get_first_block_step() > 1 else 1)
        cost *= 1 if self.loss.is_quadratic else 2
        return self.costs.can_factor and (
            cost <= TYPICAL_JACOBI_PASSES
            or cost * self.costs.gradient * self.problem.selection.count <= NEGLIGIBLE_COST)

    cdef Py_ssize_t get_first_block_step(self) noexcept nogil:
        """Return the stride between blocks of the smallest subsample to warm-start on."""
        cdef Py_ssize_t step = 1
        cdef double min_rows = max(MIN_SUBSAMPLE_ROWS,
                                   SUBSAMPLE_ROWS_PER_COEFFICIENT * self.problem.size)
        if self.has_constraint:
            return 1
        while self.problem.selection.count >= min_rows * step * SUBSAMPLE_GROWTH:
            step *= SUBSAMPLE_GROWTH
        return step

    cdef double get_sampling_error(self) noexcept nogil:
        """Return the spectral error of the largest subsample's Hessian (Marchenko-Pastur)."""
        return 2 * sqrt(<double>SUBSAMPLE_GROWTH * self.problem.size / self.problem.selection.count)

    cdef bint should_keep_sampled_hessian(self) noexcept nogil:
        cdef double tolerance = TIGHT_TOLERANCE if self.is_tight else LOOSE_TOLERANCE
        cdef double cost = self.get_factorization_cost(1) * self.objective.share
        cdef double step_count = count_steps(SUBSAMPLE_GROWTH * self.problem.size / tolerance,
                                             self.get_sampling_error())
        return self.objective.system.is_direct and (
            step_count < 1 + (1 if self.loss.is_quadratic else 2) * cost)

    # The stages

    def solve(self, start):
        """Return the coefficients that are reached from `start`, and whether they converged."""
        cdef list owners = []
        cdef bint is_converged
        copy_values(self.problem.size, <double*>get_pointer(start, np.float64, self.problem.size,
                                                            owners), self.objective.coef)
        with nogil:
            self.start_from_subsamples()
            self.may_restart = self.is_clipped and self.costs.can_factor
            is_converged = self.solve_final_stage()
            if is_converged and self.may_restart:
                self.may_restart = False
                is_converged = self.restart_without_high_leverage_rows()
            if is_converged and (not self.has_totals or self.can_extrapolate()):
                self.take_last_step()
            elif not is_converged and self.has_totals:
                self.plan_last_pass()
                self.objective.evaluate()
        return to_array(self.objective.coef, self.problem.size), is_converged

    def solve_from_nearby(self, start):
        """Likewise, for an unclipped problem whose first pass is likely to be its last."""
        np.asarray(<double[:self.problem.size]>self.objective.coef)[:] = start
        with nogil:
            self.options.damping, self.options.has_totals = self.loss.min_damping, self.has_totals
            self.solve_final_stage()

    cdef bint can_extrapolate(self) noexcept nogil:
        """Whether the quadratic model describes a short step well enough to leave it unchecked."""
        return self.objective.system.is_direct and self.is_clipped and not (
            self.is_tight or self.has_constraint or self.needs_exact_norms
            or self.clipping.rows.count or self.problem.outliers.count
            or self.objective.penalty.gradient != NULL)

    cdef void take_last_step(self) noexcept nogil:
        """Update the totals to second order, in place of another pass."""
        cdef Py_ssize_t j, size = self.problem.size, column_count = self.problem.design.column_count
        cdef PassSums* sums = &self.objective.main.sums
        cdef double curvature = -blas.dot(size, self.objective.gradient, self.step)
        if not self.loss.is_quadratic and compute_max_norm(size, self.step) > self.loss.scale:
            return  # where rows separate, a step can be long although its decrement is tiny
        blas.axpy(size, 1, self.step, self.objective.coef)
        if not self.has_totals:
            return
        for j in range(size):
            curvature -= self.objective.penalty.ridge[j % column_count] * self.step[j]**2
        sums.full_loss += blas.dot(size, self.objective.main.gradient, self.step) + curvature / 2
        sums.predicted_total += blas.dot(column_count, self.objective.main.total_gradient,
                                         self.step)
        set_zero(size, self.objective.gradient)

    cdef int start_from_subsamples(self) except -1 nogil:
        cdef Py_ssize_t block_step = self.get_first_block_step()
        cdef bint is_sampled = block_step > 1
        if is_sampled and self.loss.is_quadratic and self.should_keep_sampled_hessian():
            block_step = SUBSAMPLE_GROWTH
        self.options.damping = 1 / DAMPING_FACTOR
        while True:
            self.objective.set_block_step(block_step)
            self.options.mean_norm = self.problem.size * block_step / self.clipping.row_count
            self.options.has_hessian, self.secants.count = True, 0
            if block_step == 1:
                break
            self.solve_roughly()
            self.options.damping = max(self.options.damping / DAMPING_FACTOR,
                                       self.get_min_damping())
            if block_step == SUBSAMPLE_GROWTH and not self.loss.is_quadratic and (
                self.should_keep_sampled_hessian()
            ):
                self.options.has_hessian = True  # nearer to the solution
                self.solve_roughly()
            block_step = 1 if self.loss.is_quadratic else block_step // SUBSAMPLE_GROWTH
        if not (is_sampled and self.objective.system.is_direct):
            return 0
        self.objective.factor_hessian()
        if self.should_keep_sampled_hessian():
            self.options.has_hessian = False
            self.hessian_error += self.get_sampling_error()
        elif self.loss.is_quadratic and self.can_extrapolate():
            self.plan_last_pass()  # the subsample's metric may serve to measure the rows
            self.is_single_pass, self.hessian_error = True, 1
        return 0

    cdef int solve_roughly(self) except -1 nogil:
        """Move to within the sampling error of the solution."""
        cdef Stage stage = INNER if self.loss.is_quadratic else WARM_START
        if self.iterate(self.problem.size, stage) and self.get_step_error() <= 1:
            blas.axpy(self.problem.size, 1, self.step, self.objective.coef)
        return 0

    cdef bint solve_final_stage(self) except -1 nogil:
        return self.iterate(TIGHT_TOLERANCE if self.is_tight else LOOSE_TOLERANCE, FINAL)

    cdef bint restart_without_high_leverage_rows(self) except -1 nogil:
        """Such rows can pull the fit to themselves, and so escape clipping. The equation then has
        a second root, which is reached from the fit without them."""
        cdef Py_ssize_t _
        cdef double limit = self.clipping.get_leverage_limit(self.objective.main)
        for _ in range(MAX_RESTARTS):
            if not self.clipping.mark_high_leverage_rows(self.objective.main, limit):
                break
            self.clipping.set_high_leverage_rows_dropped(True)
            self.options.has_hessian = True
            self.iterate(RESTART_TOLERANCE, MEASURED)
            self.clipping.set_high_leverage_rows_dropped(False)
            self.exact_update_count = 0
            self.options.has_hessian = not self.loss.is_quadratic
            if not self.solve_final_stage():
                return False
            limit = max(limit, MASKED_LEVERAGE)
        return True

    # One stage

    cdef bint iterate(self, double tolerance, Stage stage) except -1 nogil:
        """Step until the next step, which is left in `step`, is within the tolerance."""
        cdef Py_ssize_t _
        cdef double size = INFINITY
        cdef bint is_final = stage == FINAL
        self.monitor.reset()
        self.step_length, self.tail_step_count = 1, 0
        if (self.is_clipped or self.objective.sample_size) and not self.is_single_pass:
            self.options.norm_mode = MEAN_NORMS if self.is_clipped else NO_NORMS
            self.options.has_totals = False
        if stage == MEASURED:
            self.options.norm_mode = SKETCHED_NORMS
        self.evaluate()
        for _ in range(MAX_ITERATIONS):
            self.update_model(is_final)
            size = self.compute_step(tolerance)
            if not isfinite(size):
                return False
            if self.is_single_pass:
                self.is_single_pass = False
                if self.was_single_pass_enough(size):
                    return True
                self.options.norm_mode = MEAN_NORMS
            if is_final and self.may_restart and size <= PRELIMINARY_TOLERANCE and (
                self.clipping.has_high_leverage_row(self.objective.main)
            ):
                return True
            if self.is_within(size, tolerance, stage) and (
                not is_final or size <= tolerance or self.is_measured() or self.is_tight
            ):
                if not is_final or not self.plan_verification():
                    return self.is_step_found
                self.evaluate()
            elif self.should_start_factoring(size / tolerance):
                with gil:
                    self.set_system(True)
                self.evaluate()
            else:
                if self.clipped_step_length and self.clipping.is_active:
                    self.step_length = self.compute_aitken_length()
                self.plan_pass(size / tolerance, is_final)
                if stage == MEASURED:
                    self.options.norm_mode = SKETCHED_NORMS
                if not self.take_step():
                    break
        return is_final and size <= LOOSE_TOLERANCE and not self.has_totals

    cdef int evaluate(self) except -1 nogil:
        self.metric_error, self.clipped_step_length = self.hessian_error, 0
        return self.objective.evaluate()

    cdef int update_model(self, bint is_final) except -1 nogil:
        """Update the clipping, the gradient and the factorization after a main pass."""
        cdef bint was_active = self.clipping.is_active
        cdef const PassSums* sums = &self.objective.main.sums
        self.dispersion = self.loss.scale * self.loss.scale
        if self.is_clipped and self.options.norm_mode == NO_NORMS:
            self.dispersion = larger(sums.squared_gradient / sums.hessian,
                                     self.clipping.min_dispersion)
        elif self.is_clipped:
            if self.clipping.update(self.objective.main):
                self.options.has_hessian = True
                self.objective.evaluate()
            self.dispersion = (self.clipping.winsorized_sum
                               / self.clipping.get_rank(self.objective.main))
            self.exact_update_count = (self.exact_update_count + 1
                                       if self.options.norm_mode == EXACT_NORMS else 0)
        self.objective.assemble_gradient()
        if self.options.has_hessian:
            self.hessian_error = 0 if self.loss.is_quadratic else self.options.damping
        if self.options.has_hessian or was_active or self.clipping.is_active:
            if self.is_single_pass:
                copy_values(self.problem.size, self.objective.system.diagonal, self.work)
            self.objective.factor_hessian()
            if self.objective.system.is_direct:
                self.secants.count = 0
                self.monitor.restart()
        if is_final and self.is_clipped and not self.needs_exact_norms:
            self.needs_exact_norms = self.clipping.is_active or self.may_need_clipping()
        self.options.mean_norm = (self.clipping.get_rank(self.objective.main)
                                  / larger(self.objective.main.sums.hessian, MIN_SCALE))
        if self.is_clipped and self.costs.can_factor:
            self.options.leverage_cutoff = (self.clipping.get_leverage_limit(self.objective.main)
                                            / SKETCHED_LEVERAGE_MARGIN)
        return 0

    cdef bint may_need_clipping(self) except -1 nogil:
        if self.options.norm_mode <= MEAN_NORMS or not self.clipping.is_near:
            return False
        if self.options.has_totals and self.objective.sample_size and self.can_extrapolate():
            return self.clipping.is_near_in_sample(self.objective.main, self.hessian_error)
        return True

    cdef bint was_single_pass_enough(self, double size) noexcept nogil:
        """Whether the rows were measured near the solution, in a metric near the exact one."""
        cdef Py_ssize_t j
        for j in range(self.problem.size):
            if self.work[j] > MAX_SAMPLED_DIAGONAL_RATIO * self.objective.system.diagonal[j] > 0:
                return False
        return self.can_extrapolate() and not self.objective.main.high_leverage.count and (
            size * self.dispersion <= MAX_LOSS_SHARE * self.objective.main.sums.squared_gradient)

    cdef double compute_step(self, double tolerance) except? -1 nogil:
        """Write `step`, and return its size."""
        cdef Py_ssize_t size = self.problem.size
        cdef const double* gradient = self.objective.gradient
        cdef bint is_direct = self.objective.system.is_direct
        cdef double decrement, margin
        self.is_step_found = True
        if self.secants.count:
            self.secants.compute_step(self.objective.system, gradient, not is_direct, self.step)
        else:
            self.is_step_found = self.objective.system.compute_step(self.objective.coef, gradient,
                                                                    self.step)
        decrement = -blas.dot(size, gradient, self.step)
        if not is_direct:
            # Over many coefficients, each one's share of the error is small.
            margin = clamp(JACOBI_MARGIN * JACOBI_MARGIN / size, 1, JACOBI_MARGIN)
            if decrement * margin <= tolerance * self.dispersion and self.secants.count:
                self.objective.system.solve(gradient, self.work)
                decrement = max(decrement, blas.dot(size, gradient, self.work))
            decrement *= margin if tolerance == LOOSE_TOLERANCE else 1
        self.monitor.record(decrement)
        margin = PREDICTION_ROUNDING * max(compute_max_norm(size, self.objective.coef), 1)
        if decrement <= margin * margin * min(self.objective.main.sums.hessian,
                                              self.objective.main.sums.weight) < INFINITY:
            return 0
        return decrement / larger(self.dispersion, MIN_SCALE)

    cdef double get_step_error(self) noexcept nogil:
        """Estimate the relative change of the Hessian over the step."""
        if self.loss.is_quadratic:
            return 0
        return self.step_length * compute_max_norm(self.problem.size, self.step) / self.loss.scale

    cdef double estimate_rate(self) noexcept nogil:
        cdef double rate = FIRST_JACOBI_RATE
        if self.objective.system.is_direct:
            rate = self.hessian_error + self.get_step_error() * NEWTON_RATE_SHARE
        rate = self.monitor.estimate_rate(rate)
        return max(rate, sqrt(self.monitor.last_ratio)) if self.clipping.is_active else rate

    cdef bint is_within(self, double size, double tolerance, Stage stage) noexcept nogil:
        if size <= STALL_TOLERANCE and self.monitor.stall_count >= MAX_STALL_COUNT:
            return True
        if stage == WARM_START:  # a short step is then taken unchecked
            if self.get_step_error() > 1:
                return size <= MAX_SCREENING_ERROR * tolerance
            return size * max(self.estimate_rate(), self.get_step_error())**2 <= tolerance
        if self.objective.system.is_direct and self.options.has_hessian and not (
            self.clipping.is_active or self.hessian_error > self.loss.min_damping
        ):
            tolerance = max(tolerance, FRESH_TOLERANCE)
        if stage == FINAL:
            tolerance *= self.get_extrapolation_gain(
                max(self.estimate_rate(), self.hessian_error + self.get_step_error()))
        return size <= tolerance

    cdef double get_extrapolation_gain(self, double rate) noexcept nogil:
        """Return the factor by which a last, unchecked step lets the tolerance grow."""
        return clamp(1 / (rate * rate), 1, MAX_EXTRAPOLATION_GAIN) if self.can_extrapolate() else 1

    cdef bint should_start_factoring(self, double decrement_ratio) noexcept nogil:
        """Switch once iterating has cost half a factorization, and would cost a whole one more."""
        if self.objective.system.is_direct or not self.costs.can_factor:
            return False
        cdef double cost = self.get_factorization_cost(self.objective.share)
        return (self.monitor.age >= cost / 2
                and count_steps(decrement_ratio, self.estimate_rate()) > cost)

    cdef double get_min_damping(self) noexcept nogil:
        """A preconditioner gains nothing from being exact, and is safer damped."""
        return self.loss.min_damping if self.objective.system.is_direct else 1 / DAMPING_FACTOR

    cdef double get_max_metric_error(self) noexcept nogil:
        if not self.clipping.is_active:
            return MAX_SCREENING_ERROR
        return TIGHT_CLIPPING_ERROR if self.is_tight else LOOSE_CLIPPING_ERROR

    cdef void plan_pass(self, double decrement_ratio, bint is_final) noexcept nogil:
        """Choose what the pass after the step computes, besides the gradient."""
        cdef double rate = self.estimate_rate(), error = self.hessian_error + self.get_step_error()
        cdef double cost = self.get_factorization_cost(self.objective.share)
        decrement_ratio *= rate * rate
        self.options.damping = max(self.options.damping / DAMPING_FACTOR, self.get_min_damping())
        self.options.has_totals = False
        self.options.norm_mode = MEAN_NORMS if self.clipping.rows.count else NO_NORMS
        if not self.objective.system.is_direct:
            self.options.has_hessian = error > MAX_HESSIAN_ERROR
        elif self.has_constraint:
            self.options.has_hessian = error > 0
        else:
            self.options.has_hessian = error > 0 and self.monitor.age + 1 >= cost / 2 and (
                error > MAX_HESSIAN_ERROR
                or count_steps(decrement_ratio, rate if self.monitor.age else max(rate, error))
                > 1 + 2 * cost)
        if not is_final:
            return
        if self.needs_exact_norms and self.objective.system.is_direct:
            self.options.has_hessian |= error > self.get_max_metric_error()
        if self.needs_exact_norms and self.clipping.rows.count:
            self.options.norm_mode = EXACT_NORMS
        if self.is_tight and self.options.has_hessian and not self.clipping.is_active:
            decrement_ratio *= TIGHT_TOLERANCE / FRESH_TOLERANCE
        if decrement_ratio <= self.get_extrapolation_gain(0 if self.options.has_hessian else error):
            self.plan_last_pass()

    cdef void plan_last_pass(self) noexcept nogil:
        cdef PassSums* sums = &self.objective.main.sums
        cdef double rank = self.clipping.get_rank(self.objective.main)
        cdef double* weights = self.options.importance_weights
        self.options.has_totals = self.has_totals
        if not (self.is_clipped or self.objective.sample_size):
            return
        self.options.norm_mode = SKETCHED_NORMS
        if self.needs_exact_norms or self.costs.hessian <= self.costs.gradient / 2:
            self.options.norm_mode = EXACT_NORMS
        weights[0] = sums.hessian / larger(sums.weight, MIN_SCALE) / rank
        weights[1] = sums.hessian / larger(sums.squared_gradient, MIN_SCALE) / rank
        weights[2], weights[3] = 1 / rank, 1 / self.clipping.row_count

    cdef bint is_measured(self) noexcept nogil:
        """Whether the last main pass computed all that the last one must."""
        return self.options.has_totals == self.has_totals and (
            self.options.norm_mode > MEAN_NORMS or not self.is_clipped)

    cdef bint plan_verification(self) except -1 nogil:
        """After a small step, return whether another pass must confirm it, and plan that pass."""
        cdef bint is_confirmed = self.is_measured()
        cdef bint is_stale = False
        if self.clipping.has_gross_outliers:
            self.clipping.drop_gross_outliers()
            is_confirmed = False
        elif not self.objective.system.is_direct and self.costs.can_factor and (
            self.options.norm_mode > MEAN_NORMS
            and (self.clipping.is_active or self.is_tight and self.clipping.is_near)
        ):
            with gil:
                self.set_system(True)
            return True
        if self.needs_exact_norms and self.objective.system.is_direct:
            is_stale = self.hessian_error > self.get_max_metric_error()
            is_confirmed &= (self.metric_error <= self.get_max_metric_error()
                             and self.exact_update_count > self.clipping.is_active)
        if is_confirmed:
            return False
        self.options.has_hessian, self.options.damping = is_stale, self.get_min_damping()
        self.plan_last_pass()
        return True

    cdef double compute_aitken_length(self) noexcept nogil:
        """Extrapolate the iteration of steps and new bounds, which converges only linearly
        (Irons and Tuck 1969)."""
        cdef Py_ssize_t size = self.problem.size
        cdef double last = self.monitor.decrement / self.monitor.last_ratio
        cdef double cross = (blas.dot(size, self.objective.gradient, self.line_search.start)
                             - blas.dot(size, self.objective.gradient, self.objective.coef)
                             ) / self.clipped_step_length
        cdef double growth = (last - cross) / (last - 2 * cross + self.monitor.decrement)
        if not growth > 0:
            return 1
        return clamp(self.clipped_step_length * min(growth, TAIL_GROWTH),
                     1 if cross > 0 else MIN_AITKEN_LENGTH, MAX_TAIL_LENGTH)

    cdef bint take_step(self) except -1 nogil:
        """Return whether the coefficients moved."""
        cdef double length = self.step_length, error = self.get_step_error()
        cdef bint is_newton_step = self.objective.system.is_direct and not (
            self.monitor.age or self.has_constraint)
        cdef bint is_interpolated = self.loss.is_quadratic and not (
            self.clipping.is_active or self.has_constraint or self.options.norm_mode > MEAN_NORMS)
        self.iteration_count += self.objective.block_step == 1
        length = self.line_search.search(self.objective, self.step, length, is_interpolated)
        self.clipped_step_length = length * (is_newton_step and self.clipping.is_active
                                             and self.options.norm_mode > MEAN_NORMS)
        self.hessian_error += error * length / self.step_length
        self.metric_error = self.hessian_error
        if not self.has_constraint:
            self.secants.add_pair(self.step, length, self.line_search.start_gradient,
                                  self.objective.gradient)
        if (is_newton_step and length == self.step_length and not self.clipped_step_length
                and self.line_search.slope_ratio > TAIL_SLOPE_SHARE * exp(-length)):
            self.tail_step_count += 1
        else:
            self.tail_step_count = 0
        self.step_length = 1
        if self.tail_step_count >= 2 and self.options.has_hessian:
            self.step_length = min(TAIL_GROWTH * length, MAX_TAIL_LENGTH)
        return length > 0

    # Results

    def summarize(self, coef, bandwidths):
        """Run the last pass at coefficients that another solver found, for a pinball loss.

        `bandwidths` holds the arguments of `PinballLoss.set_bandwidths`, or is None.
        """
        np.asarray(<double[:self.problem.size]>self.objective.coef)[:] = np.ravel(coef)
        if self.objective.sample_size:
            with nogil:
                self.objective.evaluate()
                self.objective.factor_hessian()
            self.loss.set_bandwidths(self.problem.design, *bandwidths)
        with nogil:
            self.options.has_hessian = False
            self.plan_last_pass()
            self.objective.evaluate()

    def get_totals(self):
        """Return the sums of the last pass over all rows, by the names of `PassSums`."""
        cdef dict totals = self.objective.main.sums, others
        self.clipping.run_pass(self.clipping.rows, self.options, NO_NORMS, False, True)
        others = self.clipping.row_pass.sums
        totals = {name: value + others[name] for name, value in totals.items()}
        totals["full_loss"] += totals["generator"] if self.loss.omits_generator else 0
        return totals

    def get_sample(self):
        """Return the rows that the last pass sampled, and their inclusion probabilities."""
        return self.objective.main.sample.get_rows()

    def get_clip_factors(self):
        """Return the rows that were kept apart from the Hessian, and the clip factor of each."""
        return self.clipping.get_clip_factors()

    def get_gradient(self):
        """Return the gradient, with the penalty's."""
        return to_array(self.objective.gradient, self.problem.size)

    def get_hessian(self):
        """Return the unpenalized Hessian of the rows that were not kept apart, and the
        coefficients at which it was taken; or None if no pass computed all of it."""
        cdef BlockArrowMatrix hessian
        if not self.objective.system.is_direct or self.objective.hessian_share != 1:
            return None
        hessian = self.objective.main.hessian.create_similar()
        hessian.add_scaled(1, self.objective.main.hessian)
        self.objective.system.complete(hessian)
        return hessian, to_array(self.objective.hessian_point, self.problem.size)
