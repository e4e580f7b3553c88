# The dense columns' moments, which show for most columns that they have no outlier.

cdef double MIN_SQUARED_RANGE = 1e-200  # clear of underflow


@cython.final
cdef class ColumnMoments:
    cdef Memory memory
    cdef Moments* columns
    cdef Py_ssize_t count
    cdef double row_count

    def __cinit__(self, Py_ssize_t count):
        self.memory, self.count = Memory(), count
        self.columns = <Moments*>self.memory.scratch(count * sizeof(Moments) // sizeof(double))

    cdef void reset(self) noexcept nogil:
        memset(self.columns, 0, self.count * sizeof(Moments))
        self.row_count = 0

    cdef void add_block(self, DesignMatrix design, RowBlock block) noexcept nogil:
        cdef Py_ssize_t j
        self.row_count += design.sum_products(block, block.copies, block.ones)
        for j in range(self.count):
            design.kernels.update_moments(block.size, block.dense + j * block.stride, block.copies,
                                          &self.columns[j])

    cdef void merge(self, ColumnMoments other) noexcept nogil:
        cdef Py_ssize_t j
        self.row_count += other.row_count
        for j in range(self.count):
            self.columns[j].magnitude = max(self.columns[j].magnitude, other.columns[j].magnitude)
            self.columns[j].sum += other.columns[j].sum
            self.columns[j].sum_of_squares += other.columns[j].sum_of_squares

    cdef double get_centered_sum(self, Py_ssize_t j) noexcept nogil:
        return self.columns[j].sum_of_squares - self.columns[j].sum**2 / self.row_count

    cdef bint rules_out_outliers(self, Py_ssize_t j, double delta, double growth) noexcept nogil:
        """Whether `growth` times the sum of squares exceeds what all the outliers allowed could
        add, about any center within the column's range."""
        cdef double squared_range = (2 * self.columns[j].magnitude)**2
        cdef double outlier_count = max(MAX_GROSS_OUTLIERS, log(1 / delta)) + 1
        return (MIN_SQUARED_RANGE < squared_range
                and outlier_count * squared_range < growth * self.get_centered_sum(j) < INFINITY)

    cdef bint rules_out_all_outliers(self, double delta, double growth) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.count):
            if not self.rules_out_outliers(j, delta, growth):
                return False
        return True


@cython.final
cdef class MomentsPass(RowPass):
    cdef ColumnMoments moments

    def __init__(self, Problem problem):
        RowPass.__init__(self, problem)
        self.moments = ColumnMoments(self.design.dense_count)

    cdef RowPass create_worker(self):
        return MomentsPass(self.problem)

    cdef void reset(self, RowPass leader) noexcept nogil:
        self.moments.reset()

    cdef int process(self) except -1 nogil:
        self.design.load_dense(self.block)
        self.problem.load_weights(self.block)
        self.moments.add_block(self.design, self.block)
        return 0

    cdef int merge(self, RowPass worker) except -1 nogil:
        self.moments.merge((<MomentsPass>worker).moments)
        return 0


class UnscannedFeaturesError(Exception):
    """The first full pass could not rule out outliers in columns that had not been scanned."""
