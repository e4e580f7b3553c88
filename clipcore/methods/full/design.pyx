"""The held rows in a frame's coordinates, and the products with them that the solvers need."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from clipcore._core.kernels cimport PAD, PANEL, fused, padded
from clipcore._core.memory cimport data
from clipcore.methods.full.block cimport (
    add_entry_norms, add_entry_scores, entry, fill_gaps, pull, pull_by_cluster, tile_rows,
    with_intercept,
)
from clipcore.methods.full.family cimport STEP

SKETCH = PANEL - 1  # the directions in which `Design.sketch` measures a row
# More cells than this are standardised anew at each use, which costs less than reading a copy.
cdef Py_ssize_t MOST_COPIED = 1 << 19
cdef Py_ssize_t CACHED_COLUMNS = 1 << 14  # past this, looking up scales costs more than a copy
cdef Py_ssize_t PRODUCT_ROWS = 1024


@cython.final
cdef class Design:
    """Rows with the intercept after the dense columns. Threads may share one.

    A row that is not `kept` is zero, so that its cells cannot overflow.
    """

    def __cinit__(self, const double[:, ::1] rows not None, entries,
                  const double[::1] centre not None, scale, kept, gaps):
        cdef Py_ssize_t n = rows.shape[0], d = rows.shape[1], width = padded(d + 1)
        cdef Memory memory = Memory()
        scale, kept = np.ascontiguousarray(scale, np.float64), np.ascontiguousarray(kept, bool)
        self.owners = [rows, entries, scale, kept, gaps, memory]
        self.cells = &rows[0, 0] if n else NULL
        self.kept = NULL if kept.all() else <unsigned char*>data(kept)
        self.centre, self.scale = memory.scratch(width), memory.scratch(width)
        with_intercept(centre, scale, self.centre, self.scale)
        self.block = Block(fused(), n, d + 1, width, len(scale), NULL, NULL, NULL, NULL, NULL,
                           data(scale) + d + 1, NULL)
        if gaps is not None:
            self.block.gaps = <int64_t*>data(gaps)
        if len(entries.columns):
            ends = np.where(kept, entries.starts[1:], entries.starts[:n])
            self.owners.append(ends)
            self.block.starts = <int64_t*>data(entries.starts)
            self.block.ends = <int64_t*>data(ends)
            self.block.columns = <int32_t*>data(entries.columns)
            self.block.values = data(entries.values)
            if len(scale) > CACHED_COLUMNS:
                self.scale_entries(len(entries.values))
        self.batch = tile_rows(width)
        if n * width <= MOST_COPIED:
            self.batch, self.block.z = n, self.part(0, n, self.room(memory, n)).z

    cdef int scale_entries(self, Py_ssize_t count) except -1:
        cdef Py_ssize_t e
        values = np.empty(count)
        cdef double* out = data(values)
        for e in range(count):
            out[e] = entry(&self.block, e)
        self.owners.append(values)
        self.block.values, self.block.scale = out, NULL
        return 0

    def __len__(self):
        return self.block.n

    cdef double* room(self, Memory memory, Py_ssize_t n_rows) except? NULL:
        """What `part` needs for this many rows."""
        return memory.scratch(n_rows * self.block.width) if self.block.z == NULL else NULL

    cdef Block part(self, Py_ssize_t start, Py_ssize_t most, double* room) noexcept nogil:
        """Up to `most` rows from `start`."""
        cdef Block some = self.block
        cdef Py_ssize_t i, d = some.p - 1
        some.n = min(most, some.n - start)
        if some.starts != NULL:
            some.starts, some.ends = some.starts + start, some.ends + start
        if some.z != NULL:
            some.z += start * some.width
            return some
        some.z = room
        some.kernels.standardise(some.n, d, self.cells + start * d, d, self.centre, self.scale,
                                 room, some.width)
        if self.kept != NULL:
            for i in range(some.n):
                if not self.kept[start + i]:
                    memset(room + i * some.width, 0, some.width * sizeof(double))
        fill_gaps(&some)
        return some

    def scores(self, const double[:, ::1] x not None):
        """A row of scores for each row of coefficients."""
        cdef Py_ssize_t k, start = 0, n = self.block.n
        cdef Block rows
        scores, memory = np.empty((x.shape[0], n)), Memory()
        cdef double* out = data(scores)
        cdef double* room = self.room(memory, self.batch)
        with nogil:
            while start < n:
                rows = self.part(start, self.batch, room)
                for k in range(x.shape[0]):
                    rows.kernels.project(rows.n, rows.p, rows.z, rows.width, &x[k, 0],
                                         out + k * n + start)
                    add_entry_scores(&rows, &x[k, 0], out + k * n + start)
                start += rows.n
        return scores

    def times(self, const double[:, ::1] matrix not None, Py_ssize_t start):
        """The product of a few rows from `start` with a matrix that has a row for each column."""
        cdef Py_ssize_t i, j, e, rank = matrix.shape[1]
        cdef double value
        cdef const double* line
        memory = Memory()
        cdef Block rows = self.part(start, PRODUCT_ROWS, self.room(memory, PRODUCT_ROWS))
        z = np.asarray(<double[:rows.n, :rows.width]>rows.z)
        product = z[:, :rows.p] @ np.asarray(matrix)[:rows.p]
        cdef double* out = data(product)
        if rows.starts != NULL and rank:
            for i in range(rows.n):
                for e in range(rows.starts[i], rows.ends[i]):
                    value, line = entry(&rows, e), &matrix[rows.p + rows.columns[e], 0]
                    for j in range(rank):
                        out[i * rank + j] += value * line[j]
        return product

    def pull(self, const double[:, ::1] amounts not None, Py_ssize_t n_scores):
        """The sum of the rows times their amounts, for each score; then a further output's sum."""
        cdef Py_ssize_t k, start = 0, columns = self.block.n_columns
        cdef Block rows
        total, memory = np.zeros(n_scores * columns + PAD + 1), Memory()
        cdef double* out = data(total)
        cdef double* room = self.room(memory, self.batch)
        with nogil:
            while start < self.block.n:
                rows = self.part(start, self.batch, room)
                for k in range(n_scores):
                    pull(&rows, &amounts[k, start], out + k * columns)
                start += rows.n
        if amounts.shape[0] == n_scores:
            return total[:n_scores * columns]
        total[n_scores * columns] = np.sum(amounts[n_scores])
        return total[:n_scores * columns + 1]

    def product(self, const double[::1] x not None, const double[::1] weights not None):
        """`pull` of the weights times the `scores`, in one pass."""
        cdef Py_ssize_t i, start = 0
        cdef Py_ssize_t batch = tile_rows(self.block.width)
        cdef double amounts[STEP]
        cdef Block rows
        total, memory = np.zeros(self.block.n_columns + PAD), Memory()
        cdef double* out = data(total)
        cdef double* room = self.room(memory, batch)
        with nogil:
            while start < self.block.n:
                rows = self.part(start, batch, room)
                rows.kernels.project(rows.n, rows.p, rows.z, rows.width, &x[0], amounts)
                add_entry_scores(&rows, &x[0], amounts)
                for i in range(rows.n):
                    amounts[i] *= weights[start + i]
                pull(&rows, amounts, out)
                start += rows.n
        return total[:self.block.n_columns]

    def pull_by_cluster(self, const double[:, ::1] amounts not None, Py_ssize_t n_scores,
                        const double[::1] keys not None, Py_ssize_t n_buckets):
        """As `pull`, with a row for each bucket."""
        cdef Py_ssize_t start = 0, outputs = amounts.shape[0]
        cdef Block rows
        buckets = np.zeros((n_buckets, n_scores * self.block.n_columns + outputs - n_scores))
        memory = Memory()
        cdef double* room = self.room(memory, self.batch)
        while start < self.block.n:
            rows = self.part(start, self.batch, room)
            pull_by_cluster(&rows, &amounts[0, start], self.block.n, n_scores, outputs,
                            &keys[start], data(buckets), n_buckets)
            start += rows.n
        return buckets

    def squares(self, const double[::1] weights not None):
        """Each column's weighted sum of squares."""
        cdef Py_ssize_t i, e, start = 0
        cdef Block rows
        total, memory = np.zeros(self.block.n_columns + PAD), Memory()
        cdef double* out = data(total)
        cdef double* room = self.room(memory, self.batch)
        while start < self.block.n:
            rows = self.part(start, self.batch, room)
            rows.kernels.add_squares(rows.n, rows.z, rows.width, &weights[start], out)
            if rows.starts != NULL:
                for i in range(rows.n):
                    for e in range(rows.starts[i], rows.ends[i]):
                        out[rows.p + rows.columns[e]] += weights[start + i] * entry(&rows, e)**2
            start += rows.n
        return total[:self.block.n_columns]

    def entry_norms(self, const double[::1] inverse not None):
        """The rows' squared lengths in a diagonal metric over the sparse columns."""
        norms = np.zeros(self.block.n)
        if len(inverse):
            add_entry_norms(&self.block, &inverse[0], data(norms))
        return norms

    def sketch(self, directions):
        """The sum of the squared products of each row's dense part with SKETCH directions."""
        cdef Py_ssize_t start = 0
        cdef Block rows
        panel, norms, memory = np.zeros((self.block.p, PANEL)), np.empty(self.block.n), Memory()
        panel[:, 1:], unused = directions, np.empty(self.batch)
        cdef double* out = data(norms)
        cdef double* scores = data(unused)
        cdef const double* columns = data(panel)
        cdef double* room = self.room(memory, self.batch)
        with nogil:
            while start < self.block.n:
                rows = self.part(start, self.batch, room)
                rows.kernels.sketch(rows.n, rows.p, rows.z, rows.width, columns, scores,
                                    out + start)
                start += rows.n
        return norms
