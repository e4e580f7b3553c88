"""Turns a dict into one row of a method's columns."""

import numpy as np

from clipcore.methods.columns import Entries, Extras

cimport cython
from cpython.dict cimport PyDict_Next
from cpython.ref cimport PyObject
from libc.math cimport isfinite
from libc.stdint cimport int32_t
from libc.string cimport memset

from clipcore._core.memory cimport data

cdef enum:
    MOST_REUSED = 64  # entries; a longer row's arrays are made afresh
    MOST_USUAL = 64  # keys


cdef inline double finite_number(key, value) except? -1:
    cdef double number
    try:
        number = value
    except OverflowError:
        raise ValueError(f"{key!r} is too large for a float") from None
    except TypeError:
        raise TypeError(f"{key!r} must be a number or text, got {value!r:.60}") from None
    if not isfinite(number):
        raise ValueError(f"{key!r} is {number}; leave it out, or give None, if it is missing")
    return number


@cython.final
cdef class Reader:
    """`dense` gives numbers' keys their columns. `sparse` does so for terms, and may grow.

    A term is (key,) for a number, and (key, value) for a level. Each read overwrites the last.
    """

    cdef readonly dict dense, sparse
    cdef readonly frozenset categorical
    cdef readonly object X  # with a column of zeros, if there is no other
    cdef readonly object entries, extras  # the extras are None if there are no entries
    cdef readonly list unknown  # the terms that have no column
    cdef Py_ssize_t d
    cdef double* cells
    cdef list usual_keys  # those of the last event, if it had only dense numbers
    cdef Py_ssize_t usual_places[MOST_USUAL]
    cdef dict blanks  # extras to reuse, by their count of entries

    def __cinit__(self, dict dense not None, dict sparse not None, frozenset categorical not None):
        self.dense, self.sparse, self.categorical = dense, sparse, categorical
        self.d, self.blanks, self.unknown = max(len(dense), 1), {}, []
        self.X = np.zeros((1, self.d))
        self.cells = data(self.X)

    def __reduce__(self):
        return Reader, (self.dense, self.sparse, self.categorical)

    def score(self, event, method):
        """Read the event, and give the method's one score for it."""
        self.read(event)
        scores = method.forecast(self.X, self.entries)
        if scores is None:
            raise RuntimeError("the model has no rows, or is learning in another thread")
        return data(scores)[0]

    cpdef read(self, event):
        if not (type(event) is dict and self.read_if_usual(event)):
            self.read_any(event)

    cdef bint read_if_usual(self, dict event) except -1:
        """Floats under the very keys of the last event need no looking up."""
        cdef Py_ssize_t i = 0, position = 0
        cdef PyObject* key
        cdef PyObject* value
        cdef double number
        if self.usual_keys is None or len(event) != len(self.usual_keys):
            return False
        while PyDict_Next(event, &position, &key, &value):
            if <object>key is not self.usual_keys[i] or type(<object>value) is not float:
                return False
            number = <object>value
            if not isfinite(number):
                return False
            self.cells[self.usual_places[i]] = number
            i += 1
        return True

    cdef read_any(self, event):
        cdef double number
        cdef size_t place
        cdef list found = [], unknown = [], keys = []
        self.usual_keys = None
        if type(event) is not dict:
            if not hasattr(event, "items"):
                raise TypeError(f"an event must be a dict, got {type(event).__name__}")
            event = dict(event.items())
        memset(self.cells, 0, self.d * sizeof(double))
        for key, value in (<dict>event).items():
            if value is None:
                continue
            is_text = type(value) is not float and isinstance(value, str)
            if is_text or self.categorical and key in self.categorical:
                if value != value:  # NaN, which would be a new level each time
                    continue
                term, number = (key, value), 1
            else:
                number, column = finite_number(key, value), self.dense.get(key)
                if column is not None and (place := column) < <size_t>self.d:
                    self.cells[place] = number
                    if len(keys) < MOST_USUAL:
                        self.usual_places[len(keys)] = place
                        keys.append(key)
                    continue
                term = (key,)
            if (column := self.sparse.get(term)) is None:
                unknown.append(term)
            elif number != 0:
                found.append((column, number))
        self.keep(found)
        self.unknown, self.usual_keys = unknown, keys if len(keys) == len(event) else None

    cdef keep(self, list found):
        cdef Py_ssize_t i, n = len(found)
        extras = self.blanks.get(n)
        if extras is None:
            starts = np.array([0, n], np.int64)
            extras = Extras(Entries(starts, np.zeros(n, np.int32), np.zeros(n)))
            if n <= MOST_REUSED:
                self.blanks[n] = extras
        self.entries, self.extras = extras.entries, extras if n else None
        cdef int32_t* columns = <int32_t*>data(self.entries.columns)
        cdef double* values = data(self.entries.values)
        found.sort()  # so that the keys' order changes nothing
        for i in range(n):
            columns[i], values[i] = found[i]
