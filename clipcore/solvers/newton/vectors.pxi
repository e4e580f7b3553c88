# Operations on vectors of doubles that BLAS lacks, and deterministic random numbers.


cdef inline Py_ssize_t round_up(Py_ssize_t value, Py_ssize_t multiple) noexcept nogil:
    return (value + multiple - 1) // multiple * multiple


cdef inline void set_zero(Py_ssize_t size, double* values) noexcept nogil:
    memset(values, 0, size * sizeof(double))


cdef inline void copy_values(Py_ssize_t size, const double* source, double* out) noexcept nogil:
    memcpy(out, source, size * sizeof(double))


cdef inline void fill_values(Py_ssize_t size, double value, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        out[i] = value


cdef inline void scale_values(Py_ssize_t size, double factor, double* values) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        values[i] *= factor


cdef inline double compute_max_norm(Py_ssize_t size, const double* values) noexcept nogil:
    return fabs(values[blas.iamax(size, values)]) if size else 0


cdef inline uint64_t hash_index(uint64_t index) noexcept nogil:
    """Return bits that look random, by two rounds of multiplication and xorshift."""
    cdef uint64_t bits = (index + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 32)) * 0xBF58476D1CE4E5B9ULL
    return bits ^ (bits >> 32)


cdef inline double hash_to_uniform(uint64_t index) noexcept nogil:
    """Return a number in (0, 1] that depends only on the index."""
    return (<int64_t>(hash_index(index) >> 11) + 1) * (1.0 / 9007199254740992.0)


cdef void* get_pointer(array, dtype, Py_ssize_t size, list owners) except? NULL:
    """Return the data of a contiguous vector of this size, which `owners` keeps; NULL for None."""
    if array is None:
        return NULL
    array = np.ascontiguousarray(array, dtype)
    if array.size != size or not cnp.PyArray_ISALIGNED(array):
        raise ValueError(f"expected an aligned vector of size {size}, got shape {array.shape}")
    owners.append(array)
    return cnp.PyArray_DATA(array)
