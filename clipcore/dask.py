"""Fitting on Dask arrays and data frames: a model for each partition, merged in a tree."""

import copy
import re
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from clipcore import sharding
from clipcore._extras import needs_extra
from clipcore.admission import NEEDS_CLOCK
from clipcore.data.arrays import ArrayReader
from clipcore.data.cells import Cells
from clipcore.data.features import Features, choose_features, head_size, look_ahead
from clipcore.data.frames import names_of
from clipcore.data.labels import find_missing, refuse_missing
from clipcore.estimators.base import ClippedEstimator, Estimator, adopt, new_model
from clipcore.model import Model

with needs_extra("dask"):
    import dask.array as da
    from dask.base import compute, is_dask_collection
    from dask.delayed import delayed

__all__ = ["fit"]

FAN_IN = 8
# A shard of so few rows would carry them all, so neighbours this small share one, up to a limit.
SMALL_PARTITION, GROUP_ROWS, GROUP_CELLS = 1 << 14, 1 << 18, 1 << 22
ROLES = "y", "sample_weight", "offset", "cluster", "time"
SHUFFLE = re.compile("(disk|task|simple|p2p)shuffle|hashjoin|broadcastjoin")  # in a task's name
BY_NAME = 'keep all the columns in one data frame, and pass the target by name: fit(model, X, "y")'

Group = list[tuple[int, int, Any]]  # partitions: each one's index, first row and columns


