"""Row access: the only code that knows about layouts, dtypes and the order of rows."""

import math

import numpy as np

from clipcore._checks import real_array
from clipcore._core.column_list import ColumnList

cimport cython
cimport numpy as cnp
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport isfinite, isnan
from libc.string cimport memcpy, memset

from clipcore._core.kernels cimport BLOCK, PAD, fused, padded, prefetch
from clipcore._core.memory cimport data

cnp.import_array()

cdef enum:
    RUN = 16  # a scrambled pass reads runs of this many neighbours, which memory likes
    RUNS = 16  # and interleaves this many, to fill a tile
    BAND = 8  # columns that are transposed together: a cache line of the buffer
    NEAR_CELLS = 1 << 12  # a buffer of this size stays in the nearest cache,
    FAR_CELLS = 1 << 18  # and one of this size allows long reads down the columns
    CHECKED_ROWS = 32  # rows of a CSR matrix whose indices are checked together,
    CHECKED_AHEAD = 2048  # while those this many entries on are fetched
    STRETCH_ROWS = 1 << 14
    NARROW = 32  # up to this width, sparse rows are made dense by one loop over their entries
    RUN_BYTES = 1024  # the most that is prefetched of a run,
    ROW_BYTES = 4096  # and of a row

cdef double GOLDEN_SECTION = 0.6180339887498949

ctypedef fused integer:
    int32_t
    int64_t


cdef inline bint is_float_array(X):
    return (
        cnp.PyArray_CheckExact(X) and cnp.PyArray_ISBEHAVED_RO(X)
        and cnp.PyArray_TYPE(X) in (cnp.NPY_DOUBLE, cnp.NPY_FLOAT)
    )


