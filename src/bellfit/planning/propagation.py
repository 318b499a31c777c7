"""Optimistic constraint propagation, for deterministic systems with a linear q* (Wen and Van Roy, 2013).

It keeps a polytope that holds the true parameter, and plays the action whose largest value over the polytope is
highest. After an episode, last step first, it bounds q* of each pair played by the reward plus the bounds on the next
state's value. At most d episodes are suboptimal, whatever the number of actions. It needs only online access.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_positive
from bellfit.base.errors import ConvergenceError
from bellfit.base.progress import Progress, silent
from bellfit.planning.action_values import ActionFeatures
from bellfit.planning.task import check_timing
from bellfit.planning.versions import ExactVersions
from bellfit.simulators.access import online
from bellfit.simulators.protocols import Features, observation_key

_SLACK = 1e-7  # Each bound is loosened by this, the solver's tolerance, so that rounding cannot empty the polytope.
_TIE = 1e-5
_WIDEST = 1e4  # Those two are absolute, so the unit of reward is set to keep the values from 1 to this.


class _EmptyError(Exception):
    """No parameter meets all the bounds."""


class Polytope:
    """The parameters in a box that meet `low <= phi @ theta <= high` for each vector bounded so far."""

    def __init__(self, dimension: int, bound: float) -> None:
        self._dimension, self._bound = dimension, bound
        self._intervals: dict[bytes, tuple[Floats, float, float]] = {}
        self._known = ExactVersions(dimension)  # The directions whose value is settled need no linear program.
        self._largest: dict[bytes, float] = {}

    def restrict(self, phi: Floats, low: float, high: float) -> None:
        """Add a pair of bounds, if they cut anything off."""
        highest, lowest = self.largest(phi), -self.largest(-phi)
        if high < lowest - _TIE or low > highest + _TIE:
            raise _EmptyError
        if high >= highest - _TIE and low <= lowest + _TIE:
            return
        low, high = max(low, lowest), min(high, highest)
        self._intervals[phi.tobytes()] = phi, min(low, high) - _SLACK, max(low, high) + _SLACK
        if high - low <= _TIE:
            self._known.add(np.concatenate([[-(low + high) / 2], phi]))
        self._largest.clear()

    def largest(self, phi: Floats) -> float:
        """Return the largest `phi @ theta`."""
        if (key := phi.tobytes()) not in self._largest:
            settled = self._known.is_pinned(phi)
            self._largest[key] = float(phi @ self._known.point) if settled else -self._minimum(-phi, np.zeros((0, 0)))
        return self._largest[key]

    def least_maximum(self, phis: Floats) -> float:
        """Return the least, over the polytope, of the largest `phi @ theta` among some vectors."""
        uppers = [self.largest(phi) for phi in phis]
        if self._known.is_pinned(phis[int(np.argmax(uppers))]):
            return max(uppers)
        return self._minimum(np.zeros(self._dimension), phis)

    def _minimum(self, cost: Floats, ceilings: Floats) -> float:
        """Minimise `cost @ theta + t`, where t is the largest of `ceilings @ theta`, or 0 if there are none."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        rows = [(np.append(phi, 0), low, high) for phi, low, high in self._intervals.values()]
        rows += [(np.append(phi, -1), -np.inf, 0.0) for phi in ceilings]
        box = np.append(np.full(self._dimension, self._bound), np.inf if len(ceilings) else 0)
        constraints = LinearConstraint(*map(np.array, zip(*rows, strict=True))) if rows else None
        # With no integer variables this is HiGHS's linear program, and it takes two-sided rows as they are.
        result = milp(np.append(cost, 1), constraints=constraints, bounds=Bounds(-box, box))
        if result.status == 2:
            raise _EmptyError
        if result.status != 0:
            raise ConvergenceError(f"A linear program failed: {result.message}. Rescale the features to about 1.")
        return float(result.fun)


@dataclass(frozen=True, eq=False)
class Propagation:
    """The episodes played, and the optimistic policy that they leave."""

    status: Literal["optimal", "contradicted", "out of episodes"]
    returns: Floats  # of each episode
    samples: int
    features: ActionFeatures
    polytope: Polytope

    def act(self, observation: Any, step: int, available: Sequence[int] | None = None) -> int:
        actions = self.features.actions if available is None else available
        return actions[_optimistic(self.polytope, self.features(observation, step, actions))]


def _optimistic(polytope: Polytope, phis: Floats) -> int:
    """Return the index of the most promising vector. Ties go to the first."""
    uppers = np.array([polytope.largest(phi) for phi in phis])
    return int(np.argmax(uppers >= uppers.max() - _TIE))


def propagate_constraints(
    env: Any,
    features: Features,
    horizon: int,
    bound: float = 100.0,
    *,
    episodes: int = 10_000,
    seed: int = 0,
    progress: Progress = silent,
) -> Propagation:
    """Play until episodes earn what optimism promises, which proves them optimal.

    With one start one such episode is enough; with random starts it takes 30 in a row. The status `contradicted` means
    noise, features that cannot represent q*, or a bound that is too small.

    Args:
        features: `features(observation, step)` returns one row for each action.
        bound: at least the largest entry of the true parameter, in size. It also sets the precision, so lower it where
            the rewards are tiny.
    """
    check_timing(horizon, 1.0)
    bound, episodes = check_positive("bound", bound), check_count("episodes", episodes)
    simulator = online(env, np.random.default_rng(check_count("seed", seed, minimum=0)))
    starts: set[Hashable] = {observation_key(simulator.start()) for _ in range(100)}
    phi = ActionFeatures.checked(features, simulator.actions, first := simulator.start())
    size = bound * (float(np.abs(phi(first, 0)).max()) or 1.0)
    unit = size / min(max(size, 1.0), _WIDEST)
    polytope, returns, proven = Polytope(phi.dimension, bound / unit), list[float](), 0

    def result(status: Literal["optimal", "contradicted", "out of episodes"]) -> Propagation:
        return Propagation(status, np.array(returns), simulator.meter.samples, phi, polytope)

    try:
        while len(returns) < episodes:
            observation, played = simulator.start(), []
            for step in range(horizon):
                actions = simulator.available()
                phis = phi(observation, step, actions)
                best = _optimistic(polytope, phis)
                observation, reward, terminated, truncated = simulator.step(actions[best])
                played.append((phis, best, reward))
                if terminated or truncated:
                    break
            returns.append(sum(reward for _, _, reward in played))
            promise = max(map(polytope.largest, played[0][0]))
            low = high = 0.0
            for phis, best, reward in reversed(played):
                polytope.restrict(phis[best], reward / unit + low, reward / unit + high)
                low, high = polytope.least_maximum(phis), max(map(polytope.largest, phis))
            proven = proven + 1 if returns[-1] / unit >= promise - horizon * _TIE else 0
            progress("propagating constraints", len(returns), episodes)
            if proven >= (1 if len(starts) == 1 else 30):
                return result("optimal")
    except _EmptyError:
        return result("contradicted")
    return result("out of episodes")
