/* The loops for AVX2 with FMA. */
#include "kernels.h"

#ifdef CLIPCORE_X86
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))
#define LANES 4
typedef __m256d vec;

TARGET static inline double lane_sum(vec v) {
    __m128d half = _mm256_castpd256_pd128(v) + _mm256_extractf128_pd(v, 1);
    return half[0] + half[1];
}

TARGET static inline void lane_sums(const vec *v, double *out) {
    vec pairs = _mm256_unpacklo_pd(v[0], v[1]) + _mm256_unpackhi_pd(v[0], v[1]);
    _mm_storeu_pd(out, _mm256_castpd256_pd128(pairs) + _mm256_extractf128_pd(pairs, 1));
}

TARGET static inline vec load_first(const double *p, ptrdiff_t n) {
    __m256i wanted = _mm256_cmpgt_epi64(_mm256_set1_epi64x(n), _mm256_setr_epi64x(0, 1, 2, 3));
    return _mm256_maskload_pd(p, wanted);
}

TARGET static inline vec load_across(const double *const *p, ptrdiff_t i) {
    return (vec){p[0][i], p[1][i], p[2][i], p[3][i]};
}

TARGET static inline vec lesser(vec a, vec b) { return _mm256_min_pd(a, b); }
TARGET static inline vec greater(vec a, vec b) { return _mm256_max_pd(a, b); }

TARGET static inline vec add_if_above(vec sum, vec term, vec a, vec b) {
    return sum + _mm256_and_pd(term, _mm256_cmp_pd(a, b, _CMP_GT_OQ));
}

#include "loops.h"

const Kernels *avx2_kernels(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &table : NULL;
}
#else
const Kernels *avx2_kernels(void) { return NULL; }
#endif
