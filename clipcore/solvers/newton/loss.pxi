# Each loss, evaluated on a block of rows.

cdef double MIN_DAMPING = 1e-10  # a row with a gradient always has some curvature
cdef double MIN_HUBER_DAMPING = 1e-4  # all of a level's rows may be beyond the threshold


cdef class BatchedLoss:
    """A smooth loss of one raw prediction. This base class evaluates any oracle's own formulas."""

    cdef Loss oracle
    cdef const Kernels* table
    cdef readonly Py_ssize_t class_count
    cdef readonly bint is_clipped, is_quadratic
    cdef readonly bint omits_generator  # whether `evaluate` leaves that term out of the loss
    cdef double min_damping
    cdef public double scale  # of the residuals, for a loss that has one; otherwise 1

    def __init__(self, Loss oracle not None):
        self.oracle, self.table, self.class_count = oracle, fused(), oracle.outputs
        self.is_clipped, self.min_damping, self.scale = not oracle.scaled, MIN_DAMPING, 1

    cdef void evaluate(self, DesignMatrix design, RowBlock block, double damping) noexcept nogil:
        """Write each row's loss and its derivatives."""
        cdef Local derivatives[EXPANDED]
        cdef Py_ssize_t i, row
        for row in range(block.size):
            i = row % EXPANDED
            if i == 0:
                self.oracle.expand(min(EXPANDED, block.size - row), block.raw_predictions + row,
                                   block.targets + row, 1, derivatives)
            block.gradients[row] = derivatives[i].slope
            block.hessians[row] = max(derivatives[i].curvature, damping * derivatives[i].secant)
            block.losses[row] = self.oracle.value(block.raw_predictions + row, block.targets[row],
                                                  1)

    cdef bint compute_generator(self, RowBlock block, double* out) noexcept nogil:
        """Write the convex function of the target whose Bregman divergence the loss is, if any."""
        return False

    cdef bint compute_means(self, RowBlock block, double* means, double* slopes) noexcept nogil:
        """Under a log link, write the predicted targets and their derivatives."""
        return False


cdef class KernelLoss(BatchedLoss):
    cdef LossKernel kernel
    cdef double shape

    cdef void evaluate(self, DesignMatrix design, RowBlock block, double damping) noexcept nogil:
        cdef LossParameters parameters = LossParameters(self.shape * self.scale, damping)
        self.kernel(block.size, &parameters, block.raw_predictions, block.targets, block.losses,
                    block.gradients, block.hessians)


@cython.final
cdef class SquaredLoss(KernelLoss):
    def __init__(self, oracle):
        BatchedLoss.__init__(self, oracle)
        self.kernel, self.is_quadratic = self.table.newton.evaluate_squared, True

    cdef bint compute_generator(self, RowBlock block, double* out) noexcept nogil:
        self.table.newton.multiply(block.size, block.targets, block.targets, out)
        scale_values(block.size, 0.5, out)
        return True


@cython.final
cdef class HuberLoss(KernelLoss):
    """Huber's loss, with the threshold in multiples of `scale`."""

    def __init__(self, oracle):
        BatchedLoss.__init__(self, oracle)
        self.kernel, self.shape = self.table.newton.evaluate_huber, oracle.threshold
        self.min_damping = MIN_HUBER_DAMPING


@cython.final
cdef class BinomialLoss(KernelLoss):
    def __init__(self, oracle):
        BatchedLoss.__init__(self, oracle)
        self.kernel = self.table.newton.evaluate_logistic

    cdef bint compute_means(self, RowBlock block, double* means, double* slopes) noexcept nogil:
        copy_values(block.size, block.hessians, slopes)
        copy_values(block.size, block.gradients, means)
        self.table.newton.matvec(block.size, 1, block.targets, 0, block.ones, False, means)
        return True


