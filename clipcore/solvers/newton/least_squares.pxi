# Products with the design matrix over vectors that have a value for each row, and weighted least
# squares on top of them. Only for one class.

cdef Py_ssize_t MAX_CONJUGATE_GRADIENT_STEPS = 1000
cdef double DIVERGENCE_RATIO = 1e6  # of the residual to its least value, in an inconsistent system


cdef struct ProductOptions:  # a vector has a value for each row of the selection, and may be NULL
    const double* coef
    double* products  # = A coef
    const double* weights  # with `has_hessian`, for A' diag(weights) A
    const double* values  # for A' values; or if NULL, for A' (weights * products) given both
    double* norms  # = diag(A H^-1 A')
    bint has_hessian


@cython.final
cdef class ProductPass(RowPass):
    cdef LinearSystem system
    cdef ProductOptions options
    cdef double* total
    cdef BlockArrowMatrix hessian

    def __init__(self, LinearSystem system not None, BlockArrowMatrix hessian not None):
        RowPass.__init__(self, system.problem)
        self.system, self.hessian = system, hessian
        self.total = self.memory.scratch(self.problem.size)

    cdef RowPass create_worker(self):
        return ProductPass(self.system, self.hessian.create_similar())

    cdef void reset(self, RowPass leader) noexcept nogil:
        if leader is not self:
            self.options = (<ProductPass>leader).options
        set_zero(self.problem.size, self.total)
        if self.options.has_hessian:
            set_zero(self.hessian.size, self.hessian.values)

    cdef int merge(self, RowPass worker) except -1 nogil:
        blas.axpy(self.problem.size, 1, (<ProductPass>worker).total, self.total)
        if self.options.has_hessian:
            self.hessian.add_scaled(1, (<ProductPass>worker).hessian)
        return 0

    cdef int process(self) except -1 nogil:
        self.problem.load_features(self.block)
        self.compute_products(self.block, &self.options)
        return 0

    cdef void compute_products(self, RowBlock block, const ProductOptions* options) noexcept nogil:
        cdef Py_ssize_t count = block.count, position = block.position
        cdef double* values = block.first_work
        if options.coef != NULL:
            set_zero(block.size, values)
            self.design.matvec(block, options.coef, values)
            if options.products != NULL:
                copy_values(count, values, options.products + position)
        if options.weights != NULL:
            copy_values(count, options.weights + position, block.weighted_hessians)
            set_zero(block.size - count, block.weighted_hessians + count)
        if options.values != NULL:
            copy_values(count, options.values + position, values)
            set_zero(block.size - count, values + count)
            self.design.transpose_matvec(block, values, self.total)
        elif options.coef != NULL and options.weights != NULL:
            self.kernels.multiply(block.size, block.weighted_hessians, values, values)
            self.design.transpose_matvec(block, values, self.total)
        if options.has_hessian:
            self.system.add_hessian(block, self.hessian)
        if options.norms != NULL:
            self.system.compute_norms(block, EXACT_NORMS)
            copy_values(count, block.norms, options.norms + position)


