"""Checks a forgetting mean's rows, and keeps the latest until there are enough to pool."""

import numpy as np

from clipcore.oracles import Mean

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from clipcore._core.loop cimport Learner
from clipcore._core.memory cimport data
from clipcore._core.rows cimport Tile, weight
from clipcore.methods.mean.source cimport require_whole, source_row

LATEST = ("rows", "weights", "times", "positions")


@cython.final
cdef class Intake(Learner):
    cdef object pool  # called when there is no more room
    cdef tuple arrays  # as in LATEST
    cdef double* cells
    cdef double* weights
    cdef double* times
    cdef int64_t* positions
    cdef const double* given_times  # these two are the present call's, or NULL
    cdef const int64_t* given_positions
    cdef Py_ssize_t n, room
    cdef long long n_given
    cdef bint counts_copies, is_timed

    def __cinit__(self, Py_ssize_t d, Py_ssize_t room, bint counts_copies, pool, lock):
        self.setup(d, Mean())
        self.room, self.counts_copies, self.pool, self.lock = room, counts_copies, pool, lock
        self.calls_back = True  # so that the rows are all checked before any is taken
        self.arrays = np.zeros((room, d)), np.zeros(room), np.zeros(room), np.zeros(room, np.int64)
        self.cells, self.weights = data(self.arrays[0]), data(self.arrays[1])
        self.times, self.positions = data(self.arrays[2]), <int64_t*>data(self.arrays[3])

    cdef int bind_extras(self, extras) except -1:
        cdef Py_ssize_t i
        Learner.bind_extras(self, extras)
        if self.counts_copies and self.rows.weights != NULL:
            for i in range(self.rows.n):
                require_whole(self.rows.weights[i])
        self.given_times = self.given_positions = NULL
        if extras is None:
            return 0
        if extras.clusters is not None:
            raise ValueError("a mean with a half_life takes no cluster")
        if extras.times is not None:
            self.given_times = data(extras.times)
        if extras.positions is not None:
            self.given_positions = <int64_t*>data(extras.positions)
        return 0

    cdef int consume(self) except -1:
        Learner.consume(self)
        self.n_given += self.rows.n
        return 0

    cdef Py_ssize_t take(self, const Tile* tile) except -1 nogil:
        cdef Py_ssize_t source = source_row(self.rows, tile, 0)
        if self.n == self.room:
            with gil:
                self.pool()
            self.n = 0
        memcpy(self.cells + self.n * self.d, tile.values, self.d * sizeof(double))
        self.weights[self.n], self.is_timed = weight(tile, 0), self.given_times != NULL
        self.times[self.n] = self.given_times[source] if self.is_timed else self.n_rows
        self.positions[self.n] = self.n_given + source
        if self.given_positions != NULL:
            self.positions[self.n] = self.given_positions[source]
        self.n += 1
        self.n_rows += 1
        return 1

    def latest(self):
        """Views of the rows, their weights, their times and their positions."""
        return tuple([values[:self.n] for values in self.arrays])

    def state(self):
        counts = {"n_rows": self.n_rows, "n_clipped": self.n_clipped, "n_given": self.n_given}
        return dict(zip(LATEST, self.latest()), is_timed=self.is_timed, **counts)

    def restore(self, state):
        n = len(state["rows"])
        if not (n <= min(self.room, state["n_rows"]) and 0 <= state["n_given"] < 2**62):
            raise ValueError("the state's counts of rows are wrong")
        Learner.restore(self, state)
        for name, values in zip(LATEST, self.arrays):
            if state[name].shape != values[:n].shape or not np.isfinite(state[name]).all():
                raise ValueError(f"the state's {name!r} has an impossible shape or value")
            values[:n] = state[name]
        self.n, self.n_given, self.is_timed = n, state["n_given"], state["is_timed"]
