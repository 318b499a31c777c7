"""What the Bellman loop asks of a function class."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats
from bellfit.base.progress import Progress


class QFunction(Protocol):
    """A fitted function. To be saved, it is a dataclass of arrays and numbers, named in `policies/format.py`."""

    def __call__(self, states: Floats, /) -> Floats:
        """Map encoded states (rows, columns) to values (rows, actions)."""


class Fitter(Protocol):
    """A function class bound to a sample, with the work that does not depend on the targets already done."""

    linear: bool  # whether `fit` is a linear map, so that the loop may solve for its fixed point

    def fit(self, targets: Floats) -> Floats:
        """Regress the cells' mean targets, weighted by their counts. Return q at the sample's (states, actions)."""

    def function(self) -> QFunction:
        """Return the latest fit."""


@runtime_checkable
class Adaptive(Protocol):
    """A fitter with a costly structure, such as trees. The loop reshapes it first, and then at a few iterations."""

    def adapt(self, targets: Floats, *, rough: bool = False) -> None:
        """A `rough` structure is cheaper, and serves only until the next."""


@dataclass(frozen=True, eq=False)
class BellmanProblem:
    """What the loop would iterate, for a fitter that makes its backups a batch at a time."""

    choices: Floats  # (states, actions) the policy's probabilities, or if `greedy` 1 where an action is eligible
    greedy: bool
    gamma: float
    steps: float  # the effective horizon
    logged_steps: float  # the same, where episodes end as often as in the log
    limits: tuple[float, float]  # No state's value lies outside these.
    backups: int | None  # exactly so many from v = 0, or as many as the fitter likes


@runtime_checkable
class Descending(Protocol):
    """A fitter that takes gradient steps. It needs the next states themselves, as a gradient may pass through them."""

    linear: bool

    def descend(self, problem: BellmanProblem, progress: Progress) -> int:
        """Train, and return the number of backups made."""

    def function(self) -> QFunction: ...


@runtime_checkable
class FunctionClass(Protocol):
    """Settings only. `bind` leaves them as they were."""

    def bind(self, sample: Sample, rng: np.random.Generator) -> Fitter | Descending: ...
