"""A plot of the estimates and their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clipcore._extras import needs_extra
from clipcore.inference.results import Results
from clipcore.inference.summary import MOST_TERMS, printable

WIDTH, MARGIN, ROW_HEIGHT = 6.4, 1.2, 0.28  # inches
PADDING = 0.1  # the share of the finite ends' range by which an open interval passes them


def plot(
    results: Results, level: float, sequential: bool, terms: Sequence[str] | None, ax: Any
) -> Any:
    table, rows = results.table(level, sequential), chosen_rows(results, terms)
    if ax is None:
        with needs_extra("plot"):
            from matplotlib import pyplot

        size = WIDTH, MARGIN + ROW_HEIGHT * len(rows)
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    values, low, high = (table[name][rows] for name in ("estimate", "low", "high"))
    heights, is_open = np.arange(len(rows)), np.isinf(low) | np.isinf(high)
    ax.axvline(0, color="0.6", linewidth=0.8)
    ax.plot(np.where(is_open, np.nan, values), heights, "o", color="C0")
    ends = np.concatenate([low, high, values[~is_open], [0]])
    ends = ends[np.isfinite(ends)]
    room = PADDING * np.ptp(ends) if ends.any() else 1
    left, right = ends.min() - room, ends.max() + room
    ax.hlines(heights, np.maximum(low, left), np.minimum(high, right), color="C0")
    for limit, edge, arrow in [(low, left, "<"), (high, right, ">")]:
        ax.plot(np.where(np.isinf(limit), edge, np.nan), heights, arrow, color="C0")
    ax.set_yticks(heights, [printable(name) for name in table["term"][rows]], parse_math=False)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel(f"estimate, and {100 * level:g}% {'sequential ' if sequential else ''}interval")
    return ax


def chosen_rows(results: Results, terms: Sequence[str] | None) -> list[int]:
    """By default all but the intercepts, unless there is nothing else."""
    if terms is not None:
        return results.places([terms] if isinstance(terms, str) else terms)
    shape, d = results.estimate.parameters().shape, results.estimate.coef.shape[1]
    places = np.arange(len(results.names)).reshape(shape)
    rows = (places[:, :d] if d else places).ravel().tolist()
    if len(rows) > MOST_TERMS:
        raise ValueError(f"there are {len(rows):,} terms; name those to plot in terms=")
    return rows