cdef inline void fetch(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(size // LINE + 1):
        prefetch(start, LINE * line)


cdef int refuse(str name, double value, str place) except -1:
    raise ValueError(f"{name} contains {'NaN' if isnan(value) else 'inf'} at {place}")


cdef int check_starts(const integer* starts, Py_ssize_t n, Py_ssize_t n_values) except -1:
    cdef Py_ssize_t row
    cdef integer wrong = starts[n] > n_values
    for row in range(n):  # without an exit, this loop is vectorised
        wrong |= starts[row] > starts[row + 1]
    if wrong:
        for row in range(n):
            if not starts[row] <= starts[row + 1] <= n_values:
                raise ValueError(f"X is a malformed CSR matrix: indptr is wrong at row {row}")
    return 0


cdef int refuse_column(const integer* starts, const integer* columns, Py_ssize_t n,
                       integer d) except -1:
    cdef Py_ssize_t row, k
    for row in range(n):
        for k in range(starts[row], starts[row + 1]):
            if not 0 <= columns[k] < d:
                raise ValueError(
                    f"X is a malformed CSR matrix: column index {columns[k]} in row {row} "
                    "is out of range"
                )
    return 0


cdef bint check_csr(const integer* starts, const integer* columns, Py_ssize_t n, integer d,
                    Py_ssize_t n_values) except -1:
    """Check the structure, and say whether each row's columns strictly rise.

    They do if every fall is at the start of a row. Counting both takes no branch on the data.
    """
    cdef Py_ssize_t row, k, top, bottom = 0
    cdef integer signs, falls = 0
    check_starts(starts, n, n_values)
    if starts[n] == 0:
        return True
    signs = columns[0] if columns[0] < d else -1  # negative once a column is out of range
    while bottom < n:
        top, bottom = bottom, min(bottom + CHECKED_ROWS, n)
        fetch(columns + starts[top] + CHECKED_AHEAD,
              (starts[bottom] - starts[top]) * sizeof(integer))
        for k in range(max(starts[top], 1), starts[bottom]):
            falls += 1 if columns[k] <= columns[k - 1] else 0
            signs |= columns[k] | (-1 if columns[k] >= d else 0)
        for row in range(top, bottom):
            k = min(starts[row], starts[n] - 1)
            falls -= ((0 < starts[row]) & (starts[row] < starts[row + 1])
                      & (columns[k] <= columns[max(k - 1, 0)]))
    if signs < 0:
        refuse_column(starts, columns, n, d)
    return falls == 0


cdef void transpose(const char** columns, cython.floating cell, Py_ssize_t row_step,
                    const Py_ssize_t* rows, Py_ssize_t n, Py_ssize_t d, double* out,
                    Py_ssize_t stride) noexcept nogil:
    """Copy rows of any layout, a band of columns at a time, while fetching the next band.

    Only the type of `cell` matters.
    """
    cdef Py_ssize_t i, k, band, first, place, later, further
    if d < BAND:
        for k in range(d):
            for i in range(n):
                out[i * stride + k] = (<const cython.floating*>(columns[k] + rows[i] * row_step))[0]
        return
    for band in range((d + BAND - 1) // BAND):
        first = min(band * BAND, d - BAND)
        later, further = min(first + BAND, d - BAND), 0
        if first == d - BAND and n > 1 and rows[1] == rows[0] + 1:  # the next rows' first band
            later, further = 0, n * row_step
        for i in range(n):
            place = rows[i] * row_step
            prefetch(columns[later + (rows[i] & BAND - 1)], place + further)
            for k in range(BAND):
                cell = (<const cython.floating*>(columns[first + k] + place))[0]
                out[i * stride + first + k] = cell


@cython.final
cdef class Rows:
    """One call's input, checked, and read as float64 tiles. Rows of weight 0 are left out."""

    def __cinit__(self, Py_ssize_t d):
        if not 0 < d < 2**31:
            raise ValueError(f"the number of columns must be from 1 to 2**31 - 1, got {d}")
        self.d, self.kernels = d, fused()
        # The buffer's rows are an odd number of cache lines apart, so that they do not collide.
        self.stride = d if d < PAD else padded(d) | PAD

    cdef int bind(self, X, y, weights, bint scramble) except -1:
        self.owners = []
        self.sparse = not cnp.PyArray_Check(X) and hasattr(X, "tocsr")
        self.column_starts = NULL
        if self.sparse:
            self.bind_sparse(X)
        elif type(X) is ColumnList:
            self.bind_columns(X)
        else:
            self.bind_dense(X if is_float_array(X) else real_array("X", X))
        self.targets = self.bind_vector("y", y)
        self.bind_weights(weights)
        self.remaining = self.n_kept
        self.position = self.n_runs = self.n_turns = self.next_run = 0
        self.n_queued = self.n_taken = 0
        if scramble and self.n_kept:
            # Strides of the golden ratio spread every stretch of the pass evenly over the table.
            self.n_runs = self.n_turns = (self.n_kept + RUN - 1) // RUN
            self.run_stride = <Py_ssize_t>(GOLDEN_SECTION * self.n_runs)
            while math.gcd(self.run_stride, self.n_runs) != 1:
                self.run_stride += 1
        self.in_order = self.n_runs == 0 and self.kept == NULL
        self.has_stretches = self.sparse and self.in_order and not (
            self.single or self.long_indices
        )
        self.has_columns = (self.column_starts != NULL and self.in_order and not self.single
                            and self.row_step == sizeof(double) and self.weights == NULL)
        return self.reserve()

    cdef void keep_part(self, Py_ssize_t part, Py_ssize_t parts) noexcept:
        """Read only one of `parts` equal stretches of the pass."""
        cdef Py_ssize_t turn, run, runs = (self.n_kept + RUN - 1) // RUN
        cdef Py_ssize_t first = runs * part // parts, stop = runs * (part + 1) // parts
        if not self.n_runs:
            self.position = first * RUN
            self.remaining = min(stop * RUN, self.n_kept) - self.position
            return
        self.remaining, run = 0, 0
        for turn in range(stop):
            if turn == first:
                self.next_run = run
            if turn >= first:
                self.remaining += min(RUN, self.n_kept - run * RUN)
            run = self.run_after(run)
        self.position, self.n_turns = first, stop

    cdef int reserve(self) except -1:
        """Size the buffer."""
        self.by_rows = self.column_starts == NULL
        cdef Py_ssize_t cells = NEAR_CELLS if self.by_rows else FAR_CELLS
        cdef Py_ssize_t fitting = cells // self.d // BLOCK * BLOCK
        cdef Py_ssize_t least = BLOCK if self.by_rows else 2 * RUN
        self.capacity = min(self.n, TILE, max(fitting, least))
        if self.capacity > self.room:
            memory = Memory()
            self.buffer = memory.scratch((self.capacity + 1) * self.stride)
            self.columns = <int32_t*>memory.scratch(self.d // 2 + 1)
            self.memory, self.room = memory, self.capacity
        return 0

    cdef int bind_dense(self, X) except -1:
        if cnp.PyArray_NDIM(X) == 1 and cnp.PyArray_SIZE(X) == 0:
            X = X.reshape(0, self.d)
        cdef int ndim = cnp.PyArray_NDIM(X)
        if ndim not in (1, 2) or cnp.PyArray_DIM(X, ndim - 1) != self.d:
            raise ValueError(f"X must have shape (n, {self.d}) or ({self.d},), got {X.shape}")
        self.owners.append(X)
        self.values = <const char*>cnp.PyArray_DATA(X)
        self.single = cnp.PyArray_TYPE(X) == cnp.NPY_FLOAT
        self.n = cnp.PyArray_DIM(X, 0) if ndim == 2 else 1
        self.row_step = cnp.PyArray_STRIDE(X, 0) if self.n > 1 else 0
        self.column_step = cnp.PyArray_ITEMSIZE(X)
        if self.d > 1:
            self.column_step = cnp.PyArray_STRIDE(X, ndim - 1)
        self.n_values = self.n * self.d
        cdef Py_ssize_t j
        if self.column_step != cnp.PyArray_ITEMSIZE(X):
            self.list_columns()
            for j in range(self.d):
                self.column_starts[j] = self.values + j * self.column_step
        return 0

    cdef int bind_columns(self, X) except -1:
        cdef Py_ssize_t j
        columns = [np.require(column, np.float64, ["A", "C", "E"]) for column in X.columns]
        if len(columns) != self.d or {column.shape for column in columns} != {(len(X),)}:
            raise ValueError(f"X must have shape (n, {self.d}), got {X.shape}")
        self.owners.append(columns)
        self.list_columns()
        for j in range(self.d):
            self.column_starts[j] = <const char*>data(columns[j])
        self.values, self.single, self.n = self.column_starts[0], False, len(columns[0])
        self.row_step, self.column_step, self.n_values = sizeof(double), 0, self.n * self.d
        return 0

    cdef int list_columns(self) except -1:
        cdef cnp.npy_intp size = self.d
        starts = cnp.PyArray_EMPTY(1, &size, cnp.NPY_INTP, 0)
        self.owners.append(starts)
        self.column_starts = <const char**>data(starts)
        return 0

    cdef int bind_sparse(self, X) except -1:
        if len(X.shape) == 1:
            X = X.reshape(1, -1)
        if len(X.shape) != 2 or X.shape[1] != self.d:
            raise ValueError(f"X must have shape (n, {self.d}), got {X.shape}")
        X = as_csr(X)
        self.long_indices = X.indices.dtype != np.int32 or X.indptr.dtype != np.int32
        index_type = np.int64 if self.long_indices else np.int32
        values = np.ascontiguousarray(real_array("X", X.data))
        indices = np.require(X.indices, index_type, ["A", "C"])
        starts = np.require(X.indptr, index_type, ["A", "C"])
        self.n, self.n_values = X.shape[0], min(values.size, indices.size)
        if starts.shape != (self.n + 1,) or starts[0] != 0:
            raise ValueError("X is a malformed CSR matrix: indptr does not match its rows")
        self.owners += [values, indices, starts]
        self.values, self.indices, self.starts = <char*>data(values), data(indices), data(starts)
        self.single = values.dtype == np.float32
        self.row_step, self.column_step = 0, values.itemsize
        if not self.sorted_columns():
            X = type(X)((values.astype(np.float64), indices.copy(), starts.copy()), shape=X.shape)
            X.sum_duplicates()
            self.owners.clear()
            self.bind_sparse(X)
        return 0

    cdef bint sorted_columns(self) except -1:
        if self.long_indices:
            return check_csr(<int64_t*>self.starts, <int64_t*>self.indices, self.n, self.d,
                             self.n_values)
        return check_csr(<int32_t*>self.starts, <int32_t*>self.indices, self.n, self.d,
                         self.n_values)

    cdef const double* bind_vector(self, str name, values) except? NULL:
        if values is None:
            return NULL
        if isinstance(values, (float, int)) and self.n == 1 and name == "y":
            self.tile_targets[TILE - 1] = values
            return &self.tile_targets[TILE - 1]
        if not (is_float_array(values) and cnp.PyArray_TYPE(values) == cnp.NPY_DOUBLE
                and cnp.PyArray_IS_C_CONTIGUOUS(values)):
            values = np.ascontiguousarray(real_array(name, values), np.float64)
        if cnp.PyArray_NDIM(values) > 1 or cnp.PyArray_SIZE(values) != self.n:
            raise ValueError(
                f"{name} must have one number for each of the {self.n} rows, "
                f"got shape {values.shape}"
            )
        self.owners.append(values)
        return data(values)

    cdef int bind_weights(self, weights) except -1:
        cdef Py_ssize_t row, zeros = 0
        self.weights = self.bind_vector("sample_weight", weights)
        self.kept, self.n_kept = NULL, self.n
        if self.weights == NULL:
            return 0
        for row in range(self.n):
            if not (isfinite(self.weights[row]) and self.weights[row] >= 0):
                raise ValueError(
                    "sample_weight must be finite and not negative, "
                    f"got {'NaN' if isnan(self.weights[row]) else self.weights[row]} at row {row}"
                )
            if self.weights[row] == 0:
                zeros += 1
        self.n_kept -= zeros
        if zeros:
            kept = np.flatnonzero(self.owners[len(self.owners) - 1])
            self.owners.append(kept)
            self.kept = <const Py_ssize_t*>data(kept)
        return 0

    cdef inline Py_ssize_t row_at(self, Py_ssize_t position) noexcept nogil:
        return position if self.kept == NULL else self.kept[position]

    cdef inline int64_t index(self, const void* array, Py_ssize_t i) noexcept nogil:
        return (<const int64_t*>array)[i] if self.long_indices else (<const int32_t*>array)[i]

    cdef inline double value(self, const char* address) noexcept nogil:
        return (<const float*>address)[0] if self.single else (<const double*>address)[0]

    cdef int check_finite(self) except -1:
        """Raise an error that names the first NaN or inf in X."""
        cdef Py_ssize_t position, row, j, first = 0, size = self.d
        cdef const char* start
        cdef double value
        cdef bint doubles = self.column_step == 8 and not self.single
        cdef bint packed = self.sparse or self.n == 1 or self.row_step == 8 * self.d
        if doubles and packed and self.kernels.finite(self.n_values, <double*>self.values):
            return 0
        for position in range(self.n_kept):
            row = self.row_at(position)
            if self.sparse:
                first = self.index(self.starts, row)
                size = self.index(self.starts, row + 1) - first
            start = self.values + (first * self.column_step if self.sparse else row * self.row_step)
            for j in range(size):
                if self.by_rows:
                    value = self.value(start + j * self.column_step)
                else:
                    value = self.value(self.column_starts[j] + row * self.row_step)
                if not isfinite(value):
                    column = self.index(self.indices, first + j) if self.sparse else j
                    refuse("X", value, f"row {row}, column {column}")
        return 0

    cdef void fill_queue(self) noexcept nogil:
        """Queue the next rows: in order, or dealt in turn from several distant runs."""
        cdef Py_ssize_t firsts[RUNS]
        cdef Py_ssize_t i, k, run, count = 0, runs = min(RUNS, self.n_turns - self.position)
        if self.n_runs:
            for k in range(runs):
                firsts[k] = self.next_run * RUN
                self.next_run = self.run_after(self.next_run)
            run = self.next_run
            for i in range(RUN):
                self.fetch_run(self.row_at(run * RUN))
                run = self.run_after(run)
                for k in range(runs):
                    if firsts[k] + i < self.n_kept:
                        self.queue[count] = firsts[k] + i
                        count += 1
            self.position += runs
        else:
            count = min(TILE, self.remaining)
            for i in range(count):
                self.queue[i] = self.position + i
            self.position += count
        if self.kept != NULL:
            for i in range(count):
                self.queue[i] = self.kept[self.queue[i]]
        self.n_queued, self.n_taken = count, 0

    cdef inline Py_ssize_t run_after(self, Py_ssize_t run) noexcept nogil:
        run += self.run_stride
        return run - self.n_runs if run >= self.n_runs else run

    cdef inline void fetch_run(self, Py_ssize_t row) noexcept nogil:
        """Prefetch the start of a run that the next queue will need."""
        cdef Py_ssize_t j
        cdef Py_ssize_t place = row * self.row_step, size = min(RUN * self.row_step, RUN_BYTES)
        if self.targets != NULL:
            fetch(self.targets + row, RUN * sizeof(double))
        if self.weights != NULL:
            fetch(self.weights + row, RUN * sizeof(double))
        if self.by_rows:
            fetch(self.values + place, size)
        else:
            for j in range(min(self.d, BAND)):
                fetch(self.column_starts[j] + place, size)

    cdef void next(self, Tile* tile, bint keep_sparse, Py_ssize_t most) noexcept nogil:
        """Read up to `most` rows, in place if their layout and order allow."""
        cdef Py_ssize_t i
        cdef const Py_ssize_t* rows
        cdef Stretch stretch
        if self.sparse and keep_sparse:
            self.next_sparse(tile)
            return
        tile.columns = NULL
        if self.in_order and not (self.sparse or self.single) and self.column_step == 8:
            tile.n, tile.stride = min(most, self.remaining), self.row_step // 8
            tile.values = <const double*>(self.values + self.position * self.row_step)
            tile.targets = from_row(self.targets, self.position)
            tile.weights = from_row(self.weights, self.position)
            self.pass_over(tile.n)
            return
        if self.has_stretches and self.d <= NARROW:
            stretch = self.peek(PY_SSIZE_T_MAX)
            stretch.n = min(stretch.n, most, self.capacity)
            self.spread_out(&stretch)
            tile[0] = Tile(stretch.n, self.buffer, self.stride, NULL, 0, stretch.targets,
                           stretch.weights)
            self.pass_over(tile.n)
            return
        if self.n_taken == self.n_queued:
            self.fill_queue()
        rows = self.queue + self.n_taken
        tile.n = min(most, self.capacity, self.n_queued - self.n_taken)
        tile.values, tile.stride = self.buffer, self.stride
        self.gather(rows, tile.n)
        tile.targets = tile.weights = NULL
        if self.targets != NULL:
            tile.targets = self.tile_targets
            for i in range(tile.n):
                self.tile_targets[i] = self.targets[rows[i]]
        if self.weights != NULL:
            tile.weights = self.tile_weights
            for i in range(tile.n):
                self.tile_weights[i] = self.weights[rows[i]]
        self.n_taken += tile.n
        self.remaining -= tile.n

    cdef void locate(self, const Tile* tile, Py_ssize_t n, Py_ssize_t* rows) noexcept nogil:
        """The places in the call's input of the first n rows that are left of the last tile."""
        cdef Py_ssize_t i
        if self.n_queued:
            memcpy(rows, self.queue + self.n_taken - tile.n, n * sizeof(Py_ssize_t))
        else:
            for i in range(n):
                rows[i] = self.position - tile.n + i

    cdef inline void next_sparse(self, Tile* tile) noexcept nogil:
        cdef Py_ssize_t row = self.position
        if self.in_order:
            self.pass_over(1)
        else:
            if self.n_taken == self.n_queued:
                self.fill_queue()
            row = self.queue[self.n_taken]
            self.n_taken += 1
            self.remaining -= 1
        self.read_sparse(row, tile)
        tile.targets, tile.weights = from_row(self.targets, row), from_row(self.weights, row)

    cdef Stretch peek(self, Py_ssize_t most_values) noexcept nogil:
        """The next rows, at least one, if the input `has_stretches`. They are not yet taken."""
        cdef const int32_t* starts = <const int32_t*>self.starts + self.position
        cdef Py_ssize_t n = min(self.remaining, STRETCH_ROWS)
        while n > 1 and starts[n] - starts[0] > most_values:
            n //= 2
        return Stretch(n, starts, <const double*>self.values, <const int32_t*>self.indices,
                       from_row(self.targets, self.position), from_row(self.weights, self.position))

    cdef Columns peek_columns(self, Py_ssize_t most) noexcept nogil:
        """The same if it `has_columns`; but there are none while rows are queued."""
        cdef Py_ssize_t n = min(self.remaining, most) if self.n_taken == self.n_queued else 0
        return Columns(n, self.position, self.column_starts)

    cdef inline void pass_over(self, Py_ssize_t n) noexcept nogil:
        self.position += n
        self.remaining -= n

    cdef Tile upcoming(self) noexcept nogil:
        """The columns of a sparse row that will soon be read, only to prefetch by."""
        cdef Py_ssize_t k, row = min(self.position + 1, self.n - 1)
        if not self.in_order:
            row = self.queue[min(self.n_taken + 1, self.n_queued - 1)]
        cdef Py_ssize_t first = self.index(self.starts, row)
        cdef Py_ssize_t size = self.index(self.starts, row + 1) - first
        if not self.long_indices:
            return Tile(1, NULL, 0, <const int32_t*>self.indices + first, size, NULL, NULL)
        size = min(size, TILE)
        for k in range(size):
            self.upcoming_columns[k] = <int32_t>self.index(self.indices, first + k)
        return Tile(1, NULL, 0, &self.upcoming_columns[0], size, NULL, NULL)

    cdef inline void read_sparse(self, Py_ssize_t row, Tile* tile) noexcept nogil:
        cdef Py_ssize_t k, first = self.index(self.starts, row)
        cdef Py_ssize_t size = self.index(self.starts, row + 1) - first
        cdef const char* values = self.values + first * self.column_step
        cdef const int32_t* columns = <const int32_t*>self.indices + first
        if self.long_indices:
            columns = <const int32_t*>(<const int64_t*>self.indices + first)
        tile.n, tile.stride, tile.n_values = 1, 0, size
        tile.values, tile.columns = <const double*>values, columns
        fetch_later_entries(tile)
        if self.single:
            tile.values = self.buffer + self.capacity * self.stride
            self.kernels.widen(size, <const float*>values, <double*>tile.values)
        if self.long_indices:
            tile.columns = self.columns
            for k in range(size):
                self.columns[k] = <int32_t>(<const int64_t*>columns)[k]

    cdef void spread_out(self, const Stretch* rows) noexcept nogil:
        """Copy narrow sparse rows into the buffer. A loop for each would be mispredicted."""
        cdef int32_t[NEAR_CELLS + 1] places  # at a row's first entry, its place in the buffer
        cdef Py_ssize_t i, k, first = rows.starts[0], size = rows.starts[rows.n] - first
        cdef int32_t place = 0
        memset(self.buffer, 0, rows.n * self.stride * sizeof(double))
        memset(places, 0, size * sizeof(int32_t))
        for i in range(rows.n):
            places[rows.starts[i] - first] = <int32_t>(i * self.stride)
        for k in range(size):
            place = max(place, places[k])
            self.buffer[place + rows.columns[first + k]] = rows.values[first + k]

    cdef void gather(self, const Py_ssize_t* rows, Py_ssize_t n) noexcept nogil:
        """Copy rows into the buffer."""
        cdef Py_ssize_t i, j, d = self.d, step = self.row_step, stride = self.stride
        cdef Py_ssize_t lead = 512 // d + 1, last = self.queue + self.n_queued - 1 - rows
        cdef double* out = self.buffer
        cdef Tile row
        cdef const char* few[BAND]
        if self.sparse:
            memset(out, 0, n * stride * sizeof(double))
            for i in range(n):
                self.read_sparse(rows[i], &row)
                for j in range(row.n_values):
                    out[i * stride + row.columns[j]] = row.values[j]
        elif self.by_rows and d < BAND:
            for j in range(d):
                few[j] = self.values + j * self.column_step
            self.transpose_from(few, rows, n)
        elif self.by_rows:
            for i in range(n):
                fetch(self.values + rows[min(i + lead, last)] * step,
                      min(d * self.column_step, ROW_BYTES))
                if self.single:
                    self.kernels.widen(d, <float*>(self.values + rows[i] * step), out + i * stride)
                else:
                    memcpy(out + i * stride, self.values + rows[i] * step, d * sizeof(double))
        else:
            self.transpose_from(self.column_starts, rows, n)

    cdef inline void transpose_from(self, const char** columns, const Py_ssize_t* rows,
                                    Py_ssize_t n) noexcept nogil:
        if self.single:
            transpose[float](columns, 0, self.row_step, rows, n, self.d, self.buffer, self.stride)
        else:
            transpose[double](columns, 0, self.row_step, rows, n, self.d, self.buffer, self.stride)


def as_csr(X):
    """Convert a sparse matrix, having checked it: SciPy's conversions trust their input."""
    if X.format == "csr":
        return X
    if X.format == "coo":
        return type(X)((X.data, (X.row, X.col)), shape=X.shape).tocsr()
    if hasattr(X, "check_format"):
        X = X.copy()
        X.check_format()
    return X.tocsr()


cdef Rows checked(X, Py_ssize_t d, weights=None):
    cdef Rows rows = Rows(d)
    rows.room = TILE  # no tile is read, so it needs no buffer
    rows.bind(X, None, weights, False)
    rows.check_finite()
    return rows


def check_rows(X, Py_ssize_t d, weights=None):
    """Raise the error, if any, that learning from X would."""
    checked(X, d, weights)


def csr_parts(X, Py_ssize_t d, weights=None):
    """Checked rows as CSR values, columns and starts, with each row's columns strictly rising."""
    cdef Rows rows = checked(X, d, weights)
    if not rows.sparse:
        from scipy.sparse import csr_array

        rows = checked(csr_array(X), d, weights)
    values, columns, starts = rows.owners[:3]
    used = starts[rows.n]
    return values[:used], columns[:used], starts
