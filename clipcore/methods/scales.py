"""From standardised coordinates, z = (row - centre) * scale, to the user's."""

import numpy as np

from clipcore._checks import Array
from clipcore.methods.settings import Settings

NO_SCALE = 1e300  # the scale of a column that has not varied


def units(scale: Array) -> Array:
    """What turns standardised coefficients into the user's. Only a constraint moves the
    coefficient of a column that has not varied, and it does so in the user's units."""
    return np.where(scale == NO_SCALE, 1, scale)


def in_users_units(
    settings: Settings, x: Array, centre: Array, scale: Array
) -> tuple[Array, Array]:
    """The coefficients and intercepts of a linear model. An intercept's column has centre -1."""
    parameters = x.reshape(-1, len(scale)) * units(scale)
    coef = parameters[:, : len(scale) - settings.intercept]
    if settings.constraint is not None:  # only rounding can have left the set
        coef[:] = [settings.constraint.project(row) for row in coef]
    return coef, parameters @ -centre
