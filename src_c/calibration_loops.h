/* The loops of row access and calibration, for loops.h. */

TARGET static void widen(ptrdiff_t d, const float *restrict row, double *restrict out) {
    for (ptrdiff_t j = 0; j < d; j++) out[j] = row[j];
}

TARGET static int all_finite(ptrdiff_t d, const double *row) {
    vec sum = zero;
    SWEEP(sum += ROW(row) - ROW(row););
    return lane_sum(sum) == 0;
}

TARGET static void standardise(ptrdiff_t n, ptrdiff_t d, const double *rows, ptrdiff_t stride,
                               const double *centre, const double *scale, double *z,
                               ptrdiff_t width) {
    for (ptrdiff_t i = 0; i < n; i++, z += width) {
        const double *row = rows + i * stride;
        SWEEP(
            prefetch(row + j, 4096);
            store(z + j, (ROW(row) - load(centre + j)) * load(scale + j));
        );
        for (ptrdiff_t j = (d + LANES - 1) / LANES * LANES; j < width; j += LANES)
            store(z + j, -load(centre + j) * load(scale + j));
    }
}

INLINE void sketch_rows(const int n, ptrdiff_t d, const double *z, ptrdiff_t width,
                        const double *panel, double *scores, double *norms) {
    enum { PARTS = PANEL / LANES };
    static const double all_but_first[PANEL] = {0, 1, 1, 1, 1, 1, 1, 1};
    vec u[LANES][PARTS];
    EACH(i, 0, n)
        EACH(k, 0, PARTS) u[i][k] = zero;
    for (ptrdiff_t j = 0; j < d; j++)
        EACH(i, 0, n)
            EACH(k, 0, PARTS)
                u[i][k] += z[i * width + j] * load(panel + PANEL * j + LANES * k);
    EACH(i, 0, n) {
        vec squares = zero, first = u[i][0];
        EACH(k, 0, PARTS)
            squares += u[i][k] * load(all_but_first + LANES * k) * u[i][k];
        memcpy(scores + i, &first, sizeof(double));
        norms[i] = lane_sum(squares);
    }
}

TARGET static void sketch(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t width,
                          const double *panel, double *scores, double *norms) {
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES)
        sketch_rows(LANES, d, z + i * width, width, panel, scores + i, norms + i);
    for (; i < n; i++) sketch_rows(1, d, z + i * width, width, panel, scores + i, norms + i);
}

INLINE void project_rows(const int n, ptrdiff_t d, const double *z, ptrdiff_t width,
                         const double *x, double *scores) {
    vec sums[BLOCK];
    EACH(i, 0, BLOCK) sums[i] = zero;
    SWEEP(EACH(i, 0, n) sums[i] += load(z + i * width + j) * ROW(x););
    if (n == 1) *scores = lane_sum(sums[0]);
    EACH(i, 0, n / 2) lane_sums(sums + 2 * i, scores + 2 * i);
}

TARGET static void project(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t width,
                           const double *x, double *scores) {
    ptrdiff_t i = 0;
    for (; i + BLOCK <= n; i += BLOCK) project_rows(BLOCK, d, z + i * width, width, x, scores + i);
    for (; i < n; i++) project_rows(1, d, z + i * width, width, x, scores + i);
}

INLINE vec power(const int squared, vec v) {
    if (squared) v *= v;
    return v;
}

INLINE void add_powers(const int squared, ptrdiff_t n, const double *z, ptrdiff_t width,
                       const double *restrict a, double *restrict sums) {
#define TERM(i) (a[i] * power(squared, load(z + (i) * width + j)))
    ptrdiff_t i = 0;
    for (; i + 4 <= n; i += 4)
        for (ptrdiff_t j = 0; j < width; j += LANES)
            store(sums + j, load(sums + j) + (TERM(i) + TERM(i + 1) + TERM(i + 2) + TERM(i + 3)));
    for (; i < n; i++)
        for (ptrdiff_t j = 0; j < width; j += LANES) store(sums + j, load(sums + j) + TERM(i));
#undef TERM
}

