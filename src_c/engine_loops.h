/* The loops of Algorithm 1, for loops.h. */

/* Narrow rows prefetch a later block in the order of its addresses. Wide ones prefetch along
 * themselves, and on into the next n rows: two requests for each line measure faster than one. */
INLINE void fetch(const double *rows, ptrdiff_t j, const int n, ptrdiff_t d, ptrdiff_t stride) {
    if (d <= 256) EACH(i, 0, (n * LANES + 7) / 8) prefetch(rows + n * j + 8 * i, lead(n, stride));
    else EACH(i, 0, n) EACH(k, LANES < 8 ? 2 : 1, 3)
        prefetch(rows + i * stride + j, 1024 * k + (j + 128 * k < d ? 0 : 8 * (n * stride - d)));
}

/* One sweep that moves by `n_old` rows, then measures the `n_new` rows after them. */
INLINE void sweep(const int n_old, const int n_new, ptrdiff_t d, const double *old,
                  ptrdiff_t stride, const double *restrict a, double *restrict x,
                  const double *restrict b, double *restrict total, double *scores, double *gram) {
    const double *new = old + n_old * stride;
    vec dots[BLOCK], products[BLOCK][BLOCK], row[BLOCK];
    EACH(i, 0, BLOCK) {
        dots[i] = zero;
        EACH(k, 0, BLOCK) products[i][k] = zero;
    }
    SWEEP(
        vec point = load(x + j), sum = n_old ? load(total + j) : zero;
        fetch(new, j, n_new, d, stride);
        /* A move on its own reads nothing new, so it fetches half of what comes next. */
        if (!n_new) EACH(i, 0, (n_old + 1) / 2) prefetch(new + i * stride + j, 0);
        EACH(i, 0, n_old) {
            row[i] = ROW(old + i * stride);
            point += a[i] * row[i];
            sum += b[i] * row[i];
        }
        if (n_old) store(x + j, point), store(total + j, sum);
        EACH(i, 0, n_new) {
            row[i] = ROW(new + i * stride);
            dots[i] += row[i] * point;
            EACH(k, 0, n_new) if (k <= i) products[i][k] += row[i] * row[k];
        }
    );
    if (n_new == 1) *scores = lane_sum(dots[0]), *gram = lane_sum(products[0][0]);
    EACH(k, 0, n_new / 2) lane_sums(dots + 2 * k, scores + 2 * k);
    EACH(i, 0, n_new) EACH(k, 0, n_new / 2)
        if (2 * k <= i) lane_sums(products[i] + 2 * k, gram + BLOCK * i + 2 * k);
}

TARGET static void measure(ptrdiff_t n, ptrdiff_t d, const double *rows, ptrdiff_t stride,
                           const double *x, double *scores, double *gram) {
    if (n == BLOCK) sweep(0, BLOCK, d, rows, stride, NULL, (double *)x, NULL, NULL, scores, gram);
    else sweep(0, 1, d, rows, stride, NULL, (double *)x, NULL, NULL, scores, gram);
}

TARGET static void move(ptrdiff_t n, ptrdiff_t d, const double *rows, ptrdiff_t stride,
                        const double *a, double *x, const double *b, double *total) {
    if (n == BLOCK) sweep(BLOCK, 0, d, rows, stride, a, x, b, total, NULL, NULL);
    else sweep(1, 0, d, rows, stride, a, x, b, total, NULL, NULL);
}

TARGET static void move_and_measure(ptrdiff_t d, const double *rows, ptrdiff_t stride,
                                    const double *a, double *x, const double *b, double *total,
                                    double *scores, double *gram) {
    sweep(BLOCK, BLOCK, d, rows, stride, a, x, b, total, scores, gram);
}

TARGET static double subtract(ptrdiff_t d, const double *x, const double *row, double *gap) {
    Sum square = {zero, zero};
    SWEEP(
        vec difference = load(x + j) - ROW(row);
        prefetch(row + j, 4096);
        store(gap + j, difference);
        add_product(&square, difference, difference);
    );
    return lane_sum(square.due + square.other);
}

