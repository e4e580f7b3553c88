/* The vector operations of the Newton solver.
 *
 * A dense block `z` is column-major: d columns of n rows, `stride` apart. Unless a function says
 * otherwise, n is a multiple of ROW_MULTIPLE and at most MAX_BLOCK_ROWS, PAD more columns of zeros
 * follow, and `out` is added to. A `width` is a multiple of the lane count. */
#ifndef CLIPCORE_NEWTON_KERNELS_H
#define CLIPCORE_NEWTON_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#define ROW_MULTIPLE 32
#define MAX_BLOCK_ROWS 256
#define TILE_WIDTH 3 /* the square of it, plus operands, fits in 16 vector registers */
#define MAX_SQUARE 1e300

/* Row i has the entries from starts[i] to ends[i]. If `starts` is NULL, it has entry i alone, as
 * in a category, and `values` may be NULL for ones. There may then be up to MAX_GROUP_SIZE
 * categories, whose columns are CATEGORY_STRIDE apart. */
#define MAX_GROUP_SIZE 4
#define CATEGORY_STRIDE (MAX_BLOCK_ROWS + 16)
typedef struct {
    ptrdiff_t row_count, group_size;
    const int64_t *starts, *ends;
    const int32_t *columns;
    const double *values;
} SparseBlock;

typedef struct { double magnitude, sum, sum_of_squares; } Moments; /* the first is the largest */

/* `shape` is Tweedie's power or Huber's threshold. */
typedef struct { double shape, damping; } LossParameters;

/* Writes each row's loss and its two derivatives in the raw prediction. */
typedef void (*LossKernel)(ptrdiff_t n, const LossParameters *parameters, const double *raw,
                           const double *y, double *loss, double *gradient, double *hessian);

typedef struct {
    /* z = (columns - center) * scale, for any n rows of d columns from `position` on */
    void (*standardize_columns)(ptrdiff_t n, ptrdiff_t d, const double *const *columns,
                                ptrdiff_t position, const double *center, const double *scale,
                                double *z, ptrdiff_t stride);
    /* The same from any n rows of d adjacent values. It writes n rounded up to PAD rows of z,
     * and prefetches `lookahead` bytes ahead. */
    void (*standardize_rows)(ptrdiff_t n, ptrdiff_t d, const double *const *rows,
                             const double *center, const double *scale, double *z,
                             ptrdiff_t stride, ptrdiff_t lookahead);
    /* out += z x, and out += z' v. With `squared`, each value of z is squared first. */
    void (*matvec)(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t stride, const double *x,
                   int squared, double *out);
    void (*transpose_matvec)(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t stride,
                             const double *v, int squared, double *out);
    /* The lower triangle of a row-major matrix += z' diag(weights) z */
    void (*sandwich)(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t stride,
                     const double *weights, double *matrix, ptrdiff_t matrix_stride);
    /* out += diag(z M z'), for the symmetric M with this lower triangle */
    void (*quadratic_form)(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t stride,
                           const double *matrix, ptrdiff_t matrix_stride, double *out);
    /* rows = diag(weights) z, row-major */
    void (*transpose_block)(ptrdiff_t n, ptrdiff_t width, const double *z, ptrdiff_t stride,
                            const double *weights, double *rows);
    /* rows = z panel, where both have PANEL columns and are row-major */
    void (*multiply_panel)(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t stride,
                           const double *panel, double *rows);
    /* out += the dot products of the rows of two row-major matrices */
    void (*add_row_dots)(ptrdiff_t n, ptrdiff_t width, const double *a, const double *b,
                         double *out);
    /* For a sparse block S: out += S x, and out += S' v */
    void (*sparse_matvec)(const SparseBlock *entries, const double *x, int squared, double *out);
    void (*sparse_transpose_matvec)(const SparseBlock *entries, const double *v, int squared,
                                    double *out);
    /* With R = diag(v) times the indicators of `rows`: matrix += R' S; out += 2 diag(R matrix S') */
    void (*scatter_pairs)(const SparseBlock *entries, const int32_t *rows, const double *v,
                          double *matrix, ptrdiff_t stride);
    void (*gather_pairs)(const SparseBlock *entries, const int32_t *rows, const double *v,
                         const double *matrix, ptrdiff_t stride, double *out);
    /* matrix += S' rows, and rows += S matrix */
    void (*scatter_rows)(const SparseBlock *entries, ptrdiff_t width, const double *rows,
                         double *matrix, ptrdiff_t stride);
    void (*gather_rows)(const SparseBlock *entries, ptrdiff_t width, const double *matrix,
                        ptrdiff_t stride, double *rows);
    /* out = a b, and out = min((a b)^2 factors, MAX_SQUARE), which NaN also gives */
    void (*multiply)(ptrdiff_t n, const double *a, const double *b, double *out);
    void (*square_products)(ptrdiff_t n, const double *a, const double *b, const double *factors,
                            double *out);
    /* Limit each value's magnitude */
    void (*clamp_values)(ptrdiff_t n, double limit, double *values);
    /* The greatest value, or 0 if none is positive */
    double (*find_maximum)(ptrdiff_t n, const double *values);
    void (*update_moments)(ptrdiff_t n, const double *values, const double *weights,
                           Moments *moments);
    /* out = a number in (0, 1) that depends only on the row, for any n */
    void (*draw_uniforms)(ptrdiff_t n, const int64_t *rows, double *out);
    /* values = log(max(values, DBL_MIN)), for any n */
    void (*logarithms)(ptrdiff_t n, double *values);
    LossKernel evaluate_squared, evaluate_huber, evaluate_logistic, evaluate_tweedie;
    void (*evaluate_softmax)(ptrdiff_t n, ptrdiff_t class_count, ptrdiff_t stride, double damping,
                             double *raw, const double *y, double *loss, double *gradient,
                             double *hessian);
} NewtonKernels;

#endif
