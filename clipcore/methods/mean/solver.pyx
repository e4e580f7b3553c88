"""Solves the mean's equation, as `clipcore.reference.mean` states it, for held and folded rows."""

import numpy as np

from clipcore.methods import level
from clipcore.methods.mean import scatter

cimport cython
from libc.math cimport INFINITY, fabs, log, sqrt

from clipcore._core.memory cimport data
from clipcore.methods.mean.cells cimport Cells, VariedCells
from clipcore.methods.mean.held cimport HeldRows
from clipcore.methods.mean.moments cimport Column, Moments, cell_at, deviation, fit_cell
from clipcore.methods.mean.outliers cimport energy, outlier_count, sentinel_bound

cdef double ROWS_PER_OUTLIER = level.ROWS_PER_OUTLIER
cdef double MOST_SENTINELS = level.MOST_SENTINELS
cdef double REACH = scatter.REACH
cdef double CELL_MARGIN = level.CELL_MARGIN
cdef double TOLERANCE = 1e-10  # on the relative change in each row's factor
cdef Py_ssize_t MOST_STEPS = 1000


cdef double sum_at_centre(const Cells* cells, const double* amounts, Py_ssize_t n,
                          double total) noexcept nogil:
    """The sum of the amounts of the rows that are not listed, given that of all n."""
    cdef Py_ssize_t i, k
    cdef double listed = 0, others = 0
    if cells.n == n:
        return 0
    for k in range(cells.n):
        listed += amounts[cells.rows[k]]
    if listed <= total / 2:  # so subtraction is accurate
        return total - listed
    k = 0
    for i in range(n):
        if k < cells.n and cells.rows[k] == i:
            k += 1
        else:
            others += amounts[i]
    return others


