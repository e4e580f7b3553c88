# The leading principal components of a wide dense block, for preconditioning.

cdef Py_ssize_t COMPONENT_SAMPLE_ROWS = 1536, MAX_COMPONENT_COUNT = 32, POWER_ITERATIONS = 2
cdef double NOISE_MARGIN = 1.5  # over the largest eigenvalue that uncorrelated columns would show


cdef object read_dense_sample(Problem problem):
    """Return evenly spaced blocks of the standardized dense columns and intercept, transposed."""
    cdef RowBlock block = RowBlock(problem.design, 1)
    cdef Py_ssize_t index, width = problem.design.dense_count + 1, size = problem.design.block_rows
    cdef Py_ssize_t row_count = problem.selection.count
    cdef Py_ssize_t block_count = (min(COMPONENT_SAMPLE_ROWS, row_count) + size - 1) // size
    dense, parts = np.asarray(<double[:width, :block.stride]>block.dense), []
    for index in range(block_count):
        block.select_rows(&problem.selection, index * max(row_count // block_count, size), size)
        problem.load_features(block)
        parts.append(dense[:, :block.count].copy())
    return np.hstack(parts)


cdef tuple estimate_principal_components(Problem problem):
    """Return the correlation matrix's leading eigenvectors as rows, their eigenvalues, and the mean
    of its other eigenvalues, by randomized subspace iteration (Halko et al. 2011)."""
    sample = read_dense_sample(problem)
    width, row_count = sample.shape
    norms = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    sample /= np.where(norms > 0, norms, np.inf)[:, None]
    basis = sample[:, :: max(row_count // MAX_COMPONENT_COUNT, 1)][:, :MAX_COMPONENT_COUNT]
    for _ in range(POWER_ITERATIONS):
        basis = np.linalg.qr(sample @ (sample.T @ basis))[0]
    projections = basis.T @ sample
    values, vectors = np.linalg.eigh(projections @ projections.T)
    rest = max((np.count_nonzero(norms) - values.sum()) / (width - len(values)), JACOBI_JITTER)
    is_kept = values > NOISE_MARGIN * rest * (1 + sqrt(<double>width / row_count))**2
    rest = max((np.count_nonzero(norms) - values[is_kept].sum()) / (width - is_kept.sum()), rest)
    return np.ascontiguousarray((basis @ vectors[:, is_kept]).T), values[is_kept], rest
