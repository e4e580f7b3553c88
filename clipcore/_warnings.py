"""The warning for a fit that has not converged."""

import warnings


def warn_of_nonconvergence() -> None:
    from sklearn.exceptions import ConvergenceWarning  # on demand: it takes a second to import

    message = "the fit reached its limit of iterations, and may be inexact"
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
