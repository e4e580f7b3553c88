# The clip threshold, and the few rows that it applies to.

# A square above this share of it needs exact norms to decide: by the sketch, and by the sample.
cdef double NEAR_THRESHOLD = 0.25, NEAR_THRESHOLD_IN_SAMPLE = 0.7
# A row has a high leverage above both of these; the second is a multiple of the mean.
cdef double HIGH_LEVERAGE = 0.1, HIGH_LEVERAGE_OVER_MEAN = 10
cdef double SKETCHED_LEVERAGE_MARGIN = 3
cdef double RESTART_CLIP_FACTOR = 1e-3  # of such a row, in the first step from the fit without it
# Rows that set each other's norms can alternate. So after each this many updates, the bounds move
# a smaller share of the way to their new values.
cdef Py_ssize_t UPDATES_PER_RELAXATION = 25


@cython.final
cdef class Clipping:
    """Keeps the rows that have exceeded the threshold apart from the main pass.

    Their sums come from a pass of their own, so a new threshold costs no pass over the others.
    """

    cdef LossPass row_pass
    cdef RowList rows  # sorted
    cdef double delta, growth, row_count, varied_count, min_dispersion, share
    cdef double winsorized_sum, threshold
    cdef Py_ssize_t update_count
    cdef bint is_active  # whether a row is clipped
    cdef bint is_near  # whether one may be
    cdef bint has_gross_outliers, is_restarting

    def __cinit__(self, statistics, double delta, double growth):
        self.rows, self.delta, self.growth, self.share = RowList(), delta, growth, 1
        self.row_count, self.varied_count = statistics.row_count, statistics.varied_count
        self.min_dispersion = statistics.min_dispersion

    cdef int run_pass(self, RowList rows, const PassOptions* main_options, NormMode norm_mode,
                      bint has_hessian, bint has_totals) except -1 nogil:
        self.row_pass.options = main_options[0]
        self.row_pass.options.excluded.count, self.row_pass.options.records = 0, rows.records
        self.row_pass.options.norm_mode, self.row_pass.options.has_totals = norm_mode, has_totals
        self.row_pass.options.has_hessian, self.row_pass.options.has_moments = has_hessian, False
        if rows.count:
            self.row_pass.system.prepare_norms(norm_mode)
        return self.row_pass.run(rows.get_selection(), 1)

    cdef int measure(self, RowList rows, LossPass main) except -1 nogil:
        cdef NormMode mode = EXACT_NORMS if main.options.norm_mode > MEAN_NORMS else MEAN_NORMS
        return self.run_pass(rows, &main.options, mode, False, False) if rows.count else 0

    cdef double get_rank(self, LossPass main) noexcept nogil:
        return max(main.system.rank or main.problem.size, 1)

    cdef bint update(self, LossPass main) except -1 nogil:
        """Set the threshold and the rows' bounds after a main pass. Return whether rows joined."""
        cdef Py_ssize_t i, old_count = self.rows.count
        cdef double rank = self.get_rank(main), row_count = self.share * self.row_count
        cdef double varied_count = max(min(self.share * self.varied_count, row_count - rank), 0)
        cdef double floor = self.min_dispersion * rank
        cdef RowRecord* record
        main.squares.prune()
        if main.options.norm_mode == SKETCHED_NORMS and main.system.is_direct:
            self.measure(main.squares.largest, main)
        self.measure(self.rows, main)
        for i in range(old_count):  # a finite bound tells these from the main pass's rows
            main.squares.largest.append(0, self.rows.records[i].square,
                                        self.rows.records[i].copies).max_gradient = 0
        cdef double gross_square = main.squares.remove_gross_outliers(varied_count, floor)
        self.winsorized_sum = max(main.squares.winsorize(varied_count), floor)
        cdef double max_square = self.growth * self.winsorized_sum * compute_threshold_ratio(
            max(row_count, 1) * self.growth, rank, self.delta)
        self.threshold = sqrt(max_square)
        self.is_near = main.squares.find_largest() > NEAR_THRESHOLD * max_square
        for i in range(main.squares.largest.count):
            record = &main.squares.largest.records[i]
            if record.max_gradient and (record.square > max_square or record.is_gross_outlier):
                self.rows.append(record.row, 0, 0)
        if self.rows.count > old_count:
            self.rows.sort(compare_rows)
            self.measure(self.rows, main)
        self.update_bounds(gross_square)
        return self.rows.count > old_count

    cdef bint is_near_in_sample(self, LossPass main, double metric_error) except -1 nogil:
        """Decide `is_near` with a narrower margin, from the exact norms of the last pass's sample.

        It has every large gradient with probability 1, and estimates the others' sum closely.
        """
        cdef Py_ssize_t i
        cdef RowRecord* record
        main.sample.shrink()
        main.squares.reset()
        for i in range(main.sample.count):
            main.squares.largest.append(main.sample.rows[i].row, 0, 0)
        self.measure(main.squares.largest, main)
        for i in range(main.sample.count):
            record = &main.squares.largest.records[i]
            record.copies /= main.sample.get_probability(i)
        cdef double total = max(main.squares.winsorize(self.varied_count),
                                self.min_dispersion * self.get_rank(main))
        return main.squares.find_largest() * (1 + metric_error)**2 > (
            NEAR_THRESHOLD_IN_SAMPLE * self.threshold**2 * total / self.winsorized_sum)

    cdef void update_bounds(self, double gross_square) noexcept nogil:
        cdef Py_ssize_t i
        cdef RowRecord* record
        cdef double bound, share = 1.0 / (1 + self.update_count // UPDATES_PER_RELAXATION)
        self.is_active = self.has_gross_outliers = False
        self.update_count += 1
        for i in range(self.rows.count):
            record = &self.rows.records[i]
            if record.is_dropped:
                continue
            bound = smaller(self.threshold / record.row_norm, INFINITY)
            record.is_gross_outlier = record.square >= gross_square
            if record.is_gross_outlier:  # it keeps a little weight, in case a column explains it
                bound /= MAX_GROSS_OUTLIERS
            if self.is_restarting and record.has_high_leverage and record.gradient_norm:
                bound = min(bound, RESTART_CLIP_FACTOR * record.gradient_norm)
            if share < 1 and isfinite(bound) and isfinite(record.max_gradient):
                bound = pow(bound, share) * pow(record.max_gradient, 1 - share)
            record.max_gradient = bound
            self.is_active |= bound < record.gradient_norm
            self.has_gross_outliers |= record.is_gross_outlier
        self.is_restarting = False

    cdef void drop_gross_outliers(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.rows.count):
            if self.rows.records[i].is_gross_outlier:
                self.rows.records[i].is_dropped = True
                self.rows.records[i].has_high_leverage = False
        self.has_gross_outliers = False

    cdef double get_leverage_limit(self, LossPass main) noexcept nogil:
        return max(HIGH_LEVERAGE, HIGH_LEVERAGE_OVER_MEAN * self.get_rank(main) / self.row_count)

    cdef bint has_high_leverage_row(self, LossPass main) noexcept nogil:
        """Whether the last update measured such a row among those that are kept apart."""
        cdef Py_ssize_t i
        if main.options.norm_mode <= MEAN_NORMS or self.has_gross_outliers:
            return False
        for i in range(self.rows.count):
            if self.rows.records[i].leverage > self.get_leverage_limit(main):
                return True
        return False

    cdef Py_ssize_t mark_high_leverage_rows(self, LossPass main, double limit) except -1 nogil:
        """Take on the last main pass's rows of a leverage above `limit`; count the new ones."""
        cdef Py_ssize_t i, count = 0
        cdef RowRecord* record
        self.measure(main.high_leverage, main)
        for i in range(main.high_leverage.count):
            record = &main.high_leverage.records[i]
            if record.leverage > limit:
                self.rows.append(0, 0, 0)[0] = record[0]
        self.rows.sort(compare_rows)
        for i in range(self.rows.count):
            record = &self.rows.records[i]
            if record.leverage > limit and not (record.is_dropped or record.has_high_leverage):
                record.has_high_leverage = True
                count += 1
        return count

    cdef void set_high_leverage_rows_dropped(self, bint is_dropped) noexcept nogil:
        cdef Py_ssize_t i
        self.is_restarting, self.update_count = not is_dropped, 0
        for i in range(self.rows.count):
            if self.rows.records[i].has_high_leverage:
                self.rows.records[i].is_dropped = is_dropped

    cdef tuple get_clip_factors(self):
        """Return the rows that are kept apart, and the factor on each one's gradient."""
        cdef Py_ssize_t i
        cdef const RowRecord* record
        rows, factors = np.empty(self.rows.count, np.int64), np.zeros(self.rows.count)
        for i in range(self.rows.count):
            record = &self.rows.records[i]
            rows[i] = record.row
            if not record.is_dropped:
                factors[i] = smaller(record.max_gradient / record.gradient_norm, 1)
        return rows, factors
