"""Users' C functions as oracles, sets and schedules. They run without the GIL.

Each is called with the longest of its signatures. Every supported calling convention lets a
function ignore a last argument and read a first, small integer at either width.
"""

import ctypes
import re

from scipy import LowLevelCallable

from cpython.pycapsule cimport (
    PyCapsule_CheckExact,
    PyCapsule_GetContext,
    PyCapsule_GetName,
    PyCapsule_GetPointer,
)
from libc.math cimport INFINITY, NAN, isfinite, isnan

from clipcore._core.kernels cimport VectorOps, fused
from clipcore._core.loop cimport require_finite
from clipcore.oracles cimport Loss, Oracle
from clipcore.schedules cimport Schedule
from clipcore.sets cimport ConvexSet


cdef extern from "Python.h":
    void* raise_pending "PyErr_Occurred"() except *

ctypedef int (*Gradient)(Py_ssize_t, const double*, const double*, double, double*,
                         void*) noexcept nogil
ctypedef double (*Slope)(double, double, void*) noexcept nogil
ctypedef int (*Projection)(Py_ssize_t, double*, void*) noexcept nogil
ctypedef double (*OfTime)(double, void*) noexcept nogil

INTEGER = r"(u?(int|long|longlong|int32_t|int64_t|intptr_t)|npy_intp|s?size_t|Py_ssize_t)"
# Each role's signature: as shown to the user, and as a pattern without `const` and user data.
SIGNATURES = {
    "gradient": (
        "int gradient(intptr_t d, const double *x, const double *row, double y, double *out)",
        rf"(int|void)\({INTEGER},double\*,double\*,double,double\*\)",
    ),
    "slope": ("double slope(double score, double y)", r"double\(double,double\)"),
    "projection": ("int project(intptr_t d, double *x)", rf"(int|void)\({INTEGER},double\*\)"),
    "schedule": ("double schedule(double t)", r"double\(double\)"),
}


def is_compiled(value):
    """Whether `value` stands for a C function. This imports neither Numba nor cffi."""
    return (
        isinstance(value, (LowLevelCallable, ctypes._CFuncPtr))
        or PyCapsule_CheckExact(value)
        or type(value).__module__ in ("_cffi_backend", "numba.core.ccallback")
    )


cdef object low_level(str name, value):
    function = value.function if isinstance(value, LowLevelCallable) else value
    if type(function).__module__ == "numba.core.ccallback":
        function = value = function.ctypes
    if isinstance(function, ctypes._CFuncPtr):
        if function._flags_ & ctypes._FUNCFLAG_PYTHONAPI:
            raise TypeError(f"{name} is a PyDLL or PYFUNCTYPE function, which needs the GIL")
        if function.argtypes is None:
            raise TypeError(f"{name} is a ctypes function without a signature; set its argtypes")
    try:
        return LowLevelCallable(value)
    except (AttributeError, TypeError, ValueError) as error:
        raise TypeError(f"{name} must point to a C function, got {value!r}") from error


