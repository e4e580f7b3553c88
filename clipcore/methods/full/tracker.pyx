"""A running fit between solves, for a prediction before every row: clipped recursive Newton steps.

Its matrix covers the dense columns. Each sparse column, and each score, is taken on its own.
"""

from dataclasses import replace

import numpy as np

cimport cython
from libc.math cimport exp2, fabs, sqrt

from clipcore._core.clamp cimport clamp
from clipcore._core.kernels cimport fused, padded
from clipcore._core.memory cimport data
from clipcore.methods.full.block cimport add_entry_scores, fill_gaps, with_intercept
from clipcore.methods.full.family cimport SHARES, STEP

cdef double FADES_FROM = 2, GONE_AT = 6
FADE = FADES_FROM, GONE_AT  # a cell's distance, in roots of its column's energy
cdef double FARTHEST = 1e100, NARROWEST = 1e-9, SMALLEST = 1e-300
cdef double MOST_GROWTH = 1 << 20  # of the weights, before every sum is divided by it
cdef double LEAST_DAMPING = 0.05
# Slopes as one-sided as this many rows' in a row, and this share of all, mean it has lost track.
cdef double LOST_ROWS = 36, LOST_SHARE = 0.25


@cython.final
cdef class Tracker:
    """Old rows are forgotten by giving new ones growing weights, so a row costs O(non-zeros)."""

    def __cinit__(self, Family family not None, seed, gaps, half_life):
        frame = seed.frame
        cdef Py_ssize_t p = len(frame.centre) + 1, width = padded(p)
        cdef Py_ssize_t m = family.n_scores, outputs = family.n_outputs
        self.family, self.seed, self.memory = family, seed, Memory()
        self.running = seed.running._asdict()
        covariance = np.zeros((m, p, width))
        covariance[:, :, :p] = seed.covariance
        self.owners = [np.array(array, np.float64, order="C") for array in (
            seed.x, covariance, seed.variances, seed.energies, seed.bands, frame.scale)]
        self.x, self.covariance = data(self.owners[0]), data(self.owners[1])
        self.variances, self.energies = data(self.owners[2]), data(self.owners[3])
        self.bands = data(self.owners[4])
        self.row = Block(fused(), 1, p, width, len(frame.scale), self.memory.scratch(width), NULL,
                         &self.bounds[1], NULL, NULL, data(self.owners[5]) + p, NULL)
        if gaps is not None:
            self.owners.append(gaps)
            self.row.gaps = <int64_t*>data(gaps)
        self.centre, self.scale = self.memory.scratch(width), self.memory.scratch(width)
        with_intercept(frame.centre, frame.scale, self.centre, self.scale)
        self.spread, self.norms = self.memory.scratch(m * width), self.memory.scratch(m)
        self.scores = self.memory.scratch(m)
        self.at = Points(1, 1, self.scores, &self.target, &self.width,
                         self.memory.scratch(outputs), self.memory.scratch(outputs),
                         self.memory.scratch(1), self.memory.scratch(1))
        self.origin, self.target_factor = frame.origin, 1 / frame.unit
        self.gain, self.shift, self.weight_factor = frame.gain, frame.shift, 1 / frame.usual_weight
        self.rate, self.rise = 1 / half_life if half_life else 0, 1

    def current(self):
        """A seed from which another tracker would go on as this one does."""
        x, covariance, variances, energies = self.owners[:4]
        running = self.seed.running._replace(**self.running)
        return replace(self.seed, x=x, covariance=covariance[:, :, :self.row.p],
                       variances=variances, energies=energies, running=running)

    cdef void read(self, const double* cells, const int32_t* columns, const double* values,
                   Py_ssize_t n_entries, double offset, double* out) noexcept nogil:
        """Take up a row. Write its scores, in the user's units, to `out` unless that is NULL."""
        cdef Py_ssize_t k
        cdef Block* row = &self.row
        row.kernels.standardise(1, row.p - 1, cells, 0, self.centre, self.scale, row.z, row.width)
        row.starts, row.columns, row.values = NULL, columns, values
        if n_entries:
            row.starts, self.bounds[1] = &self.bounds[0], n_entries
            fill_gaps(row)
        for k in range(self.family.n_scores):
            row.kernels.project(1, row.p, row.z, row.width, self.x + k * row.n_columns,
                                self.scores + k)
            if n_entries:
                add_entry_scores(row, self.x + k * row.n_columns, self.scores + k)
            self.scores[k] += offset
            if out != NULL:
                out[k] = self.shift + self.gain * self.scores[k]

    cdef void learn(self, double y, double w, double time) noexcept nogil:
        """From the row last read."""
        cdef Py_ssize_t k
        cdef Running* running = &self.running
        running.n_rows += 1
        if self.rate:
            self.grow(time)
        cdef double fade = self.fade()
        if not fade:
            return
        w = min(w * self.weight_factor, FARTHEST)
        cdef double own = fade * min(w, 1), norm = self.measure()
        w *= fade * running.growth
        running.weight += w
        self.target = clamp((y - self.origin) * self.target_factor, -FARTHEST, FARTHEST)
        self.width = running.scale
        if self.family.loss.kinked:
            self.follow_kink(w)
        else:
            self.family.expand_some(&self.at, min(w * norm / self.width + LEAST_DAMPING, 1), NULL)
        if self.family.clips:
            w *= self.clip(own, w)
        elif self.family.fits_scale:
            self.watch_drift(w)
            running.scale = max(running.scale * (1 - w / running.weight * self.at.slopes[1]),
                                NARROWEST)
        for k in range(self.family.n_scores):
            self.step(k, w)

    cdef void grow(self, double time) noexcept nogil:
        cdef Running* running = &self.running
        cdef Py_ssize_t i, j, k, p = self.row.p, width = self.row.width
        cdef double* matrix
        if time - running.time != self.interval:
            self.interval = time - running.time
            self.rise = min(exp2(self.interval * self.rate), MOST_GROWTH)
        cdef double shrink, growth = running.growth * self.rise
        running.time, running.growth = time, growth
        if growth < MOST_GROWTH:
            return
        running.growth = 1
        running.weight /= growth
        running.squares /= growth
        running.curvatures /= growth
        running.drift /= growth
        running.scatter /= growth * growth
        for j in range(self.row.n_columns):
            if self.energies[j]:
                self.energies[j] = max(self.energies[j] / growth, 1)
        # What no row has shown lately becomes vague, but no more than that.
        for j in range(self.family.n_scores * (self.row.n_columns - p)):
            self.variances[j] = min(self.variances[j] * growth, running.vague)
        for k in range(self.family.n_scores):
            matrix = self.covariance + k * p * width
            for i in range(p):
                shrink = sqrt(min(running.vague / max(matrix[i * width + i], SMALLEST), growth))
                for j in range(p):
                    matrix[i * width + j] *= shrink
                    matrix[j * width + i] *= shrink

    cdef double fade(self) noexcept nogil:
        """The factor for the row's farthest cell. Each column's energy takes in its own."""
        cdef Py_ssize_t j, e
        cdef const Block* row = &self.row
        cdef double square, farthest = 0, growth = self.running.growth
        for j in range(row.p - 1):
            square = row.z[j] * row.z[j]
            if square * growth <= self.energies[j]:
                self.energies[j] += square * growth
            else:
                farthest = max(self.look_at(j, square), farthest)
        if row.starts != NULL:
            for e in range(row.ends[0]):
                square = (row.values[e] * row.scale[row.columns[e]])**2
                farthest = max(self.look_at(row.p + row.columns[e], square), farthest)
        if farthest <= FADES_FROM * FADES_FROM:
            return 1
        return max((GONE_AT - sqrt(farthest)) / (GONE_AT - FADES_FROM), 0)**2

    cdef double look_at(self, Py_ssize_t j, double square) noexcept nogil:
        """A cell's squared distance. A column that varies for the first time starts out vague."""
        cdef Py_ssize_t k, p = self.row.p, width = self.row.width
        cdef double growth = self.running.growth, energy = self.energies[j], vague
        if not square < FARTHEST:
            return FARTHEST
        if energy:
            energy = max(energy, growth)
            self.energies[j] += min(square * growth, energy / self.running.outliers)
            return square * growth / energy
        if square > 1 / FARTHEST:
            self.energies[j], vague = square * growth, self.running.vague / (square * growth)
            for k in range(self.family.n_scores):
                if j < p:
                    self.covariance[(k * p + j) * width + j] = vague
                else:
                    self.variances[k * (self.row.n_columns - p) + j - p] = vague
        return 0

    cdef double measure(self) noexcept nogil:
        """Find each score's ``a' H^-1 a``, and return the largest."""
        cdef Py_ssize_t k, e
        cdef const Block* row = &self.row
        cdef double* spread
        cdef double largest = 0
        for k in range(self.family.n_scores):
            spread = self.spread + k * row.width
            row.kernels.project(row.p, row.p, self.covariance + k * row.p * row.width, row.width,
                                row.z, spread)
            row.kernels.project(1, row.p, row.z, row.width, spread, self.norms + k)
            if row.starts != NULL:
                for e in range(row.ends[0]):
                    self.norms[k] += (self.variances[k * (row.n_columns - row.p) + row.columns[e]]
                                      * (row.values[e] * row.scale[row.columns[e]])**2)
            self.norms[k] = max(self.norms[k], 0)
            largest = max(largest, self.norms[k])
        return largest

    cdef inline double curvature_of(self, Py_ssize_t k) noexcept nogil:
        if self.family.form == SHARES:
            return self.at.curvatures[k] * (1 - self.at.curvatures[k])
        return self.at.stiffness[0]

    cdef double clip(self, double own, double w) noexcept nogil:
        """The row's k, at the level that the running dispersion gives, which then takes it in."""
        cdef Running* running = &self.running
        cdef Py_ssize_t k
        cdef double square = 0, length = 0, leverage = 0, factor = 1, before = running.squares
        for k in range(self.family.n_scores):
            square += (own * self.at.slopes[k])**2 * running.growth
            length += (own * self.at.slopes[k])**2 * running.growth * self.norms[k]
            leverage = max(leverage, w * self.curvature_of(k) * self.norms[k])
        cdef double level = running.allowance * max(before / running.curvatures,
                                                    running.least_dispersion)
        # The row's own curvature, clipped too, shortens it: k^2 length = level (1 + k leverage).
        if 0 < level * (1 + leverage) < length:
            level /= length
            factor = level * leverage / 2 + sqrt((level * leverage / 2)**2 + level)
        square /= 1 + leverage
        running.squares += min(square, before / running.outliers) if factor < 1 else square
        running.curvatures += factor * w * self.at.stiffness[0]
        return factor

    cdef void follow_kink(self, double w) noexcept nogil:
        """A band that holds its share of the rows tells the density. No step goes far past it."""
        cdef Running* running = &self.running
        cdef double log_width
        self.row.kernels.project(1, self.row.p, self.row.z, self.row.width, self.bands, &log_width)
        add_entry_scores(&self.row, self.bands, &log_width)
        self.width = clamp(exp2(log_width + running.log_band), NARROWEST, 1 / NARROWEST)
        self.family.expand_some(&self.at, 0, NULL)
        self.watch_drift(w)
        cdef double inside = 1.0 if self.at.stiffness[0] else 0.0
        running.log_band += max(w / running.weight * (1 - inside / running.band_share), -1)
        cdef double jump = self.family.highest_slope - self.family.lowest_slope
        self.at.stiffness[0] = running.band_share * jump / (2 * self.width)
        cdef double most = (fabs(self.scores[0] - self.target) + self.width) * (
            self.at.stiffness[0] + 1 / (w * self.norms[0]))
        self.at.slopes[0] = clamp(self.at.slopes[0], -most, most)

    cdef void watch_drift(self, double w) noexcept nogil:
        """A bounded slope can't chase a jump, so ask for a new solve, after the rows in hand."""
        cdef Running* running = &self.running
        cdef double rows = max(LOST_ROWS, LOST_SHARE * running.weight / running.growth)
        running.drift += w * self.at.slopes[0]
        running.scatter += (w * self.at.slopes[0])**2
        if running.drift**2 > rows * running.scatter:
            running.due = min(running.due, running.n_rows + <long long>STEP)

    cdef void step(self, Py_ssize_t k, double w) noexcept nogil:
        cdef Py_ssize_t j, e
        cdef const Block* row = &self.row
        cdef const double* spread = self.spread + k * row.width
        cdef double* x = self.x + k * row.n_columns
        cdef double* variance
        cdef double part, curvature = self.curvature_of(k)
        w /= 1 + w * curvature * self.norms[k]
        cdef double amount = w * self.at.slopes[k]
        if not fabs(amount) * self.norms[k] < FARTHEST:
            return
        for j in range(row.p):
            x[j] -= amount * spread[j]
        row.kernels.add_square(row.p, row.width, -w * curvature, spread,
                               self.covariance + k * row.p * row.width)
        if row.starts != NULL:
            for e in range(row.ends[0]):
                variance = self.variances + k * (row.n_columns - row.p) + row.columns[e]
                part = variance[0] * row.values[e] * row.scale[row.columns[e]]
                x[row.p + row.columns[e]] -= amount * part
                variance[0] = max(variance[0] - w * curvature * part * part, 0)
