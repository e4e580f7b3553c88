cimport cython

from clipcore._core.memory cimport Memory
from clipcore.methods.diagonal.pilot cimport Pilot
from clipcore.oracles cimport Local, Loss


@cython.final
cdef class ScaledLoss:
    cdef Loss loss
    cdef Memory memory
    cdef double slope_unit, target_spread, residual_scale  # as in `TargetScales`
    cdef double* residuals

    cdef void calibrate(self, Pilot pilot, bint centred, double constant) noexcept nogil
    cdef double take_unit(self, double residual, double constant) noexcept nogil
    cdef void note_residual(self, double residual, double weight) noexcept nogil
    cdef void rescale(self, double rows_each) noexcept nogil
    cdef Local expand(self, double* scores, double y, double* slopes) noexcept nogil
