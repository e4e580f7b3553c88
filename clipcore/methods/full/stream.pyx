"""The per-row loop: fold a row into the summary, hold it as it is, or both."""

from dataclasses import replace

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.stdint cimport int32_t, int64_t

from clipcore._core.clamp cimport clamp
from clipcore._core.kernels cimport fused
from clipcore._core.loop cimport Learner
from clipcore._core.memory cimport data
from clipcore._core.rows cimport Tile, weight
from clipcore.methods.full.block cimport uniform
from clipcore.methods.full.family cimport STEP, Family
from clipcore.methods.full.folder cimport Folder, total_of
from clipcore.methods.full.held cimport Extras, Held
from clipcore.methods.full.tracker cimport Tracker

cnp.import_array()

cdef Py_ssize_t SOLVED_READS = 4


@cython.final
cdef class Stream(Learner):
    """Takes rows on top of a `base` state. When the sample is full, `refresh` makes a new base."""

    cdef readonly object base
    cdef Family family
    cdef Held held
    cdef Folder folder
    cdef public Tracker tracker
    cdef public long long solved_at  # the count of rows when the fit was last solved
    cdef object refresh, new_tracker, half_life
    cdef double times[STEP]
    cdef Py_ssize_t n_forecasts
    cdef Extras extras
    cdef double clock, weight, target_total
    cdef long long n_offered, rows_before

    def __cinit__(self, Py_ssize_t d, Family family not None, base, refresh, new_tracker,
                  half_life, lock):
        self.setup(d, family.loss)
        self.family, self.refresh, self.lock = family, refresh, lock
        self.new_tracker, self.half_life = new_tracker, half_life
        self.open(base)
        self.rows_before = self.n_rows

    def open(self, base):
        cdef Held held = Held(base.sample, base.capacity)
        cdef Folder folder = None
        if base.guide is not None:
            folder = Folder(self.family, base.frame, base.guide, base.summary, base.cluster_sums,
                            base.columns.gap_of_each(), self.half_life)
            folder.bind(&self.extras)
            self.memory.saved_size = sum([array.size for array in folder.arrays()])
        self.base, self.held, self.folder = replace(base, sample=held.sample()), held, folder
        self.n_rows, self.weight, self.n_offered = base.n_rows, base.weight, base.n_offered
        self.target_total, self.clock = base.target_total, base.clock

    def current(self):
        """The base with the rows since, as a state that later rows will not change."""
        summary, cluster_sums = self.base.summary, None
        if self.folder is not None:
            gradient, curvature, cluster_sums = self.folder.totals()
            summary = replace(summary, gradient=gradient, curvature=curvature)
        return replace(self.base, sample=self.held.sample(), summary=summary,
                       cluster_sums=cluster_sums, n_rows=self.n_rows, n_offered=self.n_offered,
                       weight=self.weight, clock=self.clock,
                       target_total=clamp(self.target_total, -DBL_MAX, DBL_MAX))

    cdef int bind_extras(self, extras) except -1:
        self.extras = Extras(NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, self.n_offered)
        if extras is not None:
            if extras.entries is not None:
                self.extras.starts = <int64_t*>data(extras.entries.starts)
                self.extras.columns = <int32_t*>data(extras.entries.columns)
                self.extras.values = data(extras.entries.values)
            if extras.offsets is not None:
                self.extras.offsets = data(extras.offsets)
            if extras.positions is not None:
                self.extras.positions = <int64_t*>data(extras.positions)
            if extras.clusters is not None:
                self.extras.clusters = <int64_t*>data(extras.clusters)
            if extras.times is not None:
                self.extras.times = data(extras.times)
            if extras.scores is not None:
                self.extras.scores = data(extras.scores)
        # The tracker can't be rolled back, so bad rows must be found before it sees any.
        self.calls_back = self.extras.scores != NULL
        if self.rows.n > 1 and not self.calls_back:
            self.tracker, self.n_forecasts = None, 0
        if self.folder is not None:
            self.folder.bind(&self.extras)
        self.rows_before = self.n_rows
        return 0

    cdef void end_call(self) noexcept:
        if self.folder is not None:
            self.folder.flush()
        if self.n_rows > self.rows_before:
            self.n_offered = self.extras.first_position + self.rows.n
        self.rows_before = self.n_rows

    cdef Py_ssize_t take(self, const Tile* tile) except -1 nogil:
        cdef Py_ssize_t sources[STEP]
        cdef double draws[STEP]
        cdef Py_ssize_t i, n
        if self.held.n == self.held.room:
            with gil:
                self.open(self.refresh(self.current()))
        n = min(tile.n, STEP if self.folder is None else self.folder.batch)
        if self.tracker is not None and self.n_rows >= self.tracker.running.due:
            with gil:
                self.tracker = None
        if self.extras.scores != NULL and self.tracker is None and self.n_rows:
            with gil:
                self.tracker = self.new_tracker(self.current())
        if self.extras.scores != NULL:
            n = 1 if self.tracker is None else min(n, self.tracker.running.due - self.n_rows)
        self.rows.locate(tile, n, sources)
        for i in range(n):
            self.times[i] = (self.n_rows + i + 1 if self.extras.times == NULL
                             else self.extras.times[sources[i]])
        if self.folder is None:
            n = min(n, self.held.room - self.held.n)
            for i in range(n):
                self.held.add(tile, i, &self.extras, sources[i], self.times[i])
        else:
            self.folder.expand(tile, n, &self.extras, sources, self.times)
            for i in range(n):
                draws[i] = uniform(self.n_rows + i)
            n = self.hold_some(tile, n, sources, draws)
            self.folder.fold(n, draws)
        if self.tracker is not None:
            self.track(tile, n, sources)
        self.clock = max(self.clock, self.times[n - 1]) if self.n_rows else self.times[n - 1]
        self.n_rows += n
        self.weight += n if tile.weights == NULL else total_of(n, tile.weights, NULL)
        if self.family.loss.log_link:
            self.target_total += total_of(n, tile.targets, tile.weights)
        return n

    cdef Py_ssize_t hold_some(self, const Tile* tile, Py_ssize_t n, const Py_ssize_t* sources,
                              const double* draws) except -1 nogil:
        """Hold the rows whose draw is below their chance. Say how many were looked at."""
        cdef Py_ssize_t i
        cdef const double* chances = self.folder.chances
        for i in range(n):
            if draws[i] >= chances[i]:  # never so for NaN
                continue
            self.held.add(tile, i, &self.extras, sources[i], self.times[i])
            if chances[i] < 1:
                self.held.note_folded(chances[i], self.folder.odds_of(i), &self.folder.at, i)
            else:
                self.folder.leave_out(i)
            if self.held.n == self.held.room:
                return i + 1
        return n

    cdef void track(self, const Tile* tile, Py_ssize_t n, const Py_ssize_t* sources) noexcept nogil:
        cdef Py_ssize_t i, first = 0, count = 0
        cdef const Extras* extras = &self.extras
        cdef double* out = NULL
        for i in range(n):
            if extras.starts != NULL:
                first = extras.starts[sources[i]]
                count = extras.starts[sources[i] + 1] - first
            if extras.scores != NULL:
                out = extras.scores + sources[i] * self.family.n_scores
            self.tracker.read(tile.values + i * tile.stride, extras.columns + first,
                              extras.values + first, count,
                              0 if extras.offsets == NULL else extras.offsets[sources[i]], out)
            self.tracker.learn(tile.targets[i], weight(tile, i), self.times[i])

    cpdef bint should_solve(self):
        """Count a read of one row. The solved fit serves it while it is up to date, and for the
        first few reads between one-row updates."""
        if self.solved_at == self.n_rows:
            return True
        self.n_forecasts += 1
        return self.tracker is None and self.n_forecasts <= SOLVED_READS

    def forecast(self, X, entries=None):
        """One row's scores from the tracker; or None where the solved fit should give them."""
        if not (cnp.PyArray_CheckExact(X) and cnp.PyArray_ISCARRAY_RO(X)
                and cnp.PyArray_TYPE(X) == cnp.NPY_DOUBLE and cnp.PyArray_SIZE(X) == self.d
                and fused().finite(self.d, data(X))):
            return None
        with self.lock:
            if self.busy or not self.n_rows:
                return None
            if entries is None and self.should_solve():
                return None
            if self.tracker is None:
                self.tracker = self.new_tracker(self.current())
            scores = cnp.PyArray_EMPTY(2, [1, self.family.n_scores], cnp.NPY_DOUBLE, 0)
            if entries is None:
                self.tracker.read(data(X), NULL, NULL, 0, 0, data(scores))
            else:
                self.tracker.read(data(X), <int32_t*>data(entries.columns), data(entries.values),
                                  len(entries.columns), 0, data(scores))
            return scores

    def state(self):
        """A mark that `restore` can go back to."""
        sums = [] if self.folder is None else [array.copy() for array in self.folder.arrays()]
        totals = self.n_rows, self.clock, self.weight, self.target_total
        return self.base, self.held, self.held.n, self.folder, sums, totals

    def restore(self, state):
        self.base, self.held, self.held.n, self.folder, sums, totals = state
        self.n_rows, self.clock, self.weight, self.target_total = totals
        if self.folder is not None:
            self.folder.queue.n = 0
            for array, saved in zip(self.folder.arrays(), sums):
                array[...] = saved
