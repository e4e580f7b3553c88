# clipcore's C API for Cython. clipcore.h describes each function.

cdef extern from "clipcore.h":
    enum: CLIPCORE_API_VERSION

    ctypedef struct clipcore_engine

    ctypedef struct clipcore_api:
        int version
        clipcore_engine* (*acquire)(object model) except NULL
        void (*release)(clipcore_engine* engine) noexcept
        Py_ssize_t (*width)(clipcore_engine* engine) noexcept nogil
        int (*push)(clipcore_engine* engine, Py_ssize_t n, Py_ssize_t d, const double* rows,
                    Py_ssize_t stride, const double* y) except -1 nogil
        int (*last)(clipcore_engine* engine, Py_ssize_t d, double* out) except -1 nogil
        int (*average)(clipcore_engine* engine, Py_ssize_t d, double* out) except -1 nogil

    const clipcore_api* clipcore_import() except NULL
