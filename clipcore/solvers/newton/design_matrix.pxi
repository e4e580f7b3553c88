# The design matrix: dense, categorical and sparse columns, read in place in blocks of rows.
#
# Its columns are the dense ones, the intercept, and then either the sparse ones or the levels of
# each category. The split follows tabmat (Schmidt, Thompson et al.), whose names the products keep.

cdef enum:
    BLOCK_VALUES = 1 << 15  # a block of this many doubles stays in the L2 cache
    MIN_BLOCK_ROWS = 64
    CACHE_LINE = 64  # bytes
    MAX_KERNEL_SANDWICH_WIDTH = 128  # wider dense blocks go to BLAS

ctypedef fused number_t:
    double
    float
    int64_t
    int32_t
    int16_t
    int8_t
    uint8_t

ctypedef fused code_t:
    int64_t
    int32_t
    int16_t
    int8_t

NUMBER_TYPES = tuple(map(np.dtype, ["f8", "f4", "i8", "i4", "i2", "i1", "u1"]))
CODE_TYPES = NUMBER_TYPES[2:6]
cdef enum:  # indices into NUMBER_TYPES
    FLOAT64, FLOAT32, INT64, INT32, INT16, INT8, UINT8


cdef struct StridedColumn:
    const char* start
    Py_ssize_t stride
    int number_type


cdef struct CategoryColumn:
    StridedColumn codes
    const int32_t* code_to_column
    const int32_t* columns  # of each row, once they are cached; otherwise NULL
    Py_ssize_t code_count, first_column, level_count
    StridedColumn values  # its `start` is NULL for indicators
    double value_scale


cdef StridedColumn describe_column(array, Py_ssize_t row_count, list owners) except *:
    """Convert the array only if the readers do not support its type."""
    if array.dtype == np.bool_:
        array = array.view(np.uint8)
    if array.dtype not in NUMBER_TYPES or not cnp.PyArray_ISALIGNED(array):
        array = array.astype(np.float64)
    if len(array) != row_count:
        raise ValueError(f"a column has {len(array)} rows, expected {row_count}")
    owners.append(array)
    return StridedColumn(<const char*>cnp.PyArray_DATA(array), cnp.PyArray_STRIDE(array, 0),
                         NUMBER_TYPES.index(array.dtype))


