# Sets of rows, and lists of the few rows that need individual treatment.

# The row at position i is indices[i * stride], or i if `indices` is NULL.
cdef struct RowSelection:
    const int64_t* indices
    Py_ssize_t stride, count


cdef struct RowRecord:
    int64_t row  # the first field, so that a list of records is a strided RowSelection
    double square  # of the norm of its gradient, or of one feature's deviation
    double copies  # the number of rows that it counts as
    double max_gradient  # the bound on the norm of its pointwise gradient
    double gradient_norm  # of its unclipped pointwise gradient
    double row_norm  # sqrt(square) / gradient_norm
    double leverage
    bint is_dropped, is_gross_outlier, has_high_leverage


cdef inline int64_t get_row(const RowSelection* rows, Py_ssize_t position) noexcept nogil:
    return position if rows.indices == NULL else rows.indices[position * rows.stride]


cdef inline Py_ssize_t find_lower_bound(const RowSelection* rows, int64_t row) noexcept nogil:
    """Return the first position of a sorted selection whose row is at least `row`."""
    cdef Py_ssize_t middle, low = 0, high = rows.count
    while low < high:
        middle = (low + high) // 2
        if get_row(rows, middle) < row:
            low = middle + 1
        else:
            high = middle
    return low


cdef int compare_rows(const void* first, const void* second) noexcept nogil:
    cdef int64_t a = (<const RowRecord*>first).row, b = (<const RowRecord*>second).row
    return (a > b) - (a < b)


cdef int compare_squares(const void* first, const void* second) noexcept nogil:
    cdef double a = (<const RowRecord*>first).square, b = (<const RowRecord*>second).square
    return (a > b) - (a < b)


@cython.final
cdef class RowList:
    """A growable array of row records."""

    cdef RowRecord* records
    cdef Py_ssize_t count, capacity

    def __dealloc__(self):
        free(self.records)

    cdef RowRecord* append(self, int64_t row, double square, double copies) except NULL nogil:
        cdef void* records
        if self.count == self.capacity:
            records = realloc(self.records, (2 * self.capacity + 64) * sizeof(RowRecord))
            if records == NULL:
                with gil:
                    raise MemoryError
            self.records, self.capacity = <RowRecord*>records, 2 * self.capacity + 64
        self.records[self.count] = RowRecord(row, square, copies, INFINITY, 0, 0, 0, 0, 0, 0)
        self.count += 1
        return &self.records[self.count - 1]

    cdef int extend(self, RowList other) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(other.count):
            self.append(0, 0, 0)[0] = other.records[i]
        return 0

    cdef void sort(self, int (*compare)(const void*, const void*) noexcept nogil) noexcept nogil:
        if self.count:
            qsort(self.records, self.count, sizeof(RowRecord), compare)

    cdef RowSelection get_selection(self) noexcept nogil:
        return RowSelection(<int64_t*>self.records, sizeof(RowRecord) // sizeof(int64_t),
                            self.count)
