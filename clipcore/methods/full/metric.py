"""Rows' lengths in the metric of the inverse curvature: sketched, or exact."""

import numpy as np
from scipy.linalg import lapack

from clipcore._checks import Array
from clipcore.methods.full.block import uniforms
from clipcore.methods.full.design import SKETCH, Design
from clipcore.methods.full.gram import Gram, Inverse
from clipcore.methods.full.layout import Layout
from clipcore.methods.full.state import UNSEEN, Metric

JITTER = 1e-9  # lets aliased columns be factored


def metric_of(layout: Layout, hessian: Gram) -> Metric:
    """The scores share their mean block, and sparse columns count by their diagonal alone."""
    p, own = layout.d + 1, layout.by_score(hessian.whole_diagonal())
    totals, own = own.sum(axis=1), own.sum(axis=0)
    block = np.sum(layout.dense_blocks(hessian), axis=0)
    used = layout.free[:p] & (own[:p] > 0)
    factor = np.where(used, 1 / np.sqrt(own[:p]), 0)
    block = np.nan_to_num(block * factor * factor[:, None]) + np.diag(np.where(used, JITTER, 1))
    signs = np.eye(p, SKETCH)
    if p > SKETCH:  # the squares along random signs add up to about the norm
        signs = np.sign(uniforms(0, p * SKETCH).reshape(p, SKETCH) - 0.5) / np.sqrt(SKETCH)
    directions = lapack.dtrtrs(lapack.dpotrf(block)[0], signs)[0]
    directions *= np.where(used, factor, layout.free[:p])[:, None]
    balance = totals.sum() / np.maximum(totals, JITTER * totals.sum())
    return Metric(directions, np.minimum(1 / own[p:], UNSEEN), np.nan_to_num(balance, nan=1))


def sketched_norms(design: Design, metric: Metric) -> Array:
    return design.sketch(metric.directions) + design.entry_norms(metric.inverse)


def exact_norms(layout: Layout, design: Design, inverse: Inverse, directions: Array) -> Array:
    """``a' H^-1 a``. With several scores, a is the row times a unit vector of `directions`."""
    roots, start = layout.by_score(inverse.root), 0
    norms = design.entry_norms(inverse.diagonal[layout.d + 1 : layout.n_columns])
    while start < len(design):
        product = design.times(roots[0], start)
        rows = slice(start, start + len(product))
        if len(roots) > 1:
            product *= directions[0, rows, None]
            for root, direction in zip(roots[1:], directions[1:], strict=True):
                product += design.times(root, start) * direction[rows, None]
        norms[rows] += np.einsum("ij,ij->i", product, product)
        start = rows.stop
    return norms
