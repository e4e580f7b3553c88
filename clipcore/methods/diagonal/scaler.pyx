"""The columns' centres and scales, and rows in the coordinates z = (row - centre) * scale."""

from clipcore.methods import scales
from clipcore.methods.diagonal.state import Scaling

cimport cython
from libc.math cimport copysign, fabs

from clipcore._core.kernels cimport BLOCK, fused, padded
from clipcore._core.limits cimport LARGEST, SMALLEST
from clipcore._core.loop cimport require_finite
from clipcore._core.rows cimport column_of, row_size
from clipcore.methods.diagonal.pilot cimport median_of, spread_of

# The scale of a column that has not varied yet. It makes the first deviation look enormous,
# which sends that row to `standardise_extreme`.
UNSEEN = scales.NO_SCALE
cdef double LARGEST_Z = 1e30  # standardised values are capped, so that their squares are finite
cdef double WILD_Z = 1e6  # a row with such a value may not set another column's scale


cdef double cell(const Tile* row, Py_ssize_t j) noexcept nogil:
    """The first row's value in column j."""
    if row.columns == NULL:
        return row.values[j]
    cdef Py_ssize_t middle, low = 0, high = row.n_values
    while low < high:
        middle = (low + high) // 2
        if row.columns[middle] < j:
            low = middle + 1
        else:
            high = middle
    return row.values[low] if low < row.n_values and row.columns[low] == j else 0


@cython.final
cdef class Scaler:
    """Columns are centred only if there is an intercept, whose own column comes last."""

    def __cinit__(self, Py_ssize_t d, bint intercept):
        self.kernels, self.memory = fused(), Memory()
        self.d, self.p = d, d + 1 if intercept else d
        self.width = padded(self.p)
        self.centre = self.memory.state("centre", self.p)
        self.scale = self.memory.state("scale", self.p)
        self.z = self.memory.scratch(BLOCK * self.width)
        self.z_columns = <int32_t*>self.memory.scratch(self.p // 2 + 1)
        self.centred = <int32_t*>self.memory.scratch(self.p // 2 + 1)
        self.centred_cells = self.memory.scratch(self.p)

    cdef int calibrate(self, Pilot pilot, const Py_ssize_t* used, Py_ssize_t n_used) except -1:
        """Centre each used column on its median, and scale it by its median non-zero deviation."""
        cdef Py_ssize_t i, j, k, n = pilot.n
        cdef double spread
        cdef double* column = pilot.spare
        cdef Tile row
        cdef Memory memory = Memory()
        cdef Py_ssize_t* n_read = <Py_ssize_t*>memory.scratch(n)  # of each row's entries
        for j in range(self.d):
            self.scale[j] = UNSEEN
        for k in range(n_used):
            j = used[k]
            for i in range(n):
                row, column[i] = pilot.row(i), 0
                if n_read[i] < row.n_values and row.columns[n_read[i]] == j:
                    column[i] = row.values[n_read[i]]
                    n_read[i] += 1
                column[n + i] = column[i]
            if self.p > self.d and (middle := median_of(column, n)) != 0:
                self.centre[j] = middle
            spread = spread_of(column + n, n, self.centre[j])
            self.scale[j] = 1 / spread if spread else UNSEEN
        if self.p > self.d:  # rows read as zero there, so this makes the intercept's column of ones
            self.centre[self.d], self.scale[self.d] = -1, 1
        self.list_centred()
        return 0

    cdef void share_scale(self) noexcept nogil:
        """Give every column the widest one's scale."""
        cdef Py_ssize_t j
        cdef double scale = UNSEEN
        for j in range(self.d):
            scale = min(scale, self.scale[j])
        for j in range(self.d):
            self.scale[j] = 1 if scale == UNSEEN else scale

    cdef void list_centred(self) noexcept nogil:
        cdef Py_ssize_t j
        self.n_centred = 0
        for j in range(self.p):
            if self.centre[j] != 0:
                self.centred[self.n_centred] = <int32_t>j
                self.n_centred += 1

    cdef void standardise(self, const Tile* tile, Py_ssize_t n, Tile* out) noexcept nogil:
        """Put the first n rows in `z`. Sparse ones stay so, as a sparse column's median is 0."""
        cdef Py_ssize_t j, k, count = 0
        cdef bint any_centred = self.n_centred > self.p - self.d
        out[0] = tile[0]
        out.n, out.values, out.stride, out.n_values = n, self.z, self.width, self.p
        if tile.columns == NULL:
            self.kernels.standardise(n, self.d, tile.values, tile.stride, self.centre, self.scale,
                                     self.z, self.width)
            return
        for k in range(tile.n_values):
            j = tile.columns[k]
            if any_centred and self.centre[j] != 0:
                self.centred_cells[j] = tile.values[k]
            else:
                self.z[count], self.z_columns[count] = tile.values[k] * self.scale[j], <int32_t>j
                count += 1
        for k in range(self.n_centred):
            j = self.centred[k]
            self.z[count + k] = (self.centred_cells[j] - self.centre[j]) * self.scale[j]
            self.z_columns[count + k], self.centred_cells[j] = <int32_t>j, 0
        out.columns, out.n_values = self.z_columns, count + self.n_centred

    cdef int standardise_extreme(self, const Tile* row, Tile* out) except -1 nogil:
        """The same for one row whose norm looks enormous. Its values are capped.

        A column that varies here for the first time takes its scale from this deviation.
        """
        cdef Py_ssize_t k, j
        cdef double largest = 0, deviation
        require_finite(row.values, row_size(row, self.d))
        self.standardise(row, 1, out)
        for k in range(out.n_values):
            if self.scale[column_of(out, k)] != UNSEEN:
                self.z[k] = min(max(self.z[k], -LARGEST_Z), LARGEST_Z)
                largest = max(largest, fabs(self.z[k]))
        for k in range(out.n_values):
            j = column_of(out, k)
            if self.z[k] != 0 and self.scale[j] == UNSEEN:
                deviation, self.z[k] = cell(row, j) - self.centre[j], 0
                if largest < WILD_Z and SMALLEST < fabs(deviation) < LARGEST:
                    self.scale[j], self.z[k] = 1 / fabs(deviation), copysign(1, deviation)
        return 0

    def state(self):
        return Scaling(**self.memory.copies())

    def restore(self, scaling):
        self.memory.restore(vars(scaling))
        self.list_centred()
