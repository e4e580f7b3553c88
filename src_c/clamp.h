/* Minimum and maximum without a branch. Compilers turn the plain forms into branches when one side
 * is a constant, and on residuals those are mispredicted. NaN in `a` gives `b`. */
#ifndef CLIPCORE_CLAMP_H
#define CLIPCORE_CLAMP_H

#ifdef __SSE2__
#include <emmintrin.h>

static inline double smaller(double a, double b) {
    return _mm_cvtsd_f64(_mm_min_pd(_mm_set1_pd(a), _mm_set1_pd(b)));
}
static inline double larger(double a, double b) {
    return _mm_cvtsd_f64(_mm_max_pd(_mm_set1_pd(a), _mm_set1_pd(b)));
}
#else
static inline double smaller(double a, double b) { return a < b ? a : b; }
static inline double larger(double a, double b) { return a > b ? a : b; }
#endif

static inline double clamp(double x, double low, double high) {
    return larger(smaller(x, high), low);
}

#endif
