"""Algorithm 1: x <- project(x - step * clip(gradient)), and the running average."""

import numpy as np

from clipcore.oracles import Mean

cimport cython
from libc.math cimport INFINITY, copysign, fabs, isfinite, isnan, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from clipcore._core cimport blas
from clipcore._core.iterate cimport (
    measure,
    measure_sparse,
    move,
    move_and_measure,
    move_sparse,
    settle,
)
from clipcore._core.kernels cimport ANYWHERE, BALL, BLOCK, Walk, Walker, vector_ops
from clipcore._core.limits cimport HUGE, TINY
from clipcore._core.loop cimport require_finite
from clipcore._core.rows cimport (
    Stretch,
    fetch_columns,
    fetch_later_entries,
    row_of,
    row_size,
    skip,
    target,
    write_row,
)
from clipcore.oracles cimport Oracle
from clipcore.schedules cimport value_at

cdef double UNKNOWN = -1  # for `squared_norm`
cdef double LONGEST_STEP = 1e305
cdef double LEAST_SCALE = 1e-5  # a lazy scale below this would cost the sum too many digits,
cdef double LEAST_REMAINDER = 1e-6  # as would a squared norm that fell to this share in one step
cdef Py_ssize_t CACHED_WIDTH = 1 << 17  # wider vectors are prefetched at a sparse row's columns,
cdef Py_ssize_t ROWS_AHEAD = 2  # this many rows before it is due


cdef inline bint ordinary(double square, double step) noexcept nogil:
    return TINY < square and square * (1 + step * step) < HUGE


cdef int diverged() except -1 nogil:
    with gil:
        raise OverflowError("the iterate overflowed; lower the step or the clip level")


# A linear model's gradient is slope * row, so each step adds an amount of its row. Several rows
# are measured in one sweep, and their Gram matrix corrects each score for the steps before it.
cdef struct Block:
    double[BLOCK] scores, steps, levels, amounts
    double gram[BLOCK * BLOCK]
    int clipped
    bint extreme


cdef inline int begin(Block* block, int n, Schedule step, Schedule level,
                      long long done) except -1 nogil:
    cdef int i
    block.clipped, block.extreme = 0, False
    for i in range(n):
        block.steps[i] = value_at(step, done + i + 1)
        block.levels[i] = value_at(level, done + i + 1)
    return 0


cdef inline void choose_amount(Block* block, int i, Loss loss, const double* y) noexcept nogil:
    cdef int j
    cdef double score = block.scores[i]
    for j in range(i):
        score += block.amounts[j] * block.gram[BLOCK * i + j]
    cdef double slope = loss.slope(score, y[i])
    cdef double square = block.gram[BLOCK * i + i], step = block.steps[i], level = block.levels[i]
    cdef double size = slope * square * slope
    if not (TINY < square and size * (1 + step * step) + square + fabs(score) < HUGE):
        block.extreme = True
    elif size >= level * level and fabs(slope) * sqrt(square) > level:
        slope = copysign(level / sqrt(square), slope)
        block.clipped += 1
    block.amounts[i] = -step * slope


cdef inline void choose_pull(Block* block) noexcept nogil:
    """The mean's amount, of the way to a row whose squared distance is `gram[0]`."""
    cdef double square = block.gram[0], level = block.levels[0]
    block.amounts[0], block.extreme = block.steps[0], not ordinary(square, block.steps[0])
    if square > level * level:
        block.amounts[0] *= level / sqrt(square)
        block.clipped = 1


cdef inline bint choose_shrink(Walk* walk) noexcept nogil:
    """Find what brings the coming step back into the ball, and say whether that is accurate."""
    cdef double radius = walk.region.radius, limit = radius * radius, amount = walk.amount
    cdef double after = walk.distance + amount * (2 * walk.outward + amount * walk.square)
    walk.shrink = sqrt(after) * (radius / after) if after > limit else 1  # both run at once
    # From far outside the ball, as at the start, the terms of `after` could cancel.
    return TINY < limit < HUGE and after < HUGE and walk.distance <= 2 * limit


