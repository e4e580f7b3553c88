"""Centering the numbers in interactions.

A number far from zero, such as a timestamp, makes its product with another column nearly a multiple
of that column, and rounding then loses the interaction. With t - c in place of t the model is the
same, and each interaction's coefficient adds -c times itself to the other column's.
"""

from typing import Any

import numpy as np
import scipy

from clipcore._checks import Array
from clipcore.data.effects import Category
from clipcore.data.encoding import Encoding

SAMPLE_SIZE = 1024
MIN_CENTER_RATIO = 1e3  # to the spread; a nearer center costs under 6 of a Hessian's 16 digits


def find_centers(encoding: Encoding, numbers: dict[str, Array], weights: Any) -> dict[str, float]:
    """Return the median of each number that is in an interaction and is far from zero."""
    centers = {}
    for name in {name for pair in encoding.interactions for name in pair} & numbers.keys():
        values = numbers[name] if weights is None else numbers[name][weights != 0]
        values = values[~np.isnan(values)]
        sample = values[:: len(values) // SAMPLE_SIZE + 1].astype(np.float64)
        if len(sample):
            center = np.median(sample)
            deviations = np.abs(sample[sample != center] - center)
            if len(deviations) and abs(center) > MIN_CENTER_RATIO * np.median(deviations):
                centers[name] = float(center)
    return centers


def get_interaction_map(encoding: Encoding, centers: dict[str, float]) -> Any:
    """Return the sparse matrix M for which ``coef + M @ coef`` undoes the centering.

    Its columns are the dense ones, the intercept, and the sparse ones.
    """
    names, intercept = encoding.features.numbers, len(encoding.products)
    triples: list[tuple[Any, Any, Any]] = []
    for column, (first, second) in enumerate(encoding.products[len(names) :], len(names)):
        first_center, second_center = centers.get(first, 0), centers.get(second, 0)
        rows = [names.index(first), names.index(second), intercept]
        values = [-second_center, -first_center, first_center * second_center]
        triples.append((values, rows, [column] * 3))
    categories = [pair for pair in encoding.effects if isinstance(pair[0], Category)]
    starts = {effect.name: start for effect, start in categories if effect.number is None}
    for effect, start in categories:
        if effect.number in centers:
            levels = intercept + 1 + np.arange(effect.size)
            shifts = np.full(effect.size, -centers[effect.number])
            triples.append((shifts, starts[effect.name] + levels, start + levels))
    entries, row_indices, column_indices = map(np.concatenate, zip(*triples, strict=True))
    size = intercept + 1 + encoding.n_sparse
    return scipy.sparse.csr_array((entries, (row_indices, column_indices)), (size, size))
