"""Stochastic gradients: the mean's, and those of linear models."""

import numpy as np

from clipcore._checks import finite_array, number

from libc.math cimport INFINITY, NAN, copysign, exp, fabs, log, log1p, pow, sqrt

from clipcore._core.clamp cimport clamp, larger
from clipcore._core.kernels cimport BLOCK, fused, padded, vector_ops
from clipcore._core.limits cimport HUGE, TINY
from clipcore._core.memory cimport data
from clipcore._core.select cimport select
from clipcore._core.sizes cimport NODES, node, size_quantile, total_count

__all__ = [
    "Absolute", "Huber", "Logistic", "Loss", "Mean", "Oracle", "Quantile", "Squared", "Tweedie",
]

cdef double LARGEST_SCORE = 300  # under a log link, so that exp(score) and its square are finite
cdef double LARGEST_SLOPE = 1e300
cdef double LEAST_REACH = 1e-300
cdef double LEAST_POSITIVE = 5e-324
cdef double MODEST_SCORE = 2  # a class's secant takes any score nearer to 0 for this
cdef double LEAST_CURVATURE = 1e-9  # below it, diag(p) - p p' is all rounding error
cdef double SLOPE_SHARPNESS = 4  # a kink's slope is smoothed over its scale divided by this
cdef double BANDWIDTH_FACTOR = 3  # over the cube root of the tail's rows for each parameter
cdef double WIDEST_SHARE = 0.75  # of the residuals, that a kink's scale may span
cdef double TAPER = 0.2  # Huber's curvature falls to 0 over this share of the threshold


cdef inline void exponentiate(Py_ssize_t n, double* values) noexcept nogil:
    cdef Py_ssize_t i
    if n > BLOCK:
        fused().exponentials(n, values)
        return
    for i in range(n):  # the kernel only pays when it has many
        values[i] = exp(values[i])


cdef class Oracle(Part):
    """The base of the compiled oracles.

    Call one as ``oracle(x, sample)`` to get the gradient. The sample is ``(row, y)``, or for
    the mean, just the row.
    """

    def __cinit__(self):
        self.lowest, self.highest = -INFINITY, INFINITY

    cdef double gradient(self, const VectorOps* ops, Py_ssize_t d, const double* x,
                         const double* row, double y, double* out) except -1 nogil:
        """Write the gradient to `out`, and return its squared norm."""
        with gil:
            raise TypeError("Oracle is abstract: use a subclass, or a plain function")

    def __call__(self, x, sample):
        row, y = sample if self.takes_target and isinstance(sample, tuple) else (sample, NAN)
        if self.needs_target and y != y:
            raise ValueError(f"{self!r} needs a sample of the form (row, y)")
        x, row = finite_array("x", x), finite_array("sample", row)
        cdef Py_ssize_t d = len(x)
        if len(row) != d:
            raise ValueError(f"x has {d} coordinates, but the sample has {len(row)}")
        point, out = np.zeros(padded(d)), np.zeros(padded(d))
        point[:d] = x
        self.gradient(vector_ops("fused"), d, data(point), data(row), y, data(out))
        return out[:d]


cdef class Mean(Oracle):
    """``x - sample``, whose root is the mean (Corollary 1)."""

    cdef double gradient(self, const VectorOps* ops, Py_ssize_t d, const double* x,
                         const double* row, double y, double* out) except -1 nogil:
        return ops.subtract(d, x, row, out)


