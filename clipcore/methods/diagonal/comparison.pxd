cimport cython

from clipcore._core.memory cimport Memory
from clipcore.methods.diagonal.pilot cimport Pilot
from clipcore.methods.diagonal.targets cimport ScaledLoss


@cython.final
cdef class Comparison:
    cdef ScaledLoss scaled
    cdef Memory memory
    cdef Py_ssize_t m, capacity
    cdef double tested, loss, constant_loss, constant_curvature  # as in `RunningLoss`
    cdef bint tests_first
    cdef double* constant
    cdef double* spare

    cdef void start(self, Pilot pilot) noexcept nogil
    cdef void note(self, long long position, const double* scores, double y,
                   double weight) noexcept nogil
    cdef void teach_constant(self, double y, double weight) noexcept nogil
