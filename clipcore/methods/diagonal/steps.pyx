"""The O(d) method's loop: the engine's clipped steps, on standardised rows."""

import numpy as np

from clipcore.methods.diagonal.mixing import mixing_rate
from clipcore.methods.diagonal.state import DiagonalState, Reading, Totals

cimport cython
from libc.math cimport fabs, log, sqrt

from clipcore._core.iterate cimport Iterate, measure, move
from clipcore._core.kernels cimport BLOCK, prefetch
from clipcore._core.loop cimport Learner
from clipcore._core.memory cimport data
from clipcore._core.rows cimport Tile, weight
from clipcore._core.select cimport select
from clipcore.methods.diagonal.averaging cimport Averager, Progress
from clipcore.methods.diagonal.comparison cimport Comparison
from clipcore.methods.diagonal.pilot cimport Pilot
from clipcore.methods.diagonal.scaler cimport Scaler
from clipcore.methods.diagonal.targets cimport ScaledLoss
from clipcore.oracles cimport Local, Loss

cdef double MARGIN = 3.3  # c: how far the level stands above Theorem 1's
cdef double FEW_ROWS = 256  # fewer say too little, so clip as if there were this many
cdef double HEAVIEST = 1e100  # weight, in units of the first
cdef double LEAST = 1e-300  # for a weight or a curvature that divides
cdef double EXTREME_NORM = 1e40  # of |z|^2
cdef double CLASS_CURVATURE = 0.25  # the logistic loss's, at a score of 0
cdef double TRUSTED_NORM = 3  # times that of all the other rows; a longer row fades out
cdef double SCALING_NORM = 10  # times the usual one; the columns' scales count no row for more
cdef double LEAST_STIFFNESS = 0.03
cdef double STIFFNESS_RATE = 3
cdef Py_ssize_t CACHED_WIDTH = 1 << 17  # wider vectors are prefetched at a sparse row's columns


cdef struct Sums:  # `state.Totals` explains each
    double weight, weight_unit, usual_weight, energy, allowance
    long long next_refresh


cdef inline void move_without_sum(Iterate* point, const Tile* row, double amount) noexcept nogil:
    """A corrected fit has no use for `total`, and memory that is never written costs nothing."""
    cdef Py_ssize_t k
    point.lag += 1
    for k in range(row.n_values):
        point.x[row.columns[k]] += amount * row.values[k]


