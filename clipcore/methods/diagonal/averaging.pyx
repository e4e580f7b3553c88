"""The O(d) work between epochs: the average, the columns' scales and the step size."""

from dataclasses import fields

import numpy as np

from clipcore.methods.diagonal.state import Iterates, Pace

cimport cython
from libc.math cimport exp, pow, sqrt
from libc.string cimport memcpy, memmove, memset

from clipcore._core.clamp cimport smaller
from clipcore._core.memory cimport data, to_array
from clipcore.methods.diagonal.scaler cimport UNSEEN

cdef enum:
    EPOCHS = 64  # that are remembered; earlier ones have no weight to speak of
    RECORD = 3  # numbers for each
    BAND = 256  # columns that are rescaled together, by loops simple enough to be vectorised
    ROWS_PER_EPOCH_ROW = 8  # an epoch adds an eighth to the stream,
    SHORTEST_EPOCH = 8  # and this many rows

cdef double SHORTEST_PERIOD = 16
cdef double VALUES_PER_COLUMN = 4  # in the rows of one period
cdef long long NO_PERIOD = 1LL << 60
cdef double LARGEST_SCALE = 1e290
cdef double FIRST_GAIN = 0.5
cdef double LEAST_GAIN = 0.3  # over the root of the rows for each column
cdef double GAIN_RATE = 3  # an epoch multiplies the gain by at most exp of this
cdef double DRIFT_MEMORY = 0.95
cdef double FIRST_EMPHASIS = 1e-60  # it only grows
cdef double EARLY_POWER = 5  # row t weighs t to this power in the average, until it has settled
cdef double SETTLED_ROWS = 30  # for each column


