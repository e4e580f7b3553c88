"""The two fillings of the table of vector operations, and the choice of instruction set."""

import os

from libc.string cimport memcpy

from clipcore._core cimport blas


cdef extern from "kernels.h":
    const Kernels* baseline_kernels()
    const Kernels* avx2_kernels()
    const Kernels* avx512_kernels()


cdef void measure(ptrdiff_t n, ptrdiff_t d, const double* rows, ptrdiff_t stride,
                  const double* x, double* scores, double* gram) noexcept nogil:
    cdef ptrdiff_t i, j
    for i in range(n):
        scores[i] = blas.dot(d, rows + i * stride, x)
        for j in range(i + 1):
            gram[BLOCK * i + j] = blas.dot(d, rows + i * stride, rows + j * stride)


cdef void move(ptrdiff_t n, ptrdiff_t d, const double* rows, ptrdiff_t stride,
               const double* a, double* x, const double* b, double* total) noexcept nogil:
    cdef ptrdiff_t i
    for i in range(n):
        blas.axpy(d, a[i], rows + i * stride, x)
        blas.axpy(d, b[i], rows + i * stride, total)


cdef double subtract(ptrdiff_t d, const double* x, const double* row, double* gap) noexcept nogil:
    memcpy(gap, x, d * sizeof(double))
    blas.axpy(d, -1, row, gap)
    return blas.dot(d, gap, gap)


cdef void advance(ptrdiff_t d, double a, const double* row, double* x,
                  double* total, const double* upcoming) noexcept nogil:
    blas.axpy(d, 1, x, total)
    blas.axpy(d, a, row, x)


cdef double squared_norm(ptrdiff_t d, const double* row) noexcept nogil:
    return blas.dot(d, row, row)


cdef VectorOps BLAS_OPS  # BLAS has no use for the sweeps that span rows
BLAS_OPS.measure, BLAS_OPS.move, BLAS_OPS.subtract = measure, move, subtract
BLAS_OPS.advance, BLAS_OPS.squared_norm = advance, squared_norm
cdef const Kernels* active
cdef str active_name


cdef const Kernels* fused() noexcept nogil:
    return active


cdef const VectorOps* vector_ops(str backend) except NULL:
    blas.load()
    if backend == "blas":
        return &BLAS_OPS
    return &active.ops


cdef const Kernels* find(name):
    if name == "avx512":
        return avx512_kernels()
    return avx2_kernels() if name == "avx2" else baseline_kernels()


def instruction_sets():
    """Return the instruction sets that this build can use here, widest first."""
    return [name for name in ("avx512", "avx2", "baseline") if find(name) != NULL]


def instruction_set():
    """Return the instruction set of the fused kernels: "avx512", "avx2" or "baseline"."""
    return active_name


def use_instruction_set(name):
    """Make the models created from now on use one of `instruction_sets()`.

    The environment variable ``CLIPCORE_INSTRUCTION_SET`` does the same at import.
    """
    global active, active_name
    if name not in instruction_sets():
        raise ValueError(f"the instruction set must be one of {instruction_sets()}, got {name!r}")
    active, active_name = find(name), str(name)


def faster_backend(Py_ssize_t width):
    """The back end that bench/test_engine.py measures as the faster at this width."""
    return "blas" if active.lanes < 4 and 128 < width <= 512 else "fused"


use_instruction_set(os.environ.get("CLIPCORE_INSTRUCTION_SET") or instruction_sets()[0])