cdef double factor_out_size(double* vector, Py_ssize_t d) except -1 nogil:
    """Divide the vector by the size of its largest entry, and return that."""
    cdef Py_ssize_t j
    cdef double size = 0
    for j in range(d):
        size = max(size, fabs(vector[j]))
    if not isfinite(size):
        diverged()
    if size > 0:
        for j in range(d):
            vector[j] /= size
    return size


@cython.final
cdef class Descent(Learner):
    """`by_gradient` is the algorithm as written. The other `by_` methods give the same steps
    in fewer sweeps. Each returns the rows done, and leaves any of extreme size to `carefully`.
    """

    def __cinit__(self, Oracle oracle not None, x0, Schedule step not None,
                  Schedule level not None, ConvexSet constraint, str backend):
        self.setup(len(x0), oracle)
        self.step, self.level, self.constraint = step, level, constraint
        self.point = Iterate(vector_ops(backend), self.d, self.memory.state("x", self.d),
                             self.memory.state("total", self.d), 1, 0)
        self.memory.saved["x"][:] = x0
        self.gradient = self.memory.scratch(self.d)
        self.candidate = self.memory.scratch(self.d)
        self.work = self.memory.scratch(self.d)
        self.radius, self.squared_norm = INFINITY, UNKNOWN
        self.calls_back = oracle.calls_back or step.calls_back or level.calls_back
        if constraint is not None:
            constraint.check_width(self.d)
            self.radius = constraint.radius_about_origin()
            self.calls_back |= constraint.calls_back
        if self.radius == INFINITY:
            self.constraint = None
        else:
            self.region = constraint.region
        if isinstance(oracle, Loss):
            self.loss = oracle
            self.keeps_sparse = self.takes_stretches = self.radius > 0
        if backend == "fused" and not self.calls_back and isinstance(oracle, (Loss, Mean)):
            self.spans_rows = self.constraint is None or self.region.shape != ANYWHERE

    cdef Py_ssize_t take(self, const Tile* tile) except -1 nogil:
        cdef Py_ssize_t done
        cdef Tile rest = tile[0]
        if tile.columns != NULL:
            return self.take_sparse_row(tile)
        if self.constraint is not None and (self.point.lag != 0 or self.point.scale != 1):
            settle(&self.point)
        self.squared_norm = UNKNOWN
        while rest.n:
            done = self.shortcut(&rest)
            if done == 0:
                done = self.one_row(&rest)
            skip(&rest, done)
        return tile.n

    cdef int take_sparse_row(self, const Tile* tile) except -1 nogil:
        cdef int32_t[2] starts = [0, <int32_t>tile.n_values]
        cdef Stretch row = Stretch(1, &starts[0], tile.values, tile.columns, tile.targets, NULL)
        cdef Tile upcoming
        if self.d > CACHED_WIDTH:
            upcoming = self.rows.upcoming()
            fetch_columns(&upcoming, self.point.x, self.point.total)
        return 1 if self.take_stretch(&row) else self.carefully(tile)

    cdef Py_ssize_t take_stretch(self, const Stretch* rows) except -1 nogil:
        """`by_slope` for sparse rows, in O(their entries)."""
        cdef Py_ssize_t i
        cdef Tile row
        cdef Block block
        cdef double amount, squared_length, longest = (self.radius / LEAST_SCALE)**2
        for i in range(rows.n):
            if self.d > CACHED_WIDTH and i + ROWS_AHEAD < rows.n:
                row = row_of(rows, i + ROWS_AHEAD)
                fetch_columns(&row, self.point.x, self.point.total)
            row = row_of(rows, i)
            fetch_later_entries(&row)
            begin(&block, 1, self.step, self.level, self.n_rows)
            measure_sparse(&self.point, &row, block.scores, block.gram)
            choose_amount(&block, 0, self.loss, row.targets)
            amount = block.amounts[0]
            squared_length = amount * block.gram[0] * amount
            if block.extreme or squared_length > longest:
                return i
            move_sparse(&self.point, &row, amount)
            if self.constraint is not None:
                self.shrink_to_ball(2 * amount * block.scores[0] + squared_length)
            self.n_rows += 1
            self.n_clipped += block.clipped
        return rows.n

    cdef inline Py_ssize_t shortcut(self, const Tile* tile) except -1 nogil:
        if not self.spans_rows or tile.n < BLOCK:
            return 0
        if self.loss is not None and self.constraint is None:
            return self.by_blocks(tile)
        return self.by_walking(tile)

    cdef inline int one_row(self, const Tile* tile) except -1 nogil:
        cdef int done = self.by_gradient(tile) if self.loss is None else self.by_slope(tile)
        return done if done else self.carefully(tile)

    cdef inline int by_gradient(self, const Tile* tile) except -1 nogil:
        cdef double step = value_at(self.step, self.n_rows + 1)
        cdef double level = value_at(self.level, self.n_rows + 1)
        cdef double square = self.oracle.gradient(self.point.ops, self.d, self.point.x,
                                                  tile.values, target(tile, 0), self.gradient)
        if not ordinary(square, step):
            return 0
        if square > level * level:
            self.descend(tile, -step * level / sqrt(square), self.gradient)
            self.n_clipped += 1
        else:
            self.descend(tile, -step, self.gradient)
        return 1

    cdef inline int descend(self, const Tile* tile, double amount,
                            const double* direction) except -1 nogil:
        """Step along the direction, project, and add the point that was left to the sum."""
        cdef Py_ssize_t j
        cdef double* x = self.point.x
        cdef const double* upcoming = tile.values + tile.stride
        if self.constraint is None or not self.constraint.calls_back:
            self.point.ops.advance(self.d, amount, direction, x, self.point.total, upcoming)
            if self.constraint is not None:
                self.constraint.enforce(self.point.ops, self.d, x, self.work)
        else:  # a callback may fail, so it works on a copy
            for j in range(self.d):
                self.candidate[j] = x[j] + amount * direction[j]
            self.constraint.enforce(self.point.ops, self.d, self.candidate, self.work)
            self.point.ops.advance(self.d, 0, direction, x, self.point.total, upcoming)
            memcpy(x, self.candidate, self.d * sizeof(double))
        self.n_rows += 1
        return 0

    cdef inline int by_slope(self, const Tile* tile) except -1 nogil:
        cdef Block row
        begin(&row, 1, self.step, self.level, self.n_rows)
        measure(&self.point, tile, 1, row.scores, row.gram)
        choose_amount(&row, 0, self.loss, tile.targets)
        if row.extreme:
            return 0
        if self.constraint is None:
            move(&self.point, tile, 1, row.amounts)
            self.n_rows += 1
        else:
            self.descend(tile, row.amounts[0], tile.values)
        self.n_clipped += row.clipped
        return 1

    cdef Py_ssize_t by_blocks(self, const Tile* tile) except -1 nogil:
        cdef Block block
        cdef Tile rest = tile[0]
        measure(&self.point, &rest, BLOCK, block.scores, block.gram)
        while rest.n >= BLOCK:
            begin(&block, BLOCK, self.step, self.level, self.n_rows)
            choose_amount(&block, 0, self.loss, rest.targets)  # unrolled, to stay in registers
            choose_amount(&block, 1, self.loss, rest.targets)
            choose_amount(&block, 2, self.loss, rest.targets)
            choose_amount(&block, 3, self.loss, rest.targets)
            if block.extreme:
                break
            if rest.n >= 2 * BLOCK:
                move_and_measure(&self.point, &rest, block.amounts, block.scores, block.gram)
            else:
                move(&self.point, &rest, BLOCK, block.amounts)
            self.n_rows += BLOCK
            self.n_clipped += block.clipped
            skip(&rest, BLOCK)
        return tile.n - rest.n

    cdef Py_ssize_t by_walking(self, const Tile* tile) except -1 nogil:
        """One sweep for each row: it steps, projects on a ball or a box, and measures the next."""
        cdef Block block
        cdef Walk walk = Walk(self.region, 1 if self.loss is None else 0, 0, 1, 0, 0, 0, 0)
        cdef const double* row = tile.values
        cdef const double* following
        cdef Py_ssize_t i
        cdef Iterate point = self.point
        cdef Walker step_and_measure = point.ops.step_and_measure[walk.region.shape]
        step_and_measure(point.d, &walk, NULL, row, point.x, point.total)
        for i in range(tile.n):
            begin(&block, 1, self.step, self.level, self.n_rows)
            block.scores[0], block.gram[0] = walk.score, walk.square
            if self.loss is None:
                choose_pull(&block)
            else:
                choose_amount(&block, 0, self.loss, tile.targets + i)
            walk.amount = block.amounts[0]
            if block.extreme or (walk.region.shape == BALL and not choose_shrink(&walk)):
                return i
            following = row + tile.stride if i + 1 < tile.n else row
            step_and_measure(point.d, &walk, row, following, point.x, point.total)
            row = following
            self.n_rows += 1
            self.n_clipped += block.clipped
        return tile.n

    cdef int shrink_to_ball(self, double growth) except -1 nogil:
        """Project after a sparse step in O(1), by following the squared norm and scaling lazily."""
        cdef double before = self.squared_norm, after = before + growth
        cdef double shrink = self.radius / sqrt(after) if after > self.radius * self.radius else 1
        cdef bint accurate = before != UNKNOWN and LEAST_REMAINDER * before <= after < HUGE
        if accurate and self.point.scale * shrink > LEAST_SCALE:
            self.point.scale *= shrink
            self.squared_norm = after * shrink * shrink
        else:  # too many digits would be lost
            settle(&self.point)
            self.constraint.enforce(self.point.ops, self.d, self.point.x, self.work)
            self.squared_norm = self.point.ops.squared_norm(self.d, self.point.x)
        return 0

    cdef int carefully(self, const Tile* tile) except -1 nogil:
        """One step where squares overflow or vanish: the gradient is a size and a direction."""
        cdef Py_ssize_t n = row_size(tile, self.d)
        cdef double step = value_at(self.step, self.n_rows + 1)
        cdef double level = value_at(self.level, self.n_rows + 1)
        cdef bint feasible = self.constraint is None or self.squared_norm != UNKNOWN
        require_finite(tile.values, n)
        if self.loss is not None and feasible and blas.nrm2(n, tile.values) == 0:
            self.point.lag += self.point.scale  # an empty row moves nothing, and costs O(1)
            self.n_rows += 1
            return 1
        settle(&self.point)
        cdef double size = self.factor_gradient(tile), norm = blas.nrm2(self.d, self.gradient)
        cdef bint clipped = fabs(size) * norm > level
        if clipped:
            size = copysign(level / norm, size)
        if not fabs(step * size) < LONGEST_STEP:
            diverged()
        self.descend(tile, -step * size, self.gradient)
        if clipped:
            self.n_clipped += 1
        self.squared_norm = UNKNOWN
        if tile.columns != NULL and self.constraint is not None:
            self.squared_norm = self.point.ops.squared_norm(self.d, self.point.x)
        return 1

    cdef double factor_gradient(self, const Tile* tile) except? -1 nogil:
        """Leave the gradient's direction in `gradient`, and return its signed size."""
        if self.loss is None:  # `by_gradient` has just asked the oracle
            return factor_out_size(self.gradient, self.d)
        memset(self.gradient, 0, self.d * sizeof(double))
        write_row(tile, self.d, self.gradient)
        cdef double size = factor_out_size(self.gradient, self.d)
        cdef double score = size * blas.dot(self.d, self.gradient, self.point.x)
        cdef double slope = self.loss.slope(score, tile.targets[0])
        if isnan(slope):
            with gil:
                raise ValueError("the oracle's slope is NaN")
        return size * slope if size else 0

    @property
    def last(self):
        with self.lock:
            return self.point.scale * self.memory.saved["x"]

    @property
    def average(self):
        with self.lock:
            x, total = self.memory.saved["x"], self.memory.saved["total"]
            if not self.n_rows:
                return np.array(x)
            return total / self.n_rows + self.point.lag / self.n_rows * x

    def state(self):
        with self.lock:
            lazy = {"scale": self.point.scale, "lag": self.point.lag}
            return Learner.state(self) | lazy | {"squared_norm": self.squared_norm}

    def restore(self, state):
        with self.lock:
            Learner.restore(self, state)
            self.point.scale, self.point.lag = state["scale"], state["lag"]
            self.squared_norm = state["squared_norm"]
