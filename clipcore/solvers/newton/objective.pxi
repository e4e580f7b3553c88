# The rows' loss, plus a ridge penalty and an optional quadratic.

cdef double SUBSAMPLE_CURVATURE = 0.25  # in rows; added for any column that a subsample lacks


@cython.final
cdef class Penalty:
    """sum(ridge * coef**2) / 2, plus a quadratic that stands for rows that are not at hand.

    Parameters
    ----------
    problem : Problem
    ridge : ndarray
        One value for each column.
    quadratic : Quadratic or None
        In the problem's standardized units.
    """

    cdef list owners
    cdef Py_ssize_t size, column_count, class_count
    cdef const double* ridge
    cdef const double* expansion_point
    cdef const double* gradient
    cdef BlockArrowMatrix hessian
    cdef double* work
    cdef bint is_linear

    def __cinit__(self, Problem problem not None, ridge, quadratic=None):
        self.owners, self.size = [], problem.size
        self.column_count, self.class_count = problem.design.column_count, problem.loss.class_count
        self.ridge = <double*>get_pointer(ridge, np.float64, self.column_count, self.owners)
        if quadratic is not None:
            self.expansion_point = <double*>get_pointer(quadratic.expansion_point, np.float64,
                                                        self.size, self.owners)
            self.gradient = <double*>get_pointer(quadratic.gradient, np.float64, self.size,
                                                 self.owners)
            self.work = <double*>get_pointer(np.zeros(self.size), np.float64, self.size,
                                             self.owners)
            self.hessian = quadratic.hessian
        self.is_linear = self.hessian is None and not compute_max_norm(self.column_count,
                                                                       self.ridge)

    cdef int check_system(self, LinearSystem system) except -1:
        if self.hessian is not None and (
            (self.hessian.size, self.hessian.width, self.hessian.column_count)
            != (system.hessian.size, system.hessian.width, system.hessian.column_count)
        ):
            raise ValueError("the quadratic's Hessian does not have the structure of the problem's")
        return 0

    cdef void add_gradient(self, const double* coef, double share, double* out) noexcept nogil:
        cdef Py_ssize_t j, k, first
        for k in range(0 if self.is_linear else self.class_count):
            first = k * self.column_count
            for j in range(self.column_count):
                out[first + j] += share * self.ridge[j] * coef[first + j]
        self.add_quadratic_gradient(coef, share, out)

    cdef void add_quadratic_gradient(self, const double* coef, double share,
                                     double* out) noexcept nogil:
        cdef Py_ssize_t j
        if self.gradient != NULL:
            blas.axpy(self.size, share, self.gradient, out)
        if self.hessian is not None:
            for j in range(self.size):
                self.work[j] = share * (coef[j] - self.expansion_point[j])
            self.hessian.multiply(self.class_count, self.work, out)


@cython.final
cdef class Objective:
    """Evaluates the objective on all rows, or on every `block_step`-th block of them."""

    cdef Problem problem
    cdef Penalty penalty
    cdef Clipping clipping
    cdef LinearSystem system
    cdef LossPass main
    cdef Memory memory
    cdef Py_ssize_t size, block_step, sample_size
    cdef bint needs_moments  # whether the dense columns are standardized from a pilot only
    cdef double share  # of the rows that are in use
    cdef double hessian_share  # of the rows that are in the main pass's Hessian
    cdef double* coef
    cdef double* gradient
    cdef double* hessian_point
    cdef double* ridge

    def __cinit__(self, Problem problem, Penalty penalty, Clipping clipping,
                  Py_ssize_t sample_size):
        self.problem, self.penalty, self.clipping = problem, penalty, clipping
        self.memory, self.size, self.sample_size = Memory(), problem.size, sample_size
        self.coef, self.gradient = self.memory.scratch(self.size), self.memory.scratch(self.size)
        self.hessian_point = self.memory.scratch(self.size)
        self.ridge = self.memory.scratch(problem.design.column_count)
        self.block_step, self.share = 1, 1
        self.needs_moments = problem.standardization.is_from_pilot

    cdef int set_system(self, LinearSystem system) except -1:
        cdef LossPass main = LossPass(system, system.hessian.create_similar(), self.clipping.delta,
                                      self.sample_size)
        self.penalty.check_system(system)
        if self.main is not None:
            main.options = self.main.options
        main.options.coef, self.main, self.system = self.coef, main, system
        self.clipping.row_pass = LossPass(system, system.hessian, self.clipping.delta, 0)
        return 0

    cdef void set_block_step(self, Py_ssize_t block_step) noexcept nogil:
        self.block_step, self.share = block_step, 1.0 / block_step
        self.clipping.share, self.clipping.update_count = self.share, 0

    cdef int evaluate(self) except -1 nogil:
        """Run the main pass at `coef`, with the options that it has."""
        self.main.options.excluded = self.clipping.rows.get_selection()
        self.main.options.has_moments = self.needs_moments and self.block_step == 1
        self.system.prepare_norms(self.main.options.norm_mode)
        self.main.run(self.problem.selection, self.block_step)
        if self.main.options.has_moments:
            self.needs_moments = False
            if not self.main.moments.rules_out_all_outliers(self.clipping.delta, 1):
                with gil:
                    raise UnscannedFeaturesError
        if self.main.options.has_hessian:
            copy_values(self.size, self.coef, self.hessian_point)
            self.hessian_share = self.share
        return 0

    cdef int assemble_gradient(self) except -1 nogil:
        """Add the clipped rows and the penalty to the main pass's gradient."""
        copy_values(self.size, self.main.gradient, self.gradient)
        if self.clipping.rows.count:
            self.clipping.run_pass(self.clipping.rows, &self.main.options, NO_NORMS, False, False)
            blas.axpy(self.size, 1, self.clipping.row_pass.gradient, self.gradient)
        self.penalty.add_gradient(self.coef, self.share, self.gradient)
        return 0

    cdef int factor_hessian(self) except -1 nogil:
        """Likewise for the Hessian, and factor it."""
        cdef Py_ssize_t j
        cdef double factor = self.share / self.hessian_share
        cdef double prior = SUBSAMPLE_CURVATURE if self.hessian_share < 1 else 0
        self.clipping.run_pass(self.clipping.rows, &self.main.options, NO_NORMS, True, False)
        self.system.hessian.add_scaled(factor, self.main.hessian)
        self.system.complete(self.system.hessian)
        if self.penalty.hessian is not None:
            self.system.hessian.add_scaled(self.share, self.penalty.hessian)
        for j in range(self.problem.design.column_count):
            self.ridge[j] = self.share * self.penalty.ridge[j] + factor * prior
        return self.system.factor(self.ridge)
