from clipcore._core.part cimport Part


cdef class Schedule(Part):
    cdef double constant  # 0 if the value depends on t

    cdef double at(self, long long t) except -1 nogil


cdef inline double value_at(Schedule schedule, long long t) except -1 nogil:
    return schedule.constant if schedule.constant > 0 else schedule.at(t)
