/* The Newton solver's products with a block of the design matrix, for loops.h. */

enum { CHUNK_VECTORS = LANES < 4 ? 8 : ROW_MULTIPLE / LANES, CHUNK = CHUNK_VECTORS * LANES };
enum { GROUP_WIDTH = 4 }; /* columns that are read together */

/* Reading several columns together keeps more memory requests in flight. */
INLINE void standardize_group(const int width, ptrdiff_t n, ptrdiff_t d, ptrdiff_t j,
                              const double *const *columns, ptrdiff_t position,
                              const double *center, const double *scale, double *restrict z,
                              ptrdiff_t stride) {
    const double *sources[GROUP_WIDTH], *upcoming[GROUP_WIDTH];
    vec centers[GROUP_WIDTH], scales[GROUP_WIDTH];
    ptrdiff_t i = 0;
    EACH(g, 0, width) {
        ptrdiff_t next = j + g + GROUP_WIDTH;
        sources[g] = columns[j + g] + position;
        upcoming[g] = next < d ? columns[next] + position : columns[(next - d) % d] + position + n;
        centers[g] = zero + center[j + g], scales[g] = zero + scale[j + g];
    }
    for (; i + PAD <= n; i += PAD)
        EACH(g, 0, width) {
            prefetch(upcoming[g], i * sizeof(double));
            EACH(k, 0, PAD / LANES)
                store(z + (j + g) * stride + i + k * LANES,
                      (load(sources[g] + i + k * LANES) - centers[g]) * scales[g]);
        }
    for (; i < n; i++)
        EACH(g, 0, width) z[(j + g) * stride + i] = (sources[g][i] - center[j + g]) * scale[j + g];
}

TARGET static void standardize_columns(ptrdiff_t n, ptrdiff_t d, const double *const *columns,
                                       ptrdiff_t position, const double *center,
                                       const double *scale, double *z, ptrdiff_t stride) {
    ptrdiff_t j = 0;
    for (; j + GROUP_WIDTH <= d; j += GROUP_WIDTH)
        standardize_group(GROUP_WIDTH, n, d, j, columns, position, center, scale, z, stride);
    for (; j < d; j++) standardize_group(1, n, d, j, columns, position, center, scale, z, stride);
}

TARGET static void standardize_rows(ptrdiff_t n, ptrdiff_t d, const double *const *rows,
                                    const double *center, const double *scale, double *z,
                                    ptrdiff_t stride, ptrdiff_t lookahead) {
    for (ptrdiff_t i = 0; i < n; i += PAD) {
        const double *sources[PAD];
        EACH(k, 0, PAD) sources[k] = rows[i + k < n ? i + k : i];
        for (ptrdiff_t j = 0; j < d; j++) {
            prefetch(sources[0] + PAD * j, lookahead);
            EACH(k, 0, PAD / LANES)
                store(z + j * stride + i + k * LANES,
                      (load_across(sources + k * LANES, j) - center[j]) * scale[j]);
        }
    }
}

INLINE void combine_columns(const int squared, ptrdiff_t d, const double *z, ptrdiff_t stride,
                            const double *x, vec *sums) {
    for (ptrdiff_t j = 0; j < d; j++)
        EACH(k, 0, CHUNK_VECTORS) sums[k] += x[j] * power(squared, load(z + j * stride + k * LANES));
}

INLINE void add_combination(const int squared, ptrdiff_t n, ptrdiff_t d, const double *z,
                            ptrdiff_t stride, const double *x, double *out) {
    for (ptrdiff_t i = 0; i < n; i += CHUNK) {
        vec sums[CHUNK_VECTORS];
        EACH(k, 0, CHUNK_VECTORS) sums[k] = load(out + i + k * LANES);
        combine_columns(squared, d, z + i, stride, x, sums);
        EACH(k, 0, CHUNK_VECTORS) store(out + i + k * LANES, sums[k]);
    }
}

TARGET static void matvec(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t stride,
                          const double *x, int squared, double *out) {
    if (squared) add_combination(1, n, d, z, stride, x, out);
    else add_combination(0, n, d, z, stride, x, out);
}

