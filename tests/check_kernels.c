/* Compares each kernel with plain sums, without Python, so that it runs wherever C compiles.
 * The inputs are small integers, so every result is exact. .ci/portability builds it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

enum { ROWS = 11, WIDEST = 40, STRIDE = WIDEST + 3 };
typedef double Vector[WIDEST];
static double rows[ROWS * STRIDE], a[ROWS], b[ROWS];

#define FOR(i, n) for (int i = 0; i < (n); i++)
#define AT(i, j) ((j) < d ? rows[(i) * STRIDE + (j)] : 0)
#define CHECK(condition)                                                          \
    if (!(condition)) {                                                           \
        printf("%d lanes, d = %d, line %d: %s\n", k->lanes, d, __LINE__, #condition); \
        exit(1);                                                                  \
    }

/* d random integers, then zeros up to `size` */
static void fill(double *vector, int d, int size) {
    FOR(j, size) vector[j] = j < d ? rand() % 9 - 4 : 0;
}

static double dot(int d, const double *u, const double *v) {
    double sum = 0;
    FOR(j, d) sum += u[j] * v[j];
    return sum;
}

/* Moves by n rows and measures the next n, in one call if `together`. */
static void check_step(const Kernels *k, int d, int n, int together) {
    Vector x, total, moved, summed;
    double scores[BLOCK], gram[BLOCK * BLOCK], *next = rows + n * STRIDE;
    fill(x, d, WIDEST), fill(total, d, WIDEST);
    memcpy(moved, x, sizeof x), memcpy(summed, total, sizeof x);
    FOR(i, n) FOR(j, d) moved[j] += a[i] * AT(i, j), summed[j] += b[i] * AT(i, j);
    if (together) {
        k->ops.move_and_measure(d, rows, STRIDE, a, x, b, total, scores, gram);
    } else {
        k->ops.move(n, d, rows, STRIDE, a, x, b, total);
        k->ops.measure(n, d, next, STRIDE, x, scores, gram);
    }
    FOR(j, WIDEST) CHECK(x[j] == moved[j] && total[j] == summed[j])
    FOR(i, n) CHECK(scores[i] == dot(d, next + i * STRIDE, x))
    FOR(i, n) FOR(j, i + 1)
        CHECK(gram[BLOCK * i + j] == dot(d, next + i * STRIDE, next + j * STRIDE))
}

static void check_one_row(const Kernels *k, int d) {
    Vector x, start, total = {0}, gap = {0}, wide;
    float narrow[WIDEST];
    fill(start, d, WIDEST), memcpy(x, start, sizeof x);
    double square = k->ops.subtract(d, x, rows, gap);
    FOR(j, WIDEST) CHECK(gap[j] == x[j] - AT(0, j))
    CHECK(square == dot(d, gap, gap) && k->ops.squared_norm(d, rows) == dot(d, rows, rows))
    k->ops.advance(d, 3, gap, x, total, rows);
    FOR(j, WIDEST) CHECK(x[j] == start[j] + 3 * gap[j] && total[j] == start[j])
    FOR(j, d) narrow[j] = (float)rows[j];
    k->widen(d, narrow, wide);
    FOR(j, d) CHECK(wide[j] == rows[j])
    FOR(j, WIDEST) {
        memcpy(wide, rows, sizeof wide), wide[j] = strtod(j % 2 ? "inf" : "nan", NULL);
        CHECK(k->finite(d, wide) == (j >= d))
    }
}

static void check_walk(const Kernels *k, int d, int shape, int uniform, double pull) {
    Vector x, start, total = {0}, centre, low, high, u, v;
    Walk walk = {{0}, 0, 2, 0.25, 0, 0, 0, 0}, measured;
    fill(start, d, WIDEST), fill(centre, WIDEST, WIDEST), memcpy(x, start, sizeof x);
    FOR(j, WIDEST) centre[j] = uniform ? 3 : centre[j], low[j] = centre[j] - 2, high[j] = low[j] + 5;
    walk.region = (Region){shape, uniform, centre, low, high, 0}, walk.pull = pull;
    k->ops.step_and_measure[shape](d, &walk, rows, rows + STRIDE, x, total);
    measured = walk;
    k->ops.step_and_measure[shape](d, &measured, NULL, rows + STRIDE, x, total);
    FOR(j, d) {
        double point = start[j] + 2 * (AT(0, j) - pull * start[j]);
        if (shape == BALL) point = centre[j] + (point - centre[j]) / 4;
        if (shape == BOX) point = point < low[j] ? low[j] : point > high[j] ? high[j] : point;
        CHECK(x[j] == point && total[j] == start[j])
        u[j] = point - centre[j], v[j] = AT(1, j) - pull * point;
    }
    FOR(j, WIDEST - d) CHECK(x[d + j] == 0)
    CHECK(walk.square == dot(d, v, v) && (shape == ANYWHERE || walk.score == dot(d, v, x)))
    CHECK(shape != BALL || (walk.outward == dot(d, v, u) && walk.distance == dot(d, u, u)))
    CHECK(measured.square == walk.square && measured.score == walk.score)
}