cdef class Loss(Oracle):
    """The base of the linear models' oracles, whose gradient is ``slope(row @ x, y) * row``."""

    def __cinit__(self):
        self.needs_target = self.takes_target = True
        self.outputs = 1

    cdef double gradient(self, const VectorOps* ops, Py_ssize_t d, const double* x,
                         const double* row, double y, double* out) except -1 nogil:
        cdef double score, square, slope
        cdef Py_ssize_t j
        ops.measure(1, d, row, 0, x, &score, &square)
        slope = self.slope(score, y)
        for j in range(d):
            out[j] = slope * row[j]
        return slope * square * slope if square > TINY and fabs(score) < HUGE else NAN

    def derivative(self, double score, double y):
        """Return the loss's derivative with respect to the score ``row @ x``."""
        return self.slope(score, y)

    def _expansion(self, scores, y, scale=1.0):
        """For checking a loss: its value, slopes, curvature and secant near one row's scores.

        With several scores, the curvature is the Hessian's trace.
        """
        cdef Local local
        cdef double target = number("y", y, self.lowest, self.highest, "[]")
        scores, slopes = finite_array("scores", scores), np.empty(self.outputs)
        if len(scores) != self.outputs:
            raise ValueError(f"{self!r} has {self.outputs} scores, got {len(scores)}")
        value = self.value(data(scores), target, scale)
        if self.outputs == 1:
            local = expand_one(self, scores[0], target, scale)
            slopes[0] = local.slope
        else:
            self.expand_all(1, data(scores), &target, data(slopes), &local)
        return value, slopes, local.curvature, local.secant

    cdef double slope(self, double score, double y) noexcept nogil:
        return NAN

    # The engine needs only `slope`. The estimators need the rest.

    cdef double value(self, const double* scores, double y, double scale) noexcept nogil:
        return NAN

    cdef void expand(self, Py_ssize_t n, const double* scores, const double* y, double scale,
                     Local* out) noexcept nogil:
        """The loss near each of n scores, at most EXPANDED. Loops without calls vectorise."""
        cdef Py_ssize_t i
        for i in range(n):
            out[i] = Local(NAN, NAN, NAN)

    cdef void expand_all(self, Py_ssize_t n, double* scores, const double* y, double* slopes,
                         Local* out) noexcept nogil:
        """`expand` for a loss of several scores; a row's `Local.slope` is the norm of its `slopes`.

        Both arrays hold every row's first number, then every second, and so on.
        It turns `scores` into shares p, such that the Hessian is diag(p) - p p'.
        """

    cdef void start(self, double* targets, Py_ssize_t n, double* scores) noexcept nogil:
        """A constant fit to n targets that no wild one can move. It may reorder them."""
        scores[0] = select(targets, n, (n - 1) // 2)

    cdef double scale_of(self, const double* sizes, double rows_each) noexcept nogil:
        """A `scaled` loss's `scale`, from the residuals' histogram and the rows per parameter."""
        return 0

    cdef double implicit_slope(self, double score, double y, double reach,
                               double usual_secant) noexcept nogil:
        """A `kinked` loss's slope at the end of a step that moves the score by `reach` slopes."""
        return NAN


cdef class Squared(Loss):
    """Least squares, ``(score - y)**2 / 2`` (Corollary 2)."""

    cdef double slope(self, double score, double y) noexcept nogil:
        return score - y

    cdef double value(self, const double* scores, double y, double scale) noexcept nogil:
        return (scores[0] - y) * (scores[0] - y) / 2

    cdef void expand(self, Py_ssize_t n, const double* scores, const double* y, double scale,
                     Local* out) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            out[i] = Local(scores[i] - y[i], 1, 1)


cdef class Logistic(Loss):
    """The log loss for y in {0, 1}, or a probability between them (Corollary 3)."""

    def __cinit__(self):
        self.domain, self.lowest, self.highest, self.log_link = "between 0 and 1", 0, 1, True
        self.classifies = True

    cdef double slope(self, double score, double y) noexcept nogil:
        return 1 / (1 + exp(-score)) - y

    cdef double value(self, const double* scores, double y, double scale) noexcept nogil:
        return log1p(exp(-fabs(scores[0]))) + max(scores[0], 0) - y * scores[0]

    cdef void expand(self, Py_ssize_t n, const double* scores, const double* y, double scale,
                     Local* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef double p
        cdef double odds[EXPANDED]
        for i in range(n):
            odds[i] = -scores[i]
        exponentiate(n, odds)
        for i in range(n):
            p = 1 / (1 + odds[i])
            out[i] = Local(p - y[i], p * (1 - p),
                           fabs(p - y[i]) / (2 * max(fabs(scores[i]), MODEST_SCORE)))

    cdef void start(self, double* targets, Py_ssize_t n, double* scores) noexcept nogil:
        cdef Py_ssize_t i
        cdef double positives = 0.5
        for i in range(n):
            positives += targets[i]
        scores[0] = log(positives / (n + 1 - positives))


cdef class Quantile(Loss):
    """The pinball loss, whose minimum is the given `quantile`."""

    cdef readonly double quantile
    cdef double gain

    def __cinit__(self, quantile=0.5):
        self.quantile, self.gain, self.scaled = number("quantile", quantile, 0, 1), 1, True
        self.arguments, self.kinked = (self.quantile,), True

    cdef double slope(self, double score, double y) noexcept nogil:
        return 0 if score == y else self.gain * (copysign(0.5, score - y) + (0.5 - self.quantile))

    cdef double value(self, const double* scores, double y, double scale) noexcept nogil:
        return self.slope(scores[0], y) * (scores[0] - y)

    cdef void expand(self, Py_ssize_t n, const double* scores, const double* y, double scale,
                     Local* out) noexcept nogil:
        # Epanechnikov's kernel gives the kink a curvature over +-scale. The slope is smoothed
        # over less, as smoothing it biases the fit.
        cdef Py_ssize_t i
        cdef double u, v, slope, gain = self.gain, q = self.quantile, height = 1 / scale
        for i in range(n):
            u = (scores[i] - y[i]) * height
            v = min(max(SLOPE_SHARPNESS * u, -1), 1)
            slope = gain * (0.5 + v * (0.75 - 0.25 * v * v) - q)
            out[i].slope, out[i].curvature = slope, max(1 - u * u, 0) * (0.75 * gain * height)
        for i in range(n):
            out[i].secant = (max(fabs(out[i].slope), gain * min(q, 1 - q))
                             / max(fabs(scores[i] - y[i]), scale))

    cdef void start(self, double* targets, Py_ssize_t n, double* scores) noexcept nogil:
        scores[0] = select(targets, n, <Py_ssize_t>(self.quantile * (n - 1)))

    cdef double scale_of(self, const double* sizes, double rows_each) noexcept nogil:
        cdef double tail = min(self.quantile, 1 - self.quantile)
        cdef double narrowing = min(1, BANDWIDTH_FACTOR * pow(tail * rows_each, -1.0 / 3))
        return narrowing * size_quantile(sizes, min(tail + 2 / rows_each, WIDEST_SHARE))

    cdef double implicit_slope(self, double score, double y, double reach,
                               double usual_secant) noexcept nogil:
        # Stopping at the kink pulls the fit toward the median, so aim past it. Past half the
        # usual residual, the aim would widen the residuals and so lengthen itself.
        cdef double q = self.quantile
        cdef double aim = (q - 0.5) * self.gain * min(reach, min(q, 1 - q) / usual_secant)
        return clamp((score - y - aim) / max(reach, LEAST_REACH), -self.gain * q,
                     self.gain * (1 - q))


cdef class Absolute(Quantile):
    """Least absolute deviations, ``abs(score - y)``: twice the median's loss (Corollary 4)."""

    def __cinit__(self, /):
        self.gain, self.arguments = 2, ()


cdef class Huber(Loss):
    """Squared loss for residuals up to `threshold`, and absolute loss beyond it.

    In an estimator, `threshold` counts multiples of the residuals' scale.
    """

    cdef readonly double threshold

    def __cinit__(self, threshold=1.35):
        self.threshold, self.scaled = number("threshold", threshold, 0), True
        self.arguments = (self.threshold,)

    cdef double slope(self, double score, double y) noexcept nogil:
        return min(max(score - y, -self.threshold), self.threshold)

    cdef double value(self, const double* scores, double y, double scale) noexcept nogil:
        cdef double size = fabs(scores[0] - y), inner = min(size, self.threshold * scale)
        return inner * (size - inner / 2)

    cdef void expand(self, Py_ssize_t n, const double* scores, const double* y, double scale,
                     Local* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef double gap, limit = self.threshold * scale, fall = 1 / (TAPER * limit)
        for i in range(n):
            gap = scores[i] - y[i]
            out[i].slope = min(max(gap, -limit), limit)
            out[i].curvature = min(max(0.5 - fall * (fabs(gap) - limit), 0), 1)
            out[i].secant = limit / max(fabs(gap), limit)

    cdef double scale_of(self, const double* sizes, double rows_each) noexcept nogil:
        # Huber's joint estimate: the root of mean(min(size / scale, threshold)**2) = 1.
        cdef Py_ssize_t i
        cdef double total = total_count(sizes), outside = total, squares = 0, room, scale = node(0)
        for i in range(NODES - 1):
            if sizes[i]:
                outside -= sizes[i]
                squares += sizes[i] * node(i)**2
            room = total - self.threshold**2 * outside
            if room > 0:
                scale = sqrt(squares / room)
                if self.threshold * scale <= node(i + 1):
                    break
        return scale


cdef class Tweedie(Loss):
    """Half the Tweedie deviance of ``exp(score)``, for a `power` from 1 (Poisson) to 2 (Gamma)."""

    cdef readonly double power

    def __cinit__(self, power=1.5):
        self.power, self.log_link = number("power", power, 1, 2, "[]"), True
        self.domain, self.lowest = "at least 0", 0
        if self.power == 2:
            self.domain, self.lowest = "positive", LEAST_POSITIVE
        self.arguments = (self.power,)

    cdef double slope(self, double score, double y) noexcept nogil:
        return expand_one(self, score, y, 1).slope

    cdef double value(self, const double* scores, double y, double scale) noexcept nogil:
        cdef double p = self.power, s = min(max(scores[0], -LARGEST_SCORE), LARGEST_SCORE)
        if p == 1:
            return exp(s) - y + (y * (log(y) - s) if y else 0)
        if p == 2:
            return s - log(y) + y * exp(-s) - 1
        return (pow(y, 2 - p) / ((1 - p) * (2 - p)) - y * exp((1 - p) * s) / (1 - p)
                + exp((2 - p) * s) / (2 - p))

    cdef void expand(self, Py_ssize_t n, const double* scores, const double* y, double scale,
                     Local* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef double up, down, score, p = self.power
        cdef double powers[2 * EXPANDED]
        for i in range(n):
            score = min(max(scores[i], -LARGEST_SCORE), LARGEST_SCORE)
            powers[i], powers[n + i] = (2 - p) * score, (1 - p) * score
        exponentiate(2 * n, powers)
        for i in range(n):
            up, down = powers[i], min(y[i] * powers[n + i], LARGEST_SLOPE)
            out[i] = Local(up - down, (2 - p) * up + (p - 1) * down, larger(up, down) / 2)

    cdef void start(self, double* targets, Py_ssize_t n, double* scores) noexcept nogil:
        cdef Py_ssize_t i, positives = 0
        for i in range(n):
            if targets[i] > 0:
                positives += 1
        if positives:
            scores[0] = log(select(targets, n, n - 1 - positives // 2) / n * positives)


cdef class Softmax(Loss):
    """The log loss of one score for each class, where y is the class's index. Estimators only."""

    def __cinit__(self, classes):
        self.outputs, self.log_link = int(number("classes", classes, 2, 2**20, "[]")), True
        self.domain, self.lowest, self.highest = "a class's index", 0, self.outputs - 1
        self.arguments, self.classifies = (self.outputs,), True

    cdef void start(self, double* targets, Py_ssize_t n, double* scores) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double count, mean = 0
        for k in range(self.outputs):
            count = 0.5
            for i in range(n):
                if targets[i] == k:
                    count += 1
            scores[k] = log(count)
            mean += scores[k] / self.outputs
        for k in range(self.outputs):
            scores[k] -= mean

    cdef double value(self, const double* scores, double y, double scale) noexcept nogil:
        cdef Py_ssize_t k
        cdef double top = scores[0], total = 0, own = 0
        for k in range(self.outputs):
            top = max(top, scores[k])
            own = scores[k] if k == y else own
        for k in range(self.outputs):
            total += exp(scores[k] - top)
        return log(total) + top - own

    cdef void expand_all(self, Py_ssize_t n, double* scores, const double* y, double* slopes,
                         Local* out) noexcept nogil:
        # Each loop runs down the rows, so that it is vectorised.
        cdef Py_ssize_t i, k, m = self.outputs
        cdef double top[EXPANDED]
        cdef double total[EXPANDED]
        cdef double bend[EXPANDED]
        cdef double square[EXPANDED]
        cdef double share
        for i in range(n):
            top[i], total[i], bend[i], square[i] = scores[i], 0, 0, 0
        for k in range(1, m):
            for i in range(n):
                top[i] = max(top[i], scores[k * n + i])
        for k in range(m):
            for i in range(n):
                scores[k * n + i] -= top[i]
        for i in range(n):
            out[i].secant = 2 * larger(-scores[<Py_ssize_t>y[i] * n + i], MODEST_SCORE)
        exponentiate(n * m, scores)
        for k in range(m):
            for i in range(n):
                total[i] += scores[k * n + i]
        for k in range(m):
            for i in range(n):
                share = scores[k * n + i] = scores[k * n + i] / total[i]
                slopes[k * n + i] = share
                bend[i] += share * (1 - share)
        for i in range(n):
            slopes[<Py_ssize_t>y[i] * n + i] -= 1
        for k in range(m):
            for i in range(n):
                square[i] += slopes[k * n + i] * slopes[k * n + i]
                scores[k * n + i] *= 0.0 if bend[i] < LEAST_CURVATURE else 1.0
        for i in range(n):
            out[i] = Local(sqrt(square[i]), bend[i], sqrt(square[i]) / out[i].secant)
