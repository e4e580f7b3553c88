"""What a model knows of its columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clipcore._checks import real_array
from clipcore.data.batch import Batch
from clipcore.data.encoding import Encoding
from clipcore.data.features import NUMBER, Features
from clipcore.data.labels import Labels, encode
from clipcore.data.levels import Levels

ROLES = ("target", "weight", "offset", "cluster", "time")  # of the columns that are no features


@dataclass(frozen=True, eq=False)
class Schema:
    """The features, the other columns' roles if the rows came from a table, and the classes."""

    n_features: int
    feature_names: tuple[str, ...] | None = None
    classes: Labels | None = None
    target: str | None = None
    weight: str | None = None
    offset: str | None = None
    cluster: str | None = None
    time: str | None = None
    is_clustered: bool = False
    last_time: float | None = None  # in the half-life's units; None if the rows have no times
    left_out: Mapping[str, str] = field(default_factory=dict)  # as in `Features`
    encoding: Encoding | None = None  # None if each feature is a number, and is one term
    skips_gaps: bool = False
    codes: dict[Any, float] = field(init=False, repr=False)  # of the classes
    takes_arrays: bool = field(init=False, repr=False)  # as they come, with nothing to look up
    learns_arrays: bool = field(init=False, repr=False)  # and with no cluster or time

    def __post_init__(self) -> None:
        labels = [] if self.classes is None else self.classes.tolist()
        object.__setattr__(self, "codes", {label: float(k) for k, label in enumerate(labels)})
        is_plain = self.feature_names is None and self.encoding is None and not self.skips_gaps
        object.__setattr__(self, "takes_arrays", is_plain)
        needs_more = self.is_clustered or self.is_timed
        object.__setattr__(self, "learns_arrays", is_plain and not needs_more)

    @property
    def is_timed(self) -> bool:
        return self.last_time is not None

    def rewound(self) -> "Schema":
        """The schema for another pass over the same rows."""
        return replace(self, last_time=-np.inf) if self.is_timed else self

    @property
    def n_terms(self) -> int:
        return self.n_features if self.encoding is None else len(self.encoding.columns.terms)

    @property
    def n_sparse(self) -> int:
        return 0 if self.encoding is None else self.encoding.n_sparse

    def term_names(self, has_levels: bool = True) -> list[str]:
        if self.encoding is not None:
            return self.encoding.term_names(has_levels)
        return list(self.feature_names or numbered(self.n_features))

    def features(self) -> Features:
        if self.encoding is not None:
            return self.encoding.features
        return Features(dict.fromkeys(self.term_names(), NUMBER), self.left_out)

    def levels(self) -> dict[str, Levels]:
        return {} if self.encoding is None else self.encoding.levels

    def categories(self) -> list[str]:
        return list(self.levels())

    def check(self, batch: Batch) -> None:
        """Require the same features. Their names count only if both sides have them."""
        ours, theirs = self.feature_names, batch.names
        if ours is not None and theirs is not None and ours != theirs:
            raise ValueError(f"the model's features are {list(ours)}, not {list(theirs)}")
        if batch.n_features != self.n_features:
            raise ValueError(
                f"X has {batch.n_features} features, but the model has {self.n_features}"
            )
        if list(batch.categories) != self.categories():
            raise ValueError(
                f"the model's categories are {self.categories()}, not {list(batch.categories)}"
            )

    def check_clusters(self, batch: Batch) -> None:
        if self.is_clustered and batch.clusters is None:
            raise ValueError("the model's rows have clusters, so these need a cluster too")
        if batch.clusters is not None and not self.is_clustered:
            raise ValueError("the model's rows have no clusters; to give a cluster, fit afresh")

    def check_takes_offsets(self) -> None:
        if len(self.codes) > 2:
            raise ValueError("an offset adds to the log-odds of two classes, and there are more")

    def has_classes(self, labels: Any) -> bool:
        return self.codes.keys() == set(labels.tolist() if type(labels) is np.ndarray else labels)

    def targets(self, y: Any, weights: Any) -> Any:
        """y as numbers. A label becomes its place among the classes."""
        if self.classes is None:
            return y if y is None else real_array("y", y)
        code = self.codes.get(y.item()) if len(y) == 1 else None
        return encode(y, self.classes, weights) if code is None else code

    def differences(self, other: "Schema") -> str:
        """The first thing that the two disagree on, in words; empty if there is none."""
        pairs: dict[str, tuple[Any, Any]] = {
            "n_features_in_": (self.n_features, other.n_features),
            "feature_names_in_": (self.feature_names, other.feature_names),
            "the use of a cluster": (self.is_clustered, other.is_clustered),
            "the use of a time": (self.is_timed, other.is_timed),
            "classes_": (self.classes, other.classes),
            "the list of categories": (self.categories(), other.categories()),
        }
        if self.feature_names != other.feature_names and self.left_out != other.left_out:
            return f"what was left out ({dict(self.left_out)} and {dict(other.left_out)})"
        for name, (ours, theirs) in pairs.items():
            if not np.array_equal(ours, theirs):
                return f"{name} ({ours} and {theirs})"
        return ""


def numbered(n_features: int) -> list[str]:
    """The names of features that came without any."""
    return [f"x{j}" for j in range(n_features)]