@cython.final
cdef class Diagonal(Learner):
    """Holds `capacity` rows as a pilot, learns from them, and then streams.

    Without `adapts`, all columns share one scale, so the steps are those of the raw rows.
    """

    cdef readonly Py_ssize_t capacity
    cdef Pilot pilot  # None once it has been learnt
    cdef Scaler scaler
    cdef ScaledLoss scaled
    cdef Comparison comparison
    cdef Averager averager
    cdef Loss loss
    cdef Sums sums
    cdef Py_ssize_t m
    cdef double delta, total_rows
    cdef double* scores  # for each of m outputs, a block of rows'
    cdef double* amounts
    cdef double* row_scores  # one row's m
    cdef double* slopes

    def __cinit__(self, Py_ssize_t d, Loss loss not None, settings, Py_ssize_t capacity, constrain,
                  bint adapts):
        self.setup(d, loss)
        self.loss, self.m, self.capacity, self.keeps_sparse = loss, loss.outputs, capacity, True
        self.delta, self.total_rows = settings.delta, settings.total_rows or 0
        self.pilot, self.scaler = Pilot(d, capacity), Scaler(d, settings.intercept)
        self.scaled = ScaledLoss(loss)
        self.comparison = Comparison(self.scaled, capacity)
        self.averager = Averager(self.scaler, self.m, settings.alpha, constrain, adapts)
        self.memory.saved_size = self.scaler.memory.saved_size + self.averager.memory.saved_size
        self.scores = self.memory.scratch(BLOCK * self.m)
        self.amounts = self.memory.scratch(BLOCK * self.m)
        self.row_scores, self.slopes = self.memory.scratch(self.m), self.memory.scratch(self.m)

    cdef Py_ssize_t take(self, const Tile* tile) except -1 nogil:
        if self.pilot is not None:
            return self.hold(tile)
        if self.n_rows >= self.sums.next_refresh:
            self.refresh()
        if tile.columns != NULL and self.d > CACHED_WIDTH:
            self.fetch_upcoming()
        return self.stream(tile)

    cdef Py_ssize_t hold(self, const Tile* tile) except -1 nogil:
        cdef Py_ssize_t n = min(1, self.capacity - self.n_rows)  # 0 if `end_pilot` was interrupted
        if n > 0:
            self.pilot.append(tile)
            self.n_rows += 1
        if self.n_rows == self.capacity:
            with gil:
                self.end_pilot()
        return n

    cdef int end_pilot(self) except -1:
        """Learn from the rows held, and let them go. Whatever may fail comes first."""
        used = self.pilot.used_columns()
        self.scaler.calibrate(self.pilot, <Py_ssize_t*>data(used), len(used))
        if not self.averager.adapts:
            self.scaler.share_scale()
        scaling = self.scaler.memory.saved
        self.averager.progress.mixing = mixing_rate(
            self.pilot.dense(0, used), scaling["centre"][used], scaling["scale"][used]
        )
        self.begin()
        self.pilot = None
        return 0

    cdef int begin(self) except -1 nogil:
        """Set the step and the level from the pilot's medians, then stream it."""
        cdef Py_ssize_t i, n = self.n_rows
        cdef Tile row
        cdef bint centred = self.scaler.p > self.d
        self.sums.weight, self.sums.weight_unit = 0, 1 / max(self.pilot.weights[0], LEAST)
        for i in range(n):
            self.sums.weight += self.relative(self.pilot.weights[i])
        self.update_level(self.scaler.p)
        self.comparison.start(self.pilot)
        self.scaled.calibrate(self.pilot, centred, self.comparison.constant[0])
        cdef double usual_norm = self.median_norm()
        self.averager.start(self.comparison.constant, usual_norm,
                            self.median_secant(self.comparison.constant[0] if centred else 0))
        self.averager.open_epoch(n)
        self.sums.energy = n * usual_norm * self.sums.usual_weight**2
        self.n_rows, self.sums.weight = 0, 0
        self.sums.next_refresh = self.averager.progress.next_epoch = n
        for i in range(n):
            row = self.pilot.row(i)
            self.stream(&row)
        return 0

    cdef double median_norm(self) except -1 nogil:
        cdef Py_ssize_t i, n = 0
        cdef Tile row, z
        cdef double* norms = self.pilot.spare
        for i in range(self.pilot.n):
            row = self.pilot.row(i)
            self.scaler.standardise_extreme(&row, &z)
            norms[n] = self.scaler.kernels.ops.squared_norm(z.n_values, z.values)
            if norms[n] > 0:
                n += 1
        return select(norms, n, (n - 1) // 2) if n else 1

    cdef double median_secant(self, double score) noexcept nogil:
        cdef Py_ssize_t i, n = self.pilot.n
        if self.loss.classifies:
            return CLASS_CURVATURE
        for i in range(n):
            self.pilot.spare[i] = self.scaled.expand(&score, self.pilot.targets[i],
                                                     self.slopes).secant
        return max(select(self.pilot.spare, n, n // 2), LEAST)

    cdef inline double relative(self, double given) noexcept nogil:
        return min(given * self.sums.weight_unit, HEAVIEST)

    cdef void update_level(self, double dimension) noexcept nogil:
        """Theorem 1's level, for the noise so far. A shard clips at the whole data's level."""
        cdef double t = self.n_rows
        cdef double ell = log(max(log(max(t, self.total_rows)), 1) / self.delta)
        self.sums.allowance = (MARGIN / ell)**2 * (1 + ell / sqrt(dimension))
        self.sums.allowance *= max(self.total_rows, t, FEW_ROWS) / t
        self.sums.usual_weight = self.sums.weight / t

    cdef int refresh(self) except -1 nogil:
        cdef double live
        cdef const Progress* progress = &self.averager.progress
        self.averager.correct_steps()
        if self.n_rows >= progress.next_epoch:
            self.averager.close_epoch()
            live = self.averager.rescale_columns(self.n_rows)
            self.averager.adapt_gain(self.n_rows, live, 1 / self.scaled.residual_scale)
            self.averager.open_epoch(self.n_rows)
            self.scaled.rescale(self.n_rows / <double>self.scaler.p)
            self.update_level(live)
        self.sums.next_refresh = progress.next_epoch
        if self.averager.corrects:
            self.sums.next_refresh = min(progress.next_epoch, self.n_rows + progress.period)
        return 0

    cdef inline void fetch_upcoming(self) noexcept nogil:
        cdef Py_ssize_t j, k
        cdef Tile row = self.rows.upcoming()
        for k in range(row.n_values):
            j = row.columns[k]
            prefetch(self.scaler.scale + j, 0)
            prefetch(self.averager.x + j, 0)
            prefetch(self.averager.total + j, 0)
            prefetch(self.averager.squares + j, 0)
            prefetch(self.averager.counts + j, 0)

    cdef Py_ssize_t stream(self, const Tile* tile) except -1 nogil:
        """Step by a block of rows, or by one. Their Gram matrix corrects each later score."""
        cdef double gram[BLOCK * BLOCK]
        cdef double shares[BLOCK]
        cdef double norm, stiffness
        cdef Tile z
        cdef Py_ssize_t i, j, k, n = self.measure_block(tile, &z, gram)
        for i in range(n):
            for k in range(self.m):
                self.row_scores[k] = self.scores[k * BLOCK + i]
                for j in range(i):
                    self.row_scores[k] += self.amounts[k * BLOCK + j] * gram[BLOCK * i + j]
            norm = gram[BLOCK * i + i]
            stiffness = self.choose_step(i, norm, tile.targets[i], self.relative(weight(tile, i)))
            # In the columns' scales, a wild row counts for little. So does one where the loss is
            # flat, which lengthens the step of a column that is far from its fit.
            shares[i] = min(stiffness, SCALING_NORM * self.averager.progress.usual_norm / norm)
        for k in range(self.m):
            if z.columns != NULL and self.averager.corrects:
                move_without_sum(self.averager.points + k, &z, self.amounts[k * BLOCK])
            else:
                move(self.averager.points + k, &z, n, self.amounts + k * BLOCK)
        self.count_squares(&z, n, shares)
        return n

    cdef inline Py_ssize_t measure_block(self, const Tile* tile, Tile* z,
                                         double* gram) except -1 nogil:
        """Standardise and score the first rows, and say how many. An extreme row goes alone."""
        cdef Py_ssize_t i, n = 1
        if min(tile.n, self.sums.next_refresh - self.n_rows) >= BLOCK:
            n = BLOCK
        self.scaler.standardise(tile, n, z)
        self.score(z, n, gram)
        if not gram[0] < EXTREME_NORM:
            self.scaler.standardise_extreme(tile, z)
            self.score(z, 1, gram)
            return 1
        for i in range(1, n):
            if not gram[BLOCK * i + i] < EXTREME_NORM:
                return 1
        return n

    cdef inline void score(self, const Tile* z, Py_ssize_t n, double* gram) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.m):
            measure(self.averager.points + k, z, n, self.scores + k * BLOCK, gram)

    cdef inline void count_squares(self, const Tile* z, Py_ssize_t n,
                                   const double* shares) noexcept nogil:
        cdef Py_ssize_t k
        cdef double* squares = self.averager.squares
        cdef double* counts = self.averager.counts
        cdef double value, share = shares[0]
        if z.columns == NULL:
            self.scaler.kernels.count_squares(n, z.values, z.stride, shares, squares, counts)
            return
        for k in range(z.n_values):
            value = z.values[k]
            if value != 0:
                squares[z.columns[k]] += share * value * value
                counts[z.columns[k]] += 1

    cdef inline void note_target(self, double y, double w) noexcept nogil:
        cdef Progress* progress = &self.averager.progress
        cdef double change, residual = y - self.row_scores[0]
        if self.scaled.slope_unit == 0:
            change = self.scaled.take_unit(residual, self.comparison.constant[0])
            progress.usual_curvature *= change
            progress.curvatures *= change
            progress.secants *= change
            progress.step /= change
        self.scaled.note_residual(residual, w)
        self.comparison.note(self.n_rows, self.row_scores, y, w)

    cdef inline double clip(self, double length, double w) noexcept nogil:
        """The factor that brings a gradient's length, before its weight, within the level."""
        cdef double level = sqrt(self.sums.allowance * self.sums.energy)
        length *= min(w, self.sums.usual_weight)  # so that a heavy weight causes no clipping
        self.sums.energy += (min(length, level) * max(1, w / self.sums.usual_weight))**2
        return level / length if length > level else 1

    cdef inline double choose_step(self, Py_ssize_t i, double norm, double y,
                                   double w) noexcept nogil:
        """Turn a row's scores into its clipped step, which never passes the row's own minimum.

        Return how stiff the loss is there, where 1 is usual.
        """
        cdef Py_ssize_t k
        cdef Progress* progress = &self.averager.progress
        # A row that outweighs all the others together fades out: one step would undo their work.
        cdef double others = (self.n_rows + self.capacity) * progress.usual_norm
        cdef double trust = min(1, TRUSTED_NORM * others / norm)**2
        self.note_target(y, w)
        cdef double step = progress.step * w / self.sums.usual_weight
        cdef Local local = self.scaled.expand(self.row_scores, y, self.slopes)
        cdef double curvature = local.secant
        if self.loss.log_link:
            curvature = max(local.curvature, local.secant)
        cdef double damping = curvature
        if self.loss.kinked and self.scaled.slope_unit != 0:
            local.slope = self.slopes[0] = self.loss.implicit_slope(
                self.row_scores[0], y, trust * step * norm, progress.usual_curvature
            )
            damping = 0
        cdef double size = trust * fabs(local.slope) * self.scaled.slope_unit
        cdef double factor = trust * self.clip(size * sqrt(norm), w)
        if factor < 1:
            self.n_clipped += 1
        step *= factor / max(1, factor * step * damping * norm)
        for k in range(self.m):
            self.amounts[k * BLOCK + i] = -step * self.slopes[k]
        self.n_rows += 1
        self.sums.weight += w
        progress.rows += 1
        progress.stride += step
        progress.curvatures += factor * local.curvature
        progress.secants += factor * curvature
        if not self.loss.scaled:
            return 1
        return min(1, LEAST_STIFFNESS + STIFFNESS_RATE * curvature / progress.usual_curvature)

    def require_idle(self):
        if self.busy:
            raise RuntimeError("a callback may not read the model that called it")

    cdef int require_streaming(self) except -1:
        if self.pilot is not None:
            raise RuntimeError("the pilot is not complete")
        return 0

    @property
    def in_pilot(self):
        return self.pilot is not None

    def held_rows(self, first=0):
        """The pilot's rows from `first` on."""
        return self.pilot.state(first)

    def read(self):
        """What the stream would give if it ended here. The state stays as it is."""
        self.require_streaming()
        parameters, wander, history = self.averager.read()
        sums = self.comparison.state()
        return Reading(self.n_rows, self.n_clipped, parameters, wander,
                       self.averager.memory.saved["counts"] > 0, history,
                       self.averager.progress.mixing, sums)

    def finish(self):
        """Close the epoch. Only a copy that takes no more rows may do so."""
        self.require_streaming()
        self.averager.correct_steps()
        self.averager.close_epoch()

    def resume(self, state):
        """Take on a state that was put together from finished ones."""
        with self.lock:
            self.restore(state)
            self.require_streaming()
            self.refresh()

    def state(self):
        with self.lock:
            return DiagonalState(
                self.scaler.state(), Totals(self.n_rows, self.n_clipped, **<dict>self.sums),
                self.scaled.state(), self.comparison.state(), *self.averager.state(),
                None if self.pilot is None else self.pilot.state(),
            )

    def restore(self, state):
        """Take on a state that has passed `check_state`."""
        with self.lock:
            self.pilot = None if state.held is None else self.pilot_of(state.held)
            self.scaler.restore(state.scaling)
            self.scaled.restore(state.targets)
            self.comparison.restore(state.running_loss)
            self.averager.restore(state)
            self.sums = vars(state.totals)
            self.n_rows, self.n_clipped = state.totals.n_rows, state.totals.n_clipped

    cdef Pilot pilot_of(self, held):
        cdef Py_ssize_t i, n = len(held.X)
        cdef Tile row
        cdef Pilot pilot = Pilot(self.d, self.capacity)
        X, y, weights = [np.array(part, np.float64, order="C") for part in vars(held).values()]
        if n > self.capacity or (X.shape, y.shape, weights.shape) != ((n, self.d), (n,), (n,)):
            raise ValueError("the state's pilot does not match its count of rows")
        if not np.all((self.loss.lowest <= y) & (y <= self.loss.highest)):
            raise ValueError("the state's pilot has a target outside the loss's domain")
        for i in range(n):
            row = Tile(1, data(X) + i * self.d, 0, NULL, 0, data(y) + i, data(weights) + i)
            pilot.append(&row)
        return pilot
