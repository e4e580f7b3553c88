# Secant corrections to a stale, sampled or block-diagonal Hessian.

cdef enum:
    MAX_SECANT_PAIRS = 10
    QUADRATIC_SECANT_PAIRS = 2  # with exact line searches, one already gives conjugate gradients


@cython.final
cdef class LBFGS:
    """The two-loop recursion (Nocedal 1980), with a linear system as its initial matrix."""

    cdef Memory memory
    cdef Py_ssize_t size, capacity, count, newest
    cdef double* steps
    cdef double* gradient_changes
    cdef double* work
    cdef double curvatures[MAX_SECANT_PAIRS]
    cdef double amounts[MAX_SECANT_PAIRS]

    def __cinit__(self, Py_ssize_t size, BatchedLoss loss):
        self.memory, self.size = Memory(), size
        self.capacity = QUADRATIC_SECANT_PAIRS if loss.is_quadratic else MAX_SECANT_PAIRS
        self.steps = self.memory.scratch(self.capacity * size)
        self.gradient_changes = self.memory.scratch(self.capacity * size)
        self.work = self.memory.scratch(size)

    cdef void add_pair(self, const double* direction, double length, const double* old_gradient,
                       const double* gradient) noexcept nogil:
        cdef Py_ssize_t j, size = self.size, slot = (self.newest + 1) % self.capacity
        cdef double* step = self.steps + slot * size
        cdef double* change = self.gradient_changes + slot * size
        for j in range(size):
            step[j], change[j] = length * direction[j], gradient[j] - old_gradient[j]
        self.curvatures[slot] = blas.dot(size, step, change)
        self.count = min(self.count, self.capacity - 1)
        if 0 < self.curvatures[slot] < INFINITY:
            self.newest, self.count = slot, self.count + 1

    cdef void compute_step(self, LinearSystem system, const double* gradient, bint is_rescaled,
                           double* out) noexcept nogil:
        """`is_rescaled` fits the initial matrix's scale to the newest pair."""
        cdef Py_ssize_t age, slot, size = self.size
        cdef double amount, scale = 1
        cdef const double* change = self.gradient_changes + self.newest * size
        if is_rescaled:
            system.solve(change, out)
            scale = self.curvatures[self.newest] / blas.dot(size, change, out)
        copy_values(size, gradient, self.work)
        for age in range(self.count):
            slot = (self.newest + self.capacity - age) % self.capacity
            self.amounts[slot] = (blas.dot(size, self.steps + slot * size, self.work)
                                  / self.curvatures[slot])
            blas.axpy(size, -self.amounts[slot], self.gradient_changes + slot * size, self.work)
        system.solve(self.work, out)
        scale_values(size, -scale if 0 < scale < INFINITY else -1, out)
        for age in range(self.count - 1, -1, -1):
            slot = (self.newest + self.capacity - age) % self.capacity
            amount = (blas.dot(size, self.gradient_changes + slot * size, out)
                      / self.curvatures[slot])
            blas.axpy(size, -self.amounts[slot] - amount, self.steps + slot * size, out)
