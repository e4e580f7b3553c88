/* The loops for AVX-512. */
#include "kernels.h"

#ifdef CLIPCORE_X86
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,fma")))
#define LANES 8
typedef __m512d vec;

TARGET static inline double lane_sum(vec v) { return _mm512_reduce_add_pd(v); }

TARGET static inline void lane_sums(const vec *v, double *out) {
    vec pairs = _mm512_unpacklo_pd(v[0], v[1]) + _mm512_unpackhi_pd(v[0], v[1]);
    __m256d half = _mm512_castpd512_pd256(pairs) + _mm512_extractf64x4_pd(pairs, 1);
    _mm_storeu_pd(out, _mm256_castpd256_pd128(half) + _mm256_extractf128_pd(half, 1));
}

TARGET static inline vec load_first(const double *p, ptrdiff_t n) {
    return _mm512_maskz_loadu_pd((__mmask8)((1u << n) - 1), p);
}

TARGET static inline vec load_across(const double *const *p, ptrdiff_t i) {
    return (vec){p[0][i], p[1][i], p[2][i], p[3][i], p[4][i], p[5][i], p[6][i], p[7][i]};
}

TARGET static inline vec lesser(vec a, vec b) { return _mm512_min_pd(a, b); }
TARGET static inline vec greater(vec a, vec b) { return _mm512_max_pd(a, b); }

TARGET static inline vec add_if_above(vec sum, vec term, vec a, vec b) {
    return _mm512_mask_add_pd(sum, _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ), sum, term);
}

#include "loops.h"

const Kernels *avx512_kernels(void) { return __builtin_cpu_supports("avx512f") ? &table : NULL; }
#else
const Kernels *avx512_kernels(void) { return NULL; }
#endif
