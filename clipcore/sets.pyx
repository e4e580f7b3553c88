"""Convex sets, each with its Euclidean projection."""

import numpy as np

from clipcore._checks import finite_array, number, real_array

from libc.math cimport INFINITY, copysign, fabs, sqrt

from clipcore._core cimport blas
from clipcore._core.kernels cimport BALL, BOX, PAD, Kernels, fused, padded, vector_ops
from clipcore._core.limits cimport HUGE, TINY
from clipcore._core.memory cimport data

__all__ = ["Affine", "Ball", "Box", "ConvexSet", "HalfSpace", "L1Ball", "NonNegative", "Simplex"]

cdef double MOST_CUT = 16  # a projection may cut this many times a simplex's total, in one stage
cdef double BALL_TOLERANCE = 1e-13
cdef int MOST_NEWTON_STEPS = 100
cdef double RANK_TOLERANCE = 1e-14
cdef double SOLUTION_TOLERANCE = 1e-9
cdef double[PAD] ORIGIN


cdef frozen(array):
    array.flags.writeable = False
    return array


cdef class ConvexSet(Part):
    """The base of the compiled sets."""

    cdef int enforce(self, const VectorOps* ops, Py_ssize_t d, double* x,
                     double* work) except -1 nogil:
        """Project x in place. Both x and `work` are padded, and `work` lasts from call to call."""
        with gil:
            raise TypeError("ConvexSet is abstract: use a subclass, or a plain function of x")

    cdef double radius_about_origin(self) noexcept:
        """The radius if the set is a ball about the origin, and otherwise 0."""
        return 0

    cpdef check_width(self, Py_ssize_t d):
        """Raise ValueError unless the set can hold vectors of length `d`."""
        if self.width and self.width != d:
            raise ValueError(f"the constraint has {self.width} coordinates, but x has {d}")

    def project(self, x):
        """Return the point of the set that is nearest to `x`."""
        x = finite_array("x", x)
        self.check_width(len(x))
        point, work = np.zeros(padded(len(x))), np.zeros(padded(len(x)))
        point[:len(x)] = x
        self.enforce(vector_ops("fused"), len(x), data(point), data(work))
        return point[:len(x)]

    def projector(self, ease):
        """The projection for the norm sum(x**2 / ease), or None if the set has no such formula."""
        return None


cdef class Ball(ConvexSet):
    """The points within `radius` of `center`, which defaults to the origin."""

    cdef readonly double radius
    cdef readonly object center

    def __cinit__(self, radius, center=None):
        self.radius = number("radius", radius, 0, INFINITY, "[]")
        self.region.shape, self.region.radius = BALL, self.radius
        self.region.centre, self.region.uniform = &ORIGIN[0], center is None
        if center is not None:
            self.center = frozen(finite_array("center", center))
            self.region.centre, self.width = data(self.center), len(self.center)
        self.arguments = (self.radius, self.center)

    cdef double radius_about_origin(self) noexcept:
        return self.radius if self.center is None or not self.center.any() else 0

    cdef int enforce(self, const VectorOps* ops, Py_ssize_t d, double* x,
                     double* work) except -1 nogil:
        cdef Py_ssize_t j
        cdef const double* centre = self.region.centre
        cdef double* offset = work if self.width else x
        cdef double square = ops.subtract(d, x, centre, work) if self.width else (
            ops.squared_norm(d, x)
        )
        if TINY < square <= self.radius * self.radius < INFINITY:
            return 0
        cdef double norm = sqrt(square) if TINY < square < HUGE else blas.nrm2(d, offset)
        cdef double shrink = self.radius / norm
        if norm > self.radius:
            for j in range(d):
                x[j] = shrink * offset[j] + (centre[j] if self.width else 0)
        return 0

    def projector(self, ease):
        center = 0 if self.center is None else self.center

        def project(x):
            offset, pull = x - center, 0.0
            for _ in range(MOST_NEWTON_STEPS):  # on 1 / norm, which is nearly linear in the pull
                shrunk = offset / (1 + pull * ease)
                norm = np.linalg.norm(shrunk)
                if norm <= self.radius * (1 + BALL_TOLERANCE) or self.radius == 0:
                    break
                pull += (norm / self.radius - 1) / ((shrunk / norm)**2 @ (1 / (1 / ease + pull)))
            return self.project(center + offset / (1 + pull * ease))
        return project


