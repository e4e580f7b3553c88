"""Folding rows into the summary, and giving each its chance of being held."""

import numpy as np

from clipcore.methods.full.gram import Gram

cimport cython
from libc.math cimport INFINITY, log
from libc.string cimport memcpy, memset

from clipcore._core.clamp cimport smaller
from clipcore._core.kernels cimport PAD, PANEL, fused, padded
from clipcore._core.memory cimport data
from clipcore._core.rows cimport weight
from clipcore.methods.full.block cimport (
    add_entry_norms, add_entry_scores, fill_gaps, pull, pull_by_cluster, tile_rows, with_intercept,
)
from clipcore.methods.full.held cimport cluster_of

cdef double FARTHEST = 1e150, HEAVIEST = 1e50
FARTHEST_TARGET, HEAVIEST_WEIGHT = FARTHEST, HEAVIEST  # in a frame's units
cdef double UNVARIED = 1e300  # as a column's scale, it makes the first deviation look enormous
cdef double WIDEST_LOG = 30


cdef inline double chance_of(const double* gains, double recency, double w, double norm,
                             double stiffness, double square) noexcept nogil:
    """The sum of a row's shares of the rows, the norms, the leverage and the squared gradients."""
    return gains[0] * recency + w * norm * (gains[1] + gains[2] * stiffness + gains[3] * w * square)


cdef inline double width_of(double log_width) noexcept nogil:
    """About 2**log_width: a float's bits rise almost as its logarithm does."""
    cdef int64_t bits = <int64_t>((clamp(log_width, -WIDEST_LOG, WIDEST_LOG) + 1023) * (1LL << 52))
    cdef double width
    memcpy(&width, &bits, sizeof(double))
    return width