INLINE void add_dots(const int squared, const int width, ptrdiff_t n, const double *z,
                     ptrdiff_t stride, const double *v, double *out) {
    const int depth = width == 1 ? 4 : 2; /* independent sums hide the latency of an addition */
    vec sums[GROUP_WIDTH][4];
    EACH(j, 0, width) EACH(k, 0, depth) sums[j][k] = zero;
    for (ptrdiff_t i = 0; i < n; i += depth * LANES)
        EACH(k, 0, depth)
            EACH(j, 0, width)
                sums[j][k] += load(v + i + k * LANES) *
                              power(squared, load(z + j * stride + i + k * LANES));
    EACH(j, 0, width) {
        EACH(k, 1, depth) sums[j][0] += sums[j][k];
        out[j] += lane_sum(sums[j][0]);
    }
}

INLINE void add_all_dots(const int squared, ptrdiff_t n, ptrdiff_t d, const double *z,
                         ptrdiff_t stride, const double *v, double *out) {
    ptrdiff_t j = 0;
    for (; j + GROUP_WIDTH <= d; j += GROUP_WIDTH)
        add_dots(squared, GROUP_WIDTH, n, z + j * stride, stride, v, out + j);
    for (; j < d; j++) add_dots(squared, 1, n, z + j * stride, stride, v, out + j);
}

TARGET static void transpose_matvec(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t stride,
                                    const double *v, int squared, double *out) {
    if (squared) add_all_dots(1, n, d, z, stride, v, out);
    else add_all_dots(0, n, d, z, stride, v, out);
}

TARGET static void multiply(ptrdiff_t n, const double *a, const double *b, double *out) {
    for (ptrdiff_t i = 0; i < n; i += LANES) store(out + i, load(a + i) * load(b + i));
}

INLINE void add_tile(const int is_diagonal, ptrdiff_t n, ptrdiff_t height, const double *weighted,
                     const double *z, ptrdiff_t stride, double *matrix, ptrdiff_t matrix_stride) {
    vec sums[TILE_WIDTH][TILE_WIDTH];
    EACH(j, 0, TILE_WIDTH) EACH(l, 0, TILE_WIDTH) sums[j][l] = zero;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec right[TILE_WIDTH];
        EACH(l, 0, TILE_WIDTH) right[l] = load(z + l * stride + i);
        EACH(j, 0, TILE_WIDTH) {
            vec left = load(weighted + j * MAX_BLOCK_ROWS + i);
            EACH(l, 0, TILE_WIDTH)
                if (!is_diagonal || l <= j) sums[j][l] += left * right[l];
        }
    }
    EACH(j, 0, TILE_WIDTH)
        EACH(l, 0, TILE_WIDTH)
            if (j < height && (!is_diagonal || l <= j))
                matrix[j * matrix_stride + l] += lane_sum(sums[j][l]);
}

TARGET static void sandwich(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t stride,
                            const double *weights, double *matrix, ptrdiff_t matrix_stride) {
    double weighted[TILE_WIDTH * MAX_BLOCK_ROWS];
    for (ptrdiff_t j = 0; j < d; j += TILE_WIDTH) {
        double *row = matrix + j * matrix_stride;
        EACH(k, 0, TILE_WIDTH)
            multiply(n, weights, z + (j + k) * stride, weighted + k * MAX_BLOCK_ROWS);
        for (ptrdiff_t l = 0; l < j; l += TILE_WIDTH)
            add_tile(0, n, d - j, weighted, z + l * stride, stride, row + l, matrix_stride);
        add_tile(1, n, d - j, weighted, z + j * stride, stride, row + j, matrix_stride);
    }
}

TARGET static void quadratic_form(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t stride,
                                  const double *matrix, ptrdiff_t matrix_stride, double *out) {
    for (ptrdiff_t i = 0; i < n; i += CHUNK)
        for (ptrdiff_t j = 0; j < d; j++) {
            const double *row = matrix + j * matrix_stride, *column = z + j * stride + i;
            vec sums[CHUNK_VECTORS];
            EACH(k, 0, CHUNK_VECTORS) sums[k] = row[j] / 2 * load(column + k * LANES);
            combine_columns(0, j, z + i, stride, row, sums);
            EACH(k, 0, CHUNK_VECTORS)
                store(out + i + k * LANES,
                      load(out + i + k * LANES) + (sums[k] + sums[k]) * load(column + k * LANES));
        }
}

