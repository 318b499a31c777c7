"""Temporal-difference rows: delta(s, a) = E[r] (+) (gamma E[psi(s')] - psi(s)).

The residual of theta is delta @ (1 (+) theta). It is zero for the expert's theta and the expert's action.
Equation 16 and Algorithm 2 of Amortila's thesis proposal.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.planning.task import State, Task, not_finite
from bellfit.simulators.protocols import Resettable

_NUMBERS_AT_ONCE = 4_000_000  # Bounds the memory of one draw, were every successor distinct.


@dataclass(frozen=True, eq=False)
class TD:
    """A measured row, with its noise."""

    mean: Floats  # (1 + d,)
    count: int
    scatter: Floats  # (any, 1 + d): scatter.T @ scatter is the sum of the squared deviations of the draws

    def residual(self, theta: Floats) -> float:
        return float(self.mean[0] + self.mean[1:] @ theta)

    def variance(self, theta: Floats) -> float:
        """Return the variance of one draw of the residual."""
        deviations = self.scatter[:, 0] + self.scatter[:, 1:] @ theta
        return float(deviations @ deviations) / max(self.count - 1, 1)

    @cached_property
    def deviations(self) -> tuple[float, float]:
        """The deviation of the reward, and the largest deviation of the next features along a unit vector."""
        scatter = self.scatter / np.sqrt(max(self.count - 1, 1))
        return float(np.linalg.norm(scatter[:, 0])), float(np.linalg.norm(scatter[:, 1:], 2))

    def __add__(self, other: "TD") -> "TD":
        count, shift = self.count + other.count, other.mean - self.mean
        between = shift[None] * (self.count * other.count / count) ** 0.5
        scatter = np.concatenate([self.scatter, other.scatter, between])
        return TD(self.mean + shift * (other.count / count), count, _compact(scatter))


def _compact(scatter: Floats) -> Floats:
    """Return a matrix with the same Gram matrix and few rows."""
    if len(scatter) <= 32:
        return scatter
    used = np.flatnonzero(scatter.any(axis=0))
    if len(scatter) <= len(used):
        return scatter
    compact = np.zeros((max(len(used), 1), scatter.shape[1]))
    compact[: len(used), used] = np.linalg.qr(scatter[:, used], mode="r")
    return compact


def measure_td(simulator: Resettable, task: Task, state: State, action: int, count: int) -> TD:
    """Estimate delta(state, action) from `count` draws. The simulator must be in `state`, and stays there."""
    most = _NUMBERS_AT_ONCE // (task.dimension + 100)
    measured = _measure(simulator, task, state, action, min(count, most))
    while measured.count < count:
        measured += _measure(simulator, task, state, action, min(count - measured.count, most))
    return measured


def _measure(simulator: Resettable, task: Task, state: State, action: int, count: int) -> TD:
    samples = simulator.sample(action, count)
    rows = np.zeros((len(samples.counts) + 1, 1 + task.dimension))
    groups = rows[:-1]
    groups[:, 0] = samples.rewards
    groups[:, 1:] = task.next_psis(samples.observations, samples.terminated, state.step + 1)
    if not np.abs(groups).max() < 1e100:
        raise not_finite(state.observation, state.step)
    groups[:, 1:] *= task.gamma
    mean = samples.counts @ groups / count
    groups -= mean
    groups *= np.sqrt(samples.counts)[:, None]
    rows[-1, 0] = (samples.counts @ samples.reward_variances) ** 0.5  # Within a group only the reward varies.
    mean[1:] -= state.psi
    return TD(mean, count, _compact(rows))
