"""A table's levels, pairs of levels and gaps as strict JSON."""

from dataclasses import replace
from typing import Any

import numpy as np

from clipcore._checks import require
from clipcore.checkpoint.bindings import (
    FEATURE_KINDS,
    build_instance,
    get_stored_fields,
    invert_mapping,
)
from clipcore.checkpoint.format2 import PRESENCE
from clipcore.checkpoint.validation import look_up
from clipcore.data.effects import pair, unpair
from clipcore.data.encoding import Encoding, Presence
from clipcore.data.features import Features, TableOptions
from clipcore.data.levels import Levels


def encode_encoding(encoding: Encoding) -> dict[str, Any]:
    stored_kinds = invert_mapping(FEATURE_KINDS)
    return {
        "kinds": {name: stored_kinds[kind] for name, kind in encoding.features.kinds.items()},
        "levels": [
            {
                "labels": levels["labels"].tolist(),
                "ranks": np.ma.masked_invalid(levels["ranks"]).tolist(),
                "counts": levels["counts"].tolist(),
            }
            for levels in map(get_stored_fields, encoding.levels.values())
        ],
        "pairs": [np.array(unpair(pairs)).tolist() for pairs in encoding.pairs.values()],
        "presence": [
            [presence[key] for key in PRESENCE]
            for presence in map(get_stored_fields, encoding.presence.values())
        ],
    }


def decode_encoding(
    saved: dict[str, Any], left_out: dict[str, str], options: TableOptions, has_intercept: bool
) -> Encoding:
    kinds = {name: look_up(FEATURE_KINDS, kind) for name, kind in saved["kinds"].items()}
    features = Features(kinds, left_out)
    require(options.named() <= set(features.kinds), "its parameters name an unknown feature")
    blank = Encoding.blank(features, options, has_intercept)
    levels = dict(zip(blank.levels, map(decode_levels, saved["levels"]), strict=True))
    pairs = {
        names: decode_pairs(ids, [len(levels[name]) for name in names])
        for names, ids in zip(blank.pairs, saved["pairs"], strict=True)
    }
    presence = dict(zip(blank.presence, map(decode_presence, saved["presence"]), strict=True))
    return replace(blank, levels=levels, pairs=pairs, presence=presence)


def decode_levels(saved: dict[str, Any]) -> Levels:
    labels, counts = saved["labels"], np.array(saved["counts"], np.int64)
    ranks = np.array(saved["ranks"], float)
    require(labels, "a category has no levels")
    ids = {label: k for k, label in enumerate(labels)}
    require(
        counts.shape == ranks.shape == (len(ids),) == (len(labels),) and (counts > 0).all(),
        "a category's levels are not distinct, each with its rows",
    )
    alphabet = np.array(sorted(ids.values(), key=labels.__getitem__))
    ranks[np.isnan(ranks)] = np.inf
    record = {"labels": np.array(labels, object), "ranks": ranks, "counts": counts}
    return build_instance(Levels, record, ids=ids, alphabet=alphabet)


def decode_pairs(saved: list[list[int]], sizes: list[int]) -> Any:
    ids = np.array(saved, np.int64).reshape(2, -1)
    pairs = pair(*ids)
    require(
        ids.min() >= 0 and (ids.max(axis=1) < sizes).all() and (np.diff(pairs) > 0).all(),
        "an interaction's pairs are not its categories' levels, in order",
    )
    return pairs


def decode_presence(saved: list[Any]) -> Presence:
    n_missing, n_present, mean = int(saved[0]), int(saved[1]), float(saved[2])
    require(
        min(n_missing, n_present) >= 0 and n_missing + n_present and np.isfinite(mean),
        "a column's counts of gaps are wrong",
    )
    return build_instance(Presence, dict(zip(PRESENCE, (n_missing, n_present, mean), strict=True)))
