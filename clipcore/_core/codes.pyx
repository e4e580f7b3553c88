"""Counting a category's codes in their own type, which NumPy would first widen."""

import numpy as np

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t

# With few values, successive increments of one count would wait for each other.
cdef enum:
    LANE_COUNT = 8
    MAX_LANE_VALUES = 256

ctypedef fused code_t:
    int8_t
    int16_t
    int32_t
    int64_t


def count_codes(const code_t[:] codes, size_t value_count):
    """Return the count of each code below `value_count`, then that of all others, such as -1."""
    cdef size_t i, lane, size = codes.shape[0]
    cdef size_t stride = value_count + 1 if value_count <= MAX_LANE_VALUES else 0
    cdef int64_t[:, ::1] lanes = np.zeros((LANE_COUNT if stride else 1, value_count + 1), np.int64)
    cdef int64_t* counts = &lanes[0, 0]
    with nogil:
        for i in range(size // LANE_COUNT):
            for lane in range(LANE_COUNT):
                counts[lane * stride + min(<size_t>codes[i * LANE_COUNT + lane], value_count)] += 1
        for i in range(size - size % LANE_COUNT, size):
            counts[min(<size_t>codes[i], value_count)] += 1
    return np.sum(lanes, axis=0)
