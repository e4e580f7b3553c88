"""What `clipcore fit --json` prints."""

from typing import Any

import numpy as np

from clipcore.inference.summary import ratio_name
from clipcore.model import Model

LARGEST_PRINTED_COVARIANCE = 256  # parameters
TOTALS = "predicted", "actual"


def as_json(
    model: Model, level: float, sequential: bool, contrasts: list[dict[str, float]]
) -> dict[str, Any]:
    """With three or more classes, each entry about the coefficients is keyed by class first."""
    results, features = model.results(), model.schema.term_names()
    estimate, table = results.estimate, results.table(level, sequential)
    classes = list(model.schema.codes)

    def per_class(values: Any) -> Any:
        return values[0] if len(values) == 1 else dict(zip(classes, values, strict=True))

    def by_name(table: Any) -> Any:
        return per_class([dict(zip(features, row, strict=False)) for row in plain(table)])

    def tested(weights: dict[str, float]) -> dict[str, Any]:
        found = results.contrast(weights, level, sequential)
        return {"weights": weights, **dict(zip(found._fields, plain(found), strict=True))}

    intervals, has_intercept = results.intervals(level, sequential), estimate.settings.intercept
    totals = estimate.totals()
    table["note"] = results.remarks()
    if ratio_name(estimate):
        with np.errstate(over="ignore"):
            table["ratio"] = np.exp(table["estimate"])
    is_small = len(results.names) <= LARGEST_PRINTED_COVARIANCE
    return {
        "model": model.kind.name,
        **({"classes": classes} if classes else {}),
        "coef": by_name(estimate.coef),
        "intercept": per_class(plain(estimate.intercept)),
        "standard_errors": by_name(results.standard_errors()),
        "conf_int": by_name(intervals),
        "intercept_conf_int": per_class(plain(intervals[:, -1])) if has_intercept else None,
        "level": level,
        "sequential": sequential,
        "clustered": model.schema.is_clustered,
        "frequency_weights": estimate.settings.frequency_weights,
        "coef_table": plain_columns(table),
        "covariance": plain(results.covariance()) if is_small else None,
        "contrasts": [tested(weights) for weights in contrasts],
        "influential_rows": plain_columns(results.influential_rows()),
        "totals": dict(zip(TOTALS, plain(totals), strict=True)) if totals else None,
        "n_samples_seen": estimate.n_rows,
        "n_clipped": estimate.n_clipped,
        "n_skipped": model.n_skipped,
        "left_out": dict(model.schema.left_out),
    }


def plain(numbers: Any) -> Any:
    """Lists for JSON, which has no NaN."""
    return np.ma.masked_invalid(numbers).tolist()


def plain_columns(table: dict[str, Any]) -> dict[str, Any]:
    return {name: x.tolist() if x.dtype == object else plain(x) for name, x in table.items()}