static void check_threshold(const Kernels *k, int d, int sizes, double cut) {
    Vector x, start;
    double above[2];
    fill(start, d, WIDEST), memcpy(x, start, sizeof x);
    k->sum_above(d, x, sizes, cut, above);
    k->soft_threshold(d, x, sizes, cut);
    FOR(j, d) {
        double sign = sizes && start[j] < 0 ? -1 : 1, size = sign * start[j];
        if (size > cut) above[0] -= size, above[1] -= 1;
        CHECK(x[j] == (size > cut ? sign * (size - cut) : 0))
    }
    FOR(j, WIDEST - d) CHECK(x[d + j] == 0)
    CHECK(above[0] == 0 && above[1] == 0)
}

static void check_calibration(const Kernels *k, int d) {
    Vector centre, scale, sums = {0}, squares = {0}, weighted = {0}, weighted_squares = {0};
    Vector counted_squares = {0}, counts = {0};
    double z[ROWS * WIDEST], panel[WIDEST * PANEL], scores[ROWS], norms[ROWS];
    fill(centre, d, WIDEST), fill(scale, d, WIDEST), fill(panel, d * PANEL, WIDEST * PANEL);
    k->standardise(ROWS, d, rows, STRIDE, centre, scale, z, WIDEST);
    k->moments(ROWS, d, rows, STRIDE, centre, scale, sums, squares);
    k->add_rows(ROWS, z, WIDEST, a, weighted);
    k->add_squares(ROWS, z, WIDEST, a, weighted_squares);
    k->count_squares(ROWS, z, WIDEST, a, counted_squares, counts);
    k->sketch(ROWS, d, z, WIDEST, panel, scores, norms);
    FOR(j, WIDEST) {
        double column[ROWS], squared[ROWS], sum = 0;
        FOR(i, ROWS) {
            sum += column[i] = (AT(i, j) - centre[j]) * scale[j];
            counts[j] -= column[i] != 0;
            squared[i] = column[i] * column[i];
            CHECK(z[i * WIDEST + j] == column[i])
        }
        CHECK(sums[j] == sum && squares[j] == dot(ROWS, column, column))
        CHECK(weighted[j] == dot(ROWS, a, column) && weighted_squares[j] == dot(ROWS, a, squared))
        CHECK(counted_squares[j] == weighted_squares[j] && counts[j] == 0)
    }
    k->column_moments(d, rows, 3, 2, rows, sums);
    FOR(j, d) sums[0] -= 2 * (rows[j] - 3), sums[1] -= 4 * (rows[j] - 3) * (rows[j] - 3);
    CHECK(sums[0] == 0 && sums[1] == 0)
    FOR(i, ROWS) {
        double u[PANEL] = {0};
        FOR(j, d) FOR(c, PANEL) u[c] += z[i * WIDEST + j] * panel[PANEL * j + c];
        CHECK(scores[i] == u[0] && norms[i] == dot(PANEL - 1, u + 1, u + 1))
    }
}

static void check_products(const Kernels *k, int d) {
    Vector x;
    double z[ROWS * WIDEST], scores[ROWS];
    double outer[WIDEST * WIDEST] = {0}, square[WIDEST * WIDEST] = {0};
    fill(x, d, WIDEST);
    FOR(i, ROWS) fill(z + i * WIDEST, d, WIDEST);
    k->project(ROWS, d, z, WIDEST, x, scores);
    k->add_outer(ROWS, d, z, WIDEST, a, outer, WIDEST);
    k->add_square(d, WIDEST, 3, x, square);
    FOR(i, ROWS) CHECK(scores[i] == dot(d, z + i * WIDEST, x))
    FOR(j, d) FOR(c, j + 1) {
        double sum = 0;
        FOR(i, ROWS) sum += a[i] * z[i * WIDEST + j] * z[i * WIDEST + c];
        CHECK(outer[j * WIDEST + c] == sum && square[c * WIDEST + j] == 3 * x[j] * x[c])
    }
}

static void check_exponentials(const Kernels *k, int d) {
    Vector values;
    double power = 1;
    FOR(j, d) values[j] = j;
    k->exponentials(d, values);
    FOR(j, d) {
        CHECK(values[j] > power * (1 - 1e-13) && values[j] < power * (1 + 1e-13))
        power *= 2.718281828459045;
    }
}

int main(void) {
    const Kernels *tables[] = {baseline_kernels(), avx2_kernels(), avx512_kernels()};
    fill(rows, ROWS * STRIDE, ROWS * STRIDE), fill(a, ROWS, ROWS), fill(b, ROWS, ROWS);
    FOR(t, 3) {
        const Kernels *k = tables[t];
        if (k == NULL) continue;
        for (int d = 1; d <= WIDEST; d++) {
            check_step(k, d, 1, 0), check_step(k, d, BLOCK, 0), check_step(k, d, BLOCK, 1);
            check_one_row(k, d);
            check_walk(k, d, ANYWHERE, 0, 1);
            FOR(uniform, 2) FOR(pull, 2)
                check_walk(k, d, BALL, uniform, pull), check_walk(k, d, BOX, uniform, pull);
            check_threshold(k, d, 1, 2), check_threshold(k, d, 0, 1), check_threshold(k, d, 0, -2);
            check_calibration(k, d), check_products(k, d), check_exponentials(k, d);
        }
        printf("the %d-lane kernels are right\n", k->lanes);
    }
    return 0;
}