@cython.final
cdef class Solver:
    """`moments` ends as those of all rows, clipped, about the estimate. The inputs are unchanged.

    Rows are numbered from the heaviest, as in `VariedCells`.
    """

    cdef readonly Moments moments
    cdef readonly Py_ssize_t n_clipped
    cdef VariedCells varied
    cdef Py_ssize_t n, d, n_live
    cdef double usual_weight, most_outliers
    cdef double* x  # the estimate, as a deviation from each centre
    cdef double* w  # 0 for a sentinel
    cdef double* later_squares  # the sum of w^2 from each row on
    cdef double* factors  # k
    cdef double* squared_lengths  # each row's squares over the columns' energies, summed
    cdef double* longest_cells  # the greatest term of that sum
    cdef double* worst_cells  # each row's greatest square, over the column's G^2
    cdef double* amounts  # whatever a step sums over the rows

    def __cinit__(self, Moments folded not None, HeldRows held not None, double n_rows,
                  double usual_weight, double delta, double total_rows):
        cdef Py_ssize_t i, j
        cdef double weight
        self.n, self.d, self.moments = held.n, held.d, folded.copy()
        self.varied = VariedCells(held, self.moments, held.n)
        self.x = <double*>self.varied.allocate((self.d + 7 * self.n + 1) * sizeof(double))
        self.w = self.x + self.d
        self.factors = self.w + self.n
        self.squared_lengths = self.factors + self.n
        self.longest_cells = self.squared_lengths + self.n
        self.worst_cells = self.longest_cells + self.n
        self.amounts = self.worst_cells + self.n
        self.later_squares = self.amounts + self.n
        for i in range(self.n):
            weight = held.weights[self.varied.held_row(i)]
            self.moments.fit_weight(weight)  # only the first can change the unit
            self.w[i], self.factors[i] = weight * self.moments.weight_scale, 1
        self.usual_weight = usual_weight * self.moments.weight_scale
        self.most_outliers = log(1 / delta)
        for j in range(self.d):
            self.mark_sentinels(self.moments.columns + j, self.varied.columns + j)
        self.later_squares[self.n] = 0
        for i in reversed(range(self.n)):
            self.w[i] *= self.factors[i]
            self.later_squares[i] = self.later_squares[i + 1] + self.w[i] * self.w[i]
        for j in range(self.d):
            self.standardise(self.moments.columns + j, self.varied.columns + j)
            self.x[j] = self.moments.mean(self.moments.columns + j)
        self.iterate(max(n_rows, total_rows), n_rows, delta)
        self.fold()

    def held_factors(self):
        """Each row's k, in the order in which they are held."""
        cdef Py_ssize_t i
        array = np.empty(self.n)
        cdef double* factors = data(array)
        for i in range(self.n):
            factors[self.varied.held_row(i)] = self.factors[i]
        return array

    cdef void mark_sentinels(self, const Column* column, const Cells* cells) noexcept nogil:
        """Set their rows' factors to 0. Lengths are halved, and not squared, lest they overflow."""
        cdef Py_ssize_t i, k
        cdef double most = min(MOST_SENTINELS, (column.n_varied + cells.n + 1) / ROWS_PER_OUTLIER)
        if cells.n == 0 or most < 1:
            return
        cdef double* lengths = self.varied.spare
        cdef double rest = sqrt(self.moments.scatter(column, self.moments.mean(column)))
        for k in range(cells.n):
            lengths[k] = self.w[cells.rows[k]] * fabs(cells.values[k] / 2 - column.centre / 2)
        cdef double bound = sentinel_bound(lengths, cells.n, <Py_ssize_t>most,
                                           rest / 2 / column.scale)
        if bound == INFINITY:
            return
        for k in range(cells.n):
            i = cells.rows[k]
            if self.capped_weight(i) * fabs(cells.values[k] / 2 - column.centre / 2) > bound:
                self.factors[i] = 0

    cdef inline double capped_weight(self, Py_ssize_t i) noexcept nogil:
        return min(self.w[i], self.usual_weight)

    cdef void standardise(self, Column* column, Cells* cells) noexcept nogil:
        """Drop the sentinels' cells, and turn the others into deviations."""
        cdef Py_ssize_t k, kept = 0
        for k in range(cells.n):
            if self.factors[cells.rows[k]] > 0:
                fit_cell(column, cells.values[k])
                cells.values[kept], cells.rows[kept] = cells.values[k], cells.rows[k]
                kept += 1
        cells.n = kept
        for k in range(kept):
            cells.values[k] = deviation(column, cells.values[k])
        column.n_varied += kept
        if column.n_varied > 0:
            self.n_live += 1

    cdef int iterate(self, double total_rows, double n_rows, double delta) except -1:
        """Clip the rows at x and move x to their mean, in turn."""
        if self.n == 0 or self.n_live == 0:
            return 0
        cdef double ratio = level.level_ratio(total_rows, self.n_live, delta)
        cdef double row_level = ratio * sqrt(self.n_live)
        cdef double cell_level = CELL_MARGIN * sqrt(sqrt(self.n_live))
        cdef Py_ssize_t step
        cdef bint settled
        for step in range(MOST_STEPS):
            self.measure_rows(total_rows / n_rows)
            settled = self.clip_rows(row_level, cell_level)
            if settled and step > 0:
                break
            self.average_rows()
        return 0

    cdef double column_energy(self, Py_ssize_t j, double z) noexcept nogil:
        """The energy about x. Of the cells at the centre, only the z heaviest can be outliers."""
        cdef const Cells* cells = self.varied.columns + j
        cdef Py_ssize_t i = 0, k = 0, n = cells.n
        cdef double* squares = self.varied.spare
        cdef double x = self.x[j], lighter
        while i < self.n and n < min(cells.n + z, self.n):
            if k < cells.n and cells.rows[k] == i:
                k += 1
            elif self.w[i] > 0:
                squares[n] = (self.w[i] * x)**2
                n += 1
            i += 1
        lighter = 0 if n == self.n else self.later_squares[i]
        for k in range(cells.n):
            squares[k] = (self.w[cells.rows[k]] * (cells.values[k] - x))**2
            if cells.rows[k] >= i:
                lighter -= self.w[cells.rows[k]]**2
        cdef double folded = self.moments.scatter(self.moments.columns + j, x)
        return energy(squares, n, folded + max(lighter, 0) * x * x, z)

    cdef void measure_rows(self, double growth) noexcept nogil:
        """Measure each row about x, but for its weight. Energies are `growth` times as great."""
        cdef Py_ssize_t i, j, k
        cdef double x, z, precision, share, at_centre = 0
        cdef const Cells* cells
        for i in range(self.n):
            self.squared_lengths[i] = self.longest_cells[i] = self.worst_cells[i] = 0
        for j in range(self.d):
            if self.moments.columns[j].n_varied == 0:
                continue
            cells, x = self.varied.columns + j, self.x[j]
            z = outlier_count(self.moments.columns[j].n_varied, self.most_outliers)
            precision = 1 / (growth * self.column_energy(j, z))
            at_centre += precision * x * x  # counted for every row, and taken back from the listed
            for k in range(cells.n):
                i, share = cells.rows[k], precision * (cells.values[k] - x)**2
                self.squared_lengths[i] += share - precision * x * x
                self.longest_cells[i] = max(self.longest_cells[i], share)
                self.worst_cells[i] = max(self.worst_cells[i], z * share)
        for i in range(self.n):
            self.squared_lengths[i] += at_centre

    cdef bint clip_rows(self, double row_level, double cell_level) noexcept nogil:
        """Set each row's factor, and say whether none has changed."""
        cdef Py_ssize_t i
        cdef double square, factor
        cdef bint settled = True
        for i in range(self.n):
            if self.w[i] == 0:
                continue
            square = min(self.squared_lengths[i] / (row_level * row_level), self.worst_cells[i])
            square = max(square, self.longest_cells[i] / (cell_level * cell_level))
            square *= self.capped_weight(i)**2
            factor = 1 / sqrt(square) if square > 1 else 1
            if fabs(factor - self.factors[i]) > TOLERANCE * factor:
                settled = False
            self.factors[i] = factor
        return settled

    cdef void average_rows(self) noexcept nogil:
        cdef Py_ssize_t i, j, k
        cdef double total, weight = self.moments.weight
        cdef const Cells* cells
        for i in range(self.n):
            self.amounts[i] = self.factors[i] * self.w[i]
            weight += self.amounts[i]
        for j in range(self.d):
            cells, total = self.varied.columns + j, self.moments.columns[j].sums
            for k in range(cells.n):
                total += self.amounts[cells.rows[k]] * cells.values[k]
            self.x[j] = total / weight if weight > 0 else 0

    cdef void fold(self) noexcept nogil:
        """Centre the moments on x, and add each held row as if it were x + k (row - x)."""
        cdef Py_ssize_t i, j
        cdef Column* column
        cdef double* cross = self.squared_lengths
        cdef double* squares = self.worst_cells
        cdef double* excess = self.amounts
        cdef double w, k, all_cross = 0, all_squares = 0, all_excess = 0
        for j in range(self.d):
            column = self.moments.columns + j
            self.moments.shift(column, self.x[j])
            column.centre, column.sums, column.precision = cell_at(column, self.x[j]), 0, 0
        for i in range(self.n):
            w, k = self.w[i], self.factors[i]
            cross[i], squares[i] = w * w * k, (w * k)**2
            excess[i] = (w * min(REACH * k, 1))**2 - squares[i]
            all_cross += cross[i]
            all_squares += squares[i]
            all_excess += excess[i]
            self.moments.weight += w
            self.moments.weight_squares += w * w
            if k < 1:
                self.n_clipped += 1
        for j in range(self.d):
            column = self.moments.columns + j
            column.cross += self.weighted_sum(j, cross, all_cross, False)
            column.squares += self.weighted_sum(j, squares, all_squares, True)
            if all_excess > 0:
                column.excess += self.weighted_sum(j, excess, all_excess, True)

    cdef inline double weighted_sum(self, Py_ssize_t j, const double* amounts, double total,
                                    bint squared) noexcept nogil:
        """The sum over held rows of an amount times the deviation from x, or times its square."""
        cdef Py_ssize_t k
        cdef const Cells* cells = self.varied.columns + j
        cdef double gap = -self.x[j]
        cdef double result = sum_at_centre(cells, amounts, self.n, total)
        result *= gap * gap if squared else gap
        for k in range(cells.n):
            gap = cells.values[k] - self.x[j]
            result += amounts[cells.rows[k]] * (gap * gap if squared else gap)
        return result
