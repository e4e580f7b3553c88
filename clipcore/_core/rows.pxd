cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t

from clipcore._core.kernels cimport Kernels, prefetch, prefetch_once
from clipcore._core.memory cimport Memory

cdef enum:
    TILE = 256  # the most rows that are ever gathered at once
    LINE = 64  # bytes in a cache line
    ENTRIES_AHEAD = 256  # how far ahead sparse rows are prefetched,
    ENTRIES_AT_ONCE = 16  # and in what pieces


# Some dense float64 rows, or one sparse row (`columns` is then not NULL).
cdef struct Tile:
    Py_ssize_t n
    const double* values
    Py_ssize_t stride
    const int32_t* columns
    Py_ssize_t n_values
    const double* targets
    const double* weights


# Neighbouring sparse rows, where they lie. Row i's entries are from starts[i] to starts[i + 1].
cdef struct Stretch:
    Py_ssize_t n
    const int32_t* starts
    const double* values
    const int32_t* columns
    const double* targets
    const double* weights


# Neighbouring rows without weights, where they lie: each column's cells are neighbours too.
cdef struct Columns:
    Py_ssize_t n, first
    const char** starts


@cython.final
cdef class Rows:
    cdef const Kernels* kernels
    cdef Memory memory
    cdef object owners
    cdef Py_ssize_t d, n, remaining, capacity, room, stride, n_values
    cdef const char* values
    cdef Py_ssize_t row_step, column_step
    cdef bint single, sparse, by_rows, long_indices
    cdef bint in_order  # no row is skipped or scrambled, so none is queued
    cdef bint has_stretches, has_columns
    cdef const char** column_starts  # for dense input that is not `by_rows`; otherwise NULL
    cdef const void* indices
    cdef const void* starts
    cdef const double* targets
    cdef const double* weights
    cdef const Py_ssize_t* kept
    cdef Py_ssize_t n_kept, position, n_runs, n_turns, run_stride, next_run, n_queued, n_taken
    cdef Py_ssize_t queue[TILE]
    cdef double tile_targets[TILE]
    cdef double tile_weights[TILE]
    cdef int32_t upcoming_columns[TILE]
    cdef double* buffer
    cdef int32_t* columns

    cdef int bind(self, X, y, weights, bint scramble) except -1
    cdef int bind_dense(self, X) except -1
    cdef int bind_columns(self, X) except -1
    cdef int list_columns(self) except -1
    cdef int bind_sparse(self, X) except -1
    cdef bint sorted_columns(self) except -1
    cdef const double* bind_vector(self, str name, values) except? NULL
    cdef int bind_weights(self, weights) except -1
    cdef void keep_part(self, Py_ssize_t part, Py_ssize_t parts) noexcept
    cdef int reserve(self) except -1
    cdef Py_ssize_t row_at(self, Py_ssize_t position) noexcept nogil
    cdef int64_t index(self, const void* array, Py_ssize_t i) noexcept nogil
    cdef double value(self, const char* address) noexcept nogil
    cdef int check_finite(self) except -1
    cdef void fill_queue(self) noexcept nogil
    cdef Py_ssize_t run_after(self, Py_ssize_t run) noexcept nogil
    cdef void fetch_run(self, Py_ssize_t row) noexcept nogil
    cdef void next(self, Tile* tile, bint keep_sparse, Py_ssize_t most) noexcept nogil
    cdef void locate(self, const Tile* tile, Py_ssize_t n, Py_ssize_t* rows) noexcept nogil
    cdef void next_sparse(self, Tile* tile) noexcept nogil
    cdef Stretch peek(self, Py_ssize_t most_values) noexcept nogil
    cdef Columns peek_columns(self, Py_ssize_t most) noexcept nogil
    cdef void pass_over(self, Py_ssize_t n) noexcept nogil
    cdef Tile upcoming(self) noexcept nogil
    cdef void read_sparse(self, Py_ssize_t row, Tile* tile) noexcept nogil
    cdef void spread_out(self, const Stretch* rows) noexcept nogil
    cdef void transpose_from(self, const char** columns, const Py_ssize_t* rows,
                             Py_ssize_t n) noexcept nogil
    cdef void gather(self, const Py_ssize_t* rows, Py_ssize_t n) noexcept nogil


cdef inline void skip(Tile* tile, Py_ssize_t n) noexcept nogil:
    """Drop the tile's first n rows."""
    tile.n -= n
    if tile.n:
        tile.values += n * tile.stride
        if tile.targets != NULL:
            tile.targets += n
        if tile.weights != NULL:
            tile.weights += n


cdef inline const double* from_row(const double* vector, Py_ssize_t row) noexcept nogil:
    if vector == NULL:
        return NULL
    return vector + row


cdef inline void fetch_later_entries(const Tile* row) noexcept nogil:
    """Scattered reads throw the processor's own prefetch off. Short rows all loop once."""
    cdef Py_ssize_t piece, k
    for piece in range(row.n_values // ENTRIES_AT_ONCE + 1):
        k = ENTRIES_AHEAD + piece * ENTRIES_AT_ONCE
        prefetch_once(row.values, k * sizeof(double))
        prefetch_once(row.values, k * sizeof(double) + LINE)
        prefetch_once(row.columns, k * sizeof(int32_t))


cdef inline Tile row_of(const Stretch* rows, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t first = rows.starts[i]
    return Tile(1, rows.values + first, 0, rows.columns + first, rows.starts[i + 1] - first,
                from_row(rows.targets, i), from_row(rows.weights, i))


cdef inline const double* cells_of(const Columns* rows, Py_ssize_t j) noexcept nogil:
    return <const double*>rows.starts[j] + rows.first


cdef inline void fetch_columns(const Tile* row, const double* u, const double* v) noexcept nogil:
    """Prefetch two vectors at a sparse row's columns."""
    cdef Py_ssize_t k
    for k in range(row.n_values):
        prefetch(u + row.columns[k], 0)
        prefetch(v + row.columns[k], 0)


cdef inline double target(const Tile* tile, Py_ssize_t i) noexcept nogil:
    return NAN if tile.targets == NULL else tile.targets[i]


cdef inline double weight(const Tile* tile, Py_ssize_t i) noexcept nogil:
    return 1 if tile.weights == NULL else tile.weights[i]


cdef inline Py_ssize_t row_size(const Tile* tile, Py_ssize_t d) noexcept nogil:
    """How many values the first row stores."""
    return d if tile.columns == NULL else tile.n_values


cdef inline Py_ssize_t column_of(const Tile* tile, Py_ssize_t k) noexcept nogil:
    """The column of the first row's kth value."""
    return k if tile.columns == NULL else tile.columns[k]


cdef inline void write_row(const Tile* tile, Py_ssize_t d, double* zeros) noexcept nogil:
    """Copy the first row over d zeros."""
    cdef Py_ssize_t k
    for k in range(row_size(tile, d)):
        zeros[column_of(tile, k)] = tile.values[k]
