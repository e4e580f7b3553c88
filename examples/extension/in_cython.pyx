# cython: boundscheck=False
"""An extension in Cython that feeds a ClippedSGD, and exports a loss and a set for one."""

import numpy as np

from clipcore_api cimport clipcore_api, clipcore_engine, clipcore_import
from libc.math cimport tanh

cdef const clipcore_api* clipcore = clipcore_import()


def feed(model, const double[:, ::1] X, const double[::1] y=None, Py_ssize_t every=1):
    """Push one row of X in `every` through the model without the GIL, and return its average."""
    if every < 1 or y is not None and len(y) != len(X[::every]):
        raise ValueError("`every` must be positive, and y must match the rows that are pushed")
    cdef Py_ssize_t n = len(X[::every]), d = X.shape[1]
    cdef const double* targets = NULL if y is None else &y[0]
    cdef double[::1] average = np.empty(d)
    cdef clipcore_engine* engine = clipcore.acquire(model)
    try:
        with nogil:
            clipcore.push(engine, n, d, &X[0, 0], every * d, targets)
            clipcore.average(engine, clipcore.width(engine), &average[0])
    finally:
        clipcore.release(engine)
    return np.asarray(average)


# `api` exports a function, for scipy.LowLevelCallable.from_cython.

cdef api double log_cosh_slope(double score, double y) noexcept nogil:
    return tanh(score - y)


cdef api int equal_pair(Py_ssize_t d, double* x) except -1 nogil:
    """Project onto the points whose first two coordinates are equal."""
    if d < 2:
        with gil:
            raise ValueError("equal_pair needs two coordinates")
    x[0] = x[1] = (x[0] + x[1]) / 2
    return 0
