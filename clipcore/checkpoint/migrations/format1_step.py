"""The Newton step that a format 1 model took from its stored iterate whenever it was read."""

import numpy as np

from clipcore._checks import Array, Indices
from clipcore.checkpoint.tagged_values import decode_value
from clipcore.checkpoint.validation import Record
from clipcore.sets import ConvexSet

CONSTANT_COLUMN_SCALE = 1e300  # marks a column that has not varied
RANK_TOLERANCE = 1e-11  # on the eigenvalues of a matrix with a unit diagonal
MIN_COEFFICIENT_NORM = 1e-3  # a unit null vector with less than this changes only intercepts
ADMM_PENALTY, ADMM_TOLERANCE, MAX_ADMM_ITERATIONS = 0.3, 1e-12, 5000


def get_column_units(scale: Array) -> Array:
    return np.where(scale == CONSTANT_COLUMN_SCALE, 1, scale)


def compute_final_step(parameters: Record, old: Record, hessian: Array, gradient: Array) -> Array:
    width = len(old["scale"])
    d = width - parameters["fit_intercept"]
    terms, scale = np.arange(len(gradient)).reshape(-1, width)[:, :d], old["scale"][:d]
    ridge = np.zeros(len(gradient))
    if parameters["alpha"]:
        squares = np.where(scale == CONSTANT_COLUMN_SCALE, 0, scale) ** 2
        ridge[terms] = parameters["alpha"] * old["weight"] * squares
    hessian, gradient = hessian + np.diag(ridge), gradient + ridge * old["x"]
    if parameters["constraint"] is None:
        return -compute_pseudoinverse(hessian, terms.ravel()) @ gradient
    constraint, units = decode_value(parameters["constraint"]), get_column_units(scale)
    return solve_constrained_step(constraint, hessian, gradient, old["x"], terms, units)


def compute_pseudoinverse(matrix: Array, terms: Indices | None = None) -> Array:
    """Return a generalized inverse. Its solutions have the least standardized norm on `terms`."""
    diagonal = matrix.diagonal()
    factors = np.where(diagonal > 0, 1 / np.sqrt(diagonal), 0)
    values, vectors = np.linalg.eigh(matrix * factors * factors[:, None])
    is_null = values <= RANK_TOLERANCE
    root, null_space = vectors[:, ~is_null] / np.sqrt(values[~is_null]), vectors[:, is_null]
    if terms is not None and null_space.size:
        left, norms, right = np.linalg.svd(null_space[terms], full_matrices=False)
        used = norms > MIN_COEFFICIENT_NORM
        root = root - null_space @ (right[used].T / norms[used]) @ (left[:, used].T @ root[terms])
    root = root * factors[:, None]
    return root @ root.T


def solve_constrained_step(
    constraint: ConvexSet, hessian: Array, gradient: Array, x: Array, terms: Indices, units: Array
) -> Array:
    """Minimize the quadratic by ADMM, with each score's ``(x + step)[terms] * units`` in the set.

    The result is feasible even at the iteration limit. It is only the quadratic's expansion point,
    from which the loaded model solves again.
    """
    constraint.check_width(len(units))
    diagonal = hessian.diagonal().copy()
    diagonal[terms] = diagonal[terms].mean(axis=0)
    diagonal[diagonal <= 0] = RANK_TOLERANCE * diagonal.max() or 1
    inverse_metric = diagonal[terms].min() / diagonal[terms[0]] * (units / units.max()) ** 2
    project = constraint.projector(inverse_metric + 1e-300)
    assert project is not None  # only a user's function has none
    norms = np.sqrt(diagonal)
    inverse = np.linalg.inv(hessian / norms / norms[:, None] + ADMM_PENALTY * np.eye(len(x)))
    step, dual = np.zeros(len(x)), np.zeros(len(x))
    for _ in range(MAX_ADMM_ITERATIONS):
        unconstrained = inverse @ (ADMM_PENALTY * (step - dual) - gradient / norms)
        point = x + (unconstrained + dual) / norms
        point[terms] = [project(row * units) / units for row in point[terms]]
        previous, step = step, (point - x) * norms
        dual += unconstrained - step
        residual = np.linalg.norm([unconstrained - step, step - previous])
        if not residual > ADMM_TOLERANCE * np.linalg.norm(point * norms):
            break
    return step / norms