TARGET static void add_rows(ptrdiff_t n, const double *z, ptrdiff_t width, const double *a,
                            double *sums) {
    add_powers(0, n, z, width, a, sums);
}

TARGET static void add_squares(ptrdiff_t n, const double *z, ptrdiff_t width, const double *a,
                               double *sums) {
    add_powers(1, n, z, width, a, sums);
}

INLINE void count_rows(const int n, const double *restrict z, ptrdiff_t width,
                       const double *restrict a, double *restrict sums, double *restrict counts) {
    for (ptrdiff_t j = 0; j < width; j++) {
        double sum = sums[j], count = counts[j];
        EACH(i, 0, n) {
            sum += a[i] * z[i * width + j] * z[i * width + j];
            count += z[i * width + j] != 0 ? 1.0 : 0.0;
        }
        sums[j] = sum;
        counts[j] = count;
    }
}

TARGET static void count_squares(ptrdiff_t n, const double *z, ptrdiff_t width, const double *a,
                                 double *sums, double *counts) {
    ptrdiff_t i = 0;
    for (; i + 4 <= n; i += 4) count_rows(4, z + i * width, width, a + i, sums, counts);
    for (; i < n; i++) count_rows(1, z + i * width, width, a + i, sums, counts);
}

INLINE void add_moments(const int n, ptrdiff_t d, const double *rows, ptrdiff_t stride,
                        const double *centre, const double *scale, double *sums,
                        double *squares) {
    SWEEP(
        vec sum = zero, square = zero;
        EACH(i, 0, n) {
            vec z = (ROW(rows + i * stride) - load(centre + j)) * load(scale + j);
            prefetch(rows + i * stride + j, lead(n, stride));
            sum += z;
            square += z * z;
        }
        store(sums + j, load(sums + j) + sum);
        store(squares + j, load(squares + j) + square);
    );
}

TARGET static void moments(ptrdiff_t n, ptrdiff_t d, const double *rows, ptrdiff_t stride,
                           const double *centre, const double *scale, double *sums,
                           double *squares) {
    ptrdiff_t i = 0;
    memset(sums, 0, d * sizeof(double));
    memset(squares, 0, d * sizeof(double));
    for (; i + 8 <= n; i += 8)
        add_moments(8, d, rows + i * stride, stride, centre, scale, sums, squares);
    for (; i < n; i++) add_moments(1, d, rows + i * stride, stride, centre, scale, sums, squares);
}

TARGET static void column_moments(ptrdiff_t d, const double *column, double centre, double scale,
                                  const double *upcoming, double *sum_and_squares) {
    Sum sum = {zero, zero}, squares = sum;
    double centres[LANES];
    store(centres, zero + centre);
    SWEEP(
        vec z = (ROW(column) - (whole ? load(centres) : load_first(centres, d - j))) * scale;
        prefetch(upcoming + j, 0);
        add_product(&sum, z, zero + 1);
        add_product(&squares, z, z);
    );
    finish_sums(sum, squares, sum_and_squares, sum_and_squares + 1);
}

/* `height` rows of the matrix from row `top`, with a vector of each summed in a register. */
INLINE void add_band(const int height, ptrdiff_t top, ptrdiff_t n, ptrdiff_t d, const double *z,
                     ptrdiff_t width, const double *a, double *matrix, ptrdiff_t stride) {
    for (ptrdiff_t left = 0; left < top + height && left < d; left += LANES) {
        vec sums[PAD];
        double cells[LANES];
        EACH(k, 0, height) sums[k] = zero;
        for (ptrdiff_t i = 0; i < n; i++) {
            vec scaled = a[i] * load(z + i * width + left);
            EACH(k, 0, height) sums[k] += z[i * width + top + k] * scaled;
        }
        EACH(k, 0, height) {
            store(cells, sums[k]);
            for (ptrdiff_t j = 0; j < LANES && left + j <= top + k && top + k < d; j++)
                matrix[(top + k) * stride + left + j] += cells[j];
        }
    }
}

