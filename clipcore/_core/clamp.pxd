cdef extern from "clamp.h" nogil:
    double smaller(double a, double b)
    double larger(double a, double b)
    double clamp(double x, double low, double high)
