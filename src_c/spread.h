/* What one cell adds to its column's statistics. Its row stands for `counted` rows. */
#ifndef CLIPCORE_SPREAD_H
#define CLIPCORE_SPREAD_H

static inline void note_largest(double deviation, double counted, double *largest, double *count) {
    double size = deviation < 0 ? -deviation : deviation;
    *largest = size > *largest ? size : *largest;
    *count += deviation != 0 ? counted : 0;
}

static inline void note_square(double deviation, double counted, double cap, double least,
                               double *whole, double *capped, double *large) {
    double square = deviation * deviation;
    *whole += counted * square;
    *capped += counted * (square < cap ? square : cap);
    *large += square >= least ? counted : 0;
}

#endif
