from clipcore._core.newton_kernels cimport NewtonKernels


cdef extern from "kernels.h" nogil:
    enum:
        PAD
        BLOCK
        PANEL
        ANYWHERE
        BALL
        BOX
        SHAPES

    void prefetch(const void* base, Py_ssize_t offset)
    void prefetch_once(const void* base, Py_ssize_t offset)

    ctypedef struct Region:
        int shape
        bint uniform
        const double* centre
        const double* low
        const double* high
        double radius

    ctypedef struct Walk:
        Region region
        double pull, amount, shrink, square, score, outward, distance

    ctypedef void (*Walker)(ptrdiff_t d, Walk* walk, const double* row, const double* next,
                            double* x, double* total) noexcept nogil

    ctypedef struct VectorOps:
        void (*measure)(ptrdiff_t n, ptrdiff_t d, const double* rows, ptrdiff_t stride,
                        const double* x, double* scores, double* gram) noexcept nogil
        void (*move)(ptrdiff_t n, ptrdiff_t d, const double* rows, ptrdiff_t stride,
                     const double* a, double* x, const double* b, double* total) noexcept nogil
        void (*move_and_measure)(ptrdiff_t d, const double* rows, ptrdiff_t stride,
                                 const double* a, double* x, const double* b, double* total,
                                 double* scores, double* gram) noexcept nogil
        double (*subtract)(ptrdiff_t d, const double* x, const double* row,
                           double* gap) noexcept nogil
        void (*advance)(ptrdiff_t d, double a, const double* row, double* x,
                        double* total, const double* upcoming) noexcept nogil
        double (*squared_norm)(ptrdiff_t d, const double* row) noexcept nogil
        Walker step_and_measure[SHAPES]

    ctypedef struct Kernels:
        VectorOps ops
        int lanes
        void (*sum_above)(ptrdiff_t d, const double* x, bint sizes, double cut,
                          double* sum_and_count) noexcept nogil
        void (*soft_threshold)(ptrdiff_t d, double* x, bint sizes, double cut) noexcept nogil
        void (*widen)(ptrdiff_t d, const float* row, double* out) noexcept nogil
        int (*finite)(ptrdiff_t d, const double* row) noexcept nogil
        void (*standardise)(ptrdiff_t n, ptrdiff_t d, const double* rows, ptrdiff_t stride,
                            const double* centre, const double* scale, double* z,
                            ptrdiff_t width) noexcept nogil
        void (*sketch)(ptrdiff_t n, ptrdiff_t d, const double* z, ptrdiff_t width,
                       const double* panel, double* scores, double* norms) noexcept nogil
        void (*project)(ptrdiff_t n, ptrdiff_t d, const double* z, ptrdiff_t width,
                        const double* x, double* scores) noexcept nogil
        void (*add_rows)(ptrdiff_t n, const double* z, ptrdiff_t width, const double* a,
                         double* sums) noexcept nogil
        void (*add_squares)(ptrdiff_t n, const double* z, ptrdiff_t width, const double* a,
                            double* sums) noexcept nogil
        void (*count_squares)(ptrdiff_t n, const double* z, ptrdiff_t width, const double* a,
                              double* sums, double* counts) noexcept nogil
        void (*moments)(ptrdiff_t n, ptrdiff_t d, const double* rows, ptrdiff_t stride,
                        const double* centre, const double* scale, double* sums,
                        double* squares) noexcept nogil
        void (*column_moments)(ptrdiff_t n, const double* column, double centre, double scale,
                               const double* upcoming, double* sum_and_squares) noexcept nogil
        void (*add_outer)(ptrdiff_t n, ptrdiff_t d, const double* z, ptrdiff_t width,
                          const double* a, double* matrix, ptrdiff_t stride) noexcept nogil
        void (*find_largest)(ptrdiff_t n, ptrdiff_t d, const double* rows, const double* centre,
                             const double* counted, double* largest, double* counts) noexcept nogil
        void (*sum_squares)(ptrdiff_t n, ptrdiff_t d, const double* rows, const double* centre,
                            const double* counted, const double* factor, const double* cap,
                            double least, double* whole, double* capped,
                            double* large) noexcept nogil
        void (*exponentials)(ptrdiff_t n, double* values) noexcept nogil
        void (*add_square)(ptrdiff_t d, ptrdiff_t width, double a, const double* v,
                           double* matrix) noexcept nogil
        NewtonKernels newton


cdef const Kernels* fused() noexcept nogil
cdef const VectorOps* vector_ops(str backend) except NULL


cdef inline Py_ssize_t padded(Py_ssize_t d) noexcept nogil:
    return (d + PAD - 1) // PAD * PAD