@cython.final
cdef class LeastSquares:
    """Solves (A' diag(weights) A + the penalty's Hessian) x = b.

    Parameters
    ----------
    problem : Problem
    penalty : Penalty
    is_direct : bool or None
        Whether to factor the matrix, or to use conjugate gradients. None factors it if possible.
    constraint : callable or None
        As in `SchurCholesky`.
    """

    cdef Problem problem
    cdef Penalty penalty
    cdef readonly LinearSystem system
    cdef ProductPass row_pass
    cdef Memory memory
    cdef list owners
    cdef Py_ssize_t size, row_count
    cdef const double* weights
    cdef double* vectors

    def __init__(self, Problem problem not None, Penalty penalty not None, is_direct=None,
                 constraint=None):
        cdef Costs costs = estimate_costs(problem, constraint is not None)
        if problem.loss.class_count != 1:
            raise ValueError(f"expected 1 class, got {problem.loss.class_count}")
        if is_direct is None:
            is_direct = costs.can_factor or constraint is not None or penalty.hessian is not None
        if is_direct:
            self.system = SchurCholesky(problem, costs.eliminated_count, constraint)
        else:
            self.system = BlockJacobi(problem)
        penalty.check_system(self.system)
        self.problem, self.penalty, self.memory = problem, penalty, Memory()
        self.size, self.row_count = problem.size, problem.selection.count
        self.row_pass = ProductPass(self.system, self.system.hessian)
        self.vectors = self.memory.scratch(3 * self.size)

    cdef int run(self, ProductOptions options) except -1 nogil:
        self.row_pass.options = options
        return self.row_pass.run(self.problem.selection, 1)

    cdef int factor(self, const double* weights, const double* values) except -1 nogil:
        """The same pass leaves A' values in `row_pass.total`. `weights` must outlive any solve."""
        self.weights = weights
        self.run(ProductOptions(NULL, NULL, weights, values, NULL, True))
        self.system.complete(self.system.hessian)
        if self.penalty.hessian is not None:
            self.system.hessian.add_scaled(1, self.penalty.hessian)
        return self.system.factor(self.penalty.ridge)

    cdef bint compute_step(self, const double* coef, const double* gradient, double tolerance,
                           double* out) except -1 nogil:
        """As `LinearSystem.compute_step`. `tolerance` is on the relative residual."""
        cdef bint is_found
        if self.system.is_direct:
            return self.system.compute_step(coef, gradient, out)
        is_found = self.run_conjugate_gradients(gradient, tolerance, out)
        scale_values(self.size, -1, out)
        return is_found

    cdef bint run_conjugate_gradients(self, const double* vector, double tolerance,
                                      double* out) except -1 nogil:
        """Preconditioned conjugate gradients (Hestenes and Stiefel 1952)."""
        cdef Py_ssize_t _, j, size = self.size
        cdef double* residual = self.vectors
        cdef double* direction = self.vectors + size
        cdef double* scaled = self.vectors + 2 * size
        cdef double* product = self.row_pass.total
        cdef double curvature, last_square
        set_zero(size, out)
        copy_values(size, vector, residual)
        self.system.solve(residual, direction)
        cdef double square = blas.dot(size, residual, direction)
        cdef double first_square = square, least_square = square
        for _ in range(MAX_CONJUGATE_GRADIENT_STEPS):
            if square <= tolerance * tolerance * first_square:
                return True
            self.run(ProductOptions(direction, NULL, self.weights, NULL, NULL, False))
            for j in range(size):
                product[j] += self.penalty.ridge[j] * direction[j]
            curvature = blas.dot(size, direction, product)
            if not (curvature > RANK_TOLERANCE * square
                    and square < DIVERGENCE_RATIO * least_square):
                break
            blas.axpy(size, square / curvature, direction, out)
            blas.axpy(size, -square / curvature, product, residual)
            self.system.solve(residual, scaled)
            last_square, square = square, blas.dot(size, residual, scaled)
            least_square = min(least_square, square)
            for j in range(size):
                direction[j] = scaled[j] + square / last_square * direction[j]
        return False

    cdef double* bind(self, values, Py_ssize_t size, list owners) except NULL:
        return <double*>get_pointer(np.asarray(values), np.float64, size, owners)

    def set_weights(self, weights):
        """Accumulate and factor the matrix for these weights of the rows."""
        self.owners = []
        cdef const double* pointer = self.bind(weights, self.row_count, self.owners)
        with nogil:
            self.factor(pointer, NULL)

    def solve(self, vector, double tolerance=1e-6):
        """Return the solution for the last weights, and whether it was found."""
        cdef list owners = []
        cdef const double* right_side = self.bind(vector, self.size, owners)
        cdef double[::1] out = np.zeros(self.size)
        cdef bint is_found
        if self.weights == NULL:
            raise ValueError("call set_weights before solve")
        with nogil:
            is_found = self.compute_step(NULL, right_side, tolerance, &out[0])
        return -out.base, is_found

    def matvec(self, coef):
        """Return A coef."""
        cdef list owners = []
        out = np.empty(self.row_count)
        cdef ProductOptions options = ProductOptions(self.bind(coef, self.size, owners), data(out),
                                                     NULL, NULL, NULL, False)
        with nogil:
            self.run(options)
        return out

    def transpose_matvec(self, values):
        """Return A' values."""
        cdef list owners = []
        cdef ProductOptions options = ProductOptions(
            NULL, NULL, NULL, self.bind(values, self.row_count, owners), NULL, False)
        with nogil:
            self.run(options)
        return to_array(self.row_pass.total, self.size)

    def compute_norms(self):
        """Return each row's a' H^-1 a for the last weights; if matrix-free, by block Jacobi."""
        out = np.empty(self.row_count)
        cdef ProductOptions options = ProductOptions(NULL, NULL, NULL, NULL, data(out), False)
        with nogil:
            self.system.prepare_norms(EXACT_NORMS)
            self.run(options)
        return out
