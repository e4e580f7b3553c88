/* The tables of vector operations, one filling for each instruction set.
 *
 * `rows` points at n rows of d numbers, `stride` numbers apart. Every other vector is
 * "padded": its length is rounded up to a multiple of PAD, and the surplus is zero. */
#ifndef CLIPCORE_KERNELS_H
#define CLIPCORE_KERNELS_H

#include <stddef.h>

#include "newton_kernels.h"

#define PAD 8    /* the widest vector, in doubles */
#define BLOCK 4  /* rows that `measure` and `move` take at once */
#define PANEL 8  /* columns of the matrix in `sketch` */

#if defined(__GNUC__) && !defined(CLIPCORE_PLAIN_C)
#define CLIPCORE_VECTORS 1
/* Without the empty asm, GCC deletes calls to a function that only prefetches. */
#define prefetch_for(locality, base, bytes)                                                \
    do {                                                                                   \
        __builtin_prefetch((const void *)((size_t)(base) + (size_t)(bytes)), 0, locality); \
        __asm__ volatile("");                                                              \
    } while (0)
#if defined(__x86_64__)
#define CLIPCORE_X86 1
#endif
#else
#define prefetch_for(locality, base, bytes) ((void)(base), (void)(bytes))
#endif
#define prefetch(base, bytes) prefetch_for(3, base, bytes)
#define prefetch_once(base, bytes) prefetch_for(0, base, bytes) /* spares the outer caches */

/* A set that a sweep can project on as it goes. Its vectors hold d numbers; or if it is `uniform`,
 * PAD copies of one. */
enum { ANYWHERE, BALL, BOX, SHAPES };
typedef struct {
    int shape, uniform;
    const double *centre, *low, *high;
    double radius;
} Region;

/* Steps along v = row - pull x, where `pull` is 1 for the mean and 0 for a linear model.
 * Only the mean walks ANYWHERE, and it then gets no score. */
typedef struct {
    Region region;
    double pull;
    double amount, shrink;    /* to take: x += amount v, then for a ball, u *= shrink */
    double square, score;     /* measured: |v|^2 and <v, x>, */
    double outward, distance; /* and for a ball, with u = x - centre, <v, u> and |u|^2 */
} Walk;

/* total += x, and take the walk's step for `row`, unless that is NULL; then measure `next` */
typedef void (*Walker)(ptrdiff_t d, Walk *walk, const double *row, const double *next, double *x,
                       double *total);

/* What Algorithm 1 needs. Here n is 1 or BLOCK. BLAS fills this table too, except for the
 * shortcuts `move_and_measure` and `step_and_measure`. */
typedef struct {
    /* scores[i] = <row i, x>; gram[BLOCK i + j] = <row i, row j> for j <= i */
    void (*measure)(ptrdiff_t n, ptrdiff_t d, const double *rows, ptrdiff_t stride,
                    const double *x, double *scores, double *gram);
    /* x += sum of a[i] row i; total += sum of b[i] row i */
    void (*move)(ptrdiff_t n, ptrdiff_t d, const double *rows, ptrdiff_t stride,
                 const double *a, double *x, const double *b, double *total);
    /* `move` by BLOCK rows, then `measure` the next BLOCK */
    void (*move_and_measure)(ptrdiff_t d, const double *rows, ptrdiff_t stride, const double *a,
                             double *x, const double *b, double *total, double *scores,
                             double *gram);
    /* gap = x - row; returns |gap|^2 */
    double (*subtract)(ptrdiff_t d, const double *x, const double *row, double *gap);
    /* total += x; x += a row. It may prefetch the row `upcoming`, but never reads it. */
    void (*advance)(ptrdiff_t d, double a, const double *row, double *x, double *total,
                    const double *upcoming);
    /* |row|^2 */
    double (*squared_norm)(ptrdiff_t d, const double *row);
    Walker step_and_measure[SHAPES];
} VectorOps;

/* What sets, row access and calibration add. `z` holds n padded rows of `width` numbers. */
typedef struct {
    VectorOps ops;
    int lanes;
    /* The sum and the count of the entries of x, or of their sizes, that are above `cut` */
    void (*sum_above)(ptrdiff_t d, const double *x, int sizes, double cut, double *sum_and_count);
    /* Lower each entry of x, or its size, by `cut`, but not past 0 */
    void (*soft_threshold)(ptrdiff_t d, double *x, int sizes, double cut);
    void (*widen)(ptrdiff_t d, const float *row, double *out);
    /* Whether all d numbers are finite */
    int (*finite)(ptrdiff_t d, const double *row);
    /* z = (rows - centre) * scale, with each row read as zero past d */
    void (*standardise)(ptrdiff_t n, ptrdiff_t d, const double *rows, ptrdiff_t stride,
                        const double *centre, const double *scale, double *z, ptrdiff_t width);
    /* With u = (row of z) @ panel, a d by PANEL matrix: scores = u[0], norms = |u[1:]|^2 */
    void (*sketch)(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t width,
                   const double *panel, double *scores, double *norms);
    /* scores[i] = <row i of z, x>, for an x of d numbers and no padding */
    void (*project)(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t width, const double *x,
                    double *scores);
    /* sums += sum of a[i] z[i] */
    void (*add_rows)(ptrdiff_t n, const double *z, ptrdiff_t width, const double *a, double *sums);
    /* sums += sum of a[i] z[i]^2 */
    void (*add_squares)(ptrdiff_t n, const double *z, ptrdiff_t width, const double *a,
                        double *sums);
    /* The same, and counts += the number of z[i] that are not zero */
    void (*count_squares)(ptrdiff_t n, const double *z, ptrdiff_t width, const double *a,
                          double *sums, double *counts);
    /* Column sums of (rows - centre) * scale, and of its squares */
    void (*moments)(ptrdiff_t n, ptrdiff_t d, const double *rows, ptrdiff_t stride,
                    const double *centre, const double *scale, double *sums, double *squares);
    /* The same for one column of n neighbours. It prefetches `upcoming`, but never reads it. */
    void (*column_moments)(ptrdiff_t n, const double *column, double centre, double scale,
                           const double *upcoming, double *sum_and_squares);
    /* The lower half of a d by d matrix, with rows `stride` apart, += sum of a[i] z[i] z[i]' */
    void (*add_outer)(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t width, const double *a,
                      double *matrix, ptrdiff_t stride);
    /* spread.h's two statistics, for each column of packed rows about their centre */
    void (*find_largest)(ptrdiff_t n, ptrdiff_t d, const double *rows, const double *centre,
                         const double *counted, double *largest, double *counts);
    void (*sum_squares)(ptrdiff_t n, ptrdiff_t d, const double *rows, const double *centre,
                        const double *counted, const double *factor, const double *cap,
                        double least, double *whole, double *capped, double *large);
    /* values = exp(values), kept within the normal floats */
    void (*exponentials)(ptrdiff_t n, double *values);
    /* d padded rows of a matrix += a v v' */
    void (*add_square)(ptrdiff_t d, ptrdiff_t width, double a, const double *v, double *matrix);
    NewtonKernels newton;
} Kernels;

/* Each returns NULL where the compiler or the processor lacks the instruction set. */
const Kernels *baseline_kernels(void);
const Kernels *avx2_kernels(void);
const Kernels *avx512_kernels(void);

#endif