cdef double find_cut(Py_ssize_t d, const double* x, bint sizes, double total, double guess,
                     double least, double* n_kept) noexcept nogil:
    """The cut, from `least` up, above which the entries (or their `sizes`) exceed it by `total`.

    This is Newton's method, known here as Michelot's. The excess is convex in the cut, so after
    one step from any guess the cut only rises, and it is exact once no more entries drop out.
    """
    cdef const Kernels* kernels = fused()
    cdef double[2] above  # the sum and the count
    cdef double cut
    kernels.sum_above(d, x, sizes, guess, above)
    if above[1] == 0:
        guess = least
        kernels.sum_above(d, x, sizes, guess, above)
    cdef bint rising = False
    while above[1] > 0:
        n_kept[0], cut = above[1], max((above[0] - total) / above[1], least)
        if cut == guess:
            break
        kernels.sum_above(d, x, sizes, cut, above)
        if above[1] == n_kept[0] or (rising and above[1] > n_kept[0]):  # more, only by rounding
            return cut
        guess, rising = cut, True
    return guess


cdef void onto_simplex(Py_ssize_t d, double* x, double total, bint sizes,
                       double* work) noexcept nogil:
    """Lower the entries alike, to at least 0 and a sum of `total`; or the `sizes`, to at most that.

    The search starts from the last call's cut, which is kept in `work[0]`.
    """
    cdef double n_kept = d
    cdef double cut = find_cut(d, x, sizes, total, work[0], 0 if sizes else -INFINITY, &n_kept)
    if not n_kept * fabs(cut) <= MOST_CUT * total:
        onto_distant_simplex(d, x, total, sizes, work)
        cut = 0
    elif cut != 0 or not sizes:
        fused().soft_threshold(d, x, sizes, cut)
    work[0] = cut


cdef void onto_distant_simplex(Py_ssize_t d, double* x, double total, bint sizes,
                               double* work) noexcept nogil:
    """The same, with entries measured from the largest, or they would swallow `total`."""
    cdef Py_ssize_t j
    cdef double n_kept, top = -INFINITY
    for j in range(d):
        work[j] = fabs(x[j]) if sizes else x[j]
        top = max(top, work[j])
    for j in range(d):
        work[j] -= top
    cdef double least = max(-total, -top) if sizes else -total
    fused().soft_threshold(d, work, False, find_cut(d, work, False, total, least, least, &n_kept))
    for j in range(d):
        x[j] = copysign(work[j], x[j]) if sizes else work[j]


cdef onto_weighted_simplex(x, double total, ease):
    """Michelot's method, where each entry is lowered in proportion to its `ease`."""
    kept = np.ones(len(x), bool)
    while True:
        lowered = x - ease * ((x[kept].sum() - total) / ease[kept].sum())
        still = kept & (lowered > 0)
        if still.sum() in (0, kept.sum()):
            return np.where(still, lowered, 0)
        kept = still


cdef class L1Ball(ConvexSet):
    """The points whose absolute values sum to at most `radius`."""

    cdef readonly double radius

    def __cinit__(self, radius):
        self.radius = number("radius", radius, 0, INFINITY, "[]")
        self.arguments = (self.radius,)

    cdef int enforce(self, const VectorOps* ops, Py_ssize_t d, double* x,
                     double* work) except -1 nogil:
        if self.radius < INFINITY:
            onto_simplex(d, x, self.radius, True, work)
        return 0

    def projector(self, ease):
        def project(x):
            if np.abs(x).sum() <= self.radius:
                return x
            return np.sign(x) * onto_weighted_simplex(np.abs(x), self.radius, ease)
        return project


cdef class Simplex(ConvexSet):
    """The non-negative points that sum to `total`."""

    cdef readonly double total

    def __cinit__(self, total=1.0):
        self.total = number("total", total, 0)
        self.arguments = (self.total,)

    cdef int enforce(self, const VectorOps* ops, Py_ssize_t d, double* x,
                     double* work) except -1 nogil:
        onto_simplex(d, x, self.total, False, work)
        return 0

    def projector(self, ease):
        return lambda x: onto_weighted_simplex(x, self.total, ease)


cdef void repeat(double bound, double* copies) noexcept:
    cdef Py_ssize_t j
    for j in range(PAD):
        copies[j] = bound


cdef int onto_box(const Region* box, Py_ssize_t d, double* x) noexcept nogil:
    cdef Py_ssize_t j
    cdef double low = box.low[0], high = box.high[0]
    if box.uniform:
        for j in range(d):
            x[j] = min(max(x[j], low), high)
    else:
        for j in range(d):
            x[j] = min(max(x[j], box.low[j]), box.high[j])
    return 0


