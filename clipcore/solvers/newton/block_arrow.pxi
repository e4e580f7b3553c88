# Storage for the Hessian and for its inverse.


@cython.final
cdef class BlockArrowMatrix:
    """One or more symmetric blocks, each with a row for every column of the design matrix.

    A block has its `diagonal`, and the lower triangle of its first `width` columns in its first
    `height` rows. All else is zero or not stored. So a full height with a smaller width is an
    arrowhead matrix, as when the last columns are the levels of one category.
    """

    cdef Memory memory
    cdef readonly Py_ssize_t block_count, column_count, height, width
    cdef Py_ssize_t stride, block_size, size
    cdef double* values

    def __cinit__(self, Py_ssize_t block_count, Py_ssize_t column_count, Py_ssize_t height,
                  Py_ssize_t width):
        self.block_count, self.column_count = block_count, column_count
        self.height, self.width, self.stride = height, width, round_up(width, fused().lanes)
        self.block_size = height * self.stride + round_up(column_count, PAD)
        self.size, self.memory = block_count * self.block_size, Memory()
        self.values = self.memory.scratch(self.size)

    cdef BlockArrowMatrix create_similar(self):
        return BlockArrowMatrix(self.block_count, self.column_count, self.height, self.width)

    cdef inline double* get_lower(self, Py_ssize_t block) noexcept nogil:
        return self.values + block * self.block_size

    cdef inline double* get_diagonal(self, Py_ssize_t block) noexcept nogil:
        return self.get_lower(block) + self.height * self.stride

    cdef inline double* get_entry(self, Py_ssize_t block, Py_ssize_t row,
                                  Py_ssize_t column) noexcept nogil:
        if row == column:
            return self.get_diagonal(block) + row
        return self.get_lower(block) + max(row, column) * self.stride + min(row, column)

    cdef void add_scaled(self, double factor, BlockArrowMatrix other) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            self.values[i] += factor * other.values[i]

    cdef void multiply(self, Py_ssize_t class_count, const double* x, double* out) noexcept nogil:
        """out += M x, where M has a block for each pair of classes."""
        cdef Py_ssize_t first, second, row, column, block
        cdef const double* source
        cdef const double* lower
        cdef double* target
        for first in range(class_count):
            for second in range(class_count):
                block = get_pair_index(first, second)
                source, target = x + second * self.column_count, out + first * self.column_count
                for row in range(self.column_count):
                    target[row] += self.get_diagonal(block)[row] * source[row]
                    lower = self.get_lower(block) + row * self.stride
                    for column in range(min(row, self.width)):
                        target[row] += lower[column] * source[column]
                        target[column] += lower[column] * source[row]

    def get_arrays(self):
        """Return copies of the lower triangles and of the diagonals, with a block on axis 0."""
        blocks = to_array(self.values, self.size).reshape(self.block_count, self.block_size)
        split = self.height * self.stride
        lower = blocks[:, :split].reshape(self.block_count, self.height, self.stride)
        return np.tril(lower[:, :, :self.width], -1), blocks[:, split:split + self.column_count]


cdef inline Py_ssize_t get_pair_index(Py_ssize_t first, Py_ssize_t second) noexcept nogil:
    """Return the index of the block for two classes, in a packed lower triangle."""
    cdef Py_ssize_t row = max(first, second)
    return row * (row + 1) // 2 + min(first, second)
