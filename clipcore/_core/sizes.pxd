# A histogram of absolute residuals, with eight nodes to the octave, from 2^-21 units up.
# A size is shared between its two nodes, so the histogram is continuous in the data.

from libc.math cimport ldexp
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from clipcore._core.clamp cimport clamp

cdef enum:
    NODES = 512
    NODE_BITS = 3  # the mantissa's first bits, which with the exponent name a node
    PER_OCTAVE = 1 << NODE_BITS
    OCTAVES_BELOW = 21  # the unit
    SHARE_BITS = 52 - NODE_BITS  # the rest of the mantissa
    EXPONENT_BIAS = 1023


cdef inline double node(Py_ssize_t i) noexcept nogil:
    return ldexp(1 + i % PER_OCTAVE / <double>PER_OCTAVE, <int>(i // PER_OCTAVE - OCTAVES_BELOW))


cdef inline void count_size(double* counts, double size, double weight) noexcept nogil:
    cdef int64_t bits, whole = 1LL << SHARE_BITS
    size = clamp(size, node(0), node(NODES - 2))
    memcpy(&bits, &size, sizeof(double))
    cdef Py_ssize_t i = (bits >> SHARE_BITS) - PER_OCTAVE * (EXPONENT_BIAS - OCTAVES_BELOW)
    cdef double share = (bits & (whole - 1)) * (1.0 / whole)
    counts[i] += weight * (1 - share)
    counts[i + 1] += weight * share


cdef inline double total_count(const double* counts) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(NODES):
        total += counts[i]
    return total


cdef inline double size_quantile(const double* counts, double level) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef double wanted = level * total_count(counts)
    while i < NODES - 1 and counts[i] < wanted:
        wanted -= counts[i]
        i += 1
    if counts[i] == 0:
        return node(i)
    cdef double spacing = 1 / (1.5 * PER_OCTAVE)  # between nodes, relative, in mid-octave
    return node(i) * (1 + (wanted / counts[i] - 0.5) * spacing)