TARGET static void transpose_block(ptrdiff_t n, ptrdiff_t width, const double *z, ptrdiff_t stride,
                                   const double *weights, double *rows) {
    for (ptrdiff_t j = 0; j < width; j += LANES) {
        const double *columns[LANES];
        EACH(k, 0, LANES) columns[k] = z + (j + k) * stride;
        for (ptrdiff_t i = 0; i < n; i++)
            store(rows + i * width + j, weights[i] * load_across(columns, i));
    }
}

/* Runs the statement for each entry, with its row i, its `column` and its `value`. The entries of
 * several categories are taken a row at a time, which overlaps their scattered updates. */
#define EACH_INDICATOR(entries, group_size, ...)                                         \
    for (ptrdiff_t i = 0; i < (entries)->row_count; i++)                                 \
        EACH(g, 0, group_size) {                                                         \
            const ptrdiff_t column = columns[g * CATEGORY_STRIDE + i];                   \
            const double value = 1;                                                      \
            __VA_ARGS__                                                                  \
        }
#define EACH_ENTRY(block, ...)                                                           \
    do {                                                                                 \
        const SparseBlock entries_copy = *(block), *entries = &entries_copy;             \
        const int32_t *columns = entries->columns;                                       \
        if (entries->starts || entries->values)                                          \
            for (ptrdiff_t i = 0; i < entries->row_count; i++) {                         \
                const ptrdiff_t end = entries->starts ? entries->ends[i] : i + 1;        \
                for (ptrdiff_t e = entries->starts ? entries->starts[i] : i; e < end; e++) { \
                    const ptrdiff_t column = columns[e];                                 \
                    const double value = entries->values[e];                             \
                    __VA_ARGS__                                                          \
                }                                                                        \
            }                                                                            \
        else if (entries->group_size == 1) EACH_INDICATOR(entries, 1, __VA_ARGS__)       \
        else if (entries->group_size == 2) EACH_INDICATOR(entries, 2, __VA_ARGS__)       \
        else if (entries->group_size == 3) EACH_INDICATOR(entries, 3, __VA_ARGS__)       \
        else EACH_INDICATOR(entries, MAX_GROUP_SIZE, __VA_ARGS__)                        \
    } while (0)

TARGET static void sparse_matvec(const SparseBlock *block, const double *restrict x, int squared,
                                 double *restrict out) {
    if (squared) EACH_ENTRY(block, out[i] += value * value * x[column];);
    else EACH_ENTRY(block, out[i] += value * x[column];);
}

TARGET static void sparse_transpose_matvec(const SparseBlock *block, const double *restrict v,
                                           int squared, double *restrict out) {
    if (squared) EACH_ENTRY(block, out[column] += value * value * v[i];);
    else EACH_ENTRY(block, out[column] += value * v[i];);
}

TARGET static void scatter_pairs(const SparseBlock *block, const int32_t *restrict rows,
                                 const double *restrict v, double *restrict matrix,
                                 ptrdiff_t stride) {
    EACH_ENTRY(block, matrix[rows[i] * stride + column] += value * v[i];);
}

TARGET static void gather_pairs(const SparseBlock *block, const int32_t *restrict rows,
                                const double *restrict v, const double *restrict matrix,
                                ptrdiff_t stride, double *restrict out) {
    EACH_ENTRY(block, out[i] += 2 * v[i] * value * matrix[rows[i] * stride + column];);
}

INLINE void add_scaled(ptrdiff_t width, double factor, const double *from, double *to) {
    ptrdiff_t j = 0;
    do store(to + j, load(to + j) + factor * load(from + j));
    while ((j += LANES) < width);
}

TARGET static void scatter_rows(const SparseBlock *block, ptrdiff_t width,
                                const double *restrict rows, double *restrict matrix,
                                ptrdiff_t stride) {
    if (width == LANES)
        EACH_ENTRY(block, add_scaled(LANES, value, rows + i * LANES, matrix + column * stride););
    else
        EACH_ENTRY(block, add_scaled(width, value, rows + i * width, matrix + column * stride););
}

