cdef inline double select(double* values, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """The value of the given rank, from 0, by quickselect. It reorders `values`."""
    cdef Py_ssize_t i, below, equal, low = 0, high = n
    cdef double pivot, value
    cdef size_t random = 1
    while high - low > 1:
        random = random * 1664525 + 1013904223
        pivot = values[low + <Py_ssize_t>((random >> 8) % <size_t>(high - low))]
        below = low
        for i in range(low, high):  # no branch on the data: it would be mispredicted
            value = values[i]
            values[i] = values[below]
            values[below] = value
            below += value < pivot
        if rank < below:
            high = below
            continue
        equal = below
        for i in range(below, high):
            value = values[i]
            values[i] = values[equal]
            values[equal] = value
            equal += not value > pivot
        if rank < equal:
            return pivot
        low = equal
    return values[rank]
