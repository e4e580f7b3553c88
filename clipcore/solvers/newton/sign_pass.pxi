# The passes of Portnoy and Koenker's preprocessing, which settles most rows by their sign alone.


@cython.final
cdef class SignPass(RowPass):
    """Sums the subgradients of the rows whose residuals are far from zero.

    `signs` has a value for each row of the problem's selection: the sign of a far row's residual,
    or 0 for a row that the reduced problem must include.
    """

    cdef int8_t* signs
    cdef const double* coef
    cdef const double* log_bandwidth_coef
    cdef LinearSystem system
    cdef double bandwidth, max_norm
    cdef double* gradient
    cdef Py_ssize_t wrong_count

    def __init__(self, Problem problem):
        RowPass.__init__(self, problem)
        self.gradient = self.memory.scratch(problem.size)

    cdef RowPass create_worker(self):
        cdef SignPass worker = SignPass(self.problem)
        worker.system = self.system
        return worker

    cdef void reset(self, RowPass leader) noexcept nogil:
        self.signs, self.coef = (<SignPass>leader).signs, (<SignPass>leader).coef
        self.log_bandwidth_coef = (<SignPass>leader).log_bandwidth_coef
        self.bandwidth, self.max_norm = (<SignPass>leader).bandwidth, (<SignPass>leader).max_norm
        self.wrong_count = 0
        set_zero(self.problem.size, self.gradient)

    cdef int merge(self, RowPass worker) except -1 nogil:
        blas.axpy(self.problem.size, 1, (<SignPass>worker).gradient, self.gradient)
        self.wrong_count += (<SignPass>worker).wrong_count
        return 0

    cdef int process(self) except -1 nogil:
        self.problem.load(self.block)
        self.problem.predict(self.block, self.coef)
        self.update_signs(self.block, self.signs + self.block.position)
        return 0

    cdef void update_signs(self, RowBlock block, int8_t* signs) noexcept nogil:
        cdef Py_ssize_t i
        cdef double* residuals = block.raw_predictions
        cdef double* values = block.second_work
        cdef double gradients[3]
        cdef bint is_wrong
        gradients[0], gradients[1] = (<PinballLoss>self.problem.loss).min_gradient, 0
        gradients[2] = (<PinballLoss>self.problem.loss).max_gradient
        for i in range(block.size):
            residuals[i] -= block.targets[i]
        if self.log_bandwidth_coef != NULL:
            self.system.compute_norms(block, SKETCHED_NORMS)
            set_zero(block.size, values)
            self.design.matvec(block, self.log_bandwidth_coef, values)
            self.design.table.exponentials(block.size, values)
            for i in range(block.count):
                signs[i] = (((residuals[i] > 0) - (residuals[i] < 0)) * (
                    (block.norms[i] < self.max_norm)
                    & (residuals[i]**2 > (self.bandwidth * values[i])**2 * block.norms[i])))
        for i in range(block.count):
            is_wrong = signs[i] * residuals[i] < 0
            self.wrong_count += is_wrong
            signs[i] *= not is_wrong
            values[i] = block.weights[i] * gradients[signs[i] + 1]
        set_zero(block.size - block.count, values + block.count)
        self.design.transpose_matvec(block, values, self.gradient)

    def classify(self, int8_t[::1] signs not None, coef, log_bandwidth_coef, LinearSystem system,
                 double bandwidth, double max_norm):
        """Write the signs, and return the far rows' gradient.

        A row is far if its norm in `system` is below `max_norm`, and its residual exceeds
        bandwidth * exp(row @ log_bandwidth_coef) * sqrt(norm).
        """
        cdef list owners = []
        self.system, self.bandwidth, self.max_norm, self.next_thread = (
            system, bandwidth, max_norm, None)
        self.log_bandwidth_coef = <double*>get_pointer(log_bandwidth_coef, np.float64,
                                                       self.problem.size, owners)
        system.prepare_norms(SKETCHED_NORMS)
        try:
            return self.check(signs, coef)[0]
        finally:
            self.log_bandwidth_coef = NULL

    def check(self, int8_t[::1] signs not None, coef):
        """Zero each sign that is wrong at `coef`. Return the far rows' gradient, and a count."""
        cdef list owners = []
        self.signs = <int8_t*>get_pointer(signs.base, np.int8, self.problem.selection.count, owners)
        self.coef = <double*>get_pointer(coef, np.float64, self.problem.size, owners)
        with nogil:
            self.run(self.problem.selection, 1)
        return to_array(self.gradient, self.problem.size), self.wrong_count
