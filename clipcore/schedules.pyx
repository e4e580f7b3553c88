"""Steps and clip levels as functions of the step number t, which starts at 1."""

from clipcore._checks import number

from libc.math cimport INFINITY, pow

__all__ = ["Constant", "InverseTime", "Power", "Schedule"]


cdef class Schedule(Part):
    """The base of the compiled schedules. Call one with t to get its value."""

    cdef double at(self, long long t) except -1 nogil:
        with gil:
            raise TypeError("Schedule is abstract: use a subclass, or a plain function of t")

    def __call__(self, t):
        return value_at(self, int(number("t", t, 1, 2**62, "[]")))


cdef class Constant(Schedule):
    """The same `value` at every step."""

    def __cinit__(self, value):
        self.constant = number("value", value, 0, INFINITY, "(]")
        self.arguments = (self.constant,)

    @property
    def value(self):
        return self.constant


cdef class InverseTime(Schedule):
    """``scale / (t + offset)``, the step of Theorems 1 and 2."""

    cdef readonly double scale, offset

    def __cinit__(self, scale, offset=0.0):
        self.scale, self.offset = number("scale", scale, 0), number("offset", offset, -1)
        self.arguments = (self.scale, self.offset)

    cdef double at(self, long long t) except -1 nogil:
        return self.scale / (t + self.offset)


cdef class Power(Schedule):
    """``scale * (t + offset) ** exponent``: a falling step, or a rising level."""

    cdef readonly double scale, exponent, offset

    def __cinit__(self, scale, exponent, offset=0.0):
        self.scale, self.offset = number("scale", scale, 0), number("offset", offset, -1)
        self.exponent = number("exponent", exponent, -1, 1, "[]")
        self.arguments = (self.scale, self.exponent, self.offset)

    cdef double at(self, long long t) except -1 nogil:
        return self.scale * pow(t + self.offset, self.exponent)
