"""Lets a method written in Python share the loop's row access and checks."""

from libc.math cimport isnan

from clipcore._core.loop cimport Learner
from clipcore._core.memory cimport to_array
from clipcore._core.rows cimport Tile, target
from clipcore.oracles cimport Oracle


cdef class Interpreted(Learner):
    """Calls the subclass's ``step(row, y)`` for each row; it returns whether it clipped."""

    def __cinit__(self, Oracle oracle not None, x0, *_):
        self.setup(len(x0), oracle)
        self.calls_back = True

    cdef Py_ssize_t take(self, const Tile* tile) except -1 nogil:
        cdef double y = target(tile, 0)
        with gil:
            if self.step(to_array(tile.values, self.d), None if isnan(y) else y):
                self.n_clipped += 1
        self.n_rows += 1
        return 1
