"""Features of a state and an action, for the planners that fit q instead of v."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError, LimitError
from bellfit.planning.task import MAX_FEATURES, as_floats, not_finite
from bellfit.simulators.protocols import Features


@dataclass(frozen=True)
class ActionFeatures:
    """The user's `features(observation, step)`, which returns one row for each of the environment's actions."""

    features: Features
    actions: range
    dimension: int

    @classmethod
    def checked(cls, features: Features, actions: range, observation: Any, step: int = 0) -> "ActionFeatures":
        shape = as_floats(features(observation, step), step).shape
        if shape and shape[-1] > MAX_FEATURES:
            raise LimitError(f"There are {shape[-1]:,} features, and the limit is {MAX_FEATURES:,}.")
        checked = cls(features, actions, max(shape[-1], 1) if shape else 1)
        checked(observation, step)
        return checked

    def __call__(self, observation: Any, step: int, available: Sequence[int] | None = None) -> Floats:
        """Return the rows of the available actions, or of all."""
        phi = as_floats(self.features(observation, step), step)
        if phi.shape != (len(self.actions), self.dimension):
            raise InputError(
                f"The features at step {step} have shape {phi.shape}. "
                f"Return one row for each action: shape ({len(self.actions)}, {self.dimension})."
            )
        if not np.isfinite(phi).all():
            raise not_finite(observation, step)
        return phi if available is None or len(available) == len(phi) else phi[np.subtract(available, self.actions[0])]