TARGET static void advance(ptrdiff_t d, double a, const double *row, double *x, double *total,
                           const double *upcoming) {
    SWEEP(
        vec old = load(x + j);
        prefetch(upcoming, 8 * j);
        store(x + j, old + a * ROW(row));
        store(total + j, load(total + j) + old);
    );
}

INLINE void walk_in(const int shape, const int steps, ptrdiff_t d, Walk *walk, const double *row,
                    const double *next, double *x, double *total) {
#define REGION(p) (whole ? load(region.p + (j & along)) : load_first(region.p + (j & along), d - j))
    const Region region = walk->region;
    const ptrdiff_t along = region.uniform ? 0 : -1;
    const double pull = shape == ANYWHERE ? 1 : walk->pull;
    const double amount = walk->amount, shrink = walk->shrink;
    Sum square = {zero, zero}, score = square, outward = square, distance = square;
    SWEEP(
        vec point = load(x + j), centre = shape == BALL ? REGION(centre) : zero;
        prefetch(next + j, 4096);
        prefetch(next + j, 8192);
        if (steps) {
            store(total + j, load(total + j) + point);
            point += amount * (ROW(row) - pull * point);
            if (shape == BALL) point = shrink * point + (1 - shrink) * centre;
            if (shape == BOX) point = lesser(greater(point, REGION(low)), REGION(high));
            store(x + j, point);
        }
        vec direction = ROW(next) - pull * point;
        add_product(&square, direction, direction);
        if (shape != ANYWHERE) add_product(&score, direction, point);
        if (shape == BALL) {
            add_product(&outward, direction, point - centre);
            add_product(&distance, point - centre, point - centre);
        }
    );
    if (shape == ANYWHERE) walk->square = lane_sum(square.due + square.other);
    else finish_sums(square, score, &walk->square, &walk->score);
    if (shape == BALL) finish_sums(outward, distance, &walk->outward, &walk->distance);
#undef REGION
}

#define WALK_IN(name, shape)                                                                 \
    TARGET static void name(ptrdiff_t d, Walk *walk, const double *row, const double *next, \
                            double *x, double *total) {                                     \
        if (row == NULL) walk_in(shape, 0, d, walk, row, next, x, total);                   \
        else walk_in(shape, 1, d, walk, row, next, x, total);                               \
    }
WALK_IN(walk_anywhere, ANYWHERE)
WALK_IN(walk_in_ball, BALL)
WALK_IN(walk_in_box, BOX)

TARGET static void sum_above(ptrdiff_t d, const double *x, int sizes, double cut,
                             double *sum_and_count) {
    const double mirror = sizes ? -1 : 1;
    Sum sum = {zero, zero}, count = sum;
    ptrdiff_t j = 0;
    for (; j < d; j += LANES) {
        vec size = greater(load(x + j), mirror * load(x + j));
        sum = (Sum){sum.other, add_if_above(sum.due, size, size, zero + cut)};
        count = (Sum){count.other, add_if_above(count.due, zero + 1, size, zero + cut)};
    }
    finish_sums(sum, count, sum_and_count, sum_and_count + 1);
    if (cut < 0) sum_and_count[1] -= j - d; /* the padding's zeros */
}

TARGET static void soft_threshold(ptrdiff_t d, double *x, int sizes, double cut) {
    double cuts[LANES];
    store(cuts, zero + cut);
    SWEEP(
        vec point = load(x + j), high = whole ? load(cuts) : load_first(cuts, d - j);
        if (sizes) store(x + j, point - lesser(greater(point, -high), high));
        else store(x + j, greater(point - high, zero));
    );
}

TARGET static double squared_norm(ptrdiff_t d, const double *row) {
    Sum square = {zero, zero};
    SWEEP(add_product(&square, ROW(row), ROW(row)););
    return lane_sum(square.due + square.other);
}
