"""How far to go along a direction."""

from collections.abc import Callable

MOST_HALVINGS, MOST_DOUBLINGS = 100, 30
# Shares of the first slope. Down an exponential tail, a Newton step leaves 1/e of it.
TOO_SHORT, SPENT = 1 / 3, 1e-2


def line_search(slope: Callable[[float], float], first: float, longest: float) -> float:
    """A length at which a convex function is lower, from its derivative: `first` at 0."""
    length = min(1.0, longest)
    if not first < 0:  # only rounding is left
        return length
    end = slope(length)
    if end < TOO_SHORT * first:
        for _ in range(MOST_DOUBLINGS):
            if 2 * length > longest or end > SPENT * first or not (end := slope(2 * length)) < 0:
                break
            length *= 2
        return length
    for _ in range(MOST_HALVINGS):
        if end <= 0:
            break
        middle = slope(length / 2)
        if middle + end < 0:
            break
        length, end = length / 2, middle
    return length
