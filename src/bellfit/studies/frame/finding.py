"""What a study finds: predictions beside measurements. The verdict follows from them, and is never set by hand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Draw = Callable[["Axes"], object]

KINDS = {
    "run": "A run of the algorithm",
    "exact": "An exact calculation",
    "construction": "Only a construction",
}


@dataclass(frozen=True)
class Check:
    """One quantity, as the theory predicts it and as it was measured. A NaN fails every relation."""

    quantity: str
    measured: float
    relation: Literal["=", "<=", ">="]
    predicted: float
    tolerance: float

    @property
    def slack(self) -> str:
        """The tolerance as it is shown, or nothing where it only allows for rounding."""
        return f"± {self.tolerance:.2g}" if self.tolerance > 1e-6 else ""

    @property
    def holds(self) -> bool:
        low = self.relation == "<=" or self.measured >= self.predicted - self.tolerance
        high = self.relation == ">=" or self.measured <= self.predicted + self.tolerance
        return low and high


def equal(quantity: str, *, measured: float, predicted: float, tolerance: float = 1e-9) -> Check:
    return Check(quantity, float(measured), "=", float(predicted), float(tolerance))


def at_most(quantity: str, *, measured: float, predicted: float, tolerance: float = 0.0) -> Check:
    return Check(quantity, float(measured), "<=", float(predicted), float(tolerance))


def at_least(quantity: str, *, measured: float, predicted: float, tolerance: float = 0.0) -> Check:
    return Check(quantity, float(measured), ">=", float(predicted), float(tolerance))


@dataclass(frozen=True, eq=False)
class Finding:
    checks: Sequence[Check]
    shows: str  # what was run, and what that can and cannot show
    figure: Draw | None = None

    def __post_init__(self) -> None:
        quantities = [check.quantity for check in self.checks]
        assert quantities, "a finding with no check cannot fail"
        assert len(set(quantities)) == len(quantities), "each check needs its own name"

    @property
    def holds(self) -> bool:
        return all(check.holds for check in self.checks)
