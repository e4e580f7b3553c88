# The direct solver: eliminate the largest category, and factor its Schur complement.

cdef double PIVOT_TOLERANCE = 1e-13  # a column with a smaller share of its own is aliased
cdef double INTERCEPT_NORM_WEIGHT = 1e-6  # makes the minimum norm unique if only intercepts differ
cdef Py_ssize_t ELIMINATED_PER_CALL = 1024  # levels, so that Ctrl-C is answered between BLAS calls


@cython.final
cdef class SchurCholesky(LinearSystem):
    """A pivoted Cholesky factorization (Higham 1990) of the Hessian scaled to a unit diagonal.

    With H = [[A, B'], [B, I]], where I belongs to the last `eliminated_count` columns, it factors
    A - B'B. Among aliased columns, a solution has the least norm, in which intercepts do not count.

    Parameters
    ----------
    problem : Problem
    eliminated_count : int
        The number of levels of the last category, or 0. Only for one class.
    constraint : callable or None
        ``constraint(hessian, gradient, coef)`` returns the step to the minimum of the quadratic
        model within the constraint, and whether it was found.
    """

    cdef object constraint
    cdef bint has_constraint, has_sketch
    cdef Py_ssize_t kept_count, max_count, count, factor_rank, null_count, eliminated_count
    cdef int64_t* slots  # the coefficient in each row of the factor
    cdef int64_t* pivots
    cdef double* scales  # of every coefficient; 0 unless it is live
    cdef double* lower  # count by count
    cdef double* border  # B, eliminated_count by count
    cdef double* vector
    cdef double* workspace  # for the inverse and the null space; allocated on first use
    cdef double* null_basis
    cdef double* sketch  # H^-1/2 times PANEL random vectors

    def __init__(self, Problem problem, Py_ssize_t eliminated_count, constraint=None):
        LinearSystem.__init__(self, problem)
        self.is_direct, self.eliminated_count = True, eliminated_count
        self.constraint, self.has_constraint = constraint, constraint is not None
        self.kept_count = self.column_count - eliminated_count
        self.max_count = self.class_count * self.kept_count
        self.hessian = BlockArrowMatrix(get_pair_index(self.class_count, 0), self.column_count,
                                        self.column_count, self.kept_count)
        self.slots = <int64_t*>self.memory.scratch(self.max_count)
        self.pivots = <int64_t*>self.memory.scratch(self.max_count)
        self.scales, self.vector = self.memory.scratch(self.size), self.memory.scratch(self.size)
        self.lower = self.memory.scratch(self.max_count * self.max_count)
        self.border = self.memory.scratch(eliminated_count * self.max_count)

    cdef void add_class_hessians(self, RowBlock block, BlockArrowMatrix out) noexcept nogil:
        cdef Py_ssize_t first, second
        for first in range(self.class_count):
            self.design.kernels.multiply(block.size, block.weights,
                                         block.raw_predictions + first * block.stride,
                                         block.first_work)
            for second in range(first):
                self.design.kernels.multiply(block.size, block.first_work,
                                             block.raw_predictions + second * block.stride,
                                             block.second_work)
                self.design.sandwich(block, block.second_work, out, get_pair_index(first, second))

    cdef void complete(self, BlockArrowMatrix matrix) noexcept nogil:
        """The softmax's blocks sum to zero over either class, which gives the diagonal ones."""
        cdef Py_ssize_t first, second, size = matrix.block_size
        cdef double* pair
        self.design.complete_diagonal(matrix)
        for first in range(self.class_count):
            for second in range(first):
                pair = matrix.get_lower(get_pair_index(first, second))
                blas.axpy(size, 1, pair, matrix.get_lower(get_pair_index(first, first)))
                blas.axpy(size, 1, pair, matrix.get_lower(get_pair_index(second, second)))
                scale_values(size, -1, pair)

    cdef inline double* locate(self, BlockArrowMatrix matrix, Py_ssize_t first,
                               Py_ssize_t second) noexcept nogil:
        cdef Py_ssize_t count = self.column_count
        if self.class_count == 1:
            return matrix.get_entry(0, first, second)
        return matrix.get_entry(get_pair_index(first // count, second // count), first % count,
                                second % count)

    cdef int factor(self, const double* ridge) except -1 nogil:
        cdef Py_ssize_t i, j, index, level, count = 0, live_count = 0
        cdef const double* scales = self.scales
        cdef const int64_t* slots = self.slots
        for index in range(self.size):
            self.diagonal[index] = (self.locate(self.hessian, index, index)[0]
                                    + ridge[index % self.column_count])
            self.scales[index] = 0
            if self.problem.is_free[index % self.column_count] and (
                MIN_SCALE < self.diagonal[index] < INFINITY
            ):
                self.scales[index] = 1 / sqrt(self.diagonal[index])
            live_count += scales[index] != 0
            if scales[index] and index < self.max_count:
                self.slots[count] = index
                count += 1
        for i in range(count):
            self.lower[i * count + i] = 1
            for j in range(i):
                self.lower[i * count + j] = (self.locate(self.hessian, slots[i], slots[j])[0]
                                             * scales[slots[i]] * scales[slots[j]])
        for level in range(self.eliminated_count):
            index = self.kept_count + level
            for j in range(count):
                self.border[level * count + j] = (
                    self.hessian.values[index * self.hessian.stride + slots[j]]
                    * scales[index] * scales[slots[j]])
        level = 0
        while level < self.eliminated_count:
            blas.syrk(min(ELIMINATED_PER_CALL, self.eliminated_count - level), count, -1,
                      self.border + level * count, count, self.lower, count, False)
            level += ELIMINATED_PER_CALL
            if count > MAX_KERNEL_SANDWICH_WIDTH:
                with gil:
                    PyErr_CheckSignals()
        self.count, self.has_inverse, self.has_sketch = count, False, False
        self.factor_rank = blas.pstrf(count, self.lower, PIVOT_TOLERANCE, self.pivots, self.work)
        self.null_count = count - self.factor_rank
        self.rank = live_count - self.null_count
        return self.factor_null_space() if self.null_count else 0

    cdef int allocate_workspace(self) except -1 nogil:
        if self.workspace == NULL:
            with gil:
                self.workspace = self.memory.scratch(self.size * self.max_count)
        return 0

    cdef int factor_null_space(self) except -1 nogil:
        """Find a basis N of the null space, in pivot order, that is orthonormal in the norm W."""
        cdef Py_ssize_t i, j, count = self.count, rank = self.factor_rank
        cdef Py_ssize_t null_count = self.null_count
        cdef double* basis
        self.allocate_workspace()
        if self.null_basis == NULL:
            with gil:
                self.null_basis = self.memory.scratch(self.max_count * self.max_count)
        basis = self.workspace
        set_zero(null_count * count, basis)
        for i in range(null_count):
            copy_values(rank, self.lower + (rank + i) * count, basis + i * count)
            basis[i * count + rank + i] = -1
        blas.trsm(null_count, rank, self.lower, count, True, basis, count)
        for j in range(count):  # transposed, and times the root of W
            for i in range(null_count):
                self.null_basis[j * null_count + i] = basis[i * count + j] * self.get_norm_weight(j)
        set_zero(null_count * null_count, self.workspace)
        blas.syrk(count, null_count, 1, self.null_basis, null_count, self.workspace, null_count,
                  False)
        if blas.potrf(null_count, self.workspace, null_count):
            blas.trsm(count, null_count, self.workspace, null_count, False, self.null_basis,
                      null_count)
        else:
            set_zero(null_count * count, self.null_basis)  # any solution of the system will do
        return 0

    cdef inline double get_norm_weight(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t column = self.slots[self.pivots[position]] % self.column_count
        return INTERCEPT_NORM_WEIGHT if column == self.design.dense_count else 1

    cdef void minimize_norm(self, double* permuted) noexcept nogil:
        """Move a vector in pivot order along the null space."""
        cdef Py_ssize_t j
        cdef double* amounts = self.work + self.size
        if not self.null_count:
            return
        for j in range(self.count):
            permuted[j] *= self.get_norm_weight(j)
        set_zero(self.null_count, amounts)
        blas.gemv(True, self.count, self.null_count, 1, self.null_basis, self.null_count, permuted,
                  amounts)
        blas.gemv(False, self.count, self.null_count, -1, self.null_basis, self.null_count, amounts,
                  permuted)
        for j in range(self.count):
            permuted[j] /= self.get_norm_weight(j)

    cdef void back_substitute(self, const double* permuted, double* out) noexcept nogil:
        """Write the solution that has these kept coordinates. On entry, `out` has the scaled
        right-hand side of the eliminated ones."""
        cdef Py_ssize_t j
        for j in range(self.count):
            self.vector[self.pivots[j]] = permuted[j]
        blas.gemv(False, self.eliminated_count, self.count, -1, self.border, self.count,
                  self.vector, out + self.max_count)
        for j in range(self.count):
            out[self.slots[j]] = self.vector[j]
        for j in range(self.size):
            out[j] = out[j] * self.scales[j] if self.scales[j] else 0

    cdef void solve(self, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t j, count = self.count, rank = self.factor_rank
        for j in range(self.size):
            out[j] = vector[j] * self.scales[j] if self.scales[j] else 0
        for j in range(count):
            self.vector[j] = out[self.slots[j]]
        blas.gemv(True, self.eliminated_count, count, -1, self.border, count, out + self.max_count,
                  self.vector)
        for j in range(count):
            self.work[j] = self.vector[self.pivots[j]] if j < rank else 0
        blas.trsm(1, rank, self.lower, count, False, self.work, count)
        blas.trsm(1, rank, self.lower, count, True, self.work, count)
        self.minimize_norm(self.work)
        self.back_substitute(self.work, out)

    cdef bint compute_step(self, const double* coef, const double* gradient,
                           double* out) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef double* values
        if not self.has_constraint:
            return LinearSystem.compute_step(self, coef, gradient, out)
        with gil:
            matrix = np.empty((self.size, self.size))
            values = data(matrix)
            for i in range(self.size):
                for j in range(self.size):
                    values[i * self.size + j] = self.locate(self.hessian, i, j)[0]
                values[i * self.size + i] = self.diagonal[i]
            step, is_found = self.constraint(matrix, to_array(gradient, self.size),
                                             to_array(coef, self.size))
            np.asarray(<double[:self.size]>out)[:] = step
            return is_found

    cdef int prepare_norms(self, NormMode mode) except -1 nogil:
        if mode == SKETCHED_NORMS and not self.has_sketch:
            self.compute_sketch()
        if mode == EXACT_NORMS and not self.has_inverse:
            self.compute_inverse()
        return 0

    cdef int compute_sketch(self) except -1 nogil:
        """A row's mean squared product with these vectors estimates its norm (Achlioptas 2003)."""
        cdef Py_ssize_t j, k
        cdef double* column = self.work + self.size
        if self.sketch == NULL:
            with gil:
                self.sketch = self.memory.scratch(self.size * PANEL)
        for k in range(PANEL):
            for j in range(self.size):
                column[j] = copysign(1 / sqrt(PANEL), hash_to_uniform(j * PANEL + k) - 0.5)
            for j in range(self.count):
                self.work[j] = column[j] if j < self.factor_rank else 0
            blas.trsm(1, self.factor_rank, self.lower, self.count, True, self.work, self.count)
            self.back_substitute(self.work, column)
            for j in range(self.size):
                self.sketch[j * PANEL + k] = column[j]
        self.has_sketch = True
        return 0

    cdef int compute_inverse(self) except -1 nogil:
        """Store the entries of a generalized inverse that a row's quadratic form needs.

        A block for two classes holds the sum of that block of the inverse and its transpose.
        """
        cdef Py_ssize_t i, j, first, second, level, count = self.count, rank = self.factor_rank
        cdef double value
        cdef double* kept
        cdef double* products
        cdef const double* scales = self.scales
        self.allocate_workspace()
        if self.inverse is None:
            with gil:
                self.inverse = self.hessian.create_similar()
        set_zero(self.inverse.size, self.inverse.values)
        kept, products = self.workspace, self.workspace + count * count
        for i in range(rank):
            copy_values(i + 1, self.lower + i * count, kept + i * count)
        blas.potri(rank, kept, count)
        for i in range(rank):
            for j in range(i + 1):
                first, second = self.slots[self.pivots[i]], self.slots[self.pivots[j]]
                value = kept[i * count + j] * scales[first] * scales[second]
                if first != second and (first - second) % self.column_count == 0:
                    value *= 2
                self.locate(self.inverse, first, second)[0] += value
        if self.eliminated_count:
            for i in range(count):
                for j in range(i + 1):
                    first, second = self.slots[i], self.slots[j]
                    kept[i * count + j] = (self.locate(self.inverse, first, second)[0]
                                           / scales[first] / scales[second])
            blas.symm(self.eliminated_count, count, self.border, kept, products)
        for level in range(self.eliminated_count):
            first, value = self.kept_count + level, 1
            for j in range(count):
                value += products[level * count + j] * self.border[level * count + j]
                self.inverse.values[first * self.inverse.stride + self.slots[j]] = (
                    -products[level * count + j] * scales[first] * scales[self.slots[j]])
            self.inverse.get_diagonal(0)[first] = value * scales[first] * scales[first]
        for i in range(self.inverse.block_count):
            for j in range(self.design.dense_count + 1):
                self.inverse.get_lower(i)[j * self.inverse.stride + j] = (
                    self.inverse.get_diagonal(i)[j])
        self.has_inverse = True
        return 0

    cdef void compute_class_norms(self, RowBlock block) noexcept nogil:
        cdef Py_ssize_t first, second
        for first in range(self.class_count):
            for second in range(first + 1):
                self.add_pair_norms(block, get_pair_index(first, second), first, second)

    cdef void compute_norms(self, RowBlock block, NormMode mode) noexcept nogil:
        cdef Py_ssize_t i, j, k
        cdef double* projections = block.scratch
        cdef double* terms = block.scratch + PANEL * block.stride
        if mode == EXACT_NORMS:
            LinearSystem.compute_norms(self, block, mode)
            return
        if self.class_count == 1:
            self.design.multiply_panel(block, self.sketch, projections)
        else:
            set_zero(PANEL * block.size, projections)
            for k in range(self.class_count):
                self.design.multiply_panel(block, self.sketch + k * self.column_count * PANEL,
                                           terms)
                for i in range(block.size):
                    for j in range(PANEL):
                        projections[i * PANEL + j] += (block.gradients[k * block.stride + i]
                                                       * terms[i * PANEL + j])
        set_zero(block.size, block.norms)
        self.design.kernels.add_row_dots(block.size, PANEL, projections, projections, block.norms)
