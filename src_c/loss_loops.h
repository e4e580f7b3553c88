/* The losses and their first two derivatives in the raw prediction, for loops.h.
 *
 * `damping` keeps the Hessian above that multiple of a secant curvature, with which a Newton step
 * changes a raw prediction by at most a few units. */

#define MAX_LOG_PREDICTION 300.0 /* exp of it, and the square of that, are finite */

INLINE double minimum_of(double a, double b) { return a < b ? a : b; }
INLINE double maximum_of(double a, double b) { return a > b ? a : b; }
INLINE double magnitude_of(double a) { return maximum_of(a, -a); }

/* log(2^k m) = k log(2) + 2 atanh((m - 1) / (m + 1)), with m within a factor sqrt(2) of 1. */
TARGET static void logarithms(ptrdiff_t n, double *restrict values) {
    static const uint64_t ROOT_HALF = 0x3fe6a09e667f3bcdULL, ONE = 0x3ff0000000000000ULL;
    for (ptrdiff_t i = 0; i < n; i++) {
        double x = maximum_of(values[i], 0x1p-1022), exponent, mantissa, series = 0;
        uint64_t bits, exponent_bits;
        memcpy(&bits, &x, sizeof bits);
        bits += ONE - ROOT_HALF;
        exponent_bits = bits >> 52 | 0x4330000000000000ULL; /* 2^52 plus the biased exponent */
        bits = (bits & 0x000fffffffffffffULL) + ROOT_HALF;
        memcpy(&exponent, &exponent_bits, sizeof bits);
        memcpy(&mantissa, &bits, sizeof bits);
        x = (mantissa - 1) / (mantissa + 1);
        UNROLLED for (int term = 19; term > 0; term -= 2) series = 2.0 / term + series * (x * x);
        values[i] = (exponent - (0x1p52 + 1023)) * 0.6931471805599453 + x * series;
    }
}

#define LOSS_ARGUMENTS                                                                  \
    ptrdiff_t n, const LossParameters *parameters, const double *restrict raw,          \
        const double *restrict y, double *restrict loss, double *restrict gradient,     \
        double *restrict hessian

TARGET static void evaluate_squared(LOSS_ARGUMENTS) {
    (void)parameters;
    for (ptrdiff_t i = 0; i < n; i++) {
        gradient[i] = raw[i] - y[i];
        loss[i] = gradient[i] * gradient[i] / 2;
        hessian[i] = 1;
    }
}

TARGET static void evaluate_huber(LOSS_ARGUMENTS) {
    const double threshold = parameters->shape, damping = parameters->damping;
    for (ptrdiff_t i = 0; i < n; i++) {
        double residual = raw[i] - y[i], size = maximum_of(magnitude_of(residual), threshold);
        gradient[i] = maximum_of(minimum_of(residual, threshold), -threshold);
        loss[i] = gradient[i] * (residual - gradient[i] / 2);
        hessian[i] = (size > threshold ? damping : 1) * threshold / size;
    }
}

TARGET static void evaluate_logistic(LOSS_ARGUMENTS) {
    const double damping = parameters->damping;
    for (ptrdiff_t i = 0; i < n; i++) hessian[i] = -magnitude_of(raw[i]);
    exponentials(n, hessian);
    for (ptrdiff_t i = 0; i < n; i++) {
        double odds = hessian[i], larger = 1 / (1 + odds), smaller = odds * larger;
        gradient[i] = raw[i] > 0 ? (1 - y[i]) - smaller : smaller - y[i];
        hessian[i] = maximum_of(smaller * larger, damping * magnitude_of(gradient[i]) /
                                                      (2 * maximum_of(magnitude_of(raw[i]), 2)));
        loss[i] = 1 + odds;
    }
    logarithms(n, loss);
    for (ptrdiff_t i = 0; i < n; i++) loss[i] += maximum_of(raw[i], 0) - y[i] * raw[i];
}

/* With the mean mu = exp(raw), the gradient is mu^(2 - power) - y mu^(1 - power). The loss omits
 * the terms in y alone. */
TARGET static void evaluate_tweedie(LOSS_ARGUMENTS) {
    const double power = parameters->shape, damping = parameters->damping / 2;
    const double first_factor = power == 2 ? 0 : 1 / (2 - power);
    const double second_factor = power == 1 ? 0 : 1 / (power - 1);
    const double poisson = power == 1, gamma = power == 2;
    for (ptrdiff_t i = 0; i < n; i++) {
        loss[i] = maximum_of(minimum_of(raw[i], MAX_LOG_PREDICTION), -MAX_LOG_PREDICTION);
        gradient[i] = gamma + (2 - power) * loss[i];
        hessian[i] = poisson + (1 - power) * loss[i];
    }
    if (!gamma) exponentials(n, gradient);
    if (!poisson) exponentials(n, hessian);
    for (ptrdiff_t i = 0; i < n; i++) {
        double first = gradient[i], second = y[i] * hessian[i];
        loss[i] = first_factor * first + second_factor * second + (gamma - poisson * y[i]) * raw[i];
        gradient[i] = first - second;
        hessian[i] = maximum_of((2 - power) * first + (power - 1) * second,
                                damping * maximum_of(first, second));
    }
}

/* `raw` has a column for each class, and becomes the probabilities p, moved toward the label by
 * damping / 8. A row's Hessian is diag(p) - p p', and `hessian` gets its trace. */
TARGET static void evaluate_softmax(ptrdiff_t n, ptrdiff_t class_count, ptrdiff_t stride,
                                    double damping, double *restrict raw, const double *restrict y,
                                    double *restrict loss, double *restrict gradient,
                                    double *restrict hessian) {
    double maximum[MAX_BLOCK_ROWS], total[MAX_BLOCK_ROWS];
    for (ptrdiff_t i = 0; i < n; i++) maximum[i] = raw[i], total[i] = hessian[i] = 0;
    for (ptrdiff_t k = 1; k < class_count; k++)
        for (ptrdiff_t i = 0; i < n; i++) maximum[i] = maximum_of(maximum[i], raw[k * stride + i]);
    for (ptrdiff_t i = 0; i < n; i++) loss[i] = maximum[i] - raw[(ptrdiff_t)y[i] * stride + i];
    for (ptrdiff_t k = 0; k < class_count; k++) {
        double *restrict column = raw + k * stride;
        /* The floor keeps the products of probabilities clear of the slow denormal range. */
        for (ptrdiff_t i = 0; i < n; i++) column[i] = maximum_of(column[i] - maximum[i], -200);
        exponentials(n, column);
        for (ptrdiff_t i = 0; i < n; i++) total[i] += column[i];
    }
    for (ptrdiff_t i = 0; i < n; i++) maximum[i] = 1 / total[i];
    logarithms(n, total);
    for (ptrdiff_t i = 0; i < n; i++) loss[i] += total[i];
    for (ptrdiff_t k = 0; k < class_count; k++)
        for (ptrdiff_t i = 0; i < n; i++) {
            double p = raw[k * stride + i] * maximum[i], error = p - (y[i] == (double)k ? 1 : 0);
            gradient[k * stride + i] = error;
            raw[k * stride + i] = p -= damping / 8 * error;
            hessian[i] += p * (1 - p);
        }
}
