# Each column's center and scale, and the weights of the rows that have an outlying value.

cdef enum:
    CENTER_SAMPLE_SIZE = 127
# A row's weight falls from 1 to 0 between these distances, in roots of the winsorized sum.
cdef double FULL_WEIGHT_DISTANCE = 2, ZERO_WEIGHT_DISTANCE = 6
cdef double MIN_SCALE = 1e-300  # a smaller one has no finite inverse
# A pilot pass over this share of the blocks must rule out outliers with this margin.
cdef Py_ssize_t PILOT_BLOCK_STEP = 16, MIN_PILOT_BLOCKS = 8
cdef double PILOT_MARGIN = 2


cdef inline double compute_square(double value, double center, double scale) noexcept nogil:
    """Return the finite square of a scaled deviation, which is 0 for NaN."""
    cdef double deviation = (value - center) * scale
    return smaller(larger(deviation * deviation, 0), MAX_SQUARE)


@cython.final
cdef class FeatureOutlierDetector:
    """Standardizes the columns of a problem in place, and collects its feature outliers.

    Parameters
    ----------
    problem : Problem
    delta : float
        The failure probability that sets the number of outliers.
    growth : float
        The ratio of the whole data's rows to these, for a shard.
    """

    cdef Problem problem
    cdef MomentsPass moments_pass
    cdef WinsorizedSum squares
    cdef RowList outliers  # with each row's weight in `square`; a row may repeat
    cdef double delta, growth
    cdef bint is_centered
    cdef double[::1] center, inverse_scale
    cdef uint8_t[::1] has_mode  # whether most of a column's sample equals its center
    cdef double sample[CENTER_SAMPLE_SIZE]

    def __init__(self, Problem problem not None, double delta, double growth):
        self.problem, self.delta, self.growth = problem, delta, growth
        self.squares, self.outliers = WinsorizedSum(delta, 1), RowList()
        self.is_centered = problem.is_free[problem.design.dense_count]
        self.has_mode = np.zeros(problem.design.dense_count, np.uint8)
        self.center = problem.standardization.center
        self.inverse_scale = problem.standardization.inverse_scale

    def scan_pilot(self):
        """Standardize the dense columns from a subsample, if that suggests that they have no
        outliers, and return whether it did. The solver's first pass must then confirm it."""
        cdef Py_ssize_t j
        cdef DesignMatrix design = self.problem.design
        if design.has_missing != NULL or not design.dense_count or (
            self.problem.selection.count < MIN_PILOT_BLOCKS * PILOT_BLOCK_STEP * design.block_rows
        ):
            return False
        self.compute_moments(PILOT_BLOCK_STEP)
        if not self.moments_pass.moments.rules_out_all_outliers(self.delta,
                                                                PILOT_BLOCK_STEP / PILOT_MARGIN):
            return False
        for j in range(design.dense_count):
            self.standardize_from_moments(j)
        return True

    def scan_dense_columns(self):
        """Return the index of a column that has NaN or inf, or else -1."""
        cdef Py_ssize_t j
        cdef const Moments* moments
        cdef double[::1] values = None
        if self.problem.design.dense_count:
            self.compute_moments(1)
        for j in range(self.problem.design.dense_count):
            moments = &self.moments_pass.moments.columns[j]
            if self.moments_pass.moments.rules_out_outliers(j, self.delta, 1) and (
                not self.has_missing(j)
            ):
                self.standardize_from_moments(j)
            elif moments.magnitude or moments.sum != 0 or self.has_missing(j):
                values = np.empty(self.problem.selection.count) if values is None else values
                if not self.scan_dense_column(j, &values[0]):
                    return j
                PyErr_CheckSignals()
        return -1

    cdef int compute_moments(self, Py_ssize_t block_step) except -1:
        if self.moments_pass is None:
            self.moments_pass = MomentsPass(self.problem)
            self.standardize_from_sample()
        with nogil:
            return self.moments_pass.run(self.problem.selection, block_step)

    cdef double get_center(self, Py_ssize_t j) noexcept nogil:
        """The mean decouples a column from the intercept. A value that most rows share stays the
        center, so that an indicator's other rows alone determine its curvature."""
        cdef double shift = (self.moments_pass.moments.columns[j].sum
                             / self.moments_pass.moments.row_count / self.inverse_scale[j])
        cdef bint is_shifted = self.is_centered and not self.has_mode[j] and isfinite(shift)
        return self.center[j] + shift if is_shifted else self.center[j]

    cdef void standardize_from_moments(self, Py_ssize_t j) noexcept nogil:
        self.center[j] = self.get_center(j)
        if not self.has_mode[j]:
            self.inverse_scale[j] *= sqrt(self.moments_pass.moments.row_count
                                          / self.moments_pass.moments.columns[j].sum_of_squares)

    cdef inline bint has_missing(self, Py_ssize_t j) noexcept nogil:
        return self.problem.design.has_missing != NULL and self.problem.design.has_missing[j]

    cdef int standardize_from_sample(self) except -1:
        """Take each center as the median of a stratified sample, and each scale as its range."""
        cdef RowBlock block = self.moments_pass.block
        cdef DesignMatrix design = self.problem.design
        cdef Py_ssize_t i, j, center_count, row_count = self.problem.selection.count
        cdef Py_ssize_t count = min(row_count, CENTER_SAMPLE_SIZE, design.block_rows)
        cdef int64_t rows[CENTER_SAMPLE_SIZE]
        cdef RowSelection selection = RowSelection(&rows[0], 1, count)
        cdef double* values = block.first_work
        cdef double spread
        for i in range(count):
            rows[i] = get_row(&self.problem.selection,
                              row_count * i // count + hash_index(i) % (row_count // count))
        block.select_rows(&selection, 0, count)
        for j in range(design.dense_count):
            read_column(design.kernels, &design.dense[j], block, 0, 1, values)
            self.center[j] = select(values, count, (count - 1) // 2) if self.is_centered else 0
            if not isfinite(self.center[j]):
                self.center[j] = 0
            spread, center_count = 0, 0
            for i in range(count):
                center_count += values[i] == self.center[j]
                spread = larger(fabs(values[i] - self.center[j]), spread)
            self.has_mode[j] = 2 * center_count > count
            self.inverse_scale[j] = 1 / spread if MIN_SCALE < spread < 1 / MIN_SCALE else 1
        return 0

    cdef void read_dense_column(self, Py_ssize_t j, double* out) noexcept nogil:
        cdef Py_ssize_t position = 0
        while position < self.problem.selection.count:
            self.moments_pass.block.select_rows(&self.problem.selection, position,
                                                self.problem.design.block_rows)
            read_column(self.problem.design.kernels, &self.problem.design.dense[j],
                        self.moments_pass.block, 0, 1, self.moments_pass.block.first_work)
            copy_values(self.moments_pass.block.count, self.moments_pass.block.first_work,
                        out + position)
            position += self.moments_pass.block.count

    cdef int scan_dense_column(self, Py_ssize_t j, double* values) except -1:
        """Apply the rule to all of one column's values. Return whether they are finite."""
        cdef Py_ssize_t i, present_count = 0, count = self.problem.selection.count
        cdef Py_ssize_t outlier_count = self.outliers.count
        cdef double center = self.get_center(j)
        with nogil:
            self.read_dense_column(j, values)
            if not self.has_missing(j):
                if not self.problem.design.table.finite(count, values):
                    return False
                # The sample's center is as good as the median if no value is near the limits.
                if self.scan_values(values, &self.problem.selection, self.center[j],
                                    &self.inverse_scale[j]) < 0.5:
                    self.center[j] = center
                    return True
                self.outliers.count = outlier_count
            for i in range(count):
                values[present_count] = values[i]
                present_count += values[i] == values[i]
            if self.is_centered and present_count:
                self.center[j] = select(values, present_count, (present_count - 1) // 2)
            self.read_dense_column(j, values)
            self.scan_values(values, &self.problem.selection, self.center[j],
                             &self.inverse_scale[j])
        return True

    def scan_sparse_columns(self, matrix):
        """Apply the rule, about 0, to each column of a CSC matrix. Return the inverse scales."""
        cdef double[::1] inverse_scale = np.ones(matrix.shape[1])
        cdef const int64_t[::1] indptr = matrix.indptr.astype(np.int64)
        cdef const int64_t[::1] indices = matrix.indices.astype(np.int64)
        cdef const double[::1] values = matrix.data
        cdef RowSelection rows
        cdef Py_ssize_t j
        with nogil:
            for j in range(indptr.shape[0] - 1):
                if indptr[j + 1] > indptr[j]:
                    rows = RowSelection(&indices[indptr[j]], 1, indptr[j + 1] - indptr[j])
                    self.scan_values(&values[indptr[j]], &rows, 0, &inverse_scale[j])
        return inverse_scale.base

    cdef double estimate_unit(self, double center, const double* values,
                              Py_ssize_t count) noexcept nogil:
        """Return the median of some deviations that are not zero, so that few squares overflow."""
        cdef Py_ssize_t i, step = count // CENTER_SAMPLE_SIZE + 1, sample_size = 0
        cdef Py_ssize_t index = 0
        while index < count:
            i, index = index, index + 1
            if fabs(values[i] - center) > 0:
                self.sample[sample_size] = fabs(values[i] - center)
                sample_size, index = sample_size + 1, i + step
        if not sample_size:
            return 1
        return clamp(select(self.sample, sample_size, (sample_size - 1) // 2), MIN_SCALE,
                     1 / MIN_SCALE)

    cdef inline double get_copies(self, const RowSelection* rows, Py_ssize_t i) noexcept nogil:
        cdef const StridedColumn* copies = &self.problem.copies
        if copies.start == NULL:
            return 1
        return (<const double*>(copies.start + get_row(rows, i) * copies.stride))[0]

    cdef double scan_values(self, const double* values, const RowSelection* rows, double center,
                            double* inverse_scale) except -1 nogil:
        """Set a column's scale, and list its outliers. NaN counts as the center.

        Return the largest distance over FULL_WEIGHT_DISTANCE, or infinity for a gross outlier.
        """
        cdef Py_ssize_t i
        cdef const RowRecord* record
        cdef double copies, square, distance, max_distance = 0
        cdef double varied_count = 0, largest = 0, total = 0, capped_total = 0, large_count = 0
        cdef double inverse_unit = 1 / self.estimate_unit(center, values, rows.count)
        for i in range(rows.count):
            copies = self.get_copies(rows, i)
            square = compute_square(values[i], center, inverse_unit)
            varied_count += copies * (fabs(values[i] - center) > 0)
            largest, total = larger(square, largest), total + copies * square
        if not varied_count:
            return 0
        # Most columns pass this test that the winsorized sum is at least the largest square, and
        # that too many rows are near the largest for them to be gross outliers.
        cdef double cap = largest / count_outliers(varied_count, self.delta)
        for i in range(rows.count):
            copies = self.get_copies(rows, i)
            square = compute_square(values[i], center, inverse_unit)
            capped_total += copies * smaller(square, cap)
            large_count += copies * (square >= largest / GROSS_OUTLIER_SQUARED_GAP)
        if capped_total >= largest and large_count > count_gross_outliers(varied_count) + 1:
            inverse_scale[0] = clamp(inverse_unit * sqrt(varied_count / total), MIN_SCALE,
                                     1 / MIN_SCALE)
            return 0
        self.squares.reset()
        for i in range(rows.count):
            square = compute_square(values[i], center, inverse_unit)
            self.squares.add(get_row(rows, i), square, self.get_copies(rows, i))
        self.squares.remove_gross_outliers(varied_count, 0)
        total = self.squares.winsorize(varied_count)
        inverse_scale[0] = clamp(inverse_unit * sqrt(varied_count / total), MIN_SCALE,
                                 1 / MIN_SCALE)
        total *= self.growth / min(varied_count, 1)
        for i in range(self.squares.largest.count):
            record = &self.squares.largest.records[i]
            distance = INFINITY if record.is_gross_outlier else sqrt(record.square / total)
            max_distance = larger(distance, max_distance)
            if distance > FULL_WEIGHT_DISTANCE:
                distance = max(ZERO_WEIGHT_DISTANCE - distance, 0)
                self.outliers.append(
                    record.row, (distance / (ZERO_WEIGHT_DISTANCE - FULL_WEIGHT_DISTANCE))**2, 1)
        return max_distance / FULL_WEIGHT_DISTANCE

    def get_outliers(self):
        """Return the sorted rows that have an outlying value, and the least weight of each."""
        cdef Py_ssize_t i, count = 0
        cdef RowRecord* records = self.outliers.records
        self.outliers.sort(compare_rows)
        for i in range(self.outliers.count):
            if count and records[count - 1].row == records[i].row:
                records[count - 1].square = min(records[count - 1].square, records[i].square)
            else:
                records[count] = records[i]
                count += 1
        self.outliers.count = count
        return (np.array([records[i].row for i in range(count)], np.int64),
                np.array([records[i].square for i in range(count)], np.float64))