TARGET static void add_outer(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t width,
                             const double *a, double *matrix, ptrdiff_t stride) {
    ptrdiff_t top = 0;
    for (; top + PAD / 2 < d; top += PAD) add_band(PAD, top, n, d, z, width, a, matrix, stride);
    if (top < d) add_band(PAD / 2, top, n, d, z, width, a, matrix, stride);
}

INLINE void largest_in(const int n, ptrdiff_t d, const double *restrict rows,
                       const double *restrict centre, const double *restrict counted,
                       double *restrict largest, double *restrict counts) {
    for (ptrdiff_t j = 0; j < d; j++) {
        double size = largest[j], count = counts[j];
        EACH(i, 0, n) note_largest(rows[i * d + j] - centre[j], counted[i], &size, &count);
        largest[j] = size, counts[j] = count;
    }
}

TARGET static void find_largest(ptrdiff_t n, ptrdiff_t d, const double *rows, const double *centre,
                                const double *counted, double *largest, double *counts) {
    ptrdiff_t i = 0;
    for (; i + 8 <= n; i += 8) largest_in(8, d, rows + i * d, centre, counted + i, largest, counts);
    for (; i < n; i++) largest_in(1, d, rows + i * d, centre, counted + i, largest, counts);
}

INLINE void squares_in(const int n, ptrdiff_t d, const double *restrict rows,
                       const double *restrict centre, const double *restrict counted,
                       const double *restrict factor, const double *restrict cap, double least,
                       double *restrict whole, double *restrict capped, double *restrict large) {
    for (ptrdiff_t j = 0; j < d; j++) {
        double all = whole[j], under = capped[j], count = large[j];
        EACH(i, 0, n)
            note_square((rows[i * d + j] - centre[j]) * factor[j], counted[i], cap[j], least, &all,
                        &under, &count);
        whole[j] = all, capped[j] = under, large[j] = count;
    }
}

TARGET static void sum_squares(ptrdiff_t n, ptrdiff_t d, const double *rows, const double *centre,
                               const double *counted, const double *factor, const double *cap,
                               double least, double *whole, double *capped, double *large) {
    ptrdiff_t i = 0;
    for (; i + 8 <= n; i += 8)
        squares_in(8, d, rows + i * d, centre, counted + i, factor, cap, least, whole, capped,
                   large);
    for (; i < n; i++)
        squares_in(1, d, rows + i * d, centre, counted + i, factor, cap, least, whole, capped,
                   large);
}

/* exp(x) = 2^k exp(r), with r within ln(2) / 2. Adding SHIFT rounds k into the float's low bits. */
TARGET static void exponentials(ptrdiff_t n, double *restrict values) {
    static const double SHIFT = 0x1.8p52;
    static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;
    for (ptrdiff_t i = 0; i < n; i++) {
        double x = values[i] < -708 ? -708 : values[i] > 709 ? 709 : values[i];
        double shifted = x * 1.4426950408889634 + SHIFT, k = shifted - SHIFT;
        double r = x - k * LN2_HIGH - k * LN2_LOW, series = 0, power;
        double factorial = 87178291200.0; /* of 14 */
        unsigned long long bits;
        UNROLLED for (int term = 14; term > 0; term--) series = series * r + 1 / (factorial /= term);
        memcpy(&bits, &shifted, sizeof bits);
        bits = (bits + 1023) << 52;
        memcpy(&power, &bits, sizeof power);
        values[i] = series * power;
    }
}

TARGET static void add_square(ptrdiff_t d, ptrdiff_t width, double a, const double *restrict v,
                              double *restrict matrix) {
    for (ptrdiff_t j = 0; j < width; j += LANES) {
        vec part = load(v + j); /* the product is taken first, so the matrix stays symmetric */
        for (ptrdiff_t i = 0; i < d; i++)
            store(matrix + i * width + j, load(matrix + i * width + j) + a * (v[i] * part));
    }
}
