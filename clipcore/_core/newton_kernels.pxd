# newton_kernels.h describes each function.

from libc.stdint cimport int32_t, int64_t


cdef extern from "newton_kernels.h" nogil:
    enum:
        ROW_MULTIPLE
        MAX_BLOCK_ROWS
        MAX_GROUP_SIZE
        CATEGORY_STRIDE
    const double MAX_SQUARE

    ctypedef struct SparseBlock:
        ptrdiff_t row_count, group_size
        const int64_t* starts
        const int64_t* ends
        const int32_t* columns
        const double* values

    ctypedef struct Moments:
        double magnitude, sum, sum_of_squares

    ctypedef struct LossParameters:
        double shape, damping

    ctypedef void (*LossKernel)(ptrdiff_t, const LossParameters*, const double*, const double*,
                                double*, double*, double*) noexcept nogil

    ctypedef struct NewtonKernels:
        void (*standardize_columns)(ptrdiff_t, ptrdiff_t, const double**, ptrdiff_t, const double*,
                                    const double*, double*, ptrdiff_t) noexcept nogil
        void (*standardize_rows)(ptrdiff_t, ptrdiff_t, const double**, const double*, const double*,
                                 double*, ptrdiff_t, ptrdiff_t) noexcept nogil
        void (*matvec)(ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*, bint,
                       double*) noexcept nogil
        void (*transpose_matvec)(ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*,
                                 bint, double*) noexcept nogil
        void (*sandwich)(ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*, double*,
                         ptrdiff_t) noexcept nogil
        void (*quadratic_form)(ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*,
                               ptrdiff_t, double*) noexcept nogil
        void (*transpose_block)(ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*,
                                double*) noexcept nogil
        void (*multiply_panel)(ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*,
                               double*) noexcept nogil
        void (*add_row_dots)(ptrdiff_t, ptrdiff_t, const double*, const double*,
                             double*) noexcept nogil
        void (*sparse_matvec)(const SparseBlock*, const double*, bint, double*) noexcept nogil
        void (*sparse_transpose_matvec)(const SparseBlock*, const double*, bint,
                                        double*) noexcept nogil
        void (*scatter_pairs)(const SparseBlock*, const int32_t*, const double*, double*,
                              ptrdiff_t) noexcept nogil
        void (*gather_pairs)(const SparseBlock*, const int32_t*, const double*, const double*,
                             ptrdiff_t, double*) noexcept nogil
        void (*scatter_rows)(const SparseBlock*, ptrdiff_t, const double*, double*,
                             ptrdiff_t) noexcept nogil
        void (*gather_rows)(const SparseBlock*, ptrdiff_t, const double*, ptrdiff_t,
                            double*) noexcept nogil
        void (*multiply)(ptrdiff_t, const double*, const double*, double*) noexcept nogil
        void (*square_products)(ptrdiff_t, const double*, const double*, const double*,
                                double*) noexcept nogil
        void (*clamp_values)(ptrdiff_t, double, double*) noexcept nogil
        double (*find_maximum)(ptrdiff_t, const double*) noexcept nogil
        void (*update_moments)(ptrdiff_t, const double*, const double*, Moments*) noexcept nogil
        void (*draw_uniforms)(ptrdiff_t, const int64_t*, double*) noexcept nogil
        void (*logarithms)(ptrdiff_t, double*) noexcept nogil
        LossKernel evaluate_squared, evaluate_huber, evaluate_logistic, evaluate_tweedie
        void (*evaluate_softmax)(ptrdiff_t, ptrdiff_t, ptrdiff_t, double, double*, const double*,
                                 double*, double*, double*) noexcept nogil
