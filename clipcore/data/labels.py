"""Class labels, and their codes 0, 1, 2, ..."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipcore._checks import Array

Labels = NDArray[Any]
FIRST_LABELS = 1024  # these usually show every class
FEW_CLASSES = 16  # comparing with each of these is quicker than looking labels up


def find_classes(y: Labels, weights: Array | None, given: Any, more_to_come: bool) -> Labels:
    """The sorted classes: those given, or those among the rows that have weight."""
    check_weights(y, weights)
    if y.dtype.kind in "fO":
        refuse_missing(y, weights)
    if given is None:
        y = y if weights is None else y[weights != 0]
        classes = np.unique(y[:FIRST_LABELS])  # sorting all of y would take longer than the fit
        classes = np.union1d(classes, y[~matches(y, classes)[1]])
    else:
        classes = np.unique(given)
    if not set(classes.tolist()) <= {0, 1}:
        refuse_measurements(classes)
    if len(classes) >= 2:
        return classes
    if more_to_come and given is None and set(classes.tolist()) <= {0, 1}:
        return np.array([0, 1], classes.dtype)
    advice = "; list them all in classes=" if more_to_come else ""
    raise ValueError(f"y needs two classes or more, got {len(classes)} class: {classes}{advice}")


def refuse_measurements(classes: Labels) -> None:
    """The message starts as scikit-learn's does."""
    if classes.dtype.kind == "f" and not all(map(float.is_integer, classes.astype(float))):
        raise ValueError("Unknown label type: continuous. Labels are whole numbers or text.")
    if classes.dtype.kind in "Oc" and not isinstance(classes[0], str):
        raise ValueError("Unknown label type: objects that are not text. Give y a NumPy dtype.")


def check_weights(y: Labels, weights: Array | None) -> None:
    if weights is not None and weights.shape != y.shape:
        raise ValueError(f"sample_weight has shape {weights.shape}, but y has shape {y.shape}")


def find_missing(y: Labels) -> Any:
    if y.dtype.kind != "O":
        return y != y
    return np.array([not isinstance(label, str | int) and is_missing(label) for label in y], bool)


def refuse_missing(y: Labels, weights: Array | None) -> None:
    missing = ~np.isfinite(y) if y.dtype.kind == "f" else find_missing(y)
    if weights is not None:
        missing &= weights != 0
    if missing.any():
        row = missing.argmax()
        raise ValueError(f"y contains {'inf' if 'inf' in str(y[row]) else 'NaN'} at row {row}")


def is_missing(label: Any) -> bool:
    """None, or something that is not plainly equal to itself, like NaN and pandas' NA."""
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def matches(y: Labels, classes: Labels) -> tuple[Any, Any]:
    """Each label's code, and whether it is one of the classes at all."""
    if len(classes) > FEW_CLASSES or y.dtype.kind == "O":  # pandas' NA cannot be compared
        lookup = {label: code for code, label in enumerate(classes.tolist())}
        codes = np.array([lookup.get(label, -1) for label in y.tolist()], int)
        return codes, codes >= 0
    codes, known = np.zeros(len(y), np.uint8), np.zeros(len(y), bool)
    for code, label in enumerate(classes):
        same = y == label
        known |= same
        codes += same * np.uint8(code)
    return codes, known


def encode(y: Labels, classes: Labels, weights: Array | None) -> Array:
    check_weights(y, weights)
    codes, known = matches(y, classes)
    if weights is not None:
        known |= weights == 0
    if not known.all():
        if y.dtype.kind in "fO":
            refuse_missing(y, weights)
        row = known.argmin()
        raise ValueError(
            f"y has the label {y.tolist()[row]!r} at row {row}, which is not among the classes "
            f"{classes.tolist()}; list them all in classes= at the first call"
        )
    return codes.astype(np.float64)
