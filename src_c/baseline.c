/* The loops for any processor: two lanes (SSE2, NEON), or plain C without vector types. */
#include "kernels.h"

#define TARGET

#ifdef CLIPCORE_VECTORS
#define LANES 2
typedef double vec __attribute__((vector_size(16)));
static inline double lane_sum(vec v) { return v[0] + v[1]; }
static inline vec load_first(const double *p, ptrdiff_t n) { return (vec){n > 0 ? *p : 0, 0}; }
static inline vec load_across(const double *const *p, ptrdiff_t i) {
    return (vec){p[0][i], p[1][i]};
}

static inline vec if_above(vec a, vec b, vec then, vec otherwise) {
    typedef long long bits __attribute__((vector_size(16)));
    bits above = (bits)(a > b);
    return (vec)((above & (bits)then) | (~above & (bits)otherwise));
}
#else
#define LANES 1
typedef double vec;
static inline double lane_sum(vec v) { return v; }
static inline vec load_first(const double *p, ptrdiff_t n) { return n > 0 ? *p : 0; }
static inline vec load_across(const double *const *p, ptrdiff_t i) { return p[0][i]; }

static inline vec if_above(vec a, vec b, vec then, vec otherwise) {
    return a > b ? then : otherwise;
}
#endif

static inline vec lesser(vec a, vec b) { return if_above(b, a, a, b); }
static inline vec greater(vec a, vec b) { return if_above(a, b, a, b); }

static inline vec add_if_above(vec sum, vec term, vec a, vec b) {
    static const vec nothing;
    return sum + if_above(a, b, term, nothing);
}

static inline void lane_sums(const vec *v, double *out) {
    out[0] = lane_sum(v[0]);
    out[1] = lane_sum(v[1]);
}

#include "loops.h"

const Kernels *baseline_kernels(void) { return &table; }
