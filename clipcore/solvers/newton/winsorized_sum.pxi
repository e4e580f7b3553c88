# The rule on outliers, for gradient norms and for feature values alike: about ln(1 / delta) rows
# may be outliers, and any more are the distribution. docs/method.md defines each quantity.

cdef double THRESHOLD_MARGIN = 2.5  # over the clip threshold of Theorem 1 in Das et al. (2024)
cdef double ROWS_PER_OUTLIER = 4  # among the rows that differ from the median
cdef double MAX_GROSS_OUTLIERS = 100
cdef double GROSS_OUTLIER_SQUARED_GAP = 1e8  # over the sum of all smaller squares
cdef Py_ssize_t MIN_PRUNE_COUNT = 1024, MAX_PRUNE_SWEEPS = 4


cdef double compute_threshold_ratio(double row_count, double rank, double delta) noexcept nogil:
    """Return the squared clip threshold over the winsorized sum of squares."""
    cdef double log_term = log(max(log(max(row_count, 1)), 1) / delta)
    return THRESHOLD_MARGIN**2 * (1 + log_term / sqrt(max(rank, 1))) / log_term**2


cdef inline double count_outliers(double varied_count, double delta) noexcept nogil:
    """Return z, the number of outliers allowed. A fraction of a row gets its share of one row's."""
    cdef double first_row = varied_count if 0 < varied_count < 1 else 1
    return min(log(1 / delta), first_row / 2 + varied_count / ROWS_PER_OUTLIER)


cdef inline double count_gross_outliers(double varied_count) noexcept nogil:
    return min(MAX_GROSS_OUTLIERS, varied_count / ROWS_PER_OUTLIER)


@cython.final
cdef class WinsorizedSum:
    """A sum of squares that lists its largest terms, and keeps only the total of the `rest`.

    A square stays listed unless it is at most `share` of the rest. For a share below
    1 / MAX_GROSS_OUTLIERS and 1 / ln(1 / delta), no unlisted row can be an outlier.
    """

    cdef RowList largest
    cdef double rest, share, delta
    cdef Py_ssize_t prune_count

    def __cinit__(self, double delta, double max_share):
        self.largest, self.delta = RowList(), delta
        self.share = min(max_share, 0.5 / MAX_GROSS_OUTLIERS, 0.5 / log(1 / delta))
        self.reset()

    cdef void reset(self) noexcept nogil:
        self.largest.count, self.rest, self.prune_count = 0, 0, MIN_PRUNE_COUNT

    cdef inline int add(self, int64_t row, double square, double copies) except -1 nogil:
        if square <= self.share * self.rest:
            self.rest += copies * square
        elif copies > 0:
            self.largest.append(row, square, copies)
            if self.largest.count >= self.prune_count:
                self.prune()
        return 0

    cdef int add_block(self, DesignMatrix design, RowBlock block, double* squares) except -1 nogil:
        """It overwrites `squares`."""
        cdef Py_ssize_t i
        cdef double rest = self.rest + design.sum_products(block, squares, block.copies)
        if design.kernels.find_maximum(block.size, squares) <= self.share * rest < INFINITY:
            self.rest = rest
            return 0
        cdef double limit = self.share * self.rest
        for i in range(block.count):
            if squares[i] > limit:
                self.add(block.rows[i], squares[i], block.copies[i])
                squares[i] = 0
        self.rest += design.sum_products(block, squares, block.copies)
        return 0

    cdef int merge(self, WinsorizedSum other) except -1 nogil:
        self.rest += other.rest
        return self.largest.extend(other.largest)

    cdef double sum_below(self, double limit, double* copies_above) noexcept nogil:
        """Return the rest plus the listed squares up to `limit`."""
        cdef Py_ssize_t i
        cdef const RowRecord* records = self.largest.records
        cdef double is_below, total = self.rest, copies = 0
        for i in range(self.largest.count):
            is_below = records[i].square <= limit  # a branch on it would be mispredicted
            total += is_below * records[i].copies * records[i].square
            copies += (1 - is_below) * records[i].copies
        copies_above[0] = copies
        return total

    cdef void prune(self) noexcept nogil:
        """Move the squares that are small enough to the rest, if a few sweeps find such a set."""
        cdef Py_ssize_t _, i, count = 0
        cdef double copies, limit = INFINITY, total = self.sum_below(limit, &copies)
        for _ in range(MAX_PRUNE_SWEEPS):
            limit = min(limit, self.share * total / 2)
            total = self.sum_below(limit, &copies)
            if limit <= self.share * total < INFINITY:
                break
        else:
            limit, total = -1, self.rest
        for i in range(self.largest.count):
            if self.largest.records[i].square > limit:
                self.largest.records[count] = self.largest.records[i]
                count += 1
        self.largest.count, self.rest = count, total
        self.prune_count = 2 * count + MIN_PRUNE_COUNT

    cdef double find_largest(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double largest = 0
        for i in range(self.largest.count):
            largest = larger(self.largest.records[i].square, largest)
        return largest

    cdef double remove_gross_outliers(self, double varied_count, double floor) noexcept nogil:
        """Find the largest group of the largest squares that dwarfs `floor` plus all the others.

        Mark those rows and zero their squares. Return the group's least square, or infinity.
        """
        cdef Py_ssize_t i
        cdef RowRecord* record
        cdef double max_count = count_gross_outliers(varied_count)
        cdef double copies, total = self.rest + floor, bound = INFINITY
        cdef double lowest = self.find_largest() / GROSS_OUTLIER_SQUARED_GAP
        if lowest <= total:
            return bound
        self.sum_below(lowest, &copies)
        if copies > max_count + 1:  # a whole row that large would be left outside any group
            return bound
        self.largest.sort(compare_squares)
        self.sum_below(-1, &copies)
        for i in range(self.largest.count):
            record = &self.largest.records[i]
            if copies <= max_count and record.square / GROSS_OUTLIER_SQUARED_GAP > total:
                bound = min(bound, record.square)
            total += record.copies * record.square
            copies -= record.copies
            if record.square >= bound:
                record.square, record.is_gross_outlier = 0, True
        return bound

    cdef double winsorize(self, double varied_count) noexcept nogil:
        """Return z G^2, where z G^2 = sum of min(square, G^2), and z counts the outliers allowed.

        The sum is concave in G^2, so Newton's method descends to the root in a few steps.
        """
        cdef double outlier_count = count_outliers(varied_count, self.delta)
        cdef double copies, total = self.sum_below(INFINITY, &copies)
        cdef double limit = min(total / outlier_count, MAX_SQUARE * MAX_GROSS_OUTLIERS)
        while True:
            total = self.sum_below(limit, &copies)
            if not (copies < outlier_count and total / (outlier_count - copies) < limit):
                return outlier_count * limit
            limit = total / (outlier_count - copies)
