cdef double outlier_count(double n_varied, double most) noexcept nogil
cdef double energy(const double* squares, Py_ssize_t n, double rest, double z) noexcept nogil
cdef double sentinel_bound(double* lengths, Py_ssize_t n, Py_ssize_t most,
                           double rest) noexcept nogil
