cdef extern from *:
    # Squared norms between these have neither overflowed nor lost digits.
    const double TINY "1e-280"
    const double HUGE "1e280"
    # A size between these can serve as a unit: its inverse is finite, with room to spare.
    const double SMALLEST "1e-290"
    const double LARGEST "1e308"