def fit(
    estimator: Estimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    cluster: Any = None,
    time: Any = None,
) -> Estimator:
    """Fit the estimator afresh, on the current Dask scheduler, and return it.

    Parameters
    ----------
    estimator
        Any clipcore estimator without a plan. A failed first pass leaves it as it was.
    X : Dask array or data frame
    y, sample_weight, offset, cluster, time : Dask array or series, or the name of a column of X
        They must be cut into the same partitions as X. Arrays of known length are recut to match.
        Prefer names: separate collections that Dask would shuffle apart are refused. The mean
        ignores y.
    """
    if not isinstance(estimator, ClippedEstimator):
        raise TypeError(f"fit takes a clipcore estimator, got {type(estimator).__name__}")
    model = new_model(estimator)
    if model.settings.plan is not None:
        raise ValueError("a plan is one sequential pass, and cannot be spread over partitions")
    if model.settings.half_life is not None and time is None:
        raise ValueError(NEEDS_CLOCK)
    supervised, classifies = model.kind.supervised, model.kind.classifies
    if supervised and y is None:
        raise ValueError(f"{type(estimator).__name__} needs a target y")
    if offset is not None and not supervised:
        raise ValueError("an offset is only for a regression")
    X = align("X", X, X)
    given = (y if supervised else None), sample_weight, offset, cluster, time
    roles = {
        name: align(name, values, X)
        for name, values in zip(ROLES, given, strict=True)
        if values is not None
    }
    X, roles = in_one_frame(X, roles)
    require_same_order(X, roles)
    skips = model.options.missing == "skip"
    if classifies or sample_weight is not None or not known_length(X):
        n_rows, lengths, classes = survey(X, roles, classifies, skips)
    else:
        n_rows, lengths, classes = len(X), X.chunks[0], None
    if not n_rows:
        raise ValueError("there are no rows to learn from")

    parts = partitions(X=X, **roles)
    reader = model.reader(more_to_come=False)
    if X.ndim == 2 and names_of(X) is not None:
        reader = replace(reader, chosen=first_features(parts, reader))
    if not len(lengths) == len(parts) == X.npartitions:  # Dask has fused some, by the columns read
        lengths = compute(*map(delayed(count_rows), parts))
    # Partitions that forget need not be in order of time, so each stays by itself.
    most_rows = 0 if time is not None else min(GROUP_ROWS, GROUP_CELLS // width_of(X))
    one_pass = partial(spread, grouped(parts, lengths, most_rows), reader, classes)
    try:
        sharding.fit_partitions(model, one_pass, n_rows, sum(lengths))
        model.n_skipped = n_rows - model.n_rows if skips else None
    finally:
        adopt(estimator, model)
    return estimator


def first_features(parts: list[Any], reader: ArrayReader) -> Features:
    """Judge a frame's columns by its first rows, once for all the partitions."""
    read = delayed(partial(head_of, reader))
    heads = (read(part).compute() for part in parts)
    head, _ = look_ahead(((cells, None) for cells in heads if cells.n_rows), reader.options, False)
    return choose_features([cells for cells, _ in head], reader.options, are_named=False)


def count_rows(part: dict[str, Any]) -> int:
    return part["X"].shape[0]


def head_of(reader: ArrayReader, part: dict[str, Any]) -> Cells:
    X = part["X"]
    return reader.cells(X.head(head_size(X.shape[1])))


def width_of(X: Any) -> int:
    return max(X.shape[1], 1) if X.ndim == 2 else 1


def grouped(parts: list[Any], lengths: Any, most_rows: int) -> list[Group]:
    groups: list[Group] = []
    first = room = 0
    for index, (part, length) in enumerate(zip(parts, lengths, strict=True)):
        if not groups or length > min(room, SMALL_PARTITION):
            groups.append([])
            room = most_rows if length <= SMALL_PARTITION else 0
        groups[-1].append((index, first, part))
        first, room = first + length, room - length
    return groups


def spread(groups: list[Group], reader: ArrayReader, classes: Any, start: Model) -> Model:
    """One pass: each group goes on from a copy of `start`, and the shards merge in a tree."""
    job = delayed((start, reader, classes), traverse=False)
    level = [delayed(fit_partitions)(job, group) for group in groups]
    while len(level) > 1:
        level = [delayed(merge_some)(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
    if (merged := level[0].compute()) is None:
        raise ValueError("there are no rows to learn from")
    return merged


def known_length(X: Any) -> bool:
    return isinstance(X, da.Array) and not np.isnan(X.shape[0])


def align(name: str, values: Any, X: Any) -> Any:
    """Return `values` in the form and the partitions of X. A column's name stays one."""
    if isinstance(values, str):
        if values not in list(getattr(X, "columns", [])):
            raise ValueError(f"{name}={values!r} is not a column of X")
        return values
    if not (is_dask_collection(values) and hasattr(values, "ndim")):
        raise TypeError(
            f"{name} must be a Dask array, frame or series, got {type(values).__name__}"
        )
    if isinstance(X, da.Array):
        values = values if isinstance(values, da.Array) else values.to_dask_array()
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    elif isinstance(values, da.Array):
        raise TypeError(f"{name} must be a Dask series or a column's name, as X is a frame")
    if known_length(X) and known_length(values):
        if len(values) != len(X):
            raise ValueError(f"X has {len(X)} rows, but {name} has {len(values)}")
        values = values.rechunk({0: X.chunks[0]})
    wanted = X.numblocks[0] if isinstance(X, da.Array) else X.npartitions
    if values.npartitions != wanted:
        raise ValueError(f"X has {wanted} partitions, but {name} has {values.npartitions}")
    return values


def in_one_frame(X: Any, roles: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """If X and the other columns were all picked from one frame, pick them at once, by name."""
    parents = {name: parent_of(values) for name, values in roles.items()}
    if not roles or X.ndim != 2 or any(parent is None for parent in parents.values()):
        return X, roles
    names = {role: values.name for role, values in roles.items()}
    header = [*getattr(X, "columns", []), *names.values()]
    if (frame := parent_of(X)) is None or len(set(header)) < len(header):
        return X, roles
    if any(parent._name != frame._name for parent in parents.values()):
        return X, roles
    return type(X)(frame)[header], names


def parent_of(values: Any) -> Any:
    """The expression of the frame whose named columns these are, or None."""
    expression: Any = getattr(values, "expr", None)
    if type(expression).__name__ not in ("Projection", "Drop"):
        return None
    has_names = values.ndim == 2 or isinstance(values.name, str)
    return expression.frame if has_names else None


def require_same_order(X: Any, roles: dict[str, Any]) -> None:
    """Each shuffle leaves a partition's rows in an order of its own, so all must share theirs."""
    separate = {name: values for name, values in roles.items() if not isinstance(values, str)}
    ours = shuffles_in(X) if separate else None
    for name, values in separate.items():
        if shuffles_in(values) != ours:
            raise ValueError(
                f"X and {name} are shuffled apart, as by shuffle, merge, set_index or sort_values, "
                f"so their rows cannot be paired; {BY_NAME}"
            )


def shuffles_in(values: Any) -> set[str]:
    graph = (values if isinstance(values, da.Array) else values.optimize()).__dask_graph__()
    steps = {str(key[0] if isinstance(key, tuple) else key) for key in graph}
    return set(filter(SHUFFLE.search, steps))


def partitions(**columns: Any) -> list[Any]:
    """A delayed dict for each partition. Dask fuses its inputs, so they are made on one worker.

    A column that is given by name is taken out of X there.
    """
    named = {role: name for role, name in columns.items() if isinstance(name, str)}
    columns = {role: values for role, values in columns.items() if role not in named}
    gather, (first, *others) = partial(bundle, list(columns), named), columns.values()
    if isinstance(first, da.Array):
        pairs = [(a, ["row", name][: a.ndim]) for name, a in columns.items()]
        meta = np.empty(0, object)
        bundles = da.blockwise(gather, ["row"], *chain(*pairs), align_arrays=False, meta=meta)
    else:
        bundles = first.map_partitions(gather, *others, meta=(None, object), enforce_metadata=False)
    return list(bundles.to_delayed())


def bundle(roles: list[str], named: dict[str, str], *parts: Any) -> dict[str, Any]:
    """Dask gives the one block of a 2-D array in a list."""
    part = {k: p[0] if isinstance(p, list) else p for k, p in zip(roles, parts, strict=True)}
    X = part["X"]
    for role, values in part.items():
        if hasattr(X, "iloc") and not X.index.equals(values.index):
            raise ValueError(f"the indexes of X and {role} differ within a partition; {BY_NAME}")
    if named:
        part["X"] = X.drop(columns=list(named.values()))
    return part | {role: X[name] for role, name in named.items()}


def survey(X: Any, roles: dict[str, Any], labelled: bool, skips: bool) -> tuple[int, Any, Any]:
    """The rows that have weight, the partitions' lengths, and the classes. X is seldom read."""
    needed = {role: roles[role] for role in ("y", "sample_weight") if role in roles}
    if names := [name for name in needed.values() if isinstance(name, str)]:
        X = X[list(dict.fromkeys(names))] if len(names) == len(needed) else X
    elif needed:
        X = next(iter(needed.values()))
    parts = partitions(X=X, **needed)
    found = compute(*(delayed(survey_partition)(part, labelled, skips) for part in parts))
    counts, lengths, labels = zip(*found, strict=True)
    return sum(counts), lengths, np.unique(np.concatenate(labels)) if labelled else None


def survey_partition(part: dict[str, Any], labelled: bool, skips: bool) -> tuple[int, Any, Any]:
    """The count of rows that have weight, and of all; and for a classifier, their classes."""
    rows, weights = part.get("y", part["X"]), weights_of(part)
    n_rows = rows.shape[0] if weights is None else int(np.count_nonzero(weights))
    if not labelled:
        return n_rows, rows.shape[0], None
    y = np.asarray(rows).ravel()
    if y.dtype.kind in "fO" and not skips:
        refuse_missing(y, weights)
    y = y if weights is None else y[weights != 0]
    return n_rows, rows.shape[0], np.unique(y[~find_missing(y)] if skips else y)


def weights_of(part: dict[str, Any]) -> Any:
    return np.asarray(part["sample_weight"]) if "sample_weight" in part else None


def fit_partitions(job: tuple[Model, ArrayReader, Any], group: Group) -> Model | None:
    """A new model each time, so that a task may run again after its worker is lost."""
    start, reader, classes = job
    shard = copy.deepcopy(start)
    for index, first, part in group:
        X, weights = part["X"], weights_of(part)
        if not X.shape[0] or weights is not None and not weights.any():
            continue
        try:
            others = map(part.get, ["offset", "cluster", "time"])
            batch = replace(reader.batch(X, part.get("y"), weights, *others), start=first)
            if batch.has_weight():
                sharding.learn_partition(shard, batch, classes, start.method is None)
        except ValueError as error:
            raise ValueError(f"partition {index}: {error}") from error
    return shard if shard.n_rows > start.n_rows else None


def merge_some(*shards: Any) -> Any:
    fitted = [shard for shard in shards if shard is not None]
    return sharding.merge(fitted) if fitted else None
