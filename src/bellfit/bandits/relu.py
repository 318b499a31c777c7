"""The ReLU bandit: realizable by one neuron, yet almost every action teaches nothing (Dong, Yang and Ma, 2021)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import InputError
from bellfit.base.kernels import blocks

_BLOCK_NUMBERS = 10_000


class ReluBandit:
    """An action a with |a| <= 1 pays max(0, theta . a - 1 + cap), without noise. theta is a random unit vector."""

    def __init__(self, dimension: int, cap: float = 0.5, *, seed: int = 0) -> None:
        check_count("dimension", dimension, minimum=2, maximum=100_000)
        check_number("cap", cap, minimum=1e-9, maximum=1)
        direction = np.random.default_rng(seed).standard_normal(dimension)
        self.theta: Floats = direction / np.linalg.norm(direction)
        self.dimension = dimension
        self.cap = cap

    def pull(self, actions: ArrayLike) -> Floats:
        """Return the reward of one action, or of each row."""
        points = np.asarray(actions, dtype=float)
        if points.shape[-1:] != self.theta.shape or not (np.linalg.norm(points, axis=-1) <= 1 + 1e-9).all():
            raise InputError(f"An action must be {len(self.theta)} numbers with a norm of at most 1.")
        return np.maximum(0.0, points @ self.theta - 1 + self.cap)

    @property
    def hit_probability(self) -> float:
        """The most that one action pays with, over theta. Any n adaptive actions hit with at most n times this."""
        from scipy.special import betainc

        return float(betainc((len(self.theta) - 1) / 2, 0.5, 1 - (1 - self.cap) ** 2)) / 2

    def adversary_bound(self, pulls: int) -> float:
        """Return the most that an adversary can expect who knows only the class. It also bounds relaxed regret."""
        return self.cap * float(np.minimum(1.0, np.arange(1, pulls + 1) * self.hit_probability).sum())


@dataclass(frozen=True, eq=False)
class ReluRun:
    action: Floats | None  # the best action, or None if the pulls ran out first
    pulls: int  # spent on finding it
    regret: float  # over all the pulls, of which the rest play that action


def search_then_solve(bandit: ReluBandit, *, pulls: int, seed: int = 0) -> ReluRun:
    """Pull random unit actions until one pays. The reward is linear around it, so d more pulls give theta.

    It reads only the bandit's dimension, its cap and its rewards.
    """
    check_count("pulls", pulls, maximum=10**9)
    check_count("seed", seed, minimum=0)
    rng = np.random.default_rng([seed, 1])  # Not the stream that drew theta.
    dimension = bandit.dimension
    for block in blocks(max(pulls - dimension, 0), 1 + _BLOCK_NUMBERS // dimension):
        actions = rng.standard_normal((block.stop - block.start, dimension))
        actions /= np.linalg.norm(actions, axis=1, keepdims=True)
        rewards = bandit.pull(actions)
        if rewards.any():
            first = int(np.argmax(rewards > 0))  # The later ones count as never pulled.
            theta, earned = _solve_near(bandit, actions[first], rewards[first])
            spent = block.start + first + 1 + dimension
            earned += rewards[first] + (pulls - spent) * bandit.pull(theta)
            return ReluRun(theta, spent, float(pulls * bandit.cap - earned))
    return ReluRun(None, pulls, pulls * bandit.cap)


def _solve_near(bandit: ReluBandit, action: Floats, reward: float) -> tuple[Floats, float]:
    """Step from a paying action towards each axis. Return theta, and what those pulls earned."""
    share = reward / 4  # A step loses at most twice this, so it still pays.
    rewards = np.array(
        [bandit.pull((1 - share) * action + share * (np.arange(len(action)) == axis)) for axis in range(len(action))]
    )
    theta = (rewards - reward) / share + reward + 1 - bandit.cap
    return theta / np.linalg.norm(theta), float(rewards.sum())
