"""What is to be planned: the features, the horizon and the discount, checked once."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError, LimitError
from bellfit.simulators.protocols import Features, Outcome, Resettable

MAX_FEATURES = 5_000
MAX_STEPS = 1_000_000
_ARRAY, _FLOAT = np.ndarray, np.dtype(float)


class State(NamedTuple):
    """A state that the simulator has been in."""

    observation: Any
    step: int
    psi: Floats
    checkpoint: Any


def check_timing(horizon: int | None, gamma: float) -> None:
    if not isinstance(gamma, numbers.Real) or not 0 <= gamma <= 1:
        raise InputError(f"gamma is {gamma!r}. Give a discount from 0 to 1.")
    if horizon is None and gamma == 1:
        raise InputError("Give a horizon, a discount (gamma) below 1, or both.")
    if horizon is not None and check_count("horizon", horizon) > MAX_STEPS:
        raise LimitError(f"The horizon is {horizon:,}, and the limit is {MAX_STEPS:,}.")


def steps_until_negligible(gamma: float, share: float) -> int:
    """Return the first step whose discount is at most `share`."""
    steps = max(1, math.ceil(math.log(share) / math.log(gamma))) if gamma > 0 and share < 1 else 1
    if steps > MAX_STEPS:
        raise LimitError(f"At gamma = {gamma} an episode takes over {MAX_STEPS:,} steps. Lower it, or give a horizon.")
    return steps


def as_floats(returned: Any, step: int) -> Floats:
    """Return a copy of what the user's features returned, since they may use that array again."""
    try:
        return np.array(returned, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The features at step {step} are {returned!r:.80}. Return an array of numbers.") from error


@dataclass(frozen=True)
class Task:
    """The value of a state is `psi(observation, step) @ theta`, and zero once the episode has terminated.

    Unless `stationary`, it is zero at the horizon too. With `stationary`, the horizon only cuts episodes short.
    """

    features: Features
    dimension: int
    horizon: int | None
    gamma: float = 1.0
    stationary: bool = False

    @classmethod
    def checked(
        cls, features: Features, observation: Any, horizon: int | None, gamma: float, stationary: bool = False
    ) -> "Task":
        """Check the settings, and take the dimension from one start state."""
        check_timing(horizon, gamma)
        if not callable(features):
            raise InputError("features must be a function of (observation, step) that returns a vector.")
        psi = as_floats(features(observation, 0), 0)
        if psi.ndim != 1 or not len(psi):
            raise InputError(f"The features have shape {psi.shape}. Return one flat vector of at least one number.")
        if len(psi) > MAX_FEATURES:
            raise LimitError(f"There are {len(psi):,} features, and the limit is {MAX_FEATURES:,}.")
        whole = None if horizon is None else int(horizon)
        return cls(features, len(psi), whole, float(gamma), bool(stationary) or horizon is None)

    @property
    def effective_horizon(self) -> float:
        """The most that the discounts of one episode add up to."""
        return min(self.horizon or math.inf, 1 / (1 - self.gamma) if self.gamma < 1 else math.inf)

    def psi(self, observation: Any, step: int) -> Floats:
        return self._checked(self.features(observation, step), observation, step)

    def _checked(self, returned: Any, observation: Any, step: int) -> Floats:
        psi = as_floats(returned, step)
        if psi.shape != (self.dimension,):
            raise InputError(
                f"The features of {observation!r:.80} at step {step} have shape {psi.shape}, "
                f"where {self.dimension} numbers are expected. Return the same length in every state."
            )
        return psi

    def next_psi(self, observation: Any, terminated: bool, step: int) -> Floats:
        """Return the features of a successor at `step`. The user's function never sees a state past the end."""
        return self.next_psis([observation], [terminated], step)[0]

    def next_psis(self, observations: Sequence[Any], terminated: Iterable[Any], step: int) -> Floats:
        """Return `next_psi` of several successors, one a row. This is the inner loop of every look ahead."""
        features, shape = self.features, (self.dimension,)
        if step == self.horizon and not self.stationary:
            return np.zeros((len(observations), *shape))
        rows = []  # Bytes are the cheapest copy of a short vector, whose array the user's function may use again.
        for index, ended in enumerate(terminated):
            psi = np.zeros(shape) if ended else features(observations[index], step)
            if type(psi) is not _ARRAY or psi.dtype is not _FLOAT or psi.shape != shape:
                psi = self._checked(psi, observations[index], step)
            rows.append(psi.tobytes())
        return _ARRAY((len(rows), self.dimension), _FLOAT, b"".join(rows))

    def start(self, simulator: Resettable) -> State:
        observation = simulator.start()
        return State(observation, 0, self.psi(observation, 0), simulator.checkpoint())

    def is_last(self, outcome: Outcome, step: int) -> bool:
        """Say whether an episode stops on reaching `step` with this outcome."""
        return outcome.terminated or outcome.truncated or step == self.horizon


def not_finite(observation: Any, step: int) -> InputError:
    return InputError(
        f"A reward or a feature at or just after {observation!r:.80} (step {step}) is NaN, infinite or too large. "
        "Make them finite numbers."
    )
