"""The table that `summary()` returns."""

from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import Any, Self

import numpy as np

from clipcore.inference.results import OPEN_SIDES, Contrast, Results, Table
from clipcore.methods.estimate import Estimate
from clipcore.oracles import Logistic, Tweedie

MOST_TERMS = 50
MOST_COLUMNS = MOST_ROWS = 3  # named in the line on influential rows
LEAST_P_VALUE = 1e-4  # that is shown
FEWEST_DIGITS, MOST_DIGITS, ERROR_DIGITS = 6, 15, 3  # significant ones
WHY_OPEN = "a class is separated, or a level has no events, so the data set no limit on that side"


class Summary(str):
    """A string that shows itself unquoted at a prompt, and as a table in a notebook."""

    html = ""

    @classmethod
    def of(cls, title: str, rows: list[list[str]], notes: list[str]) -> Self:
        """The first row is the header. A shorter one ends in a remark that spans the rest."""
        summary = cls("\n".join([title, *as_lines(rows), "", *notes]))
        summary.html = as_html(title, rows, notes)
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def summarise(
    title: str,
    results: Results,
    level: float,
    sequential: bool,
    max_terms: int | None,
    left_out: str,
) -> Summary:
    estimate, table = results.estimate, results.table(level, sequential)
    percent, ratio = f"{100 * level:g}%", ratio_name(estimate)
    header = ["", "estimate", "std. error", f"{percent} low", f"{percent} high", "p-value"]
    rows = [header + [ratio] if ratio else header]
    reasons, n_terms = results.reasons().ravel(), len(results.names)
    shown = shown_terms(n_terms, max_terms)
    rows += [term_row(table, j, reasons[j], bool(ratio)) for j in shown]
    if n_hidden := n_terms - len(shown):
        rows.insert(1 + (len(shown) + 1) // 2, ["...", f"({n_hidden:,} more in coef_table)"])
    notes = [
        f"Rows seen: {estimate.n_rows:,}",
        f"Clipped: {estimate.n_clipped:,} ({estimate.n_clipped / estimate.n_rows:.3%})",
        influence_note(results.influential_rows()),
        f"Left out: {left_out}" if left_out else "",
        *open_notes(results),
        loss_note(estimate),
        totals_note(estimate),
        interval_note(results, sequential),
    ]
    return Summary.of(title, rows, [note for note in notes if note])


def shown_terms(n_terms: int, most: int | None) -> Sequence[int]:
    """The first and the last."""
    if most is None or n_terms <= most:
        return range(n_terms)
    return [*range((most + 1) // 2), *range(n_terms - most // 2, n_terms)]


def ratio_name(estimate: Estimate) -> str:
    """What a coefficient's exponential is, if anything."""
    oracle = estimate.settings.oracle
    if isinstance(oracle, Logistic):
        return "odds ratio"
    return "ratio" if isinstance(oracle, Tweedie) else ""


def term_row(table: Table, j: int, reason: str, has_ratio: bool) -> list[str]:
    value, error, p_value = table["estimate"][j], table["std_error"][j], table["p_value"][j]
    digits = significant_digits(value, error)
    cells = [printable(table["term"][j]), f"{value:.{digits}g}"]
    if reason:
        return [*cells, f"({reason})"]
    cells.append(f"{error:.{ERROR_DIGITS}g}")
    cells += [f"{table[end][j]:.{digits}g}" for end in ("low", "high")]
    cells.append(f"<{LEAST_P_VALUE:.4f}" if p_value < LEAST_P_VALUE else f"{p_value:.4f}")
    with np.errstate(over="ignore"):
        return [*cells, f"{np.exp(value):.4g}"] if has_ratio else cells


def significant_digits(value: Any, error: Any) -> int:
    """Enough to tell the ends of the interval apart."""
    if value == 0 or not error > 0:
        return FEWEST_DIGITS
    digits = np.log10(abs(value)) - np.log10(error) + ERROR_DIGITS
    return int(np.clip(digits, FEWEST_DIGITS, MOST_DIGITS))


def printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def first_few(items: Sequence[Any], most: int) -> str:
    return ", ".join(map(str, items[:most])) + (", ..." if len(items) > most else "")


def influence_note(found: Table) -> str:
    if not len(found["row"]):
        return ""
    columns: Counter[str] = Counter(found["column"])
    counts = [f"{count:,} in {name!r}" for name, count in columns.most_common()]
    return (
        f"Influential rows: {first_few(counts, MOST_COLUMNS)}; "
        f"at row {first_few(found['row'], MOST_ROWS)}; "
        f"up to {found['influence'][0]:.3g} standard errors each"
    )


def open_notes(results: Results) -> list[str]:
    remarks, notes = results.remarks(), []
    for what in OPEN_SIDES.values():
        if names := [printable(results.names[j]) for j in np.flatnonzero(remarks == what)]:
            notes.append(f"With {what}: {first_few(names, MOST_COLUMNS)} ({WHY_OPEN})")
    return notes


def loss_note(estimate: Estimate) -> str:
    if not (losses := estimate.losses()):
        return ""
    own, constant = losses
    return f"{estimate.loss_kind} loss: {own:.6g} (constant model: {constant:.6g})"


def totals_note(estimate: Estimate) -> str:
    predicted, actual = estimate.totals() or (0, 0)
    if actual == 0:
        return ""
    return f"Predicted over actual: {predicted / actual:.4f} ({predicted:.6g} / {actual:.6g})"


def interval_note(results: Results, sequential: bool) -> str:
    kinds = {
        "clustered": results.schema.is_clustered,
        "with weights as counts": results.estimate.settings.frequency_weights,
        "sequential": sequential,
    }
    parts = [results.estimate.interval_method, *(kind for kind in kinds if kinds[kind])]
    return f"Intervals: {', '.join(parts)}"


def contrast_note(weights: dict[str, float], found: Contrast) -> str:
    terms = " ".join(f"{weight:+g} {printable(name)}" for name, weight in weights.items())
    if np.isnan(found.std_error):
        return f"Contrast {terms}: {found.estimate:.6g} (its error is unknown)"
    return (
        f"Contrast {terms}: {found.estimate:.6g}, from {found.low:.6g} to {found.high:.6g} "
        f"(std. error {found.std_error:.3g}, p-value {found.p_value:.3g})"
    )


def as_lines(rows: list[list[str]]) -> list[str]:
    size = len(rows[0])
    aligned = [row if len(row) == size else row[:-1] for row in rows]
    widths = [max(len(row[i]) for row in aligned if i < len(row)) for i in range(size)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def as_html(title: str, rows: list[list[str]], notes: list[str]) -> str:
    header, *body = [[escape(cell) for cell in row] for row in rows]
    lines = [f"<table><caption>{escape(title)}</caption>"]
    lines.append(f"<thead><tr>{''.join(f'<th>{cell}</th>' for cell in header)}</tr></thead><tbody>")
    for name, *cells, last in body:
        middle, span = "".join(f"<td>{cell}</td>" for cell in cells), len(header) - len(cells) - 1
        lines.append(f'<tr><th>{name}</th>{middle}<td colspan="{span}">{last}</td></tr>')
    lines.append(f"</tbody></table><p>{'<br>'.join(map(escape, notes))}</p>")
    return "\n".join(lines)