cdef inline void multiply(double* values, const double* factors, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        values[j] *= factors[j]


@cython.final
cdef class Averager:
    """Each of the `Iterates` holds a padded row for each of m scores.

    Without `adapts`, the columns keep their scales. `constrain(x, scale)` projects an iterate.
    """

    def __cinit__(self, Scaler scaler not None, Py_ssize_t m, double alpha, constrain, bint adapts):
        cdef Py_ssize_t k
        self.scaler, self.m, self.p, self.width = scaler, m, scaler.p, scaler.width
        self.alpha, self.constrain, self.adapts = alpha, constrain, adapts
        self.corrects = alpha != 0 or constrain is not None
        self.memory = Memory()
        self.x, self.total = self.iterate("x"), self.iterate("total")
        self.epoch_total, self.average = self.iterate("epoch_total"), self.iterate("average")
        self.anchor, self.drift = self.iterate("anchor"), self.iterate("drift")
        self.path_mean, self.path_spread = self.iterate("path_mean"), self.iterate("path_spread")
        self.history = self.memory.state("history", RECORD * EPOCHS)
        self.squares = self.memory.state("squares", self.p)
        self.counts = self.memory.state("counts", self.p)
        self.memory.saved["history"] = self.memory.saved["history"].reshape(EPOCHS, RECORD)
        self.points = <Iterate*>self.memory.scratch(m * (sizeof(Iterate) // sizeof(double) + 1))
        for k in range(m):
            self.points[k] = Iterate(&scaler.kernels.ops, self.p, self.x + k * self.width,
                                     self.total + k * self.width, 1, 0)

    cdef double* iterate(self, str name) except NULL:
        cdef double* start = self.memory.state(name, self.m * self.width)
        self.memory.saved[name] = self.memory.saved[name].reshape(self.m, -1)[:, :self.p]
        return start

    cdef void start(self, const double* intercepts, double usual_norm,
                    double usual_curvature) noexcept nogil:
        cdef Py_ssize_t i, k
        if self.p > self.scaler.d:
            for k in range(self.m):
                i = k * self.width + self.scaler.d
                self.x[i] = self.anchor[i] = intercepts[k]
        self.progress.usual_norm, self.progress.usual_curvature = usual_norm, usual_curvature
        self.progress.gain, self.progress.emphasis = FIRST_GAIN, FIRST_EMPHASIS
        self.progress.period = NO_PERIOD

    cdef void penalise(self, double* x) noexcept nogil:
        """The ridge's proximal step, for all the steps since the last correction."""
        cdef Py_ssize_t j, k
        cdef const double* scale = self.scaler.scale
        cdef double strength = self.progress.stride * self.alpha
        if self.alpha == 0:
            return
        for k in range(self.m):
            for j in range(self.scaler.d):
                if scale[j] != UNSEEN:
                    x[k * self.width + j] /= 1 + strength * scale[j] * scale[j]

    cdef int project(self, double* x) except -1 nogil:
        cdef Py_ssize_t size = self.m * self.width
        if self.constrain is None:
            return 0
        with gil:
            point = to_array(x, size).reshape(self.m, -1)
            point[:, :self.p] = self.constrain(point[:, :self.p], self.scaler.memory.saved["scale"])
            memcpy(x, data(point), size * sizeof(double))
        return 0

    cdef int correct_steps(self) except -1 nogil:
        """Apply the penalty and the constraint. Only the corrected point may be averaged."""
        cdef Py_ssize_t i, k
        cdef double n_steps = self.points[0].lag
        self.penalise(self.x)
        self.progress.epoch_stride += self.progress.stride
        self.progress.stride = 0
        if not self.corrects:
            return 0
        self.project(self.x)
        for i in range(self.m * self.width):
            self.epoch_total[i] += n_steps * self.x[i]
            if self.total[i] != 0:  # sparse rows leave it untouched
                self.total[i] = 0
        for k in range(self.m):
            self.points[k].lag = 0
        return 0

    cdef void average_epoch(self, double* end, double* wander) noexcept nogil:
        """Add the epoch, whose corrected iterate is `end`, to the average and to its path.

        With `wander` the state stays as it is, and `end` becomes the average in the user's units.
        """
        cdef Py_ssize_t i, j, k
        cdef const double* scale = self.scaler.scale
        cdef double rows = self.progress.rows, lag = self.points[0].lag
        cdef double weight = rows * self.progress.emphasis
        cdef double averaged = self.progress.averaged + weight, path_weight = weight * averaged**2
        cdef double share = 0, path_share = 0, per_row = 0
        cdef double total, average, value, intercept, gap, mean, spread
        if rows > 0:
            share, per_row = weight / averaged, 1 / rows
            path_share = path_weight / (self.progress.path_weight + path_weight)
        for k in range(self.m):
            intercept = 0
            for j in range(self.p):
                i = k * self.width + j
                total = lag * end[i] + (self.epoch_total[i] if self.corrects else self.total[i])
                average = self.average[i] + share * (total * per_row - self.average[i])
                value = average * (1 if scale[j] == UNSEEN else scale[j])
                intercept -= value * self.scaler.centre[j]
                if j == self.scaler.d:
                    value = intercept
                gap = value - self.path_mean[i]
                mean = self.path_mean[i] + path_share * gap
                spread = (1 - path_share) * (self.path_spread[i] + path_share * gap * gap)
                if wander == NULL:
                    self.average[i], self.path_mean[i], self.path_spread[i] = average, mean, spread
                else:
                    end[i], wander[i] = value, spread + (mean - value)**2
        if wander == NULL:
            self.progress.averaged = averaged
            self.progress.path_weight += path_weight

    cdef void record_epoch(self, double* history) noexcept nogil:
        cdef const Progress* sums = &self.progress
        cdef double* last = history + RECORD * (EPOCHS - 1)
        if sums.rows > 0:
            memmove(history, history + RECORD, RECORD * (EPOCHS - 1) * sizeof(double))
            last[0], last[1] = sums.rows, sums.rows * sums.emphasis
            last[2] = (sums.epoch_stride + sums.stride) * sums.curvatures / sums.rows

    cdef void close_epoch(self) noexcept nogil:
        """The steps must have been corrected."""
        cdef Py_ssize_t k
        cdef Progress* sums = &self.progress
        if sums.rows == 0:
            return
        self.average_epoch(self.x, NULL)
        self.record_epoch(self.history)
        memset(self.epoch_total if self.corrects else self.total, 0,
               self.m * self.width * sizeof(double))
        for k in range(self.m):
            self.points[k].lag = 0
        sums.usual_curvature = max(sums.secants / sums.rows, sums.usual_curvature / 2)
        sums.rows = sums.curvatures = sums.secants = sums.epoch_stride = 0

    cdef void rescale_band(self, Py_ssize_t first, Py_ssize_t n, double root) noexcept nogil:
        """A rare column's step grows as the root of its rarity, as in AdaGrad.

        Full standardisation would fit each rare word to its first row.
        """
        cdef Py_ssize_t j, k, start
        cdef double[BAND] inverses
        cdef double* scale = self.scaler.scale + first
        cdef double* squares = self.squares + first
        cdef const double* counts = self.counts + first
        cdef double ratio
        for j in range(n):
            ratio = sqrt(counts[j] * root / (squares[j] * sqrt(counts[j] + 1)))
            ratio = min(ratio, LARGEST_SCALE / scale[j]) if squares[j] > 0 else 1
            scale[j] *= ratio
            squares[j] *= ratio * ratio
            inverses[j] = 1 / ratio
        for k in range(self.m):
            start = k * self.width + first
            multiply(self.x + start, inverses, n)
            multiply(self.average + start, inverses, n)
            multiply(self.anchor + start, inverses, n)
            multiply(self.drift + start, inverses, n)

    cdef double rescale_columns(self, double n_rows) noexcept nogil:
        """Scale each column by its non-zero values, and return how many columns have any."""
        cdef Py_ssize_t j, d = self.scaler.d
        cdef double live = 0, norms = 0, values = 0
        if self.adapts:
            for j in range((d + BAND - 1) // BAND):
                self.rescale_band(j * BAND, min(BAND, d - j * BAND), sqrt(n_rows + 1))
        for j in range(self.p):
            live += smaller(self.counts[j], 1)
            norms += self.squares[j]
            values += self.counts[j]
        self.progress.usual_norm = norms / n_rows if norms else 1
        self.progress.period = <long long>max(
            SHORTEST_PERIOD, VALUES_PER_COLUMN * self.p * n_rows / max(values, n_rows)
        )
        return max(live, 1)

    cdef double agreement(self, double unit) noexcept nogil:
        """The cosine between this epoch's move and the earlier ones, which it then joins."""
        cdef Py_ssize_t i
        cdef double move, product = 0, now = 0, before = 0
        for i in range(self.m * self.width):
            move = self.x[i] - self.anchor[i]
            product += (move * unit) * (self.drift[i] * unit)
            now += (move * unit)**2
            before += (self.drift[i] * unit)**2
            self.drift[i], self.anchor[i] = move + DRIFT_MEMORY * self.drift[i], self.x[i]
        return product / sqrt(now) / sqrt(before) if now * before > 0 else 0

    cdef void adapt_gain(self, long long n_rows, double live, double unit) noexcept nogil:
        """Lengthen the step while the iterate keeps its direction, and shorten it when it turns."""
        cdef double gain = self.progress.gain * exp(GAIN_RATE * self.agreement(unit))
        cdef double least = LEAST_GAIN / sqrt(1 + n_rows / live)
        self.progress.gain = gain = min(max(gain, least), 1)
        # Late rows count for far more while the start still shows, and a little more afterwards.
        cdef bint settled = n_rows > SETTLED_ROWS * live and gain < 2 * least
        cdef double growth = 1 + self.epoch_rows(n_rows) / <double>n_rows
        self.progress.emphasis *= growth if settled else pow(growth, EARLY_POWER)

    cdef long long epoch_rows(self, long long n_rows) noexcept nogil:
        return max(n_rows // ROWS_PER_EPOCH_ROW + SHORTEST_EPOCH,
                   min(n_rows // 2, self.progress.period))

    cdef void open_epoch(self, long long n_rows) noexcept nogil:
        cdef Progress* progress = &self.progress
        progress.step = progress.gain / (progress.usual_norm * progress.usual_curvature)
        progress.next_epoch = n_rows + self.epoch_rows(n_rows)

    cdef tuple read(self):
        """The parameters, their wander and the history, as if the stream ended here."""
        cdef Py_ssize_t size = self.m * self.width
        end, wander = to_array(self.x, size), np.empty(size)
        history = self.memory.saved["history"].copy()
        self.penalise(data(end))
        self.project(data(end))
        self.average_epoch(data(end), data(wander))
        self.record_epoch(data(history))
        return end.reshape(self.m, -1)[:, :self.p], wander.reshape(self.m, -1)[:, :self.p], history

    cdef tuple state(self):
        """The last fields of a `DiagonalState`, from its `iterates` on."""
        self.progress.lag = self.points[0].lag
        arrays = self.memory.copies()
        iterates = Iterates(*[arrays[field.name] for field in fields(Iterates)])
        pace = Pace(**<dict>self.progress)
        return iterates, pace, arrays["history"], arrays["squares"], arrays["counts"]

    cdef int restore(self, state) except -1:
        cdef Py_ssize_t k
        self.memory.restore(vars(state) | vars(state.iterates))
        self.progress = vars(state.pace)
        for k in range(self.m):
            self.points[k].lag = self.progress.lag
        return 0