cdef class CFunction:
    """A C function that has the signature of one of `roles`, with its user data."""

    cdef readonly str role
    cdef object owner, signature
    cdef void* address
    cdef void* user_data
    cdef bint returns_code

    def __cinit__(self, str name, value, *roles):
        self.owner = value, low_level(name, value)
        capsule = tuple.__getitem__(self.owner[1], 0)  # where SciPy's own C code finds it
        cdef const char* label = PyCapsule_GetName(capsule)
        self.address = PyCapsule_GetPointer(capsule, label)
        self.user_data = PyCapsule_GetContext(capsule)
        self.signature = "" if label == NULL else label.decode("utf-8", "replace")
        bare = re.sub(r"\bconst\b|\s", "", self.signature).replace(",void*)", ")")
        self.returns_code = bare.startswith("int")
        for role in roles:
            if re.fullmatch(SIGNATURES[role][1], bare):
                self.role = role
                return
        right = "".join([f"    {SIGNATURES[role][0]}\n" for role in roles])
        raise TypeError(
            f"{name} has the C signature {self.signature!r}, but needs one of\n{right}"
            "A last argument `void *user_data` is optional, d may be an int, "
            "and a function that cannot fail may return void instead of int."
        )

    cdef int check(self, int code) except -1 nogil:
        if not (self.returns_code and code):
            return 0
        with gil:
            raise_pending()  # from a Cython function declared `except -1`
            raise RuntimeError(f"the compiled {self.role} failed with code {code}")

    def __repr__(self):
        return f"<compiled {self.role} at {<size_t>self.address:#x}>"

    def __eq__(self, other):
        return (isinstance(other, CFunction) and self.address == (<CFunction>other).address
                and self.user_data == (<CFunction>other).user_data)

    def __deepcopy__(self, memo):
        return self

    def __reduce__(self):
        raise TypeError(f"a compiled {self.role} cannot be pickled: it is an address in memory")


cdef CFunction in_role(CFunction function, str role):
    if function is None or function.role != role:
        raise TypeError(f"expected a compiled {role}, got {function!r}")
    return function


cdef class CompiledOracle(Oracle):
    cdef CFunction function

    def __cinit__(self, function):
        self.function, self.arguments = in_role(function, "gradient"), (function,)
        self.takes_target = True

    cdef double gradient(self, const VectorOps* ops, Py_ssize_t d, const double* x,
                         const double* row, double y, double* out) except -1 nogil:
        cdef Py_ssize_t j
        require_finite(row, d)
        for j in range(d):
            out[j] = NAN  # a Numba function that raises returns 0, with the rest unwritten
        self.function.check(
            (<Gradient>self.function.address)(d, x, row, y, out, self.function.user_data)
        )
        cdef double square = ops.squared_norm(d, out)
        if square < INFINITY or fused().finite(d, out):
            return square
        with gil:
            hint = "; no y was given, so it was passed NaN" if isnan(y) else ""
            raise ValueError(f"the compiled gradient is NaN, inf or not all written{hint}")


cdef class CompiledLoss(Loss):
    cdef CFunction function

    def __cinit__(self, function):
        self.function, self.arguments = in_role(function, "slope"), (function,)

    cdef double slope(self, double score, double y) noexcept nogil:
        cdef double slope = (<Slope>self.function.address)(score, y, self.function.user_data)
        return slope if isfinite(slope) else NAN  # which the engine refuses

    def derivative(self, double score, double y):
        """Return the loss's derivative with respect to the score ``row @ x``."""
        slope = self.slope(score, y)
        if isnan(slope):
            raise ValueError("the oracle's slope is NaN or inf")
        return slope


cdef class CompiledSet(ConvexSet):
    cdef CFunction function

    def __cinit__(self, function):
        self.function, self.arguments = in_role(function, "projection"), (function,)
        self.calls_back = True

    cdef int enforce(self, const VectorOps* ops, Py_ssize_t d, double* x,
                     double* work) except -1 nogil:
        self.function.check((<Projection>self.function.address)(d, x, self.function.user_data))
        if fused().finite(d, x):
            return 0
        with gil:
            raise ValueError("the compiled projection contains NaN or inf")


cdef class CompiledSchedule(Schedule):
    cdef CFunction function
    cdef str name
    cdef bint is_step

    def __cinit__(self, function, str name):
        self.function, self.arguments = in_role(function, "schedule"), (function, name)
        self.name, self.is_step, self.calls_back = name, name == "step", True

    cdef double at(self, long long t) except -1 nogil:
        cdef double value = (<OfTime>self.function.address)(t, self.function.user_data)
        if (0 <= value < INFINITY) if self.is_step else value > 0:
            return value
        with gil:
            allowed = "[0, inf)" if self.is_step else "(0, inf]"
            raise ValueError(f"{self.name}({t}) must be in {allowed}, got {value!r}")
