from clipcore._core.kernels cimport Region, VectorOps
from clipcore._core.part cimport Part


cdef class ConvexSet(Part):
    cdef Py_ssize_t width  # 0 if any will do
    cdef Region region  # of shape ANYWHERE, unless the set is a ball or a box

    cdef int enforce(self, const VectorOps* ops, Py_ssize_t d, double* x,
                     double* work) except -1 nogil
    cdef double radius_about_origin(self) noexcept
    cpdef check_width(self, Py_ssize_t d)
