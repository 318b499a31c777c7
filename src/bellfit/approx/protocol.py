"""What the Bellman loop asks of a function class."""

from typing import Protocol, runtime_checkable

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats


class QFunction(Protocol):
    """A fitted function. To be saved, it is a dataclass of arrays and numbers, named in `policies/file.py`."""

    def __call__(self, states: Floats) -> Floats:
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

    def adapt(self, targets: Floats) -> None: ...


@runtime_checkable
class FunctionClass(Protocol):
    """Settings only. `bind` leaves them as they were."""

    def bind(self, sample: Sample, rng: np.random.Generator) -> Fitter: ...
