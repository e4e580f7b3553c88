"""The one shim over SciPy's BLAS and LAPACK, which it loads on first use."""

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

# SciPy's integers have 32 or 64 bits. They go by address, so on a little-endian
# processor a 64-bit variable serves for both.
ctypedef int64_t* Int
ctypedef const char* Flag
ctypedef const double* In

cdef double (*ddot)(Int, In, Int, In, Int) noexcept nogil
cdef double (*dnrm2)(Int, In, Int) noexcept nogil
cdef int (*idamax)(Int, In, Int) noexcept nogil
cdef void (*daxpy)(Int, In, In, Int, double*, Int) noexcept nogil
cdef void (*dgemv)(Flag, Int, Int, In, In, Int, In, Int, In, double*, Int) noexcept nogil
cdef void (*dtrsv)(Flag, Flag, Flag, Int, In, Int, double*, Int) noexcept nogil
cdef void (*dsyrk)(Flag, Flag, Int, Int, In, In, Int, In, double*, Int) noexcept nogil
cdef void (*dsymm)(Flag, Flag, Int, Int, In, In, Int, In, Int, In, double*, Int) noexcept nogil
cdef void (*dtrsm)(Flag, Flag, Flag, Flag, Int, Int, In, In, Int, double*, Int) noexcept nogil
cdef void (*dpstrf)(Flag, Int, double*, Int, Int, Int, In, double*, Int) noexcept nogil
cdef void (*dpotri)(Flag, Int, double*, Int, Int) noexcept nogil
cdef void (*dpotrf)(Flag, Int, double*, Int, Int) noexcept nogil
cdef int64_t ONE = 1
cdef double UNIT = 1


cdef int link(void* function, module, str name) except -1:
    capsule = module.__pyx_capi__[name]
    (<void**>function)[0] = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
    return 0


cdef int load() except -1:
    if dpotrf != NULL:
        return 0
    if (<char*>&ONE)[0] != 1:
        raise ImportError("clipcore needs a little-endian processor")
    from scipy.linalg import cython_blas, cython_lapack
    link(&ddot, cython_blas, "ddot")
    link(&dnrm2, cython_blas, "dnrm2")
    link(&idamax, cython_blas, "idamax")
    link(&daxpy, cython_blas, "daxpy")
    link(&dgemv, cython_blas, "dgemv")
    link(&dtrsv, cython_blas, "dtrsv")
    link(&dsyrk, cython_blas, "dsyrk")
    link(&dsymm, cython_blas, "dsymm")
    link(&dtrsm, cython_blas, "dtrsm")
    link(&dpstrf, cython_lapack, "dpstrf")
    link(&dpotri, cython_lapack, "dpotri")
    return link(&dpotrf, cython_lapack, "dpotrf")


cdef double dot(Py_ssize_t n, const double* x, const double* y) noexcept nogil:
    cdef int64_t size = n
    return ddot(&size, x, &ONE, y, &ONE)


cdef double nrm2(Py_ssize_t n, const double* x) noexcept nogil:
    """|x|, free of overflow and underflow."""
    cdef int64_t size = n
    return dnrm2(&size, x, &ONE)


cdef Py_ssize_t iamax(Py_ssize_t n, const double* x) noexcept nogil:
    """The index of the largest magnitude, from 0."""
    cdef int64_t size = n
    return max(idamax(&size, x, &ONE) - 1, 0)


cdef void axpy(Py_ssize_t n, double a, const double* x, double* y) noexcept nogil:
    """y += a x."""
    cdef int64_t size = n
    daxpy(&size, &a, x, &ONE, y, &ONE)


cdef void gemv(bint transposed, Py_ssize_t height, Py_ssize_t width, double a,
               const double* matrix, Py_ssize_t stride, const double* x, double* y) noexcept nogil:
    """y += a matrix x, or a matrix' x."""
    cdef int64_t m = width, n = height, lda = stride
    if height and width:
        dgemv(<Flag>"N" if transposed else <Flag>"T", &m, &n, &a, matrix, &lda, x, &ONE, &UNIT, y,
              &ONE)


cdef void syrk(Py_ssize_t count, Py_ssize_t n, double a, const double* rows, Py_ssize_t stride,
               double* matrix, Py_ssize_t matrix_stride, bint by_columns) noexcept nogil:
    """matrix += a rows' rows, for `count` rows of n numbers, which may be stored `by_columns`."""
    cdef int64_t size = n, depth = count, lda = stride, ldc = matrix_stride
    if count and n:
        dsyrk("U", <Flag>"T" if by_columns else <Flag>"N", &size, &depth, &a, rows, &lda, &UNIT,
              matrix, &ldc)


cdef void symm(Py_ssize_t count, Py_ssize_t n, const double* rows, const double* matrix,
               double* out) noexcept nogil:
    """out = rows matrix, for `count` rows of n numbers and a symmetric matrix."""
    cdef int64_t size = n, height = count
    cdef double zero = 0
    if count and n:
        dsymm("L", "U", &size, &height, &UNIT, matrix, &size, rows, &size, &zero, out, &size)


cdef void trsm(Py_ssize_t count, Py_ssize_t n, const double* lower, Py_ssize_t lower_stride,
               bint transposed, double* rows, Py_ssize_t stride) noexcept nogil:
    """Replace each of `count` rows x by the solution u of lower u = x, or of lower' u = x."""
    cdef int64_t size = n, height = count, lda = lower_stride, ldb = stride
    cdef Flag operation = <Flag>"N" if transposed else <Flag>"T"
    if count == 1 and n:
        dtrsv("U", operation, "N", &size, lower, &lda, rows, &ONE)
    elif count and n:
        dtrsm("L", "U", operation, "N", &size, &height, &UNIT, lower, &lda, rows, &ldb)


cdef bint potrf(Py_ssize_t n, double* matrix, Py_ssize_t stride) noexcept nogil:
    """Factor in place; false if the matrix is not positive definite."""
    cdef int64_t size = n, lda = stride, info = 0
    if n:
        dpotrf("U", &size, matrix, &lda, &info)
    return info == 0


cdef void potri(Py_ssize_t n, double* lower, Py_ssize_t stride) noexcept nogil:
    """Replace a Cholesky factor by the inverse of its matrix."""
    cdef int64_t size = n, lda = stride, info = 0
    if n:
        dpotri("U", &size, lower, &lda, &info)


cdef Py_ssize_t pstrf(Py_ssize_t n, double* matrix, double tolerance, int64_t* pivots,
                      double* work) noexcept nogil:
    """Factor in place until no pivot exceeds `tolerance`, and return the rank.

    `pivots` gets the 0-based order of the rows. `work` holds 2 n numbers.
    """
    cdef int64_t size = n, rank = 0, info = 0
    cdef int32_t pivot
    cdef Py_ssize_t i
    if not any_diagonal_exceeds(n, matrix, tolerance):  # LAPACK accepts any positive first pivot
        for i in range(n):
            pivots[i] = i
        return 0
    pivots[n - 1] = 0
    dpstrf("U", &size, matrix, &size, pivots, &rank, &tolerance, work, &info)
    if pivots[n - 1] == 0:  # the integers have 32 bits, and fill only the first half
        for i in range(n - 1, -1, -1):
            memcpy(&pivot, <char*>pivots + i * sizeof(int32_t), sizeof(int32_t))
            pivots[i] = pivot
    for i in range(n):
        pivots[i] -= 1
    return rank


cdef bint any_diagonal_exceeds(Py_ssize_t n, const double* matrix, double limit) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        if matrix[i * n + i] > limit:
            return True
    return False
