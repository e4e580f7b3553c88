cimport cython
from libc.math cimport fabs, isfinite

cdef enum:
    MANY_VARIED = 400  # the rule treats all greater counts of varied cells alike


# One column's sums, of z = (cell - centre) * scale. It fills one cache line.
cdef struct Column:
    double centre
    double scale
    double sums  # of w z
    double cross  # of w^2 z
    double squares  # of w^2 z^2
    double excess  # what errors add to `squares` for the mass clipped away
    double n_varied  # the cells that differ from the centre, exact up to MANY_VARIED
    double precision  # 1 / scatter at the stream's last refresh


@cython.final
cdef class Moments:
    cdef Py_ssize_t d
    cdef object table
    cdef Column* columns
    cdef double weight_scale  # w is a row's weight times this
    cdef double weight, weight_squares
    cdef double weight_limit  # the greatest w of a short row, at the stream's last refresh

    cdef Moments copy(self)
    cdef void fit_weight(self, double weight) noexcept nogil
    cdef void rescale_weights(self, double scale) noexcept nogil
    cdef double mean(self, const Column* column) noexcept nogil
    cdef double scatter(self, const Column* column, double x) noexcept nogil
    cdef void shift(self, Column* column, double x) noexcept nogil
    cdef void move_centre(self, Column* column, double centre) noexcept nogil
    cdef void add(self, Moments other, double n_other) noexcept


cdef void widen(Column* column, double distance) noexcept nogil


cdef inline void fit_cell(Column* column, double cell) noexcept nogil:
    """Widen the column's unit, if need be, to take the cell without overflow."""
    if fabs(cell - column.centre) * column.scale > 1:
        widen(column, fabs(cell - column.centre))


cdef inline double deviation(const Column* column, double cell) noexcept nogil:
    cdef double gap = cell - column.centre
    if isfinite(gap):
        return gap * column.scale
    return cell * column.scale - column.centre * column.scale


cdef inline double cell_at(const Column* column, double z) noexcept nogil:
    """The inverse of `deviation`."""
    cdef double gap = z / column.scale
    if isfinite(gap):
        return column.centre + gap
    return (column.centre * column.scale + z) / column.scale
