"""What a method is told."""

from dataclasses import dataclass, field

from clipcore.oracles import Oracle
from clipcore.sets import ConvexSet
from clipcore.theory import Plan


@dataclass(frozen=True)
class Settings:
    """A model's parameters, checked. Only `keep_rows` may change in mid-stream."""

    oracle: Oracle
    delta: float
    constraint: ConvexSet | None
    plan: Plan | None
    total_rows: float | None
    intercept: bool = False
    alpha: float = 0.0
    preconditioner: str = "auto"
    frequency_weights: bool = False  # whether a weight of 3 is three rows
    half_life: float | None = None
    keep_rows: bool = field(default=False, compare=False)

    def differences(self, other: "Settings") -> str:
        """The parameters of the fit in which the two differ, in words; empty if there are none."""
        return ", ".join(
            f"{name} ({ours!r} and {getattr(other, name)!r})"
            for name, ours in vars(self).items()
            if name != "keep_rows" and ours != getattr(other, name)
        )
