/* Each vector loop, written once. kernels.h says what they compute.
 *
 * The including file defines TARGET, LANES, the type `vec`, `lane_sum`, `lane_sums` (of two
 * vectors), and `load_first`, which reads fewer than LANES numbers and fills the rest with zero.
 * `load_across` reads the value at one index from each of LANES arrays.
 * `lesser`, `greater` and `add_if_above` (sum + term where a > b) work lane by lane. */
#include <string.h>

#include "spread.h"

#ifdef CLIPCORE_VECTORS
#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define INLINE static inline
#define UNROLLED
#endif
#define EACH(i, from, to) UNROLLED for (int i = from; i < to; i++)

static const vec zero;

INLINE vec load(const double *p) {
    vec v;
    memcpy(&v, p, sizeof v);
    return v;
}

INLINE void store(double *p, vec v) { memcpy(p, &v, sizeof v); }

/* Runs the statement at each vector j of a row; in it, ROW(p) reads p[j...], but not past d. */
#define ROW(p) (whole ? load((p) + j) : load_first((p) + j, d - j))
#define SWEEP(...)                                                          \
    do {                                                                    \
        ptrdiff_t j = 0;                                                    \
        for (; j + LANES <= d; j += LANES) { enum { whole = 1 }; __VA_ARGS__ } \
        if (j < d) { enum { whole = 0 }; __VA_ARGS__ }                      \
    } while (0)

/* How far ahead to prefetch, in bytes: the next n rows, and far enough to hide the latency. */
INLINE ptrdiff_t lead(ptrdiff_t n, ptrdiff_t stride) {
    return n * stride > 512 ? 8 * n * stride : 4096;
}

/* Adds to one of two sums in turn, so that an addition need not wait for the last. */
typedef struct { vec due, other; } Sum;
INLINE void add_product(Sum *sum, vec a, vec b) {
    vec added = sum->due + a * b;
    sum->due = sum->other;
    sum->other = added;
}

INLINE void finish_sums(Sum first, Sum second, double *first_out, double *second_out) {
    vec sums[2];
    double out[2];
    sums[0] = first.due + first.other, sums[1] = second.due + second.other;
    lane_sums(sums, out);
    *first_out = out[0], *second_out = out[1];
}

#include "calibration_loops.h"
#include "engine_loops.h"
#include "block_loops.h"
#include "loss_loops.h"

static const Kernels table = {
    {measure, move, move_and_measure, subtract, advance, squared_norm,
     {walk_anywhere, walk_in_ball, walk_in_box}},
    LANES, sum_above, soft_threshold,
    widen, all_finite, standardise, sketch, project, add_rows, add_squares, count_squares,
    moments, column_moments, add_outer, find_largest, sum_squares, exponentials, add_square,
    {standardize_columns, standardize_rows, matvec, transpose_matvec, sandwich, quadratic_form,
     transpose_block, multiply_panel, add_row_dots, sparse_matvec, sparse_transpose_matvec,
     scatter_pairs, gather_pairs, scatter_rows, gather_rows, multiply, square_products,
     clamp_values, find_maximum, update_moments, draw_uniforms, logarithms, evaluate_squared,
     evaluate_huber, evaluate_logistic, evaluate_tweedie, evaluate_softmax},
};