@cython.final
cdef class RowBlock:
    """One thread's buffers for a block of rows. The rows from `count` to `size` have no weight."""

    cdef Memory memory
    cdef Py_ssize_t position, count, size, stride, sparse_count
    cdef bint is_contiguous
    cdef bint has_unit_weights  # whether its copies and weights are all still 1
    cdef int64_t* rows
    cdef const double** row_pointers
    cdef int32_t* level_columns  # each row's column in each category, CATEGORY_STRIDE apart
    cdef double* level_values  # likewise its value, in a category that has values
    cdef SparseBlock* sparse  # groups of those categories, or one block of CSR entries
    cdef double* dense  # standardized and column-major, with the intercept last
    cdef double* scratch  # twice the size of `dense`, or of a block of PANEL columns
    cdef double* ones
    cdef double* targets
    cdef double* offsets
    cdef double* copies
    cdef double* sample_weights  # times the copies
    cdef double* weights  # times the feature-outlier weight, and later the clip factor
    cdef double* norm_weights  # the part of a weight that counts in the gradient's norm
    cdef double* raw_predictions  # this and the next have a column for each class
    cdef double* gradients
    cdef double* gradient_norms  # of either sign
    cdef double* hessians
    cdef double* losses
    cdef double* weighted_hessians
    cdef double* norms
    cdef double* first_work
    cdef double* second_work

    def __cinit__(self, DesignMatrix design, Py_ssize_t class_count):
        cdef Py_ssize_t width = design.dense_count + 1 + 2 * PAD
        cdef Py_ssize_t stride = design.block_rows + PAD  # not a power of 2, for the cache's sets
        cdef Memory memory = Memory()
        self.memory, self.stride = memory, stride
        self.dense = memory.scratch(width * stride)
        self.scratch = memory.scratch(2 * width * stride)
        self.raw_predictions = memory.scratch(class_count * stride)
        self.gradients = memory.scratch(class_count * stride)
        cdef double* vectors = memory.scratch(18 * stride)
        self.ones, self.targets, self.offsets = vectors, vectors + stride, vectors + 2 * stride
        self.copies, self.sample_weights = vectors + 3 * stride, vectors + 4 * stride
        self.weights, self.norm_weights = vectors + 5 * stride, vectors + 6 * stride
        self.hessians, self.losses = vectors + 7 * stride, vectors + 8 * stride
        self.weighted_hessians, self.norms = vectors + 9 * stride, vectors + 10 * stride
        self.first_work, self.second_work = vectors + 11 * stride, vectors + 12 * stride
        self.gradient_norms = vectors + 13 * stride if class_count > 1 else self.gradients
        self.rows = <int64_t*>(vectors + 14 * stride)
        self.row_pointers = <const double**>(vectors + 15 * stride)
        self.level_columns = <int32_t*>memory.scratch(design.category_count * CATEGORY_STRIDE)
        self.level_values = memory.scratch(design.category_count * CATEGORY_STRIDE)
        self.sparse = <SparseBlock*>memory.scratch(
            (design.category_count + 1) * sizeof(SparseBlock))
        self.group_categories(design)
        if design.indptr != NULL:
            self.sparse_count = 1
            self.sparse[0] = SparseBlock(0, 1, <int64_t*>(vectors + 16 * stride),
                                         <int64_t*>(vectors + 17 * stride), design.indices,
                                         design.entries)
        fill_values(stride, 1, self.ones)
        fill_values(stride, 1, self.dense + design.dense_count * stride)

    cdef void group_categories(self, DesignMatrix design) noexcept:
        cdef Py_ssize_t k
        cdef SparseBlock* group = NULL
        for k in range(design.category_count):
            if (group != NULL and group.values == NULL and group.group_size < MAX_GROUP_SIZE
                    and design.categories[k].values.start == NULL):
                group.group_size += 1
                continue
            group, self.sparse_count = &self.sparse[self.sparse_count], self.sparse_count + 1
            group.group_size, group.columns = 1, self.level_columns + k * CATEGORY_STRIDE
            if design.categories[k].values.start != NULL:
                group.values = self.level_values + k * CATEGORY_STRIDE

    cdef void select_rows(self, const RowSelection* selection, Py_ssize_t position,
                          Py_ssize_t max_count) noexcept nogil:
        cdef Py_ssize_t i, count = min(max_count, selection.count - position)
        cdef int64_t* rows = self.rows
        self.position, self.count, self.size = position, count, round_up(count, ROW_MULTIPLE)
        self.is_contiguous = selection.indices == NULL
        if self.is_contiguous:
            for i in range(count):
                rows[i] = position + i
        else:
            for i in range(count):
                rows[i] = get_row(selection, position + i)

    cdef inline Py_ssize_t find_member(self, const RowSelection* members, Py_ssize_t* index,
                                       Py_ssize_t position) noexcept nogil:
        """Advance `index` to the block's next row that is in a sorted selection.

        Return that row's position in `members`, or -1. `position` is the previous result, or -1.
        """
        if self.is_contiguous:
            position = position + 1 if position >= 0 else find_lower_bound(members, self.position)
            if position == members.count:
                return -1
            index[0] = get_row(members, position) - self.position
            return position if index[0] < self.count else -1
        index[0] = index[0] + 1 if position >= 0 else 0
        while members.count and index[0] < self.count:
            position = find_lower_bound(members, self.rows[index[0]])
            if position < members.count and get_row(members, position) == self.rows[index[0]]:
                return position
            index[0] += 1
        return -1