@cython.final
cdef class Folder:
    """Expands rows about a guide's anchor, and adds those that are not exact to the summary."""

    def __cinit__(self, Family family not None, frame, guide, summary, cluster_sums, gaps,
                  half_life):
        cdef Py_ssize_t j, k, p = len(frame.centre) + 1, width = padded(p)
        cdef Py_ssize_t m = family.n_scores, outputs = family.n_outputs, columns = len(frame.scale)
        self.family, self.memory = family, Memory()
        self.curvature = OuterSum(summary.curvature, p, m, outputs, family.form)
        self.gradient = np.append(summary.gradient, np.zeros(PAD))
        self.owners = [np.ascontiguousarray(array, np.float64) for array in (
            summary.point, guide.metric.inverse, guide.metric.balance, frame.scale)]
        self.sums, self.anchor = data(self.gradient), data(self.owners[0])
        self.inverse, self.balance = data(self.owners[1]), data(self.owners[2])
        self.batch = tile_rows(width)
        self.tile = Block(fused(), 0, p, width, columns, self.memory.scratch(STEP * width), NULL,
                          NULL, NULL, NULL, data(self.owners[3]) + p, NULL)
        if gaps is not None:
            self.gaps, self.tile.gaps = gaps, <int64_t*>data(gaps)
        if cluster_sums is not None:
            self.cluster_sums, self.n_buckets = np.array(cluster_sums, order="C"), len(cluster_sums)
            self.buckets = data(self.cluster_sums)
        self.queue = self.tile
        self.queue.z = self.memory.scratch(STEP * width)
        self.centre, self.scale = self.memory.scratch(width), self.memory.scratch(width)
        self.panel = self.memory.scratch(p * PANEL)
        cdef const double[:, :] directions = guide.metric.directions
        with_intercept(frame.centre, np.where(frame.counts[:p], frame.scale[:p], UNVARIED),
                       self.centre, self.scale)
        for j in range(p):
            self.panel[PANEL * j] = self.anchor[j]
            for k in range(1, PANEL):
                self.panel[PANEL * j + k] = directions[j, k - 1]
        self.scores = self.memory.scratch(m * STEP)
        self.queue_vectors = self.memory.scratch(outputs * STEP)
        self.amounts = self.memory.scratch(outputs * STEP)
        self.at = Points(0, STEP, self.scores, &self.targets[0], &self.scales[0],
                         self.memory.scratch(outputs * STEP), self.memory.scratch(outputs * STEP),
                         self.memory.scratch(STEP), self.memory.scratch(STEP))
        self.origin, self.target_factor = frame.origin, 1 / frame.unit
        self.offset_factor, self.weight_factor = 1 / frame.gain, 1 / frame.usual_weight
        self.least_odds, self.odds_per_chance = guide.least_odds, guide.odds_per_chance
        self.time, self.rate = frame.time, log(2) / half_life if half_life else 0
        for j in range(4):
            self.gains[j] = guide.gains[j]
        for j in range(STEP):
            self.recency[j] = 1
            self.scales[j] = summary.point[m * columns] if family.fits_scale else 1
        if family.loss.kinked:
            self.owners.append(np.ascontiguousarray(guide.bands))
            self.bands = data(self.owners[4])

    cdef void expand(self, const Tile* tile, Py_ssize_t n, const Extras* extras,
                     const Py_ssize_t* sources, const double* times) noexcept nogil:
        """Standardise n rows, and find each one's expansion and chance of being held."""
        cdef Py_ssize_t i, k, m = self.family.n_scores
        cdef Block* rows = &self.tile
        cdef double* norms = self.norms
        rows.n = self.at.n = n
        rows.kernels.standardise(n, rows.p - 1, tile.values, tile.stride, self.centre, self.scale,
                                 rows.z, rows.width)
        if extras.starts != NULL:
            for i in range(n):
                self.bounds[i] = extras.starts[sources[i]]
                self.bounds[STEP + i] = extras.starts[sources[i] + 1]
            fill_gaps(rows)
        if self.n_buckets:
            for i in range(n):
                self.keys[i] = cluster_of(extras, sources[i])
        rows.kernels.sketch(n, rows.p, rows.z, rows.width, self.panel, self.scores, norms)
        for k in range(1, m):
            rows.kernels.project(n, rows.p, rows.z, rows.width, self.anchor + k * rows.n_columns,
                                 self.scores + k * STEP)
        for k in range(m):
            add_entry_scores(rows, self.anchor + k * rows.n_columns, self.scores + k * STEP)
        add_entry_norms(rows, self.inverse, norms)
        if self.bands != NULL:
            rows.kernels.project(n, rows.p, rows.z, rows.width, self.bands, self.scales)
            add_entry_scores(rows, self.bands, self.scales)
            for i in range(n):
                self.scales[i] = width_of(self.scales[i])
        if extras.offsets != NULL:
            for i in range(n):
                self.scores[i] += extras.offsets[sources[i]] * self.offset_factor
        if self.rate:
            for i in range(n):
                self.recency[i] = (times[i] - self.time) * self.rate
            rows.kernels.exponentials(n, self.recency)
        for i in range(n):
            self.targets[i] = min(max((tile.targets[i] - self.origin) * self.target_factor,
                                      -FARTHEST), FARTHEST)
            self.weights[i] = min(weight(tile, i) * self.weight_factor * self.recency[i], HEAVIEST)
        self.family.expand_some(&self.at, 0, self.balance)
        for i in range(n):
            self.chances[i] = chance_of(self.gains, self.recency[i], self.weights[i], norms[i],
                                        self.at.stiffness[i], self.at.squares[i])

    cdef void bind(self, const Extras* extras) noexcept nogil:
        self.tile.starts = self.queue.starts = NULL
        if extras.starts != NULL:
            self.tile.starts, self.tile.ends = self.bounds, self.bounds + STEP
            self.queue.starts, self.queue.ends = self.bounds + 2 * STEP, self.bounds + 3 * STEP
            self.tile.columns = self.queue.columns = extras.columns
            self.tile.values = self.queue.values = extras.values

    cdef void leave_out(self, Py_ssize_t i) noexcept nogil:
        """Zero an exact row, whose numbers may have overflowed."""
        cdef Py_ssize_t k
        memset(self.tile.z + i * self.tile.width, 0, self.tile.width * sizeof(double))
        self.weights[i] = 0
        for k in range(self.family.n_outputs):
            self.at.slopes[k * STEP + i] = self.at.curvatures[k * STEP + i] = 0

    cdef void fold(self, Py_ssize_t n, const double* draws) noexcept nogil:
        """Add every row's gradient, and the curvature of each whose draw is below its odds."""
        cdef Py_ssize_t i, k
        cdef Py_ssize_t m = self.family.n_scores, outputs = self.family.n_outputs
        cdef double odds
        self.tile.n = n
        for k in range(outputs):
            for i in range(n):
                self.amounts[k * STEP + i] = self.weights[i] * self.at.slopes[k * STEP + i]
        for k in range(m):
            pull(&self.tile, self.amounts + k * STEP, self.sums + k * self.tile.n_columns)
        if outputs > m:
            self.sums[self.tile.n_columns] += total_of(n, self.amounts + STEP, NULL)
        if self.n_buckets:
            pull_by_cluster(&self.tile, self.amounts, STEP, m, outputs, self.keys, self.buckets,
                            self.n_buckets)
        if self.least_odds == 1 and not self.family.loss.kinked:  # most of those have none
            self.curvature.add(&self.tile, self.weights, self.at.curvatures, STEP)
            return
        for i in range(n):
            odds = self.odds_of(i)
            if (draws[i] < odds) & (self.weights[i] * self.at.stiffness[i] > 0):
                self.enqueue(i, self.weights[i] / odds)

    cdef void enqueue(self, Py_ssize_t i, double w) noexcept nogil:
        cdef Py_ssize_t k, n = self.queue.n, width = self.tile.width
        memcpy(self.queue.z + n * width, self.tile.z + i * width, width * sizeof(double))
        for k in range(self.family.n_outputs):
            self.queue_vectors[k * STEP + n] = self.at.curvatures[k * STEP + i]
        self.bounds[2 * STEP + n], self.bounds[3 * STEP + n] = self.bounds[i], self.bounds[STEP + i]
        self.queue_weights[n] = w
        self.queue.n += 1
        if self.queue.n == STEP:
            self.flush()

    cdef void flush(self) noexcept nogil:
        if self.queue.n:
            self.curvature.add(&self.queue, self.queue_weights, self.queue_vectors, STEP)
        self.queue.n = 0

    cdef list arrays(self):
        curvature = self.curvature
        sums = [self.gradient, curvature.matrix, curvature.diagonal, curvature.border]
        return sums + [self.cluster_sums] if self.n_buckets else sums

    def totals(self):
        """Copies of the summary's gradient and curvature, and of the clusters' sums."""
        self.flush()
        return (self.gradient[:len(self.gradient) - PAD].copy(), Gram(*self.curvature.parts()),
                self.cluster_sums.copy() if self.n_buckets else None)


def chances(const double[::1] gains not None, const double[::1] recency not None,
            const double[::1] weights not None, const double[::1] norms not None,
            const double[::1] stiffness not None, const double[::1] squares not None):
    """What the stream would give each row, before the cap at 1. NaN becomes infinity."""
    cdef Py_ssize_t i
    cdef double[::1] out = np.empty(len(weights))
    for i in range(len(weights)):
        out[i] = smaller(chance_of(&gains[0], recency[i], weights[i], norms[i], stiffness[i],
                                   squares[i]), INFINITY)
    return out.base


def widths(const double[::1] log_widths not None):
    """The bands that the stream would give."""
    cdef Py_ssize_t i
    cdef double[::1] out = np.empty(len(log_widths))
    for i in range(len(log_widths)):
        out[i] = width_of(log_widths[i])
    return out.base
