# Estimated costs, which choose between factoring the Hessian and iterating without it.

# In nanoseconds on one core with AVX2. Only their ratios matter.
cdef double FMA_COST = 0.06  # in a vectorized loop
cdef double READ_COST = 0.5  # of one number from memory, and of one scattered update
cdef double LOSS_COST = 4  # for each row and class
cdef double ITERATION_COST = 1e4  # apart from the rows
cdef double NEGLIGIBLE_COST = 5e6

cdef Py_ssize_t MIN_ELIMINATED_LEVELS = 33  # eliminating fewer saves nothing
# Beyond these, a factorization needs gigabytes, or one LAPACK call delays Ctrl-C by a second.
cdef double MAX_FACTORED_COUNT = 3000, MAX_HESSIAN_VALUES = 1 << 26


cdef struct Costs:
    double gradient, hessian  # for each row
    double factorization
    Py_ssize_t eliminated_count
    bint can_factor


cdef Costs estimate_costs(Problem problem, bint has_constraint) noexcept:
    cdef Costs costs
    cdef double class_count = problem.loss.class_count, width = problem.design.dense_count + 1
    cdef double entries = problem.design.entries_per_row
    cdef Py_ssize_t category_count = problem.design.category_count
    costs.eliminated_count = 0
    if category_count and class_count == 1 and not has_constraint:
        costs.eliminated_count = problem.design.categories[category_count - 1].level_count
        costs.eliminated_count *= costs.eliminated_count >= MIN_ELIMINATED_LEVELS
    cdef double count = problem.size - costs.eliminated_count
    costs.gradient = (READ_COST * (width + entries)
                      + class_count * (LOSS_COST + 4 * FMA_COST * width + 2 * READ_COST * entries))
    costs.hessian = max(class_count * (class_count - 1) / 2, 1) * (
        FMA_COST * width * (width / 2 + 4 + 2 * entries) + READ_COST * entries * (entries + 2))
    costs.factorization = FMA_COST * count * count * (count / 3 + costs.eliminated_count / 2.0)
    costs.factorization += 4 * READ_COST * count * problem.size
    costs.can_factor = count <= MAX_FACTORED_COUNT and count * problem.size <= MAX_HESSIAN_VALUES
    return costs
