"""The ReLU bandit: realizable by one neuron, yet almost every action teaches nothing (Dong, Yang and Ma, 2021)."""

import numpy as np
from numpy.typing import ArrayLike

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import InputError


class ReluBandit:
    """An action a with |a| <= 1 pays max(0, theta . a - 1 + cap), without noise. theta is a random unit vector."""

    def __init__(self, dimension: int, cap: float = 0.5, *, seed: int = 0) -> None:
        check_count("dimension", dimension, minimum=2, maximum=100_000)
        check_number("cap", cap, minimum=1e-9, maximum=1)
        direction = np.random.default_rng(seed).standard_normal(dimension)
        self.theta: Floats = direction / np.linalg.norm(direction)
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
