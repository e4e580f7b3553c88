"""Each loss as the solvers and the stream need it: slopes and curvatures for blocks of rows."""

import numpy as np

from clipcore.oracles import Huber, Quantile, Tweedie

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from clipcore._core.memory cimport Memory, data

cdef double TOWARD_LABEL = 1.0 / 8  # of the way, that full damping moves a softmax's shares
cdef double TIED = 1e-9
TIE = TIED  # a residual within this many of the target's units is zero


cdef class Family:
    """A smooth loss of one score.

    `degree` is the power of the target's unit by which the loss grows.
    """

    def __init__(self, Loss loss not None):
        self.loss, self.form, self.clips = loss, PLAIN, True
        self.n_scores = self.n_outputs = loss.outputs
        self.degree = 2 - loss.power if isinstance(loss, Tweedie) else 2
        self.lowest_slope, self.highest_slope = -INFINITY, INFINITY

    @property
    def jump(self):
        """Of the slope, across a kink."""
        return self.highest_slope - self.lowest_slope

    @property
    def slope_variance(self):
        """At a kink, where the slopes average zero."""
        return -self.lowest_slope * self.highest_slope

    cdef void expand_some(self, const Points* at, double damping,
                          const double* balance) noexcept nogil:
        """Fill `at`. The curvature is at least `damping` times the loss's cautious one."""
        cdef Local local[STEP]
        cdef Py_ssize_t i
        self.loss.expand(at.n, at.scores, at.targets, 1, local)
        for i in range(at.n):
            at.slopes[i], at.squares[i] = local[i].slope, local[i].slope * local[i].slope
            at.stiffness[i] = max(damping * local[i].secant, local[i].curvature)
            at.curvatures[i] = at.stiffness[i]

    def expand(self, const double[:, ::1] scores, const double[::1] targets, scale=1.0,
               double damping=0, const double[::1] balance=None):
        """The slopes and curvatures (a row for each output), the stiffness and the squares."""
        cdef Py_ssize_t start = 0, n = len(targets), outputs = self.n_outputs
        cdef Points at
        if scores.shape[0] != self.n_scores or scores.shape[1] != n:
            raise ValueError("the scores do not match the targets")
        result, scales = np.empty((2 * outputs + 2, n)), np.full(n, scale, np.float64)
        cdef double* out = data(result)
        cdef const double* sizes = data(scales)
        with nogil:
            while start < n:
                at = Points(min(STEP, n - start), n, &scores[0, start], &targets[start],
                            sizes + start, out + start, out + outputs * n + start,
                            out + 2 * outputs * n + start, out + (2 * outputs + 1) * n + start)
                self.expand_some(&at, damping, NULL if balance is None else &balance[0])
                start += STEP
        return result[:outputs], result[outputs:2 * outputs], *result[2 * outputs:]


@cython.final
cdef class Classes(Family):
    """A softmax. In the sizes, `balance` makes a rare class count for as much as a common one."""

    cdef Memory memory
    cdef double* packed  # the scores, then the slopes

    def __init__(self, Loss loss not None):
        Family.__init__(self, loss)
        self.form, self.memory = SHARES, Memory()
        self.packed = self.memory.scratch(2 * STEP * self.n_scores)

    cdef void expand_some(self, const Points* at, double damping,
                          const double* balance) noexcept nogil:
        cdef Local local[STEP]
        cdef Py_ssize_t i, k, m = self.n_scores, n = at.n
        cdef double* slopes = self.packed + STEP * m
        cdef double weight, kept = 1 - damping * TOWARD_LABEL
        cdef double* shares
        for k in range(m):
            memcpy(self.packed + k * n, at.scores + k * at.stride, n * sizeof(double))
        self.loss.expand_all(n, self.packed, at.targets, slopes, local)
        for k in range(m):
            memcpy(at.slopes + k * at.stride, slopes + k * n, n * sizeof(double))
            for i in range(n):
                at.curvatures[k * at.stride + i] = kept * slopes[k * n + i]
        for i in range(n):
            at.curvatures[<Py_ssize_t>at.targets[i] * at.stride + i] += 1
            at.stiffness[i] = at.squares[i] = 0
        for k in range(m):
            weight, shares = 1 if balance == NULL else balance[k], at.curvatures + k * at.stride
            for i in range(n):
                at.stiffness[i] += weight * shares[i] * (1 - shares[i])
            for i in range(n):
                at.squares[i] += weight * slopes[k * n + i] * slopes[k * n + i]


