"""Intervals, tests and contrasts of an estimate's parameters, by name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from clipcore._checks import Array, number
from clipcore.inference.pivot import Pivot
from clipcore.methods.estimate import TARGET, Estimate, limits

LARGEST_COVARIANCE = 4096  # parameters; their matrix takes 128 MB
MOST_NAMES = 20  # in an error
OPEN_SIDES = {-1: "no lower limit", 1: "no upper limit"}
Table = dict[str, Any]  # arrays of one length, by name


class Contrast(NamedTuple):
    """A weighted sum of coefficients, its interval, and the two-sided test that it is 0."""

    estimate: float
    std_error: float
    p_value: float
    low: float
    high: float


def infinite_if_open(errors: Any, is_open: Any) -> Any:
    """An unknown error stays NaN."""
    return np.where(is_open & ~np.isnan(errors), np.inf, errors)


@dataclass(frozen=True)
class Results:
    estimate: Estimate
    schema: Any  # gives `term_names()`, `classes`, `target` and `is_clustered`

    @cached_property
    def terms(self) -> list[str]:
        """The names of one score's parameters."""
        return self._get_terms(True)

    @cached_property
    def names(self) -> list[str]:
        """The names of all the parameters. With three or more classes, each is "class: term"."""
        if len(self.estimate.coef) == 1:
            return self.terms
        return [f"{label}: {term}" for label in self.schema.classes for term in self.terms]

    def _get_terms(self, has_levels: bool) -> list[str]:
        names = self.schema.term_names(has_levels)
        return [*names, "intercept"] if self.estimate.settings.intercept else names

    def standard_errors(self) -> Array:
        errors, _ = self.estimate.errors
        return infinite_if_open(errors, self.estimate.open_sides() != 0)

    def reasons(self) -> Any:
        """For each parameter, why it has no interval; otherwise empty."""
        _, reasons = self.estimate.errors
        return reasons

    def remarks(self) -> Any:
        """For each parameter, why it has no interval or an open one; otherwise empty."""
        remarks, sides = self.reasons().flatten(), self.estimate.open_sides().ravel()
        for side, remark in OPEN_SIDES.items():
            remarks[(sides == side) & (remarks == "")] = remark
        return remarks

    def covariance(self) -> Array:
        errors = self.standard_errors().ravel()
        if len(errors) > LARGEST_COVARIANCE:
            raise ValueError(
                f"covariance_ is for up to {LARGEST_COVARIANCE:,} parameters, and this model has "
                f"{len(errors):,}; use contrast, or standard_errors_"
            )
        with np.errstate(all="ignore"):
            is_known = np.isfinite(errors)
            matrix = np.where(np.outer(is_known, is_known), self.estimate.covariance(), np.nan)
            np.fill_diagonal(matrix, errors**2)
        return matrix

    def intervals(self, level: float, sequential: bool = False) -> Array:
        return self.estimate.within(self._critical_value(level, sequential))

    def p_values(self, sequential: bool = False) -> Array:
        (errors, _), sides = self.estimate.errors, self.estimate.open_sides()
        return self._test(self.estimate.centres(), errors, sides < 0, sides > 0, sequential)

    def table(self, level: float, sequential: bool = False) -> Table:
        low, high = self.intervals(level, sequential).reshape(-1, 2).T
        return {
            "term": np.array(self.names, object),
            "estimate": self.estimate.parameters().flatten(),
            "std_error": self.standard_errors().ravel(),
            "p_value": self.p_values(sequential).ravel(),
            "low": low,
            "high": high,
        }

    def contrast(self, given: Mapping[str, float], level: float, sequential: bool) -> Contrast:
        estimate, weights = self.estimate, self._weights(given)
        used = weights != 0
        with np.errstate(all="ignore"):
            error = np.sqrt(np.maximum(estimate.variance_of(weights), 0))
            is_constrained = estimate.settings.constraint is not None
            is_pinned = is_constrained and "constraint active" in self.reasons()[used]
            if is_pinned or not np.isfinite(error):
                error = np.nan
        sides = np.sign(weights[used]) * estimate.open_sides()[used]
        open_below, open_above = (sides < 0).any(), (sides > 0).any()
        centre = weights[used] @ estimate.centres()[used]
        half_width = self._critical_value(level, sequential) * error
        low, high = limits(centre, half_width, open_below, open_above)
        p_value = self._test(centre, error, open_below, open_above, sequential)
        value = weights[used] @ estimate.parameters()[used]
        error = infinite_if_open(error, open_below or open_above)
        return Contrast(*map(float, (value, error, p_value, low, high)))

    def influential_rows(self) -> Table:
        with np.errstate(all="ignore"):
            found = self.estimate.influence()
        target = self.schema.target or "y"
        columns = [target if j == TARGET else self.terms[j] for j in found.columns.tolist()]
        return {
            "row": np.array(found.positions),
            "column": np.array(columns, object),
            "influence": np.array(found.influence),
            "clipped": np.array(found.clipped),
        }

    def places(self, names: Collection[str]) -> list[int]:
        """Where these are among the parameters."""
        found: dict[str, list[int]] = {name: [] for name in names}
        has_levels = len(self.estimate.coef) > 1 or any(
            "[" in str(name) or not name for name in names
        )
        for place, name in enumerate(self.names if has_levels else self._get_terms(False)):
            if name in found:
                found[name].append(place)
        for name, places in found.items():
            if not places:
                raise ValueError(self._no_such_term(name))
            if len(places) > 1:
                raise ValueError(f"more than one term is named {name!r}; rename the column")
        return [found[name][0] for name in names]

    def _critical_value(self, level: float, sequential: bool) -> float:
        level = number("level", level, 0, 1)
        with np.errstate(all="ignore"):
            return self._pivot(sequential).critical_value(level)

    def _test(self, centres: Any, errors: Any, below: Any, above: Any, sequential: bool) -> Any:
        """Nothing speaks against 0 if it lies on an open side, or at the centre."""
        with np.errstate(all="ignore"):
            holds_zero = below & (centres > 0) | above & (centres < 0) | (centres == 0)
            statistics = np.where(holds_zero, 0, np.divide(centres, errors))
            statistics = np.where(holds_zero & ~np.isfinite(errors), np.nan, statistics)
            return self._pivot(sequential).p_values(statistics)

    def _pivot(self, sequential: bool) -> Pivot:
        if not isinstance(sequential, bool | np.bool_):
            raise TypeError(f"sequential must be True or False, got {sequential!r}")
        return Pivot(self.estimate, sequential)

    def _weights(self, given: Mapping[str, float]) -> Array:
        if not hasattr(given, "items"):
            raise TypeError(f'a contrast is a dict such as {{"a": 1, "b": -1}}, got {given!r}')
        weights = np.zeros(self.estimate.parameters().size)
        for place, (name, weight) in zip(self.places(given.keys()), given.items(), strict=True):
            weights[place] = number(f"the weight of {name!r}", weight, -np.inf)
        if not weights.any():
            raise ValueError("a contrast needs a weight that is not 0")
        return weights.reshape(self.estimate.parameters().shape)

    def _no_such_term(self, name: Any) -> str:
        shown = ", ".join(map(repr, self.names[:MOST_NAMES]))
        shown += ", ..." if len(self.names) > MOST_NAMES else ""
        hint = " (a category's first level has none: leave it out)" if "[" in str(name) else ""
        return f"there is no term {name!r}{hint}; the terms are {shown}"
