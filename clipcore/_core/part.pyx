"""What oracles, sets and schedules share."""

import numpy as np


cdef class Part:
    """An immutable value, defined by its class and its constructor's arguments.

    Subclasses are set up in `__cinit__`, so none can exist half made or be made twice.
    """

    def __cinit__(self):
        self.arguments = ()

    def __init__(self, *args, **kwargs):
        if (args or kwargs) and not self.arguments:  # `__cinit__(self)` would ignore them
            raise TypeError(f"{type(self).__name__}() takes no arguments")

    def __reduce__(self):
        return type(self), self.arguments

    def __repr__(self):
        return f"{type(self).__name__}({', '.join(map(repr, self.arguments))})"

    def __eq__(self, other):
        return type(self) is type(other) and all(
            map(np.array_equal, self.arguments, (<Part>other).arguments)
        )

    def __hash__(self):
        return hash(type(self))
