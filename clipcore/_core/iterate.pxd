from clipcore._core.kernels cimport BLOCK, VectorOps
from clipcore._core.rows cimport Tile


# A point and the sum of its past values, both kept lazily so that a sparse row costs O(nnz):
# the point is `scale * x`, and the sum is `total + lag * x`.
cdef struct Iterate:
    const VectorOps* ops
    Py_ssize_t d
    double* x
    double* total
    double scale, lag


cdef inline void measure_sparse(const Iterate* point, const Tile* row, double* score,
                                double* square) noexcept nogil:
    cdef Py_ssize_t k
    cdef double product = 0, squares = 0
    for k in range(row.n_values):
        product += row.values[k] * point.x[row.columns[k]]
        squares += row.values[k] * row.values[k]
    score[0], square[0] = product * point.scale, squares


cdef inline void measure(const Iterate* point, const Tile* tile, Py_ssize_t n, double* scores,
                         double* gram) noexcept nogil:
    """The first n rows' products with the point, and with each other."""
    if tile.columns == NULL:
        point.ops.measure(n, point.d, tile.values, tile.stride, point.x, scores, gram)
    else:
        measure_sparse(point, tile, scores, gram)


cdef inline void defer(Iterate* point, Py_ssize_t n, const double* amounts,
                       double* late) noexcept nogil:
    """Count n more points in the sum; `late` takes each step back out of the points before it."""
    cdef Py_ssize_t k
    for k in range(n):
        late[k] = -(point.lag + (k + 1)) * amounts[k]
    point.lag += n


cdef inline void move_sparse(Iterate* point, const Tile* row, double amount) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef double value
    point.lag += point.scale
    amount *= 1 / point.scale  # so that the division need not wait for the amount
    cdef double late = -point.lag * amount
    for k in range(row.n_values):
        j, value = row.columns[k], row.values[k]
        point.x[j] += amount * value
        point.total[j] += late * value


cdef inline void move(Iterate* point, const Tile* tile, Py_ssize_t n,
                      const double* amounts) noexcept nogil:
    """For each of the first n rows: add the point to the sum, then `amount * row` to the point."""
    cdef double late[BLOCK]
    if tile.columns == NULL:
        defer(point, n, amounts, late)
        point.ops.move(n, point.d, tile.values, tile.stride, amounts, point.x, late, point.total)
    else:
        move_sparse(point, tile, amounts[0])


cdef inline void move_and_measure(Iterate* point, const Tile* tile, const double* amounts,
                                  double* scores, double* gram) noexcept nogil:
    """`move` by a block of dense rows and `measure` the next block, in one sweep."""
    cdef double late[BLOCK]
    defer(point, BLOCK, amounts, late)
    point.ops.move_and_measure(point.d, tile.values, tile.stride, amounts, point.x, late,
                               point.total, scores, gram)


cdef inline void settle(Iterate* point) noexcept nogil:
    """Make `x` the point itself and `total` the sum itself. Dense rows need a scale of 1."""
    cdef Py_ssize_t j
    cdef double scale = point.scale, lag = point.lag
    for j in range(point.d):
        point.total[j] += lag * point.x[j]
        point.x[j] *= scale
    point.scale, point.lag = 1, 0