@cython.final
cdef class TweedieLoss(KernelLoss):
    def __init__(self, oracle):
        BatchedLoss.__init__(self, oracle)
        self.kernel, self.shape = self.table.newton.evaluate_tweedie, oracle.power
        self.omits_generator = True

    cdef bint compute_generator(self, RowBlock block, double* out) noexcept nogil:
        cdef Py_ssize_t i, n = block.size
        cdef double power = self.shape
        cdef const double* y = block.targets
        copy_values(n, y, out)
        self.table.newton.logarithms(n, out)
        if power == 1:
            for i in range(n):
                out[i] = y[i] * (out[i] - 1)
        elif power == 2:
            for i in range(n):
                out[i] = -out[i] - 1
        else:  # y^(2 - power), as y times a power, so that it is exactly 0 at 0
            scale_values(n, 1 - power, out)
            self.table.exponentials(n, out)
            self.table.newton.multiply(n, y, out, out)
            scale_values(n, 1 / ((1 - power) * (2 - power)), out)
        return True

    cdef bint compute_means(self, RowBlock block, double* means, double* slopes) noexcept nogil:
        copy_values(block.size, block.raw_predictions, means)
        self.table.exponentials(block.size, means)
        copy_values(block.size, means, slopes)
        return True


@cython.final
cdef class MultinomialLoss(BatchedLoss):
    """The softmax's log loss. Evaluation replaces the raw predictions by probabilities."""

    cdef void evaluate(self, DesignMatrix design, RowBlock block, double damping) noexcept nogil:
        cdef Py_ssize_t i, k
        self.table.newton.evaluate_softmax(block.size, self.class_count, block.stride, damping,
                                           block.raw_predictions, block.targets, block.losses,
                                           block.gradients, block.hessians)
        set_zero(block.size, block.gradient_norms)
        for k in range(self.class_count):
            self.table.newton.matvec(block.size, 1, block.gradients + k * block.stride, 0,
                                     block.ones, True, block.gradient_norms)
        for i in range(block.size):
            block.gradient_norms[i] = sqrt(block.gradient_norms[i])


@cython.final
cdef class PinballLoss(BatchedLoss):
    """A loss with two linear pieces that meet at the target.

    Its Hessian is a Cauchy kernel of the residual, which only sets rows' sampling probabilities.
    `log_bandwidth_coef` predicts the logarithm of each row's bandwidth; without it, all rows are
    sampled alike.
    """

    cdef readonly double min_gradient, max_gradient
    cdef list owners
    cdef const double* log_bandwidth_coef
    cdef double kernel_height

    def __init__(self, oracle):
        BatchedLoss.__init__(self, oracle)
        self.min_gradient, self.max_gradient = -1, 1
        if isinstance(oracle, Quantile):
            self.min_gradient, self.max_gradient = oracle.derivative(0, 1), oracle.derivative(1, 0)

    def set_bandwidths(self, DesignMatrix design not None, coef, double row_share):
        """`row_share` of the rows are within their bandwidths."""
        self.owners, self.kernel_height = [], 1 / row_share
        self.log_bandwidth_coef = <double*>get_pointer(coef, np.float64, design.column_count,
                                                       self.owners)

    cdef void evaluate(self, DesignMatrix design, RowBlock block, double damping) noexcept nogil:
        cdef Py_ssize_t i, n = block.size
        cdef double residual, low = self.min_gradient, high = self.max_gradient
        cdef double* hessians = block.hessians
        for i in range(n):
            residual = block.raw_predictions[i] - block.targets[i]
            block.gradients[i] = (high + low + copysign(high - low, residual)) / 2
            block.losses[i] = block.gradients[i] * residual
        if self.log_bandwidth_coef == NULL:
            copy_values(n, block.ones, hessians)
            return
        set_zero(n, hessians)
        design.matvec(block, self.log_bandwidth_coef, hessians)
        self.table.exponentials(n, hessians)
        for i in range(n):
            residual = (block.raw_predictions[i] - block.targets[i]) / hessians[i]
            hessians[i] = self.kernel_height / (1 + residual * residual)


def create_loss(oracle):
    """Return a new batched loss for the oracle."""
    if isinstance(oracle, Quantile):
        return PinballLoss(oracle)
    loss_types = {Squared: SquaredLoss, Huber: HuberLoss, Logistic: BinomialLoss,
                  Tweedie: TweedieLoss, Softmax: MultinomialLoss}
    return loss_types.get(type(oracle), BatchedLoss)(oracle)
