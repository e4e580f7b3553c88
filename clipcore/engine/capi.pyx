"""The functions behind clipcore.h. A handle is a reference to a locked Learner."""

import numpy as np

from clipcore.engine.sgd import ClippedSGD

from clipcore_api cimport CLIPCORE_API_VERSION, clipcore_api, clipcore_engine
from cpython.exc cimport PyErr_Fetch, PyErr_Restore
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.math cimport isfinite
from libc.string cimport memcpy

from clipcore._core.kernels cimport fused
from clipcore._core.loop cimport Learner
from clipcore._core.memory cimport data, to_array
from clipcore._core.rows cimport Tile, skip


cdef clipcore_engine* acquire(model) except NULL:
    if not isinstance(model, ClippedSGD):
        raise TypeError(f"the model must be a ClippedSGD, got {model!r}")
    cdef Learner learner = <Learner?>model._method
    learner.lock.acquire()
    if learner.busy:
        learner.lock.release()
        raise RuntimeError("this thread is already updating the model")
    learner.busy = True
    Py_INCREF(learner)
    return <clipcore_engine*><void*>learner


cdef void unlock(Learner learner) noexcept:
    learner.busy = False
    Py_DECREF(learner)
    learner.lock.release()


cdef void release(clipcore_engine* engine) noexcept:
    cdef PyObject* kind
    cdef PyObject* error
    cdef PyObject* traceback
    PyErr_Fetch(&kind, &error, &traceback)
    unlock(<Learner><void*>engine)
    PyErr_Restore(kind, error, traceback)


cdef Py_ssize_t width(clipcore_engine* engine) noexcept nogil:
    return (<Learner><void*>engine).d


cdef bint acceptable(Learner learner, const Tile* tile) noexcept nogil:
    cdef Py_ssize_t i
    cdef double y
    if tile.targets == NULL:
        if learner.oracle.needs_target:
            return False
    elif not learner.oracle.takes_target:
        return False
    else:
        for i in range(tile.n):
            y = tile.targets[i]
            if not (isfinite(y) and learner.oracle.lowest <= y <= learner.oracle.highest):
                return False
    if tile.stride == learner.d:
        return fused().finite(tile.n * learner.d, tile.values)
    for i in range(tile.n):
        if not fused().finite(learner.d, tile.values + i * tile.stride):
            return False
    return True


cdef int refuse(Learner learner, const Tile* tile) except -1:
    """Raise the error that `update` raises for the same rows."""
    cdef Py_ssize_t i
    X, y = np.empty((tile.n, learner.d)), None
    for i in range(tile.n):
        memcpy(data(X) + i * learner.d, tile.values + i * tile.stride, learner.d * sizeof(double))
    if tile.targets != NULL:
        y = to_array(tile.targets, tile.n)
    try:
        learner.rows.bind(X, y, None, False)
        learner.check_targets()
        learner.rows.check_finite()
    finally:
        learner.rows.owners = None
    raise ValueError("the rows changed while they were being read")


cdef int check_width(clipcore_engine* engine, Py_ssize_t d) except -1 nogil:
    if d == width(engine):
        return 0
    with gil:
        raise ValueError(f"the model has {width(engine)} coordinates, but d is {d}")


cdef int push(clipcore_engine* engine, Py_ssize_t n, Py_ssize_t d, const double* rows,
              Py_ssize_t stride, const double* y) except -1 nogil:
    cdef Tile tile
    check_width(engine, d)
    if n < 0 or (n > 0 and rows == NULL):
        with gil:
            raise ValueError(f"n must not be negative, nor rows NULL; n is {n}")
    tile.n, tile.values, tile.stride, tile.targets = n, rows, stride, y
    tile.columns, tile.n_values, tile.weights = NULL, 0, NULL
    if n and not acceptable(<Learner><void*>engine, &tile):
        with gil:
            refuse(<Learner><void*>engine, &tile)
    while tile.n:
        skip(&tile, (<Learner><void*>engine).take(&tile))
    return 0


cdef int copy_out(clipcore_engine* engine, str name, Py_ssize_t d, double* out) except -1:
    check_width(engine, d)
    point = getattr(<object><void*>engine, name)
    memcpy(out, data(point), d * sizeof(double))
    return 0


cdef int last(clipcore_engine* engine, Py_ssize_t d, double* out) except -1 nogil:
    with gil:
        return copy_out(engine, "last", d, out)


cdef int average(clipcore_engine* engine, Py_ssize_t d, double* out) except -1 nogil:
    with gil:
        return copy_out(engine, "average", d, out)


cdef clipcore_api table = clipcore_api(
    CLIPCORE_API_VERSION, acquire, release, width, push, last, average
)
_C_API = PyCapsule_New(&table, "clipcore._C_API", NULL)