cdef inline void gather_numbers(const number_t* start, Py_ssize_t stride, const int64_t* rows,
                                Py_ssize_t count, double center, double scale,
                                double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = ((<const number_t*>(<const char*>start + rows[i] * stride))[0] - center) * scale


cdef inline bint is_packed(const StridedColumn* column) noexcept nogil:
    return column.number_type == FLOAT64 and column.stride == sizeof(double)


cdef void read_column(const NewtonKernels* kernels, const StridedColumn* column, RowBlock block,
                      double center, double scale, double* out) noexcept nogil:
    """Write (value - center) * scale for the block's rows, and zeros for its padding."""
    cdef const char* start = column.start
    cdef Py_ssize_t stride = column.stride, count = block.count
    if is_packed(column) and block.is_contiguous:
        kernels.standardize_columns(count, 1, <const double**>&start, block.position, &center,
                                    &scale, out, 0)
    elif column.number_type == FLOAT64:
        gather_numbers(<const double*>start, stride, block.rows, count, center, scale, out)
    elif column.number_type == FLOAT32:
        gather_numbers(<const float*>start, stride, block.rows, count, center, scale, out)
    elif column.number_type == INT64:
        gather_numbers(<const int64_t*>start, stride, block.rows, count, center, scale, out)
    elif column.number_type == INT32:
        gather_numbers(<const int32_t*>start, stride, block.rows, count, center, scale, out)
    elif column.number_type == INT16:
        gather_numbers(<const int16_t*>start, stride, block.rows, count, center, scale, out)
    elif column.number_type == INT8:
        gather_numbers(<const int8_t*>start, stride, block.rows, count, center, scale, out)
    else:
        gather_numbers(<const uint8_t*>start, stride, block.rows, count, center, scale, out)
    set_zero(block.size - count, out + count)


cdef inline void look_up_codes(const code_t* codes, const CategoryColumn* category, RowBlock block,
                               int32_t* out) noexcept nogil:
    """A code that is out of range, such as -1, reads as the last one."""
    cdef Py_ssize_t i
    cdef size_t last = category.code_count - 1
    cdef const int32_t* code_to_column = category.code_to_column
    cdef Py_ssize_t count = block.count
    if block.is_contiguous and sizeof(code_t) == 1:  # the table has an entry for every byte
        codes += block.position
        for i in range(count):
            out[i] = code_to_column[<uint8_t>codes[i]]
    elif block.is_contiguous:
        codes += block.position
        for i in range(count):
            out[i] = code_to_column[min(<size_t>codes[i], last)]
    else:
        for i in range(block.count):
            out[i] = code_to_column[min(<size_t>codes[block.rows[i]], last)]


@cython.final
cdef class DesignMatrix:
    """Standardized columns over the caller's arrays.

    Parameters
    ----------
    features : Features
        The arrays. Its categories are in column order, and it has either those or a sparse block.
    standardization : Standardization
        The centers and inverse scales of the columns.
    class_count : int
        The number of raw predictions for each row.
    """

    cdef const Kernels* table
    cdef const NewtonKernels* kernels
    cdef list owners
    cdef readonly Py_ssize_t row_count, dense_count, column_count, block_rows
    cdef Py_ssize_t category_count, padded_width
    cdef double entries_per_row
    cdef bint is_row_major, is_column_major
    cdef const double** column_starts
    cdef StridedColumn* dense
    cdef CategoryColumn* categories
    cdef const uint8_t* has_missing  # in such a dense column, NaN reads as the center
    cdef const double* center
    cdef double* inverse_scale
    cdef const int64_t* indptr
    cdef const int32_t* indices
    cdef const double* entries

    def __cinit__(self, features, standardization, Py_ssize_t class_count):
        cdef Memory memory = Memory()
        cdef Py_ssize_t d = features.dense_count
        blas.load()
        self.table, self.owners = fused(), [memory]
        self.kernels = &self.table.newton
        self.row_count, self.dense_count, self.column_count = features.row_count, d, d + 1
        self.padded_width = round_up(d + 1, self.table.lanes)
        self.block_rows = BLOCK_VALUES // (d + 2 * class_count) // ROW_MULTIPLE * ROW_MULTIPLE
        self.block_rows = min(max(self.block_rows, MIN_BLOCK_ROWS), MAX_BLOCK_ROWS)
        self.dense = <StridedColumn*>memory.scratch(d * sizeof(StridedColumn) // sizeof(double))
        self.column_starts = <const double**>memory.scratch(d)
        self.category_count = len(features.categories)
        self.categories = <CategoryColumn*>memory.scratch(
            self.category_count * sizeof(CategoryColumn) // sizeof(double))
        self.center = <double*>get_pointer(standardization.center, np.float64, d, self.owners)
        self.inverse_scale = <double*>get_pointer(standardization.inverse_scale, np.float64,
                                                  features.column_count, self.owners)
        self.has_missing = <uint8_t*>get_pointer(features.has_missing, np.bool_, d, self.owners)
        self.bind_dense(features.dense)
        self.bind_categories(features.categories)
        if features.sparse is not None:
            self.bind_sparse(features.sparse)

    cdef int bind_dense(self, dense) except -1:
        cdef Py_ssize_t j, column_stride
        if not cnp.PyArray_Check(dense):
            for j in range(self.dense_count):
                self.dense[j] = describe_column(dense[j], self.row_count, self.owners)
        elif self.dense_count:
            self.dense[0] = describe_column(dense, self.row_count, self.owners)
            column_stride = self.owners[len(self.owners) - 1].strides[1]
            for j in range(1, self.dense_count):
                self.dense[j] = self.dense[j - 1]
                self.dense[j].start += column_stride
            self.is_row_major = (self.dense[0].number_type == FLOAT64 and self.dense_count > 1
                                 and column_stride == sizeof(double))
        self.is_column_major = True
        for j in range(self.dense_count):
            self.column_starts[j] = <const double*>self.dense[j].start
            self.is_column_major &= is_packed(&self.dense[j])
        return 0

    cdef int bind_categories(self, categories) except -1:
        cdef CategoryColumn* column = self.categories
        for category in categories:
            codes, levels = np.ascontiguousarray(category.codes), category.code_to_level
            codes = codes if codes.dtype in CODE_TYPES else codes.astype(np.int64)
            if not (len(levels) and category.level_count):
                raise ValueError("a category must have at least one code and one level")
            column.codes = describe_column(codes, self.row_count, self.owners)
            column.first_column, column.level_count = self.column_count, category.level_count
            column.code_count = len(levels)
            if codes.itemsize == 1:
                byte_values = np.arange(256, dtype=np.uint8).view(np.int8).astype(np.uintp)
                levels = levels[np.minimum(byte_values, len(levels) - 1)]
                column.code_count = 256
            column.code_to_column = <int32_t*>get_pointer(
                levels.clip(0, column.level_count - 1) + self.column_count, np.int32, len(levels),
                self.owners)
            if category.values is not None:
                column.values = describe_column(category.values, self.row_count, self.owners)
                column.value_scale = self.inverse_scale[column.first_column]
            self.column_count += column.level_count
            column += 1
        self.entries_per_row = self.category_count
        return 0

    cdef int bind_sparse(self, matrix) except -1:
        """The matrix is in canonical CSR format, and its structure has been validated."""
        cdef Py_ssize_t count = matrix.nnz
        columns = matrix.indices[:count] + np.int32(self.column_count)
        scales = np.asarray(<double[:self.column_count + matrix.shape[1]]>self.inverse_scale)
        with np.errstate(all="ignore"):  # a row that overflows is a feature outlier
            entries = matrix.data[:count] * scales.take(columns)
        self.indptr = <int64_t*>get_pointer(matrix.indptr, np.int64, self.row_count + 1,
                                            self.owners)
        self.indices = <int32_t*>get_pointer(columns, np.int32, count, self.owners)
        self.entries = <double*>get_pointer(entries, np.float64, count, self.owners)
        self.column_count += matrix.shape[1]
        self.entries_per_row = <double>count / max(self.row_count, 1)
        return 0

    cdef int cache_columns(self, categories) except -1:
        """Look up each row's levels once, for a solver that will make many passes."""
        cdef CategoryColumn* column
        for index, category in enumerate(categories):
            column = &self.categories[<Py_ssize_t>index]
            if column.columns == NULL:
                table = np.asarray(<int32_t[:column.code_count]><int32_t*>column.code_to_column)
                column.columns = <int32_t*>get_pointer(table.take(category.codes, mode="wrap"),
                                                       np.int32, self.row_count, self.owners)
        return 0

    cdef void load_dense(self, RowBlock block) noexcept nogil:
        cdef Py_ssize_t i, j, d = self.dense_count, count = block.count
        cdef double* column
        cdef bint is_grouped = self.is_column_major and block.is_contiguous
        if is_grouped:
            self.kernels.standardize_columns(count, d, self.column_starts, block.position,
                                             self.center, self.inverse_scale, block.dense,
                                             block.stride)
        elif self.is_row_major:
            for i in range(count):
                block.row_pointers[i] = <const double*>(self.dense[0].start
                                                        + block.rows[i] * self.dense[0].stride)
            self.kernels.standardize_rows(count, d, block.row_pointers, self.center,
                                          self.inverse_scale, block.dense, block.stride,
                                          max(PAD * self.dense[0].stride, 2048))
        for j in range(d):
            column = block.dense + j * block.stride
            if not (is_grouped or self.is_row_major):
                read_column(self.kernels, &self.dense[j], block, self.center[j],
                            self.inverse_scale[j], column)
            elif count < block.size:
                set_zero(block.size - count, column + count)
            if self.has_missing != NULL and self.has_missing[j]:
                for i in range(count):
                    column[i] = column[i] if column[i] == column[i] else 0

    cdef void load(self, RowBlock block) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef const CategoryColumn* category
        cdef int32_t* columns
        self.load_dense(block)
        for k in range(self.category_count):
            category, columns = &self.categories[k], block.level_columns + k * CATEGORY_STRIDE
            if category.columns != NULL and block.is_contiguous:
                memcpy(columns, category.columns + block.position, block.count * sizeof(int32_t))
                for i in range(block.count * <Py_ssize_t>sizeof(int32_t) // CACHE_LINE):
                    prefetch(category.columns + block.position + block.count, i * CACHE_LINE)
            elif category.codes.number_type == INT8:
                look_up_codes(<const int8_t*>category.codes.start, category, block, columns)
            elif category.codes.number_type == INT16:
                look_up_codes(<const int16_t*>category.codes.start, category, block, columns)
            elif category.codes.number_type == INT32:
                look_up_codes(<const int32_t*>category.codes.start, category, block, columns)
            else:
                look_up_codes(<const int64_t*>category.codes.start, category, block, columns)
            if category.values.start != NULL:
                read_column(self.kernels, &category.values, block, 0, category.value_scale,
                            block.level_values + k * CATEGORY_STRIDE)
        if self.indptr != NULL:
            for i in range(block.count):
                (<int64_t*>block.sparse.starts)[i] = self.indptr[block.rows[i]]
                (<int64_t*>block.sparse.ends)[i] = self.indptr[block.rows[i] + 1]
        for k in range(block.sparse_count):
            block.sparse[k].row_count = block.count

    cdef void clear_row(self, RowBlock block, Py_ssize_t i) noexcept nogil:
        """Zero the numbers of a row that has no weight, so that they cannot overflow."""
        cdef Py_ssize_t j
        for j in range(self.dense_count):
            block.dense[j * block.stride + i] = 0
        for j in range(self.category_count):
            block.level_values[j * CATEGORY_STRIDE + i] = 0
        if self.indptr != NULL:
            (<int64_t*>block.sparse.ends)[i] = block.sparse.starts[i]

    cdef inline double sum_products(self, RowBlock block, const double* first,
                                    const double* second) noexcept nogil:
        """Return the dot product of two vectors over the block's rows."""
        cdef double total = 0
        self.kernels.transpose_matvec(block.size, 1, first, 0, second, False, &total)
        return total

    cdef void matvec(self, RowBlock block, const double* coef, double* out) noexcept nogil:
        """out += A coef."""
        cdef Py_ssize_t k
        self.kernels.matvec(block.size, self.dense_count + 1, block.dense, block.stride, coef,
                            False, out)
        for k in range(block.sparse_count):
            self.kernels.sparse_matvec(&block.sparse[k], coef, False, out)

    cdef void transpose_matvec(self, RowBlock block, const double* values,
                               double* out) noexcept nogil:
        """out += A' values."""
        cdef Py_ssize_t k
        self.kernels.transpose_matvec(block.size, self.dense_count + 1, block.dense, block.stride,
                                      values, False, out)
        for k in range(block.sparse_count):
            self.kernels.sparse_transpose_matvec(&block.sparse[k], values, False, out)

    cdef void multiply_panel(self, RowBlock block, const double* panel, double* out) noexcept nogil:
        """out = A panel, where both are row-major with PANEL columns."""
        cdef Py_ssize_t k
        self.kernels.multiply_panel(block.size, self.dense_count + 1, block.dense, block.stride,
                                    panel, out)
        for k in range(block.sparse_count):
            self.kernels.gather_rows(&block.sparse[k], PANEL, panel, PANEL, out)

    cdef void sandwich(self, RowBlock block, const double* weights, BlockArrowMatrix matrix,
                       Py_ssize_t index) noexcept nogil:
        """Add A' diag(weights) A to a block of the matrix, for weights that are not negative.

        The diagonal is not valid until `complete_diagonal` is called.
        """
        cdef Py_ssize_t i, k, p = self.dense_count + 1
        cdef double* lower = matrix.get_lower(index)
        cdef bint has_cross_terms = matrix.height > p
        if not matrix.width:
            self.kernels.transpose_matvec(block.size, p, block.dense, block.stride, weights, True,
                                          matrix.get_diagonal(index))
        elif p <= MAX_KERNEL_SANDWICH_WIDTH:
            self.kernels.sandwich(block.size, p, block.dense, block.stride, weights, lower,
                                  matrix.stride)
        else:
            for i in range(block.size):
                block.scratch[i] = sqrt(weights[i])
            for k in range(p):
                self.kernels.multiply(block.size, block.scratch, block.dense + k * block.stride,
                                      block.scratch + (k + 1) * block.stride)
            blas.syrk(block.size, p, 1, block.scratch + block.stride, block.stride, lower,
                      matrix.stride, True)
        if has_cross_terms:
            self.kernels.transpose_block(block.count, self.padded_width, block.dense, block.stride,
                                         weights, block.scratch)
            self.visit_entry_pairs(block, lower, matrix.stride, weights, NULL)
        for k in range(block.sparse_count):
            if has_cross_terms:
                self.kernels.scatter_rows(&block.sparse[k], self.padded_width, block.scratch,
                                          lower, matrix.stride)
            if not has_cross_terms or block.sparse[k].values != NULL:
                self.kernels.sparse_transpose_matvec(&block.sparse[k], weights, True,
                                                     matrix.get_diagonal(index))

    cdef void complete_diagonal(self, BlockArrowMatrix matrix) noexcept nogil:
        """An indicator's square equals its product with the intercept, so `sandwich` skips it."""
        cdef Py_ssize_t index, j, k, first, d = self.dense_count
        for index in range(matrix.block_count if matrix.width else 0):
            for j in range(d + 1):
                matrix.get_diagonal(index)[j] = matrix.get_lower(index)[j * matrix.stride + j]
            for k in range(self.category_count if matrix.height > d + 1 else 0):
                if self.categories[k].values.start == NULL:
                    first = self.categories[k].first_column
                    for j in range(first, first + self.categories[k].level_count):
                        matrix.get_diagonal(index)[j] = matrix.get_entry(index, j, d)[0]

    cdef void quadratic_form(self, RowBlock block, BlockArrowMatrix matrix, Py_ssize_t index,
                             double* out) noexcept nogil:
        """out += diag(A M A') for a block M, whose dense diagonal is also in its triangle."""
        cdef Py_ssize_t k, p = self.dense_count + 1, width = self.padded_width
        cdef double* lower = matrix.get_lower(index)
        cdef double* products = block.scratch + width * block.stride
        if matrix.width:
            self.kernels.quadratic_form(block.size, p, block.dense, block.stride, lower,
                                        matrix.stride, out)
        else:
            self.kernels.matvec(block.size, p, block.dense, block.stride,
                                matrix.get_diagonal(index), True, out)
        for k in range(block.sparse_count):
            self.kernels.sparse_matvec(&block.sparse[k], matrix.get_diagonal(index), True, out)
        if matrix.height > p:
            fill_values(block.size, 2, products)
            self.kernels.transpose_block(block.size, width, block.dense, block.stride, products,
                                         block.scratch)
            set_zero(block.size * width, products)
            for k in range(block.sparse_count):
                self.kernels.gather_rows(&block.sparse[k], width, lower, matrix.stride, products)
            self.kernels.add_row_dots(block.size, width, block.scratch, products, out)
            self.visit_entry_pairs(block, lower, matrix.stride, NULL, out)

    cdef inline void visit_entry_pairs(self, RowBlock block, double* lower, Py_ssize_t stride,
                                       const double* weights, double* out) noexcept nogil:
        """For each two entries of a row, add their weighted product to the lower triangle; or if
        `weights` is NULL, add their two terms of the quadratic form to `out`."""
        cdef Py_ssize_t i, k, first, second, earlier_count
        cdef const SparseBlock* sparse = block.sparse
        cdef SparseBlock group
        cdef const int32_t* rows
        cdef const double* factors
        cdef double* row
        cdef double value
        for first in range(self.category_count):
            rows, earlier_count = block.level_columns + first * CATEGORY_STRIDE, first
            factors = <const double*>block.ones if weights == NULL else weights
            if self.categories[first].values.start != NULL:
                row = block.scratch + 2 * self.padded_width * block.stride
                self.kernels.multiply(block.size, factors,
                                      block.level_values + first * CATEGORY_STRIDE, row)
                factors = row
            for k in range(block.sparse_count):
                group = sparse[k]
                group.group_size = min(group.group_size, earlier_count)
                earlier_count -= group.group_size
                if group.group_size and weights == NULL:
                    self.kernels.gather_pairs(&group, rows, factors, lower, stride, out)
                elif group.group_size:
                    self.kernels.scatter_pairs(&group, rows, factors, lower, stride)
        for i in range(block.count if self.indptr != NULL else 0):
            for first in range(sparse.starts[i], sparse.ends[i]):
                row, value = lower + self.indices[first] * stride, self.entries[first]
                for second in range(sparse.starts[i], first):
                    if weights == NULL:
                        out[i] += 2 * value * self.entries[second] * row[self.indices[second]]
                    else:
                        row[self.indices[second]] += weights[i] * value * self.entries[second]
