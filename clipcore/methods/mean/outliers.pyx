"""The rule of `clipcore.methods.level`, compiled, since a mean applies it to every column."""

from clipcore.methods import level

from libc.math cimport INFINITY, hypot

from clipcore._core.select cimport select

cdef double ROWS_PER_OUTLIER = level.ROWS_PER_OUTLIER
cdef double SENTINEL_GAP = level.SENTINEL_GAP
cdef double LEAST_ENERGY = 1e-290  # keeps its inverse finite


cdef double outlier_count(double n_varied, double most) noexcept nogil:
    """z: how many of a column's cells may be outliers."""
    return min(most, 0.5 + n_varied / ROWS_PER_OUTLIER)


cdef double energy(const double* squares, Py_ssize_t n, double rest, double z) noexcept nogil:
    """z G^2 = rest + the sum of min(square, G^2). Lower G until it cuts no more squares."""
    cdef Py_ssize_t i, cut, were_cut = -1
    cdef double total, bound = INFINITY
    while True:
        total, cut = rest, 0
        for i in range(n):
            if squares[i] > bound:
                cut += 1
            else:
                total += squares[i]
        if cut <= were_cut or cut >= z:
            return max(z * bound, LEAST_ENERGY)
        bound, were_cut = total / (z - cut), cut


cdef double sentinel_bound(double* lengths, Py_ssize_t n, Py_ssize_t most,
                           double rest) noexcept nogil:
    """The length past which up to `most` cells dwarf the others, whose norm `rest` begins."""
    cdef Py_ssize_t i, n_near = 0
    cdef double longest = 0, joined = 0, bound
    for i in range(n):
        longest = max(longest, lengths[i])
    if longest <= SENTINEL_GAP * rest:
        return INFINITY
    for i in range(n):
        if lengths[i] * SENTINEL_GAP >= longest:
            n_near += 1
    if n_near > most:  # too many to be sentinels
        return INFINITY
    bound = select(lengths, n, n - most - 1) if most < n else SENTINEL_GAP * rest
    while bound > joined:
        for i in range(n):
            if joined < lengths[i] <= bound:
                rest = hypot(rest, lengths[i])
        joined, bound = bound, SENTINEL_GAP * rest
    return SENTINEL_GAP * rest
