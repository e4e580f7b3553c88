# The Hessian's part in a Newton step: accumulating it, solving with it, and measuring rows in it.

cdef double JACOBI_JITTER = 1e-9  # lets aliased dense columns be inverted


cdef enum NormMode:  # how a row's norm a' H^-1 a is obtained
    NO_NORMS
    MEAN_NORMS  # every row gets the mean
    SKETCHED_NORMS  # within a small factor, by random projection
    EXACT_NORMS


cdef class LinearSystem:
    """Holds the Hessian, or an approximation of it, and its factorization.

    Coefficient k * column_count + j belongs to class k and column j.
    """

    cdef Problem problem
    cdef DesignMatrix design
    cdef Memory memory
    cdef BlockArrowMatrix hessian, inverse
    cdef Py_ssize_t class_count, column_count, size
    cdef readonly bint is_direct  # whether it solves with the whole Hessian
    cdef readonly Py_ssize_t rank
    cdef bint has_inverse
    cdef double* diagonal  # of the Hessian, with the penalty
    cdef double* work  # two vectors

    def __init__(self, Problem problem not None):
        self.problem, self.design, self.memory = problem, problem.design, Memory()
        self.class_count, self.column_count = problem.loss.class_count, problem.design.column_count
        self.size, self.diagonal = problem.size, self.memory.scratch(problem.size)
        self.work = self.memory.scratch(2 * self.size)

    cdef void add_class_hessians(self, RowBlock block, BlockArrowMatrix out) noexcept nogil:
        """Add the Hessian of a block of rows that have several classes."""

    cdef void complete(self, BlockArrowMatrix matrix) noexcept nogil:
        """Derive the entries that `add_hessian` omits."""
        self.design.complete_diagonal(matrix)

    cdef int factor(self, const double* ridge) except -1 nogil:
        """Factor the completed `hessian` plus a diagonal that has one value for each column."""

    cdef void solve(self, const double* vector, double* out) noexcept nogil:
        """out = H^-1 vector, over the free coefficients."""

    cdef int prepare_norms(self, NormMode mode) except -1 nogil:
        """Compute what `compute_norms` reads, so that threads can share it."""

    cdef void compute_class_norms(self, RowBlock block) noexcept nogil:
        """Add (u x a)' H^-1 (u x a), where u is the row's unit vector in `block.gradients`."""

    cdef void add_hessian(self, RowBlock block, BlockArrowMatrix out) noexcept nogil:
        if self.class_count == 1:
            self.design.sandwich(block, block.weighted_hessians, out, 0)
        else:
            self.add_class_hessians(block, out)

    cdef void compute_norms(self, RowBlock block, NormMode mode) noexcept nogil:
        set_zero(block.size, block.norms)
        if self.class_count == 1:
            self.design.quadratic_form(block, self.inverse, 0, block.norms)
        else:
            self.compute_class_norms(block)

    cdef void add_pair_norms(self, RowBlock block, Py_ssize_t index, Py_ssize_t first,
                             Py_ssize_t second) noexcept nogil:
        cdef Py_ssize_t i
        cdef const double* u = block.gradients + first * block.stride
        cdef const double* v = block.gradients + second * block.stride
        set_zero(block.size, block.first_work)
        self.design.quadratic_form(block, self.inverse, index, block.first_work)
        for i in range(block.size):
            block.norms[i] += u[i] * v[i] * block.first_work[i]

    cdef bint compute_step(self, const double* coef, const double* gradient,
                           double* out) except -1 nogil:
        """Write the step to the minimum of the quadratic model, and return whether it was found."""
        self.solve(gradient, out)
        scale_values(self.size, -1, out)
        return True