TARGET static void gather_rows(const SparseBlock *block, ptrdiff_t width,
                               const double *restrict matrix, ptrdiff_t stride,
                               double *restrict rows) {
    if (width == LANES)
        EACH_ENTRY(block, add_scaled(LANES, value, matrix + column * stride, rows + i * LANES););
    else if (width == PANEL)
        EACH_ENTRY(block, add_scaled(PANEL, value, matrix + column * stride, rows + i * PANEL););
    else
        EACH_ENTRY(block, add_scaled(width, value, matrix + column * stride, rows + i * width););
}

TARGET static void multiply_panel(ptrdiff_t n, ptrdiff_t d, const double *z, ptrdiff_t stride,
                                  const double *panel, double *rows) {
    enum { PARTS = PANEL / LANES };
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec sums[LANES][PARTS];
        EACH(r, 0, LANES) EACH(k, 0, PARTS) sums[r][k] = zero;
        for (ptrdiff_t j = 0; j < d; j++)
            EACH(r, 0, LANES)
                EACH(k, 0, PARTS)
                    sums[r][k] += z[j * stride + i + r] * load(panel + PANEL * j + LANES * k);
        EACH(r, 0, LANES) EACH(k, 0, PARTS) store(rows + (i + r) * PANEL + LANES * k, sums[r][k]);
    }
}

TARGET static void add_row_dots(ptrdiff_t n, ptrdiff_t width, const double *a, const double *b,
                                double *out) {
    for (ptrdiff_t i = 0; i < n; i += 2, a += 2 * width, b += 2 * width) {
        vec sums[2] = {zero, zero};
        double dots[2];
        for (ptrdiff_t j = 0; j < width; j += LANES)
            EACH(r, 0, 2) sums[r] += load(a + r * width + j) * load(b + r * width + j);
        lane_sums(sums, dots);
        out[i] += dots[0], out[i + 1] += dots[1];
    }
}

INLINE double lane_maximum(vec v) {
    double lanes[LANES], maximum = 0;
    store(lanes, v);
    EACH(k, 0, LANES) maximum = lanes[k] > maximum ? lanes[k] : maximum;
    return maximum;
}

TARGET static void update_moments(ptrdiff_t n, const double *values, const double *weights,
                                  Moments *moments) {
    enum { DEPTH = 4 };
    vec largest[2] = {zero + moments->magnitude, zero}, sums[DEPTH], squares[DEPTH];
    EACH(k, 0, DEPTH) sums[k] = squares[k] = zero;
    for (ptrdiff_t i = 0; i < n; i += DEPTH * LANES)
        EACH(k, 0, DEPTH) {
            vec value = load(values + i + k * LANES), term = value * load(weights + i + k * LANES);
            largest[k % 2] = greater(greater(value, -value), largest[k % 2]);
            sums[k] += term;
            squares[k] += term * value;
        }
    moments->magnitude = lane_maximum(greater(largest[0], largest[1]));
    moments->sum += lane_sum(sums[0] + sums[1] + sums[2] + sums[3]);
    moments->sum_of_squares += lane_sum(squares[0] + squares[1] + squares[2] + squares[3]);
}

/* The mixing function of MurmurHash3, whose 32-bit products are vectorized. */
TARGET static void draw_uniforms(ptrdiff_t n, const int64_t *rows, double *restrict out) {
    for (ptrdiff_t i = 0; i < n; i++) {
        uint32_t bits = ((uint32_t)rows[i] + 1) * 0x9E3779B9u;
        bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
        bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
        out[i] = ((int32_t)((bits ^ bits >> 16) >> 1) + 0.5) * 0x1p-31;
    }
}

TARGET static double find_maximum(ptrdiff_t n, const double *values) {
    vec highest[4] = {zero, zero, zero, zero};
    for (ptrdiff_t i = 0; i < n; i += 4 * LANES)
        EACH(k, 0, 4) highest[k] = greater(load(values + i + k * LANES), highest[k]);
    return lane_maximum(greater(greater(highest[0], highest[1]), greater(highest[2], highest[3])));
}

TARGET static void square_products(ptrdiff_t n, const double *a, const double *b,
                                   const double *factors, double *out) {
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec product = load(a + i) * load(b + i);
        store(out + i, lesser(product * product * load(factors + i), zero + MAX_SQUARE));
    }
}

TARGET static void clamp_values(ptrdiff_t n, double limit, double *values) {
    for (ptrdiff_t i = 0; i < n; i += LANES)
        store(values + i, greater(lesser(load(values + i), zero + limit), zero - limit));
}
