# A weighted sample of fixed size from one pass.

cdef struct SampledRow:
    int64_t row
    double importance, uniform


@cython.final
cdef class PrioritySample:
    """Priority sampling (Duffield, Lund and Thorup 2007).

    A row's priority is its importance over a uniform number that depends only on its index. The
    sample is the rows whose priority exceeds a threshold, which rises to keep at most `size` rows.
    A row's inclusion probability is then min(1, importance / threshold).
    """

    cdef Memory memory
    cdef SampledRow* rows
    cdef double* priorities
    cdef Py_ssize_t size, count
    cdef double threshold

    def __cinit__(self, Py_ssize_t size):
        cdef Py_ssize_t capacity = 2 * size + MAX_BLOCK_ROWS
        self.memory, self.size = Memory(), size
        self.rows = <SampledRow*>self.memory.scratch(
            capacity * sizeof(SampledRow) // sizeof(double))
        self.priorities = self.memory.scratch(capacity)

    cdef void reset(self, double min_total_importance) noexcept nogil:
        self.count, self.threshold = 0, min_total_importance / self.size

    cdef void add_block(self, RowBlock block, const double* importance,
                        const double* uniforms) noexcept nogil:
        cdef Py_ssize_t i, count = self.count
        cdef double threshold = self.threshold
        cdef SampledRow* rows = self.rows
        for i in range(block.count):  # without a branch, which would often be mispredicted
            rows[count] = SampledRow(block.rows[i], importance[i], uniforms[i])
            count += importance[i] > threshold * uniforms[i]
        self.count = count
        if count >= 2 * self.size:
            self.shrink()

    cdef void shrink(self) noexcept nogil:
        cdef Py_ssize_t i, count = 0
        if self.count > self.size:
            for i in range(self.count):
                self.priorities[i] = self.rows[i].importance / self.rows[i].uniform
            self.threshold = max(self.threshold,
                                 select(self.priorities, self.count, self.count - self.size - 1))
        for i in range(self.count):
            self.rows[count] = self.rows[i]
            count += self.rows[i].importance / self.rows[i].uniform > self.threshold
        self.count = count

    cdef void merge(self, PrioritySample other) noexcept nogil:
        self.shrink()
        other.shrink()
        memcpy(self.rows + self.count, other.rows, other.count * sizeof(SampledRow))
        self.count += other.count
        self.threshold = max(self.threshold, other.threshold)

    cdef inline double get_probability(self, Py_ssize_t i) noexcept nogil:
        return min(self.rows[i].importance / self.threshold, 1)

    cdef tuple get_rows(self):
        """Return the sampled rows, in the order of the pass, and their inclusion probabilities."""
        cdef Py_ssize_t i
        self.shrink()
        rows, probabilities = np.empty(self.count, np.int64), np.empty(self.count)
        for i in range(self.count):
            (<int64_t*>data(rows))[i] = self.rows[i].row
            data(probabilities)[i] = self.get_probability(i)
        return rows, probabilities
