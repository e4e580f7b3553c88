# Matrices are row-major. Symmetric and triangular ones use their lower half.

from libc.stdint cimport int64_t


cdef int load() except -1
cdef double dot(Py_ssize_t n, const double* x, const double* y) noexcept nogil
cdef double nrm2(Py_ssize_t n, const double* x) noexcept nogil
cdef Py_ssize_t iamax(Py_ssize_t n, const double* x) noexcept nogil
cdef void axpy(Py_ssize_t n, double a, const double* x, double* y) noexcept nogil
cdef void gemv(bint transposed, Py_ssize_t height, Py_ssize_t width, double a,
               const double* matrix, Py_ssize_t stride, const double* x, double* y) noexcept nogil
cdef void syrk(Py_ssize_t count, Py_ssize_t n, double a, const double* rows, Py_ssize_t stride,
               double* matrix, Py_ssize_t matrix_stride, bint by_columns) noexcept nogil
cdef void symm(Py_ssize_t count, Py_ssize_t n, const double* rows, const double* matrix,
               double* out) noexcept nogil
cdef void trsm(Py_ssize_t count, Py_ssize_t n, const double* lower, Py_ssize_t lower_stride,
               bint transposed, double* rows, Py_ssize_t stride) noexcept nogil
cdef bint potrf(Py_ssize_t n, double* matrix, Py_ssize_t stride) noexcept nogil
cdef void potri(Py_ssize_t n, double* lower, Py_ssize_t stride) noexcept nogil
cdef Py_ssize_t pstrf(Py_ssize_t n, double* matrix, double tolerance, int64_t* pivots,
                      double* work) noexcept nogil
