"""Learning and scoring plain arrays. This is the one fast path: checks cost far more than a row."""

cimport numpy as cnp
from cpython.dict cimport PyDict_GetItem, PyDict_Next
from cpython.ref cimport PyObject
from libc.math cimport isfinite

from clipcore.methods.columns import Extras

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    Py_ssize_t PyArray_CountNonzero(cnp.ndarray values) except -1


cdef inline bint is_array(values, int ndim):
    return cnp.PyArray_CheckExact(values) and cnp.PyArray_NDIM(values) == ndim


cdef inline Py_ssize_t count_zeros(values):
    return cnp.PyArray_SIZE(values) - PyArray_CountNonzero(<cnp.ndarray>values)


cdef bint holds_all(dict attributes, dict parameters) except -1:
    """Both are usually in the same order, which saves looking each one up."""
    cdef Py_ssize_t position = 0, attribute_position = 0
    cdef PyObject* name
    cdef PyObject* value
    cdef PyObject* next_name = NULL
    cdef PyObject* attribute = NULL
    while PyDict_Next(parameters, &position, &name, &value):
        PyDict_Next(attributes, &attribute_position, &next_name, &attribute)
        if next_name != name:
            attribute = PyDict_GetItem(attributes, <object>name)
        if attribute != value:
            return False
    return True


cdef inline Py_ssize_t count_rows(X, schema) except -2:
    """Of an array or a CSR matrix of floats that has the model's width; -1 for anything else."""
    if is_array(X, 2):
        if cnp.PyArray_DIM(X, 1) != <Py_ssize_t>schema.n_features:
            return -1
        return cnp.PyArray_DIM(X, 0)
    if not (hasattr(X, "tocsr") and X.format == "csr" and X.dtype.kind == "f"):
        return -1
    shape = X.shape
    return shape[0] if shape[1:] == (schema.n_features,) else -1


cdef inline bint need_no_checks(dict attributes, model, schema, X, y, weights) except -1:
    """The rows must be plain arrays of the model's width, and the estimator's `attributes` must
    still hold the very objects that are the model's parameters.
    """
    if schema is None or not schema.learns_arrays or count_rows(X, schema) < 0:
        return False
    if not (is_array(y, 1) or y is None and not model.kind.supervised):
        return False
    return (weights is None or is_array(weights, 1)) and holds_all(attributes, model.parameters)


cdef inline note_read(model, weights):
    model.n_passes = 1
    if weights is not None and (n_weightless := count_zeros(weights)):
        model.n_unlearnt += n_weightless


cdef inline flat_if_single(cnp.ndarray scores):
    return cnp.PyArray_Ravel(scores, cnp.NPY_CORDER) if cnp.PyArray_DIM(scores, 1) == 1 else scores


def learnt_unchecked(dict attributes, model, X, y, weights):
    """Give the rows straight to the model if they need no checks, and say whether they did."""
    schema = None if model is None else model.schema
    if not need_no_checks(attributes, model, schema, X, y, weights):
        return False
    model.method.update(X, schema.targets(y, weights) if schema.codes else y, weights)
    note_read(model, weights)
    return True


def scored_unchecked(dict attributes, model, X, y, weights):
    """Likewise, but return each row's scores from the rows before it, or None."""
    schema = None if model is None else model.schema
    if not need_no_checks(attributes, model, schema, X, y, weights) or model.method.kind != "full":
        return None
    cdef cnp.npy_intp[2] shape = [count_rows(X, schema), model.settings.oracle.outputs]
    scores = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT64, 0)
    extras = tuple.__new__(Extras, (None, None, None, None, None, scores))  # skips a Python call
    y = schema.targets(y, weights) if schema.codes else y
    model.method.update(X, y, weights, False, None, extras)
    note_read(model, weights)
    return flat_if_single(scores)


def forecast(model, X):
    """One plain row's scores, if the method has them without solving; otherwise None."""
    schema = None if model is None else model.schema
    if schema is None or not schema.takes_arrays or count_rows(X, schema) != 1:
        return None
    if is_array(X, 2) and not cnp.PyArray_ISFLOAT(X):
        return None
    ask = getattr(model.method, "forecast", None)
    cdef cnp.ndarray scores = None if ask is None else ask(X)
    if scores is None or not isfinite((<double*>cnp.PyArray_DATA(scores))[0]):
        return None  # the usual way names a bad cell
    return flat_if_single(scores)
