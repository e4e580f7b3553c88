# The rows of one minimization, in standardized units.

cdef double MAX_TARGET = 1e150  # so that a squared residual is finite


@cython.final
cdef class Problem:
    """A design matrix with each row's target, weight and offset.

    Parameters
    ----------
    rows : Rows
        The data. Only `rows.indices` take part, and those have positive weights.
    standardization : Standardization
        The units of the features, targets and weights, and the weights of the feature outliers.
    loss : BatchedLoss
    executor : concurrent.futures.Executor or None
        Runs all but one of the `thread_count` parts of each pass.
    """

    cdef readonly DesignMatrix design
    cdef readonly BatchedLoss loss
    cdef readonly object rows, standardization, executor
    cdef readonly Py_ssize_t thread_count, size
    cdef list owners
    cdef RowSelection selection, outliers
    cdef const double* outlier_weights
    cdef const uint8_t* is_free  # for each column; any other keeps its starting coefficient
    cdef StridedColumn targets, weights, copies, offsets
    cdef double target_center, target_factor, weight_factor
    cdef bint is_canceled

    def __cinit__(self, rows, standardization, BatchedLoss loss not None, executor=None,
                  Py_ssize_t thread_count=1):
        cdef list owners = []
        self.design = DesignMatrix(rows.features, standardization, loss.class_count)
        self.rows, self.standardization = rows, standardization
        self.loss, self.owners = loss, owners
        self.executor, self.thread_count = executor, thread_count
        self.size = loss.class_count * self.design.column_count
        cdef Py_ssize_t row_count = self.design.row_count
        self.selection = RowSelection(NULL, 1, row_count)
        if rows.indices is not None:
            self.selection = self.bind_selection(rows.indices)
        self.outliers = self.bind_selection(standardization.outlier_rows)
        self.outlier_weights = <double*>get_pointer(standardization.outlier_weights, np.float64,
                                                    self.outliers.count, owners)
        self.is_free = <uint8_t*>get_pointer(rows.features.is_free, np.bool_,
                                             self.design.column_count, owners)
        self.targets = describe_column(rows.targets, row_count, owners)
        if rows.weights is not None:
            self.weights = describe_column(rows.weights, row_count, owners)
        if rows.copies is not None:
            self.copies = describe_column(np.asarray(rows.copies, np.float64), row_count, owners)
        if rows.offsets is not None:
            self.offsets = describe_column(rows.offsets, row_count, owners)
        self.target_center = standardization.target_center
        self.target_factor = 1 / standardization.target_scale
        self.weight_factor = 1 / standardization.weight_scale

    cdef RowSelection bind_selection(self, indices) except *:
        cdef Py_ssize_t count = len(indices)
        if count and not 0 <= indices.min() <= indices.max() < self.design.row_count:
            raise ValueError(f"row indices must be from 0 to {self.design.row_count - 1}")
        return RowSelection(<int64_t*>get_pointer(indices, np.int64, count, self.owners), 1, count)

    cdef void load_weights(self, RowBlock block) noexcept nogil:
        cdef const NewtonKernels* kernels = self.design.kernels
        cdef Py_ssize_t n = block.size
        if block.has_unit_weights and block.count == n:
            return
        if self.copies.start == NULL:
            copy_values(block.count, block.ones, block.copies)
            set_zero(n - block.count, block.copies + block.count)
        else:
            read_column(kernels, &self.copies, block, 0, 1, block.copies)
        if self.weights.start == NULL:
            copy_values(n, block.copies, block.sample_weights)
            copy_values(block.count, block.ones, block.norm_weights)
            set_zero(n - block.count, block.norm_weights + block.count)
        else:
            read_column(kernels, &self.weights, block, 0, self.weight_factor, block.norm_weights)
            kernels.multiply(n, block.norm_weights, block.copies, block.sample_weights)
            kernels.clamp_values(n, 1, block.norm_weights)  # a heavy weight causes no clipping
        copy_values(n, block.sample_weights, block.weights)
        block.has_unit_weights = (self.copies.start == NULL and self.weights.start == NULL
                                  and block.count == self.design.block_rows)

    cdef void load_features(self, RowBlock block) noexcept nogil:
        cdef Py_ssize_t i = 0, position = block.find_member(&self.outliers, &i, -1)
        self.design.load(block)
        while position >= 0:
            if not self.outlier_weights[position]:
                self.design.clear_row(block, i)
            position = block.find_member(&self.outliers, &i, position)

    cdef void load(self, RowBlock block) noexcept nogil:
        cdef const NewtonKernels* kernels = self.design.kernels
        cdef Py_ssize_t i = 0, position
        self.load_features(block)
        self.load_weights(block)
        read_column(kernels, &self.targets, block, self.target_center, self.target_factor,
                    block.targets)
        kernels.clamp_values(block.size, MAX_TARGET, block.targets)
        if self.offsets.start != NULL:
            read_column(kernels, &self.offsets, block, 0, 1, block.offsets)
        position = block.find_member(&self.outliers, &i, -1)
        while position >= 0:
            block.has_unit_weights = False
            block.weights[i] *= self.outlier_weights[position]
            block.norm_weights[i] *= self.outlier_weights[position]
            position = block.find_member(&self.outliers, &i, position)

    cdef void exclude_rows(self, RowBlock block, const RowSelection* rows) noexcept nogil:
        cdef Py_ssize_t i = 0, position = block.find_member(rows, &i, -1)
        while position >= 0:
            self.design.clear_row(block, i)
            block.has_unit_weights = False
            block.weights[i] = block.sample_weights[i] = block.norm_weights[i] = 0
            block.copies[i] = block.targets[i] = block.offsets[i] = 0
            position = block.find_member(rows, &i, position)

    cdef void predict(self, RowBlock block, const double* coef) noexcept nogil:
        """Write the raw predictions."""
        cdef Py_ssize_t k
        cdef double* out
        for k in range(self.loss.class_count):
            out = block.raw_predictions + k * block.stride
            copy_values(block.size, block.offsets, out)
            self.design.matvec(block, coef + k * self.design.column_count, out)
