"""The loop that every model runs: read a tile of rows, and let the method take it."""

from threading import RLock

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite, isnan

from clipcore._core.kernels cimport BLOCK, fused
from clipcore._core.rows cimport skip

cdef enum:
    SLICE = 1 << 21  # numbers read between two looks for Ctrl-C
    SMALL = 1 << 10  # up to this many, releasing the GIL costs more than it gives
    ROW_COST = 16  # a sparse row costs as much as this many numbers, besides its own
    COPY_COST = 8  # and copying a number of the state, as much as scanning this many


class NotFinite(ValueError):
    """A method met NaN or inf in a row."""


cdef int require_finite(const double* values, Py_ssize_t n) except -1 nogil:
    if fused().finite(n, values):
        return 0
    with gil:
        raise NotFinite("X contains NaN or inf")


cdef class Learner:
    """A method's life cycle: checked input, the lock, Ctrl-C, and state that can be copied.

    A subclass keeps its state in `memory`, and defines `take`.
    """

    cdef int setup(self, Py_ssize_t d, Oracle oracle) except -1:
        if oracle is None:
            raise TypeError("oracle must not be None")
        self.d, self.oracle = d, oracle
        self.rows, self.memory, self.lock = Rows(d), Memory(), RLock()
        return 0

    cdef Py_ssize_t take(self, const Tile* tile) except -1 nogil:
        """Learn from the first rows of the tile, count them in `n_rows`, and say how many."""
        with gil:
            raise NotImplementedError

    cdef Py_ssize_t take_stretch(self, const Stretch* rows) except -1 nogil:
        """A shortcut, for one that `takes_stretches`. If it does no rows, `take` gets the first."""
        return 0

    cdef Py_ssize_t take_columns(self, const Columns* rows) except -1 nogil:
        """Likewise, for one that `takes_columns`."""
        return 0

    cdef inline Py_ssize_t take_in_place(self, Py_ssize_t most) except -1 nogil:
        """Try the shortcuts, and return the cost of the rows that they did."""
        cdef Stretch stretch
        cdef Columns columns
        cdef Py_ssize_t n
        if self.takes_stretches and self.rows.has_stretches:
            stretch = self.rows.peek(SLICE)
            n = self.take_stretch(&stretch)
            self.rows.pass_over(n)
            return ROW_COST * n + stretch.starts[n] - stretch.starts[0]
        if self.takes_columns and self.rows.has_columns:
            columns = self.rows.peek_columns(most)
            n = self.take_columns(&columns) if columns.n else 0
            self.rows.pass_over(n)
            return n * self.d
        return 0

    cdef int run(self, Py_ssize_t budget) except -1 nogil:
        cdef Tile tile
        cdef Py_ssize_t cost, most = (budget // self.d // BLOCK + 1) * BLOCK
        while self.rows.remaining and budget > 0:
            cost = self.take_in_place(most)
            if cost > 0:
                budget -= cost
                continue
            self.rows.next(&tile, self.keeps_sparse, most)
            budget -= tile.n * self.d if tile.columns == NULL else ROW_COST + tile.n_values
            while tile.n:
                skip(&tile, self.take(&tile))
        return 0

    def feed(self, X, y=None, weights=None, bint scramble=False, tuple share=None, extras=None):
        """Learn from the rows. Bad input changes nothing; other errors keep the rows done.

        With a `share` (k, n), learn only from the kth of n equal stretches of the pass.
        """
        with self.lock:
            if self.busy:
                raise RuntimeError("a callback may not update the model that called it")
            self.busy = True
            try:
                self.rows.bind(X, y, weights, scramble)
                self.bind_extras(extras)
                self.check_targets()
                if share is not None:
                    self.rows.keep_part(range(share[1])[share[0]], share[1])
                self.consume()
            finally:
                self.end_call()
                self.busy = False
                self.rows.owners = None

    cdef int bind_extras(self, extras) except -1:
        """Take note of a call's `methods.columns.Extras`, or None."""
        if extras is not None and extras.offsets is not None:
            raise ValueError("an offset needs the full method, with no plan")
        return 0

    cdef void end_call(self) noexcept:
        pass

    cdef int check_targets(self) except -1:
        cdef Py_ssize_t position, row
        cdef const double* y = self.rows.targets
        if y == NULL:
            if self.oracle.needs_target and self.rows.n:
                raise ValueError(f"{self.oracle!r} needs a target y")
            return 0
        if not self.oracle.takes_target:
            raise ValueError(f"{self.oracle!r} takes no y")
        if self.oracle.domain is None and fused().finite(self.rows.n, y):
            return 0
        for position in range(self.rows.n_kept):
            row = position if self.rows.kept == NULL else self.rows.kept[position]
            if not isfinite(y[row]):
                raise ValueError(f"y contains {'NaN' if isnan(y[row]) else 'inf'} at row {row}")
            if not self.oracle.lowest <= y[row] <= self.oracle.highest:
                raise ValueError(f"y must be {self.oracle.domain}, got {y[row]} at row {row}")
        return 0

    cdef int consume(self) except -1:
        # To be able to refuse the call, scan the rows or copy the state, whichever is less.
        before = None
        if self.calls_back or self.rows.n_values < SMALL + COPY_COST * self.memory.saved_size:
            self.rows.check_finite()
        else:
            before = self.state()
        try:
            while self.rows.remaining:
                if self.rows.n_values <= SMALL:
                    self.run(SLICE)
                    continue
                with nogil:
                    self.run(SLICE)
                PyErr_CheckSignals()
        except NotFinite:
            if before is not None:
                self.restore(before)
        else:
            return 0
        self.rows.check_finite()
        raise ValueError("X changed while it was being read")

    def state(self):
        """A copy of everything learnt, as numbers and flat arrays by name."""
        with self.lock:
            return {"n_rows": self.n_rows, "n_clipped": self.n_clipped, **self.memory.copies()}

    def restore(self, state):
        """Take on a state that `state` gave."""
        with self.lock:
            if not 0 <= state["n_clipped"] <= state["n_rows"] < 2**62:
                raise ValueError("the state's counts of rows are inconsistent")
            self.memory.restore(state)
            self.n_rows, self.n_clipped = state["n_rows"], state["n_clipped"]


def check_targets(Oracle oracle not None, Py_ssize_t row_count, y, weights):
    """Raise the error, if any, that learning from these targets and weights would."""
    cdef Learner learner = Learner()
    learner.setup(1, oracle)
    learner.rows.n = row_count
    learner.rows.owners = []
    learner.rows.targets = learner.rows.bind_vector("y", y)
    learner.rows.bind_weights(weights)
    learner.check_targets()
