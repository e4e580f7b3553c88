# The fused pass: each block's predictions, loss, gradient, Hessian and gradient norms.

cdef double SKETCH_MARGIN = 64  # a sketched square is below the truth by less than this factor
cdef double MIN_ROWS_PER_SLOPE = 20  # with fewer, the mean leverage in a level is already high


cdef struct PassOptions:
    const double* coef
    double damping
    bint has_hessian, has_moments
    NormMode norm_mode
    double mean_norm
    double leverage_cutoff  # rows above it are listed
    RowSelection excluded  # sorted rows that have no weight in this pass
    RowRecord* records  # of the rows in the selection, to be clipped and measured; or NULL
    bint has_totals  # whether to sum the exact loss and the targets, and to draw the sample
    double importance_weights[4]  # on a row's norm, squared gradient norm, leverage and count


cdef struct PassSums:
    double loss, weight, hessian, squared_gradient
    double inlier_squares  # of Huber's residuals within the threshold
    double full_loss, loss_weight, loss_target, generator, predicted_total  # with `has_totals`


@cython.final
cdef class LossPass(RowPass):
    cdef LinearSystem system
    cdef BatchedLoss loss
    cdef PassOptions options
    cdef PassSums sums
    cdef double* gradient
    cdef double* total_gradient  # of the predicted total
    cdef double* inlier_gradient  # from Huber's residuals within the threshold; otherwise NULL
    cdef BlockArrowMatrix hessian
    cdef WinsorizedSum squares  # of the gradients' norms
    cdef RowList high_leverage
    cdef PrioritySample sample
    cdef ColumnMoments moments

    def __init__(self, LinearSystem system not None, BlockArrowMatrix hessian not None,
                 double delta, Py_ssize_t sample_size):
        RowPass.__init__(self, system.problem)
        self.system, self.loss, self.hessian = system, self.problem.loss, hessian
        self.gradient = self.memory.scratch(self.problem.size)
        self.total_gradient = self.memory.scratch(self.design.column_count)
        if isinstance(self.loss, HuberLoss):
            self.inlier_gradient = self.memory.scratch(self.problem.size)
        cdef double ratio = compute_threshold_ratio(self.problem.selection.count, INFINITY, delta)
        self.squares, self.high_leverage = WinsorizedSum(delta, ratio / SKETCH_MARGIN), RowList()
        self.sample = PrioritySample(sample_size) if sample_size else None
        self.moments = ColumnMoments(self.design.dense_count)

    cdef RowPass create_worker(self):
        return LossPass(self.system, self.hessian.create_similar(), self.squares.delta,
                        0 if self.sample is None else self.sample.size)

    cdef void reset(self, RowPass leader) noexcept nogil:
        if leader is not self:
            self.options = (<LossPass>leader).options
        memset(&self.sums, 0, sizeof(PassSums))
        set_zero(self.problem.size, self.gradient)
        if self.inlier_gradient != NULL:
            set_zero(self.problem.size, self.inlier_gradient)
        if self.options.has_totals:
            set_zero(self.design.column_count, self.total_gradient)
        if self.options.has_hessian:
            set_zero(self.hessian.size, self.hessian.values)
        self.moments.reset()
        self.squares.reset()
        self.high_leverage.count = 0
        if self.sample is not None:
            self.sample.reset(1)  # which the rows' counts alone add up to

    cdef int merge(self, RowPass worker) except -1 nogil:
        blas.axpy(sizeof(PassSums) // sizeof(double), 1, <double*>&(<LossPass>worker).sums,
                  <double*>&self.sums)
        blas.axpy(self.problem.size, 1, (<LossPass>worker).gradient, self.gradient)
        if self.inlier_gradient != NULL:
            blas.axpy(self.problem.size, 1, (<LossPass>worker).inlier_gradient,
                      self.inlier_gradient)
        if self.options.has_totals:
            blas.axpy(self.design.column_count, 1, (<LossPass>worker).total_gradient,
                      self.total_gradient)
        if self.options.has_hessian:
            self.hessian.add_scaled(1, (<LossPass>worker).hessian)
        if self.sample is not None:
            self.sample.merge((<LossPass>worker).sample)
        self.moments.merge((<LossPass>worker).moments)
        self.squares.merge((<LossPass>worker).squares)
        return self.high_leverage.extend((<LossPass>worker).high_leverage)

    cdef int process(self) except -1 nogil:
        self.problem.load(self.block)
        if self.options.has_moments:
            self.moments.add_block(self.design, self.block)
        self.problem.exclude_rows(self.block, &self.options.excluded)
        self.problem.predict(self.block, self.options.coef)
        self.loss.evaluate(self.design, self.block, self.options.damping)
        if self.options.records != NULL:
            self.clip_gradients(self.block, self.options.records + self.block.position)
        self.add_derivatives(self.block)
        if self.inlier_gradient != NULL:
            self.add_inliers(self.block)
        if self.options.has_totals:
            self.add_totals(self.block)
        if self.options.norm_mode != NO_NORMS:
            self.measure_gradients(self.block)
        return 0

    cdef void clip_gradients(self, RowBlock block, const RowRecord* records) noexcept nogil:
        cdef Py_ssize_t i
        block.has_unit_weights = False
        for i in range(block.count):
            if records[i].is_dropped:
                block.weights[i] = block.norm_weights[i] = 0
            else:
                block.weights[i] *= smaller(
                    records[i].max_gradient / fabs(block.gradient_norms[i]), 1)

    cdef void add_derivatives(self, RowBlock block) noexcept nogil:
        cdef Py_ssize_t k, n = block.size
        for k in range(self.loss.class_count):
            self.kernels.multiply(n, block.weights, block.gradients + k * block.stride,
                                  block.first_work)
            self.design.transpose_matvec(block, block.first_work,
                                         self.gradient + k * self.design.column_count)
        self.kernels.multiply(n, block.weights, block.hessians, block.weighted_hessians)
        self.sums.loss += self.design.sum_products(block, block.weights, block.losses)
        self.sums.weight += self.design.sum_products(block, block.weights, block.ones)
        self.sums.hessian += self.design.sum_products(block, block.weights, block.hessians)
        self.kernels.transpose_matvec(n, 1, block.gradient_norms, 0, block.weights, True,
                                      &self.sums.squared_gradient)
        if self.options.has_hessian:
            self.system.add_hessian(block, self.hessian)

    cdef void add_inliers(self, RowBlock block) noexcept nogil:
        cdef Py_ssize_t i
        cdef double threshold = (<HuberLoss>self.loss).shape * self.loss.scale
        for i in range(block.size):
            block.second_work[i] = block.first_work[i] * (fabs(block.gradients[i]) < threshold)
        self.design.transpose_matvec(block, block.second_work, self.inlier_gradient)
        self.sums.inlier_squares += self.design.sum_products(block, block.second_work,
                                                             block.gradients)

    cdef void add_totals(self, RowBlock block) noexcept nogil:
        """The loss counts every row in full, except those that have no weight in the fit."""
        cdef Py_ssize_t i
        cdef double* weights = block.weights
        cdef double* values = block.first_work
        if not block.has_unit_weights:
            weights = block.second_work
            for i in range(block.size):
                weights[i] = block.sample_weights[i] * (block.weights[i] > 0)
        self.sums.full_loss += self.design.sum_products(block, weights, block.losses)
        self.sums.loss_weight += self.design.sum_products(block, weights, block.ones)
        self.sums.loss_target += self.design.sum_products(block, weights, block.targets)
        if self.loss.compute_generator(block, values):
            self.sums.generator += self.design.sum_products(block, weights, values)
        if self.loss.compute_means(block, values, block.second_work):
            self.sums.predicted_total += self.design.sum_products(block, block.sample_weights,
                                                                  values)
            self.kernels.multiply(block.size, block.sample_weights, block.second_work, values)
            self.design.transpose_matvec(block, values, self.total_gradient)

    cdef int measure_gradients(self, RowBlock block) except -1 nogil:
        """Compute each row's squared gradient norm and leverage, and list the largest."""
        cdef Py_ssize_t i, n = block.size
        cdef double* squares = block.first_work
        cdef double* leverages = block.second_work
        if self.options.norm_mode == MEAN_NORMS:
            fill_values(n, self.options.mean_norm, block.norms)
        else:
            if self.loss.class_count > 1:
                self.normalize_gradients(block)
            self.system.compute_norms(block, self.options.norm_mode)
        self.kernels.square_products(n, block.gradient_norms, block.norm_weights, block.norms,
                                     squares)
        self.kernels.multiply(n, block.weighted_hessians, block.norms, leverages)
        if self.options.records != NULL:
            self.write_records(block, self.options.records + block.position)
            return 0
        if (self.options.norm_mode != MEAN_NORMS
                and self.kernels.find_maximum(n, leverages) > self.options.leverage_cutoff):
            for i in range(block.count):
                if leverages[i] > self.options.leverage_cutoff:
                    self.high_leverage.append(block.rows[i], 0, 0)
        if self.options.has_totals and self.sample is not None:
            self.sample_rows(block)
        return self.squares.add_block(self.design, block, squares)

    cdef void normalize_gradients(self, RowBlock block) noexcept nogil:
        cdef Py_ssize_t i, k
        for i in range(block.size):
            block.norms[i] = 1 / larger(block.gradient_norms[i], MIN_SCALE)
        for k in range(self.loss.class_count):
            self.kernels.multiply(block.size, block.norms, block.gradients + k * block.stride,
                                  block.gradients + k * block.stride)

    cdef void write_records(self, RowBlock block, RowRecord* records) noexcept nogil:
        """A record's leverage omits the share that any row of the same levels would have.

        That is all of it in a small level that has a slope of its own.
        """
        cdef Py_ssize_t i, k
        cdef double level_norm, value, curvature
        cdef double min_curvature = MIN_ROWS_PER_SLOPE * self.system.rank / (
            self.options.mean_norm * self.problem.selection.count)
        for i in range(block.count):
            records[i].square, records[i].copies = max(block.first_work[i], 0), block.copies[i]
            records[i].gradient_norm = fabs(block.gradient_norms[i])
            records[i].row_norm = block.norm_weights[i] * sqrt(larger(block.norms[i], 0))
            level_norm = 0
            for k in range(self.design.category_count):
                value, curvature = 1, self.get_level_curvature(block, k, i)
                if self.design.categories[k].values.start != NULL:
                    value = block.level_values[k * CATEGORY_STRIDE + i]
                    level_norm += block.norms[i] * (curvature < min_curvature)
                level_norm += value * value / curvature
            records[i].leverage = block.weighted_hessians[i] * (block.norms[i] - level_norm)
            records[i].is_gross_outlier = False

    cdef double get_level_curvature(self, RowBlock block, Py_ssize_t category,
                                    Py_ssize_t i) noexcept nogil:
        """Return the Hessian's diagonal at a row's level; the least one, for several classes."""
        cdef Py_ssize_t k, column = block.level_columns[category * CATEGORY_STRIDE + i]
        cdef double diagonal = INFINITY
        for k in range(self.loss.class_count):
            diagonal = min(diagonal, self.system.diagonal[k * self.design.column_count + column])
        return diagonal

    cdef void sample_rows(self, RowBlock block) noexcept nogil:
        """The squared gradient norms and the leverages are in the block's work vectors."""
        cdef Py_ssize_t n = block.size
        cdef const double* weights = self.options.importance_weights
        cdef double* terms = block.scratch
        cdef double* importance = terms + 2 * block.stride
        self.kernels.multiply(n, block.weights, block.norms, terms)
        self.kernels.multiply(n, block.copies, block.first_work, terms + block.stride)
        set_zero(n, importance)
        self.kernels.matvec(n, 2, terms, block.stride, weights, False, importance)
        self.kernels.matvec(n, 1, block.second_work, 0, weights + 2, False, importance)
        self.kernels.matvec(n, 1, block.copies, 0, weights + 3, False, importance)
        self.kernels.draw_uniforms(block.count, block.rows, terms)
        self.sample.add_block(block, importance, terms)
