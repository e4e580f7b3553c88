"""The loss in the targets' units, which follow the residuals."""

from clipcore.methods.diagonal.state import TargetScales

cimport cython
from libc.math cimport fabs
from libc.string cimport memcpy

from clipcore._core.limits cimport LARGEST, SMALLEST
from clipcore._core.sizes cimport NODES, count_size, node
from clipcore.methods.diagonal.pilot cimport median_of, spread_of
from clipcore.oracles cimport expand_one

RESIDUAL_NODES = [node(i) for i in range(NODES)]
cdef double STEEPEST = 1e300


@cython.final
cdef class ScaledLoss:
    def __cinit__(self, Loss loss not None):
        self.loss, self.memory = loss, Memory()
        if loss.scaled:
            self.residuals = self.memory.state("residuals", NODES)

    cdef void calibrate(self, Pilot pilot, bint centred, double constant) noexcept nogil:
        """Take the units from the pilot's targets, given their `constant` fit."""
        cdef Py_ssize_t n = pilot.n
        memcpy(pilot.spare, pilot.targets, n * sizeof(double))
        cdef double middle = median_of(pilot.spare, n) if centred else 0
        memcpy(pilot.spare, pilot.targets, n * sizeof(double))
        self.target_spread = 1 if self.loss.log_link else spread_of(pilot.spare, n, middle)
        self.residual_scale, self.slope_unit = 1, 0
        self.take_unit(self.target_spread, constant)

    cdef double take_unit(self, double residual, double constant) noexcept nogil:
        """Take the units from the first residual that is not 0.

        Return the factor by which that changes the curvature of the rows before, all exact fits.
        """
        cdef double size = fabs(residual), slope = 1
        if not SMALLEST < size < LARGEST:
            return 1
        self.target_spread = self.residual_scale = size
        if not self.loss.classifies:
            slope = expand_one(self.loss, constant if self.loss.log_link else size, 0, size).slope
        self.slope_unit = 1 / max(fabs(slope), SMALLEST)
        if not self.loss.scaled:
            return 1
        return (expand_one(self.loss, 0, 0, size).curvature
                / expand_one(self.loss, 0, 0, 1).curvature)

    cdef void note_residual(self, double residual, double weight) noexcept nogil:
        if self.loss.scaled:
            count_size(self.residuals, fabs(residual) / (self.target_spread or 1), weight)

    cdef void rescale(self, double rows_each) noexcept nogil:
        """Follow the residuals, given the rows for each parameter. The scale never reaches 0."""
        if self.loss.scaled and self.target_spread > 0:
            self.residual_scale = self.target_spread * max(
                self.loss.scale_of(self.residuals, rows_each), node(0)
            )

    cdef Local expand(self, double* scores, double y, double* slopes) noexcept nogil:
        """The loss near a row's scores. Several are overwritten, as in `Loss.expand_all`."""
        cdef Local local
        if self.loss.outputs > 1:
            self.loss.expand_all(1, scores, &y, slopes, &local)
            return local
        local = expand_one(self.loss, scores[0], y, self.residual_scale)
        # Until a target deviates there is no unit, and the fit is exact.
        local.slope = min(max(local.slope, -STEEPEST), STEEPEST) if self.slope_unit else 0
        slopes[0] = local.slope
        return local

    def state(self):
        return TargetScales(self.slope_unit, self.target_spread, self.residual_scale,
                            **self.memory.copies())

    def restore(self, scales):
        self.memory.restore(vars(scales))
        self.slope_unit, self.target_spread = scales.slope_unit, scales.target_spread
        self.residual_scale = scales.residual_scale
