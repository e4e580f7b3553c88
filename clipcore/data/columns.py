"""The columns wanted from a table, and their roles."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

from clipcore.data.features import Features, TableOptions, listed
from clipcore.data.schema import ROLES


@dataclass
class Columns:
    """Without `features`, the first table decides: all its other columns that have a name."""

    features: list[str] | None
    target: str | None = None
    weight: str | None = None
    offset: str | None = None
    cluster: str | None = None
    time: str | None = None
    labelled: bool = False  # whether the target holds class labels
    options: TableOptions = TableOptions()
    chosen: Features | None = None  # what the model knows, or else what the first rows show
    text: set[str] | None = None  # until then, the features that CSV gives as text
    keeps_empty_rows: bool = False  # whether a line of bare delimiters is a row, or is blank
    keep: Sequence[str] = ()  # to be carried along as they are, features or not
    are_named: bool = field(init=False)  # by the user
    seen: set[str] = field(default_factory=set)  # the tables' columns so far, `loosely`

    def __post_init__(self) -> None:
        self.are_named = self.features is not None

    def names(self) -> list[str]:
        return [*(self.features or []), *self.role_names()]

    def role_names(self) -> list[str]:
        return list(filter(None, self.roles().values()))

    def roles(self) -> dict[str, str | None]:
        return {role: getattr(self, role) for role in ROLES}

    def locate(self, header: Sequence[str]) -> list[int]:
        """The position of each of `names()`, and of `keep`. Padding and case only break ties."""
        index = defaultdict(list)
        for j, name in enumerate(header):
            index[loosely(name)].append(j)

        def find(name: str) -> int:
            alike = index[loosely(name)]
            found = [j for j in alike if header[j] == name] or alike
            if not found:
                raise ValueError(f"there is no column {name!r}; the columns are {listed(header)}")
            if len(found) > 1:
                raise ValueError(f"there is more than one column {name!r}")
            return found[0]

        if self.features is None:
            taken = set(map(find, self.names()))
            self.features = [name for j, name in enumerate(header) if name and j not in taken]
        positions = list(map(find, self.names()))
        if repeated := [j for j, count in Counter(positions).items() if count > 1]:
            raise ValueError(f"the column {header[repeated[0]]!r} was chosen twice")
        self.warn_of_late(header)
        return [*positions, *map(find, self.keep)]

    def warn_of_late(self, header: Sequence[str]) -> None:
        """Where every column was to be a feature, one that the first table lacked is lost."""
        if self.are_named:
            return
        late = [name for name in header if name and loosely(name) not in self.seen]
        if late and self.seen:
            warnings.warn(
                f"left out {listed(late)}, which the first file or chunk lacks; to choose the "
                "features, name them (features=, or --features)",
                stacklevel=2,
            )
        self.seen.update(map(loosely, late))

    def select(self, schema: Any) -> list[str]:
        """The columns' names in an Arrow schema. A pandas index is no feature unless asked for."""
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        asked = {*self.names(), *self.keep}
        header = [name for name in schema.names if name not in index or name in asked]
        return [header[j] for j in self.locate(header)]

    def is_label(self, name: str) -> bool:
        return self.labelled and name == self.target

    def categories(self) -> set[str]:
        """The features that are known to be categories, so far."""
        return set(self.options.categorical if self.chosen is None else self.chosen.categories)

    def as_text(self) -> set[str]:
        """The features, cluster and timestamps that a CSV file is not to parse as numbers."""
        timestamps = self.time if self.options.half_life_is_duration else None
        others = set(filter(None, [self.cluster, timestamps]))
        if self.chosen is not None:
            return {*self.chosen.categories, *self.chosen.left_out, *others}
        return self.categories() | (self.text or set()) | others


def loosely(name: str) -> str:
    return normalize("NFC", name.strip().casefold())


def choose_columns(
    features: Sequence[str] | None,
    supervised: bool,
    known: Features | None,
    target: str | None = None,
    weight: str | None = None,
    offset: str | None = None,
    cluster: str | None = None,
    time: str | None = None,
) -> Columns:
    """A model's `known` features bind the choice. For the mean, a target is one more feature."""
    if features is not None:
        features = [features] if isinstance(features, str) else list(features)
    for name in [*(features or []), target, weight, offset, cluster, time]:
        if not isinstance(name, str | None):
            raise TypeError(f"columns are chosen by name, got {name!r}")
    if supervised:
        target = target or "y"
    elif target:
        features, target = list(dict.fromkeys([*(features or []), target])), None
    if known is not None:
        if features is not None and sorted(features) != sorted(known.kinds):
            raise ValueError(f"the model's features are {list(known.kinds)}, not {features}")
        features = list(known.kinds)
    weight, offset, cluster, time = (name or None for name in (weight, offset, cluster, time))
    return Columns(features, target, weight, offset, cluster, time, chosen=known)
