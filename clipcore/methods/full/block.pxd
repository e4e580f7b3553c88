from libc.stdint cimport int32_t, int64_t, uint64_t

from clipcore._core.kernels cimport Kernels
from clipcore.methods.full.family cimport STEP

cdef enum:
    TILE_CELLS = 2048  # so that a tile stays in the nearest cache


# Standardised rows: `p` dense columns padded to `width`, and entries in the sparse columns after
# them. Row i has the entries from starts[i] to ends[i]; `starts` is NULL if no row has any.
cdef struct Block:
    const Kernels* kernels
    Py_ssize_t n, p, width, n_columns
    double* z
    const int64_t* starts
    const int64_t* ends
    const int32_t* columns
    const double* values
    const double* scale  # of each sparse column; NULL if the values are scaled already
    const int64_t* gaps  # the dense column whose missing cells each marks, or -1; NULL if none does


cdef void with_intercept(const double[:] centre, const double[:] scale, double* padded_centre,
                         double* padded_scale) noexcept
cdef void fill_gaps(Block* rows) noexcept nogil
cdef void add_entry_scores(const Block* rows, const double* x, double* scores) noexcept nogil
cdef void add_entry_norms(const Block* rows, const double* inverse, double* norms) noexcept nogil
cdef void pull(const Block* rows, const double* amounts, double* total) noexcept nogil
cdef void pull_by_cluster(const Block* rows, const double* amounts, Py_ssize_t stride,
                          Py_ssize_t n_scores, Py_ssize_t n_outputs, const double* keys,
                          double* buckets, Py_ssize_t n_buckets) noexcept nogil


cdef inline double entry(const Block* rows, Py_ssize_t e) noexcept nogil:
    return rows.values[e] if rows.scale == NULL else rows.values[e] * rows.scale[rows.columns[e]]


cdef inline Py_ssize_t tile_rows(Py_ssize_t width) noexcept nogil:
    return min(<Py_ssize_t>STEP, max(8, TILE_CELLS // width // 8 * 8))


cdef inline double uniform(long long position) noexcept nogil:
    """A number in [0, 1) that looks random, and depends only on the position."""
    cdef uint64_t bits = <uint64_t>position * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 32)) * 0xD6E8FEB86659FD93ULL
    return <long long>((bits ^ (bits >> 32)) >> 11) * (1.0 / 9007199254740992.0)
