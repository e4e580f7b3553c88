"""The model's running loss beside a constant model's, on a sample of the rows."""

from clipcore.methods.diagonal.state import RunningLoss

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from clipcore.oracles cimport Local

cdef double SAMPLE = 8192  # rows that are scored while the stream grows e-fold
cdef double HEAVY_ROW = 8  # a row with over 1 / this of the curvature counts by its whole secant
cdef double LEAST_CURVATURE = 1e-300


cdef inline double uniform(long long position) noexcept nogil:
    """A number in [0, 1) that looks random, and depends only on a row's position."""
    cdef uint64_t bits = <uint64_t>position * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 32)) * 0xD6E8FEB86659FD93ULL
    return <long long>((bits ^ (bits >> 32)) >> 11) * (1.0 / (1LL << 53))


@cython.final
cdef class Comparison:
    def __cinit__(self, ScaledLoss scaled not None, Py_ssize_t capacity):
        self.scaled, self.m, self.capacity = scaled, scaled.loss.outputs, capacity
        self.memory = Memory()
        self.constant = self.memory.state("constant", self.m)
        self.spare = self.memory.scratch(2 * self.m)

    cdef void start(self, Pilot pilot) noexcept nogil:
        memcpy(pilot.spare, pilot.targets, pilot.n * sizeof(double))
        self.scaled.loss.start(pilot.spare, pilot.n, self.constant)

    cdef void note(self, long long position, const double* scores, double y,
                   double weight) noexcept nogil:
        """If the row is in the sample, score both models on it."""
        if uniform(position) * position >= SAMPLE:
            return
        if position > self.capacity + self.capacity // 8 and not self.tests_first:
            self.tested = self.loss = self.constant_loss = 0  # those were the pilot's, in-sample
            self.tests_first = True
        cdef double scale = self.scaled.residual_scale
        weight *= max(1, position / SAMPLE)
        self.tested += weight
        self.loss += weight * self.scaled.loss.value(scores, y, scale)
        self.constant_loss += weight * self.scaled.loss.value(self.constant, y, scale)
        self.teach_constant(y, weight)

    cdef void teach_constant(self, double y, double weight) noexcept nogil:
        """A Newton step. The secant keeps a heavy row from overshooting."""
        cdef Py_ssize_t k
        cdef double* slopes = self.spare + self.m
        memcpy(self.spare, self.constant, self.m * sizeof(double))
        cdef Local local = self.scaled.expand(self.spare, y, slopes)
        cdef double share = weight * local.secant / (self.constant_curvature + LEAST_CURVATURE)
        cdef double curvature = max(local.curvature, min(1, HEAVY_ROW * share) * local.secant)
        self.constant_curvature += weight * curvature + LEAST_CURVATURE
        for k in range(self.m):
            self.constant[k] -= weight / self.constant_curvature * slopes[k]

    def state(self):
        return RunningLoss(self.tested, self.loss, self.constant_loss,
                           self.memory.saved["constant"].copy(), self.constant_curvature,
                           self.tests_first)

    def restore(self, sums):
        self.memory.restore(vars(sums))
        self.tested, self.loss, self.constant_loss = sums.tested, sums.loss, sums.constant_loss
        self.constant_curvature, self.tests_first = sums.constant_curvature, sums.tests_first
