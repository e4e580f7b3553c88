# A quantile for each level of one category, which needs no iteration.

cdef double WEIGHT_ROUNDING = 1e-12  # a smaller relative difference of cumulative weights is a tie


cdef double select_weighted(double* values, double* weights, Py_ssize_t count,
                            double target) noexcept nogil:
    """Return the least value whose cumulative weight reaches `target`. It reorders both arrays."""
    cdef Py_ssize_t i, below, above, low = 0, high = count
    cdef double pivot, below_weight, equal_weight
    while True:
        pivot = values[low + <Py_ssize_t>(hash_index(high - low) % <uint64_t>(high - low))]
        i, below, above, below_weight, equal_weight = low, low, high, 0, 0
        while i < above:
            if values[i] > pivot:
                above -= 1
                values[i], values[above] = values[above], values[i]
                weights[i], weights[above] = weights[above], weights[i]
                continue
            if values[i] < pivot:
                below_weight += weights[i]
                values[i], values[below] = values[below], values[i]
                weights[i], weights[below] = weights[below], weights[i]
                below += 1
            else:
                equal_weight += weights[i]
            i += 1
        if target <= below_weight and below > low:
            high = below
        elif target <= below_weight + equal_weight or above == high:
            return pivot
        else:
            low, target = above, target - below_weight - equal_weight


cdef double select_quantile(double* values, double* weights, Py_ssize_t count,
                            double quantile) noexcept nogil:
    """Return the midpoint of the interval that minimizes the pinball loss. Takes NULL weights."""
    cdef Py_ssize_t i, low_rank, high_rank
    cdef double low, high, total = count
    if weights != NULL:
        total = 0
        for i in range(count):
            total += weights[i]
        low = select_weighted(values, weights, count, total * (quantile - WEIGHT_ROUNDING))
        high = select_weighted(values, weights, count, total * (quantile + WEIGHT_ROUNDING))
    else:
        low_rank = max(<Py_ssize_t>(total * (quantile - WEIGHT_ROUNDING)), 0)
        high_rank = min(<Py_ssize_t>(total * (quantile + WEIGHT_ROUNDING)), count - 1)
        low = select(values, count, low_rank)
        high = low if high_rank == low_rank else select(values, count, high_rank)
    return low + (high - low) / 2


@cython.final
cdef class GroupingPass(RowPass):
    """A counting sort of the targets and weights by level. It runs on one thread."""

    cdef int64_t* positions  # for each column, the count of its rows; then its next position
    cdef double* targets
    cdef double* weights

    cdef int process(self) except -1 nogil:
        cdef Py_ssize_t i, position
        cdef const int32_t* columns = NULL
        self.problem.load(self.block)
        if self.design.category_count:
            columns = self.block.level_columns
        for i in range(self.block.count):
            position = self.positions[0 if columns == NULL else columns[i]]
            self.positions[0 if columns == NULL else columns[i]] = position + 1
            if self.targets != NULL:
                self.targets[position] = self.block.targets[i] - self.block.offsets[i]
            if self.weights != NULL:
                self.weights[position] = self.block.weights[i]
        return 0


def select_level_quantiles(Problem problem not None):
    """Return the quantile of the rows in each column; 0 for a column that has none.

    The problem has a `PinballLoss` and no dense column. With one category, a row is in its level's
    column, and with none, in the intercept's.
    """
    cdef PinballLoss loss = problem.loss
    cdef double quantile = -loss.min_gradient / (loss.max_gradient - loss.min_gradient)
    cdef Py_ssize_t j, start = 0, row_count = problem.selection.count
    cdef GroupingPass row_pass = GroupingPass(problem)
    cdef int64_t[::1] ends = np.zeros(problem.size, np.int64)
    cdef double[::1] quantiles = np.zeros(problem.size)
    row_pass.positions, row_pass.selection = &ends[0], problem.selection
    row_pass.block_step = 1
    row_pass.block_count = (row_count + problem.design.block_rows - 1) // problem.design.block_rows
    if problem.design.category_count:
        with nogil:
            row_pass.run_part(row_pass)
        ends.base[:] = np.cumsum(ends.base) - ends.base
    row_pass.targets = row_pass.memory.scratch(row_count)
    if problem.weights.start != NULL or problem.copies.start != NULL or problem.outliers.count:
        row_pass.weights = row_pass.memory.scratch(row_count)
    with nogil:
        row_pass.run_part(row_pass)
        for j in range(problem.size):
            if ends[j] > start:
                quantiles[j] = select_quantile(
                    row_pass.targets + start,
                    NULL if row_pass.weights == NULL else row_pass.weights + start,
                    ends[j] - start, quantile)
            start = ends[j]
    return quantiles.base
