cimport numpy as cnp


cdef inline double* data(array) noexcept:
    return <double*>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef object to_array(const double* values, Py_ssize_t size)


cdef class Memory:
    cdef list blocks
    cdef dict saved
    cdef Py_ssize_t saved_size

    cdef double* scratch(self, Py_ssize_t size) except NULL
    cdef double* state(self, str name, Py_ssize_t size) except NULL