cdef class Box(ConvexSet):
    """The points between `lower` and `upper`: numbers or vectors, which may be infinite."""

    cdef readonly object lower, upper
    cdef double[PAD] lows, highs

    def __cinit__(self, lower, upper):
        lower, upper = real_array("lower", lower), real_array("upper", upper)
        if max(lower.ndim, upper.ndim) > 1 or 0 in (lower.size, upper.size) or (
                lower.ndim and upper.ndim and lower.size != upper.size):
            raise ValueError("lower and upper must be numbers, or vectors of one length")
        if not np.all((lower <= upper) & (lower < INFINITY) & (upper > -INFINITY)):
            raise ValueError("lower must be at most upper, and neither may be NaN")
        self.lower, self.upper = [
            frozen(np.array(bound, np.float64)) for bound in np.broadcast_arrays(lower, upper)
        ]
        self.width = self.lower.size if self.lower.ndim else 0
        if self.width:
            self.region = Region(BOX, False, NULL, data(self.lower), data(self.upper), 0)
            self.arguments = (self.lower, self.upper)
        else:
            self.arguments = (float(self.lower), float(self.upper))
            repeat(self.lower, self.lows)
            repeat(self.upper, self.highs)
            self.region = Region(BOX, True, NULL, &self.lows[0], &self.highs[0], 0)

    cdef int enforce(self, const VectorOps* ops, Py_ssize_t d, double* x,
                     double* work) except -1 nogil:
        return onto_box(&self.region, d, x)

    def projector(self, ease):
        return self.project


cdef class NonNegative(ConvexSet):
    """The points with no negative coordinate."""

    cdef double[PAD] highs

    def __cinit__(self):
        repeat(INFINITY, self.highs)
        self.region = Region(BOX, True, NULL, &ORIGIN[0], &self.highs[0], 0)

    cdef int enforce(self, const VectorOps* ops, Py_ssize_t d, double* x,
                     double* work) except -1 nogil:
        return onto_box(&self.region, d, x)

    def projector(self, ease):
        return self.project


cdef class HalfSpace(ConvexSet):
    """The points with ``normal @ x <= bound``."""

    cdef readonly object normal
    cdef readonly double bound
    cdef object unit_normal
    cdef const double* unit
    cdef double offset

    def __cinit__(self, normal, bound):
        self.normal = frozen(finite_array("normal", normal))
        self.bound, self.width = number("bound", bound, -INFINITY), len(self.normal)
        blas.load()
        length = blas.nrm2(self.width, data(self.normal))
        if length == 0:
            raise ValueError("normal must not be zero")
        self.unit_normal, self.offset = self.normal / length, self.bound / length
        self.unit = data(self.unit_normal)
        self.arguments = (self.normal, self.bound)

    cdef int enforce(self, const VectorOps* ops, Py_ssize_t d, double* x,
                     double* work) except -1 nogil:
        cdef double excess = blas.dot(d, self.unit, x) - self.offset
        if excess > 0:
            blas.axpy(d, -excess, self.unit, x)
        return 0

    def projector(self, ease):
        path = ease * self.unit_normal / (ease @ self.unit_normal**2)
        return lambda x: x - max(self.unit_normal @ x - self.offset, 0) * path


cdef class Affine(ConvexSet):
    """The points with ``A @ x == b``. Redundant equations are allowed."""

    cdef readonly object A, b
    cdef object basis, offsets
    cdef const double* normals
    cdef const double* heights
    cdef Py_ssize_t rank

    def __cinit__(self, A, b):
        self.A = frozen(finite_array("A", np.atleast_2d(A), 2))
        self.b = frozen(finite_array("b", np.atleast_1d(b)))
        if len(self.A) != len(self.b):
            raise ValueError(f"A has {len(self.A)} rows, but b has {len(self.b)} entries")
        sizes = np.abs(self.A).max(axis=1)
        sizes[sizes == 0] = 1
        left, singular, right = np.linalg.svd(self.A / sizes[:, None], full_matrices=False)
        self.rank = np.sum(singular > RANK_TOLERANCE * max(self.A.shape) * singular[0])
        left, b = left[:, :self.rank], self.b / sizes
        if np.abs(left @ (b @ left) - b).max() > SOLUTION_TOLERANCE * np.abs(b).max():
            raise ValueError("A @ x == b has no solution")
        self.basis = np.array(right[:self.rank], order="C")
        self.offsets = b @ left / singular[:self.rank]
        self.normals, self.heights = data(self.basis), data(self.offsets)
        self.width, self.arguments = self.A.shape[1], (self.A, self.b)

    cdef int enforce(self, const VectorOps* ops, Py_ssize_t d, double* x,
                     double* work) except -1 nogil:
        cdef Py_ssize_t i
        cdef const double* normal
        for i in range(self.rank):
            normal = self.normals + i * d
            blas.axpy(d, self.heights[i] - blas.dot(d, normal, x), normal, x)
        return 0

    def projector(self, ease):
        root = np.sqrt(ease)
        paths = root[:, None] * np.linalg.pinv(self.basis * root)
        return lambda x: x - paths @ (self.basis @ x - self.offsets)
