# The preconditioner of a matrix-free solve.

cdef double RANK_TOLERANCE = 1e-11  # to an iterative solver, a smaller share of curvature is none
cdef Py_ssize_t MAX_JACOBI_BLOCK_WIDTH = 64  # a wider dense block costs more than the pass itself
# In one update. Where rows saturate, a curvature near zero would give an enormous step.
cdef double MAX_JACOBI_DECREASE = 10


@cython.final
cdef class BlockJacobi(LinearSystem):
    """For each class, the Hessian's block among the dense columns, and the diagonal of the rest.

    Omitting a reference level leaves a direction of little curvature, in which the intercept rises
    and all other levels fall. One rank-one term for each category restores its scale.

    A wide dense block is replaced by its diagonal and the leading principal components.
    """

    cdef const double[:, ::1] components
    cdef const double[::1] component_factors  # on the part along each; the rest gets `rest_factor`
    cdef double rest_factor

    def __init__(self, Problem problem):
        LinearSystem.__init__(self, problem)
        cdef Py_ssize_t width = self.design.dense_count + 1
        width = width if width <= MAX_JACOBI_BLOCK_WIDTH else 0
        self.hessian = BlockArrowMatrix(self.class_count, self.column_count, width, width)
        self.inverse = self.hessian.create_similar()
        self.design.cache_columns(problem.rows.features.categories)
        if not width:
            self.components, values, rest = estimate_principal_components(problem)
            self.component_factors, self.rest_factor = 1 / values, 1 / rest

    cdef void add_class_hessians(self, RowBlock block, BlockArrowMatrix out) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef const double* probabilities
        for k in range(self.class_count):
            probabilities = block.raw_predictions + k * block.stride
            for i in range(block.size):
                block.first_work[i] = block.weights[i] * probabilities[i] * (1 - probabilities[i])
            self.design.sandwich(block, block.first_work, out, k)

    cdef int factor(self, const double* ridge) except -1 nogil:
        cdef Py_ssize_t j, k, index, live_count = 0
        cdef double* inverse
        cdef bint is_live
        for k in range(self.class_count):
            inverse = self.inverse.get_diagonal(k)
            for j in range(self.column_count):
                index = k * self.column_count + j
                self.diagonal[index] = max(self.hessian.get_diagonal(k)[j] + ridge[j],
                                           self.diagonal[index] / MAX_JACOBI_DECREASE)
                is_live = self.problem.is_free[j] and self.diagonal[index] > MIN_SCALE
                live_count += is_live
                # A reference level has no coefficient, but its rows have its leverage.
                inverse[j] = 1 / self.diagonal[index] if self.diagonal[index] > MIN_SCALE else 0
                if j <= self.design.dense_count and not is_live:
                    inverse[j] = 0
            self.invert_dense_block(k)
        self.rank = live_count - (live_count // self.class_count if self.class_count > 1 else 0)
        return 0

    cdef void invert_dense_block(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t i, j, width = self.hessian.width, stride = self.hessian.stride
        cdef const double* diagonal = self.inverse.get_diagonal(k)
        cdef double* lower = self.inverse.get_lower(k)
        for i in range(width):
            lower[i * stride + i] = 1 + JACOBI_JITTER
            for j in range(i):
                lower[i * stride + j] = (self.hessian.get_entry(k, i, j)[0] * sqrt(diagonal[i])
                                         * sqrt(diagonal[j]))
        if blas.potrf(width, lower, stride):
            blas.potri(width, lower, stride)
        for i in range(width):
            for j in range(i + 1):
                lower[i * stride + j] *= sqrt(diagonal[i]) * sqrt(diagonal[j])

    cdef void solve(self, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t i, j, k, width = self.inverse.width, stride = self.inverse.stride
        cdef const uint8_t* is_free = self.problem.is_free
        cdef const double* diagonal
        cdef const double* lower
        for k in range(self.class_count):
            diagonal, lower = self.inverse.get_diagonal(k), self.inverse.get_lower(k)
            for j in range(width, self.column_count):
                out[j] = diagonal[j] * vector[j] if is_free[j] else 0
            if not width:
                self.solve_wide_block(diagonal, vector, out)
            for i in range(width):
                out[i] = lower[i * stride + i] * vector[i]
                for j in range(i):
                    out[i] += lower[i * stride + j] * vector[j]
                    out[j] += lower[i * stride + j] * vector[i]
            for i in range(self.design.category_count if is_free[self.design.dense_count] else 0):
                if self.design.categories[i].values.start == NULL:
                    self.add_reference_term(k, &self.design.categories[i], vector, out)
            vector, out = vector + self.column_count, out + self.column_count

    cdef void solve_wide_block(self, const double* inverse_diagonal, const double* vector,
                               double* out) noexcept nogil:
        cdef Py_ssize_t i, j, width = self.design.dense_count + 1
        cdef double* scaled = self.work
        cdef double amount
        for j in range(width):
            scaled[j] = sqrt(inverse_diagonal[j]) * vector[j]
            out[j] = self.rest_factor * scaled[j]
        for i in range(self.components.shape[0]):
            amount = blas.dot(width, &self.components[i, 0], scaled)
            blas.axpy(width, (self.component_factors[i] - self.rest_factor) * amount,
                      &self.components[i, 0], out)
        for j in range(width):
            out[j] *= sqrt(inverse_diagonal[j])

    cdef void add_reference_term(self, Py_ssize_t k, const CategoryColumn* category,
                                 const double* vector, double* out) noexcept nogil:
        """out += v v' vector / (v' H v), where v is the intercept less the free levels."""
        cdef Py_ssize_t j, intercept = self.design.dense_count, first = category.first_column
        cdef const uint8_t* is_free = self.problem.is_free
        cdef const double* unpenalized = self.hessian.get_diagonal(k)
        cdef const double* diagonal = self.diagonal + k * self.column_count
        cdef double product = vector[intercept], curvature = 0
        for j in range(first, first + category.level_count):
            product -= vector[j] if is_free[j] else 0
            curvature += diagonal[j] - unpenalized[j] if is_free[j] else unpenalized[j]
        product /= max(curvature, RANK_TOLERANCE * diagonal[intercept], MIN_SCALE)
        out[intercept] += product
        for j in range(first, first + category.level_count):
            out[j] -= product if is_free[j] else 0

    cdef void compute_class_norms(self, RowBlock block) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.class_count):
            self.add_pair_norms(block, k, k, k)
