"""The arrays that a compiled object owns."""

import numpy as np

from libc.string cimport memcpy

from clipcore._core.kernels cimport padded

cnp.import_array()

cdef enum:
    LINE = 64  # bytes
    PAGE = 4096
    STAGGER = 5 * LINE  # long vectors start this far apart in their pages
    LONG = 1 << 12  # numbers

cdef size_t n_long = 0


cdef object to_array(const double* values, Py_ssize_t size):
    array = np.empty(size)
    memcpy(data(array), values, size * sizeof(double))
    return array


cdef class Memory:
    """Hands out zeroed, padded vectors on cache lines, and knows which of them are state."""

    def __cinit__(self):
        self.blocks, self.saved = [], {}

    cdef double* scratch(self, Py_ssize_t size) except NULL:
        global n_long
        cdef size_t unit = LINE, offset = 0
        if size >= LONG:  # or the same place in each would compete for one set of the cache
            n_long += 1
            unit, offset = PAGE, n_long * STAGGER % PAGE
        cdef cnp.npy_intp length = padded(size) + (unit + offset) // sizeof(double)
        block = cnp.PyArray_ZEROS(1, &length, cnp.NPY_DOUBLE, 0)
        self.blocks.append(block)
        return <double*>((<size_t>data(block) + unit - 1) // unit * unit + offset)

    cdef double* state(self, str name, Py_ssize_t size) except NULL:
        cdef double* start = self.scratch(size)
        block = self.blocks[len(self.blocks) - 1]
        cdef Py_ssize_t offset = start - data(block)
        self.saved[name] = block[offset:offset + size]
        self.saved_size += size
        return start

    def copies(self):
        """A copy of each state array, by name."""
        return {name: array.copy() for name, array in self.saved.items()}

    def restore(self, arrays):
        """Copy the state arrays back, after checking that each has its shape."""
        for name, array in self.saved.items():
            if np.shape(arrays.get(name)) != array.shape:
                raise ValueError(f"the state's {name!r} must have shape {array.shape}")
        for name, array in self.saved.items():
            array[:] = arrays[name]
