"""Users' Python functions as oracles, sets and schedules, and the choice of wrapper."""

from clipcore._checks import finite_array, number
from clipcore.engine import compiled
from clipcore.schedules import Constant

from libc.math cimport INFINITY, isnan
from libc.string cimport memcpy

from clipcore._core.kernels cimport VectorOps
from clipcore._core.memory cimport data, to_array
from clipcore.oracles cimport Oracle
from clipcore.schedules cimport Schedule
from clipcore.sets cimport ConvexSet

__all__ = ["as_oracle", "as_schedule", "as_set"]


cdef int from_array(str name, result, double* out, Py_ssize_t d) except -1:
    array = finite_array(name, result)
    if len(array) != d:
        raise ValueError(f"{name} must have {d} coordinates, got {len(array)}")
    memcpy(out, data(array), d * sizeof(double))
    return 0


cdef class PythonOracle(Oracle):
    cdef readonly object function

    def __cinit__(self, function):
        self.function, self.arguments = function, (function,)
        self.calls_back = self.takes_target = True

    cdef double gradient(self, const VectorOps* ops, Py_ssize_t d, const double* x,
                         const double* row, double y, double* out) except -1 nogil:
        with gil:
            sample = to_array(row, d) if isnan(y) else (to_array(row, d), y)
            from_array("the oracle's gradient", self.function(to_array(x, d), sample), out, d)
        return ops.squared_norm(d, out)


cdef class PythonSet(ConvexSet):
    cdef object function

    def __cinit__(self, function):
        self.function, self.arguments, self.calls_back = function, (function,), True

    cdef int enforce(self, const VectorOps* ops, Py_ssize_t d, double* x,
                     double* work) except -1 nogil:
        with gil:
            return from_array("the constraint's projection", self.function(to_array(x, d)), x, d)


cdef class PythonSchedule(Schedule):
    cdef object function, name

    def __cinit__(self, function, name):
        self.function, self.name = function, name
        self.arguments, self.calls_back = (function, name), True

    cdef double at(self, long long t) except -1 nogil:
        with gil:
            ends = "[)" if self.name == "step" else "(]"
            return number(f"{self.name}({t})", self.function(t), 0, INFINITY, ends)


cdef function(str name, value, str expected):
    if isinstance(value, type) or not callable(value):
        raise TypeError(f"{name} must be {expected}, got {value!r}")
    return value


def as_oracle(oracle):
    if isinstance(oracle, Oracle):
        return oracle
    if compiled.is_compiled(oracle):
        pointer = compiled.CFunction("oracle", oracle, "gradient", "slope")
        wrapper = compiled.CompiledLoss if pointer.role == "slope" else compiled.CompiledOracle
        return wrapper(pointer)
    return PythonOracle(function("oracle", oracle, "an oracle or a function gradient(x, sample)"))


def as_set(constraint):
    if constraint is None or isinstance(constraint, ConvexSet):
        return constraint
    if compiled.is_compiled(constraint):
        return compiled.CompiledSet(compiled.CFunction("constraint", constraint, "projection"))
    return PythonSet(function("constraint", constraint, "a set or a projection function"))


def as_schedule(name, value):
    """`name` is "step", which must be finite, or "clip"."""
    if isinstance(value, Constant):
        value = value.value
    if isinstance(value, Schedule):
        return value
    if compiled.is_compiled(value):
        return compiled.CompiledSchedule(compiled.CFunction(name, value, "schedule"), name)
    if callable(value):
        return PythonSchedule(function(name, value, "a number, a schedule or a function"), name)
    return Constant(number(name, value, 0, INFINITY, "()" if name == "step" else "(]"))
