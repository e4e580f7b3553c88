cdef class Part:
    cdef tuple arguments
    cdef readonly bint calls_back
