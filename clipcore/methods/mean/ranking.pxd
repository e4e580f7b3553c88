from clipcore.methods.mean.held cimport HeldRows
from clipcore.methods.mean.moments cimport Moments


cdef object greatest_shares(HeldRows held, Moments moments, double most_outliers)
