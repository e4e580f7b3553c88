"""The moments of a block of unweighted rows, at the speed of memory."""

cimport cython

from clipcore._core.kernels cimport PAD, fused
from clipcore._core.rows cimport cells_of
from clipcore.methods.mean.moments cimport MANY_VARIED, Column

cdef Py_ssize_t SWEPT_WIDTH = 256  # narrow rows are laid abreast, as rows of about this length


@cython.final
cdef class Sweep:
    def __cinit__(self, Py_ssize_t d):
        self.d, self.kernels, self.memory = d, fused(), Memory()
        self.abreast = max(1, SWEPT_WIDTH // d // PAD * PAD)
        self.centre = self.memory.scratch(self.abreast * d)
        self.scale = self.memory.scratch(self.abreast * d)
        self.sums = self.memory.scratch(self.abreast * d)
        self.squares = self.memory.scratch(self.abreast * d)
        self.entries = <Entries*>self.memory.scratch(d * sizeof(Entries) // sizeof(double))

    cdef void follow(self, Moments moments) noexcept nogil:
        """Take on the moments' centres and scales."""
        cdef Py_ssize_t j, k
        for k in range(self.abreast):
            for j in range(self.d):
                self.centre[k * self.d + j] = moments.columns[j].centre
                self.scale[k * self.d + j] = moments.columns[j].scale

    cdef Py_ssize_t measure(self, const Tile* tile, Py_ssize_t n) noexcept nogil:
        """Find `sums` and `squares` for up to n rows, and say for how many."""
        cdef Py_ssize_t j, k, d = self.d
        cdef Py_ssize_t abreast = self.abreast if tile.stride == d and n >= self.abreast else 1
        self.kernels.moments(n // abreast, abreast * d, tile.values, abreast * tile.stride,
                             self.centre, self.scale, self.sums, self.squares)
        for k in range(1, abreast):
            for j in range(d):
                self.sums[j] += self.sums[k * d + j]
                self.squares[j] += self.squares[k * d + j]
        return n - n % abreast

    cdef void measure_columns(self, const Columns* rows, Py_ssize_t n) noexcept nogil:
        """Find them for n rows that lie by columns."""
        cdef Py_ssize_t j
        cdef double[2] found
        cdef const double* upcoming
        for j in range(self.d):
            upcoming = cells_of(rows, j + 1) if j + 1 < self.d else cells_of(rows, 0) + n
            self.kernels.column_moments(n, cells_of(rows, j), self.centre[j], self.scale[j],
                                        upcoming, found)
            self.sums[j], self.squares[j] = found[0], found[1]

    cdef void measure_sparse(self, const Stretch* rows, Py_ssize_t n) noexcept nogil:
        """Find `sums` and `squares` for n sparse rows, by one loop over all their entries."""
        cdef Py_ssize_t j, k
        cdef const double* values = rows.values
        cdef const int32_t* columns = rows.columns
        cdef Entries* entries = self.entries
        cdef Entries* column
        cdef double z
        for j in range(self.d):
            entries[j] = Entries(self.centre[j], self.scale[j], 0, 0, 0, 0)
        for k in range(rows.starts[0], rows.starts[n]):
            column = entries + columns[k]
            z = (values[k] - column.centre) * column.scale
            column.sums += z
            column.squares += z * z
            column.n_stored += 1
            if z == 0:  # seldom, so it is cheaper to count these
                column.n_varied -= 1
        for j in range(self.d):
            column = entries + j
            column.n_varied += column.n_stored if column.centre == 0 else n
            self.sums[j], self.squares[j] = column.sums, column.squares
            if column.n_stored < n:
                z = -column.centre * column.scale
                self.sums[j] += (n - column.n_stored) * z
                self.squares[j] += (n - column.n_stored) * z * z

    cdef void add_sums(self, Moments moments, Py_ssize_t n) noexcept nogil:
        """Add the n rows that were just measured."""
        cdef Py_ssize_t j
        cdef Column* column
        cdef double w = moments.weight_scale
        for j in range(self.d):
            column = moments.columns + j
            column.sums += w * self.sums[j]
            column.cross += w * w * self.sums[j]
            column.squares += w * w * self.squares[j]
        moments.weight += n * w
        moments.weight_squares += n * w * w

    cdef void count_varied(self, Moments moments, Py_ssize_t j, const double* cells,
                           Py_ssize_t n, Py_ssize_t step) noexcept nogil:
        """Count those of column j's n cells that differ from its centre, until there are many."""
        cdef Py_ssize_t i, n_varied = 0
        cdef Column* column = moments.columns + j
        if column.n_varied < MANY_VARIED and self.squares[j] > 0:
            for i in range(n):
                if cells[i * step] != column.centre:
                    n_varied += 1
            column.n_varied += n_varied

    cdef void count_sparse_varied(self, Moments moments) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.d):
            moments.columns[j].n_varied += self.entries[j].n_varied
