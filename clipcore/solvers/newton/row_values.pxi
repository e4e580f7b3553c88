# Each row's values at given coefficients, for the solvers that keep a vector over the rows.


@cython.final
cdef class RowValuesPass(RowPass):
    cdef const double* coef
    cdef double* out
    cdef bint has_derivatives

    cdef RowPass create_worker(self):
        return RowValuesPass(self.problem)

    cdef void reset(self, RowPass leader) noexcept nogil:
        self.coef, self.out = (<RowValuesPass>leader).coef, (<RowValuesPass>leader).out
        self.has_derivatives = (<RowValuesPass>leader).has_derivatives

    cdef int process(self) except -1 nogil:
        cdef Py_ssize_t i, count = self.block.count, row_count = self.selection.count
        cdef double* out = self.out + self.block.position
        self.problem.load(self.block)
        self.problem.predict(self.block, self.coef)
        copy_values(count, self.block.weights, out)
        if self.has_derivatives:
            self.problem.loss.evaluate(self.design, self.block, 0)
            copy_values(count, self.block.gradients, out + row_count)
            copy_values(count, self.block.hessians, out + 2 * row_count)
        else:
            for i in range(count):
                out[row_count + i] = self.block.raw_predictions[i] - self.block.targets[i]
        return 0


def compute_row_values(Problem problem not None, coef, bint has_derivatives=False):
    """Return the rows' weights and residuals; or their weights, gradients and Hessians."""
    cdef RowValuesPass row_pass = RowValuesPass(problem)
    cdef list owners = []
    values = np.empty((2 + has_derivatives, problem.selection.count))
    row_pass.coef = <double*>get_pointer(coef, np.float64, problem.size, owners)
    row_pass.out, row_pass.has_derivatives = data(values), has_derivatives
    with nogil:
        row_pass.run(problem.selection, 1)
    return values