@cython.final
cdef class Pinball(Family):
    """The slope is exact. The kink's curvature is spread evenly over residuals within the scale."""

    def __init__(self, Loss loss not None):
        Family.__init__(self, loss)
        self.degree, self.clips = 1, False
        self.lowest_slope, self.highest_slope = loss.slope(0, 1), loss.slope(1, 0)

    cdef void expand_some(self, const Points* at, double damping,
                          const double* balance) noexcept nogil:
        cdef Py_ssize_t i
        cdef double gap, low = self.lowest_slope, high = self.highest_slope
        cdef double middle = (low + high) / 2, half = (high - low) / 2
        cdef double steepest = max(low * low, high * high)
        cdef double slopes[STEP]
        cdef double inside[STEP]
        for i in range(at.n):  # few arrays in each loop, so that it is vectorised
            gap = at.scores[i] - at.targets[i]
            slopes[i] = middle + half * min(max(gap * (1 / TIED), -1), 1)
            inside[i] = 1.0 if fabs(gap) <= at.scales[i] else 0.0
        for i in range(at.n):
            at.curvatures[i] = at.stiffness[i] = inside[i] * half / at.scales[i]
        for i in range(at.n):  # a row in the band may end on either side, so both count alike
            at.slopes[i] = slopes[i]
            at.squares[i] = max(slopes[i] * slopes[i], inside[i] * steepest)


@cython.final
cdef class JointHuber(Family):
    """``scale * (huber(residual / scale) + 1/2)``, which is convex. The scale is an output."""

    def __init__(self, Loss loss not None):
        Family.__init__(self, loss)
        self.n_outputs, self.form, self.degree = 2, OUTER, 1
        self.clips, self.fits_scale = False, True
        self.lowest_slope, self.highest_slope = -loss.threshold, loss.threshold

    cdef void expand_some(self, const Points* at, double damping,
                          const double* balance) noexcept nogil:
        cdef Py_ssize_t i
        cdef double gap, size, limit, threshold = self.highest_slope
        cdef double slopes[STEP]
        cdef double curvatures[STEP]
        for i in range(at.n):  # few arrays in each loop, so that it is vectorised
            gap, limit = at.scores[i] - at.targets[i], threshold * at.scales[i]
            size = threshold / max(fabs(gap), limit)
            slopes[i], curvatures[i] = gap * size, size * (1.0 if fabs(gap) <= limit else damping)
        for i in range(at.n):
            at.slopes[i], at.slopes[at.stride + i] = slopes[i], (1 - slopes[i] * slopes[i]) / 2
        for i in range(at.n):
            size = sqrt(curvatures[i])
            at.curvatures[i], at.curvatures[at.stride + i] = size, -slopes[i] * size
        for i in range(at.n):
            at.stiffness[i], at.squares[i] = curvatures[i], slopes[i] * slopes[i]


def mean_loss(Loss loss not None, scores, const double[::1] targets, const double[::1] weights,
              double scale):
    """For scores with a row for each target. A row of weight 0 is not looked at."""
    cdef const double[:, ::1] by_row = np.ascontiguousarray(scores)
    cdef Py_ssize_t i
    cdef double total = 0, weight = 0
    for i in range(len(targets)):
        if weights[i]:
            total += weights[i] * loss.value(&by_row[i, 0], targets[i], scale)
            weight += weights[i]
    return total / weight if weight else 0.0


def family_of(Loss loss not None):
    """A new one each time: a family has scratch space, and serves one thread."""
    if isinstance(loss, Quantile):
        return Pinball(loss)
    if isinstance(loss, Huber):
        return JointHuber(loss)
    return Family(loss) if loss.outputs == 1 else Classes(loss)
