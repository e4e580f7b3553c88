"""The per-row unknowns of the interior-point method."""

import numpy as np

cimport cython

from clipcore._core.clamp cimport larger
from clipcore._core.memory cimport data


@cython.final
cdef class Slacks:
    """A residual is ``above - below``, and its slope lies `up` under the highest and `down` over
    the lowest. At the solution, ``above * up`` and ``below * down`` are zero."""

    cdef Py_ssize_t n
    cdef double highest
    cdef object arrays
    cdef const double* weights
    cdef double* above
    cdef double* below
    cdef double* up
    cdef double* down
    cdef double* curvature
    cdef double* aim_above  # the aim for above * up, over up
    cdef double* aim_below
    cdef double* move_above
    cdef double* move_below
    cdef double* move_slope

    def __cinit__(self, weights, above, below, up, down, double highest):
        cdef Py_ssize_t k, n = len(weights)
        self.n, self.highest, self.arrays = n, highest, np.zeros((11, n))
        for k, values in enumerate((weights, above, below, up, down)):
            self.arrays[k] = values
        self.weights = data(self.arrays)
        self.above = data(self.arrays) + n
        self.below, self.up, self.down = self.above + n, self.above + 2 * n, self.above + 3 * n
        self.curvature = self.above + 4 * n
        self.aim_above, self.aim_below = self.above + 5 * n, self.above + 6 * n
        self.move_above, self.move_below = self.above + 7 * n, self.above + 8 * n
        self.move_slope = self.above + 9 * n

    def curvatures(self):
        """How each slope answers a change of its score. This starts an iteration."""
        cdef Py_ssize_t i
        for i in range(self.n):
            self.curvature[i] = self.up[i] * self.down[i] / (
                self.above[i] * self.down[i] + self.below[i] * self.up[i])
        self.arrays[6:] = 0
        return self.arrays[5]

    def aim(self, double gap):
        """Aim each product at `gap`, less the second-order term of the move last found."""
        cdef Py_ssize_t i
        for i in range(self.n):
            self.aim_above[i] = (gap + self.move_above[i] * self.move_slope[i]) / self.up[i]
        for i in range(self.n):
            self.aim_below[i] = (gap - self.move_below[i] * self.move_slope[i]) / self.down[i]

    cdef inline double drift(self, Py_ssize_t i) noexcept:
        return self.above[i] - self.below[i] - self.aim_above[i] + self.aim_below[i]

    def amounts(self):
        """The weighted slopes that the aim gives if no score changes."""
        cdef Py_ssize_t i
        amounts = np.empty((1, self.n))
        cdef double* out = data(amounts)
        for i in range(self.n):
            out[i] = self.weights[i] * (self.highest - self.up[i]
                                        + self.curvature[i] * self.drift(i))
        return amounts

    def follow(self, const double[::1] changes not None):
        """Find the move that goes with these changes of the scores, and its two limits."""
        cdef Py_ssize_t i
        cdef double slope, rise, fall, primal = 1e-300, dual = 1e-300
        for i in range(self.n):
            slope = self.curvature[i] * (changes[i] + self.drift(i))
            rise, fall = slope / self.up[i], -slope / self.down[i]
            self.move_slope[i] = slope
            self.move_above[i] = self.aim_above[i] + self.above[i] * (rise - 1)
            self.move_below[i] = self.aim_below[i] + self.below[i] * (fall - 1)
            primal = larger(larger(-self.move_above[i] / self.above[i],
                                   -self.move_below[i] / self.below[i]), primal)
            dual = larger(larger(rise, fall), dual)
        return np.array([1 / primal, 1 / dual])

    def gap(self, double length, double slope_length):
        """The weighted sum of the products, after the residuals and the slopes go these lengths."""
        cdef Py_ssize_t i
        cdef double total = 0, slope
        for i in range(self.n):
            slope = slope_length * self.move_slope[i]
            total += self.weights[i] * (
                (self.above[i] + length * self.move_above[i]) * (self.up[i] - slope)
                + (self.below[i] + length * self.move_below[i]) * (self.down[i] + slope))
        return total

    def undecided(self):
        """The weighted sum of ``up * down``, which is 0 for a row that is off the kink."""
        cdef Py_ssize_t i
        cdef double total = 0
        for i in range(self.n):
            total += self.weights[i] * self.up[i] * self.down[i]
        return total

    def move(self, double length, double slope_length):
        cdef Py_ssize_t i
        for i in range(self.n):
            self.above[i] += length * self.move_above[i]
            self.below[i] += length * self.move_below[i]
        for i in range(self.n):
            self.up[i] -= slope_length * self.move_slope[i]
            self.down[i] += slope_length * self.move_slope[i]
