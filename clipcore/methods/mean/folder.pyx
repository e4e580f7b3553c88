"""Folds rows into the moments, if they are too short ever to be clipped.

A cell's share is its weighted square over the scatter of its column's folded rows. That scatter
only grows, and the clip level with it, so a row whose shares are small now stays short.
"""

cimport cython
from libc.math cimport log, sqrt

from clipcore._core.kernels cimport prefetch
from clipcore._core.rows cimport cells_of, fetch_later_entries, row_of, weight
from clipcore.methods.mean.moments cimport Column, cell_at, deviation, fit_cell

cdef double SAFETY = 4  # a short row's share is this many times less than an outlier's
cdef double NO_SCATTER = 1e-300  # in a column without scatter, any deviation is long
cdef Py_ssize_t CACHED_WIDTH = 1 << 12  # past this, columns are prefetched for a sparse row


cdef inline void add_cell(Column* column, double w, double pull) noexcept nogil:
    column.sums += pull
    column.cross += w * pull
    column.squares += pull * pull
    column.n_varied += 1 if pull != 0 else 0


@cython.final
cdef class Folder:
    def __cinit__(self, Moments moments not None, double delta):
        self.moments, self.d, self.sweep = moments, moments.d, Sweep(moments.d)
        self.short_share = 1 / (SAFETY * max(log(1 / delta), 1))
        self.memory = Memory()
        self.centred = <int32_t*>self.memory.scratch(self.d // 2 + 1)
        self.listed = <int32_t*>self.memory.scratch(self.d // 2 + 1)
        self.centred_cells, self.pulls = self.memory.scratch(self.d), self.memory.scratch(self.d)
        self.follow()

    cdef void refresh(self) noexcept nogil:
        """Bring each centre within a standard deviation of the mean, and note the scatter.

        A centre of 0 keeps sparse rows sparse. Failing that, one that stays put may be the most
        common value, from which the varied cells are counted.
        """
        cdef Py_ssize_t j
        cdef Column* column
        cdef double x, scatter, variance
        for j in range(self.d):
            column = self.moments.columns + j
            x = self.moments.mean(column)
            scatter = self.moments.scatter(column, x)
            variance = scatter / self.moments.weight_squares
            if column.centre != 0 and (column.centre * column.scale + x)**2 < variance:
                self.moments.move_centre(column, 0)
            elif x * x > variance:
                self.moments.move_centre(column, cell_at(column, x))
            scatter = self.moments.scatter(column, self.moments.mean(column))
            column.precision = 1 / max(scatter, NO_SCATTER)
        self.moments.weight_limit = sqrt(self.short_share * self.moments.weight_squares)
        self.follow()

    cdef void follow(self) noexcept nogil:
        """Take on the moments' centres, scales and precisions."""
        cdef Py_ssize_t j
        cdef double n_live = 0
        self.n_centred = 0
        for j in range(self.d):
            if self.moments.columns[j].precision < 1 / NO_SCATTER:
                n_live += 1
            if self.moments.columns[j].centre != 0:
                self.centred[self.n_centred] = <int32_t>j
                self.n_centred += 1
        self.row_limit = self.short_share * n_live
        self.cell_limit = self.short_share * sqrt(n_live)  # one column matters less among many
        self.sweep.follow(self.moments)

    cdef bint fold_block_if_short(self, const Tile* tile, Py_ssize_t* n) noexcept nogil:
        """Fold up to n dense, unweighted rows, if even their sum of squares is short."""
        cdef Py_ssize_t j
        n[0] = self.sweep.measure(tile, n[0])
        if not self.block_is_short():
            return False
        self.sweep.add_sums(self.moments, n[0])
        for j in range(self.d):
            self.sweep.count_varied(self.moments, j, tile.values + j, n[0], tile.stride)
        return True

    cdef bint fold_columns_if_short(self, const Columns* rows, Py_ssize_t n) noexcept nogil:
        """The same for n that lie by columns."""
        cdef Py_ssize_t j
        self.sweep.measure_columns(rows, n)
        if not self.block_is_short():
            return False
        self.sweep.add_sums(self.moments, n)
        for j in range(self.d):
            self.sweep.count_varied(self.moments, j, cells_of(rows, j), n, 1)
        return True

    cdef bint fold_stretch_if_short(self, const Stretch* rows, Py_ssize_t n) noexcept nogil:
        """The same for n sparse ones."""
        self.sweep.measure_sparse(rows, n)
        if not self.block_is_short():
            return False
        self.sweep.add_sums(self.moments, n)
        self.sweep.count_sparse_varied(self.moments)
        return True

    cdef bint block_is_short(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double share, total = 0, w = self.moments.weight_scale
        for j in range(self.d):
            share = w * w * self.sweep.squares[j] * self.moments.columns[j].precision
            if not share <= self.cell_limit:
                return False
            total += share
        return total <= self.row_limit and w <= self.moments.weight_limit

    cdef Py_ssize_t fold_while_short(self, const Stretch* rows, Py_ssize_t n) noexcept nogil:
        """Fold up to n sparse rows, one by one, and say how many."""
        cdef Py_ssize_t i, k
        cdef Tile row
        for i in range(n):
            if self.d > CACHED_WIDTH and i + 1 < rows.n:
                for k in range(rows.starts[i + 1], rows.starts[i + 2]):
                    prefetch(self.moments.columns + rows.columns[k], 0)
            row = row_of(rows, i)
            fetch_later_entries(&row)
            if not self.fold_if_short(&row):
                return i
        return n

    cdef bint fold_if_short(self, const Tile* row) noexcept nogil:
        cdef double share, total = 0, w = weight(row, 0) * self.moments.weight_scale
        cdef Column* columns = self.moments.columns
        cdef Column* column
        if w > self.moments.weight_limit:
            return False
        if row.columns == NULL:
            return self.fold_dense_if_short(row.values, w)
        cdef Tile cells = self.with_centred(row)
        cdef Py_ssize_t k
        for k in range(cells.n_values):
            column = columns + cells.columns[k]
            self.pulls[k] = (cells.values[k] - column.centre) * column.scale * w
            share = self.pulls[k] * self.pulls[k] * column.precision
            if not share <= self.cell_limit:
                return False
            total += share
        if total > self.row_limit:
            return False
        for k in range(cells.n_values):
            add_cell(columns + cells.columns[k], w, self.pulls[k])
        self.moments.weight += w
        self.moments.weight_squares += w * w
        return True

    cdef bint fold_dense_if_short(self, const double* cells, double w) noexcept nogil:
        cdef Py_ssize_t j
        cdef double share, total = 0
        cdef Column* columns = self.moments.columns
        for j in range(self.d):
            self.pulls[j] = (cells[j] - columns[j].centre) * columns[j].scale * w
            share = self.pulls[j] * self.pulls[j] * columns[j].precision
            if not share <= self.cell_limit:
                return False
            total += share
        if total > self.row_limit:
            return False
        for j in range(self.d):
            add_cell(columns + j, w, self.pulls[j])
        self.moments.weight += w
        self.moments.weight_squares += w * w
        return True

    cdef void fold(self, const Tile* row) noexcept nogil:
        """Fold a sparse row of any length. A `refresh` must follow, since units may change."""
        cdef Py_ssize_t k
        cdef Column* column
        self.moments.fit_weight(weight(row, 0))
        cdef double w = weight(row, 0) * self.moments.weight_scale
        cdef Tile cells = self.with_centred(row)
        for k in range(cells.n_values):
            column = self.moments.columns + cells.columns[k]
            fit_cell(column, cells.values[k])
            add_cell(column, w, w * deviation(column, cells.values[k]))
        self.moments.weight += w
        self.moments.weight_squares += w * w

    cdef void fold_copies(self, const double* cells, double copies) noexcept nogil:
        """Fold a dense row of weight 1 so many times. The units must suit it already."""
        cdef Py_ssize_t j
        cdef Column* column
        cdef double pull, w = self.moments.weight_scale
        for j in range(self.d):
            column = self.moments.columns + j
            pull = w * deviation(column, cells[j])
            column.sums += copies * pull
            column.cross += copies * w * pull
            column.squares += copies * pull * pull
            column.n_varied += copies if pull != 0 else 0
        self.moments.weight += copies * w
        self.moments.weight_squares += copies * w * w

    cdef inline Tile with_centred(self, const Tile* row) noexcept nogil:
        """A sparse row, with its zeros listed too where they differ from the centre."""
        cdef Py_ssize_t j, k, n = 0
        if self.n_centred == 0 or row.n_values == self.d:
            return row[0]
        for k in range(row.n_values):
            j = row.columns[k]
            if self.moments.columns[j].centre != 0:
                self.centred_cells[j] = row.values[k]
            else:
                self.listed[n], self.pulls[n] = <int32_t>j, row.values[k]
                n += 1
        for k in range(self.n_centred):
            j = self.centred[k]
            self.listed[n + k], self.pulls[n + k] = <int32_t>j, self.centred_cells[j]
            self.centred_cells[j] = 0
        return Tile(1, self.pulls, 0, self.listed, n + self.n_centred, NULL, row.weights)
