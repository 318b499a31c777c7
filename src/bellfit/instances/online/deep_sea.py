"""Deep sea (Osband and others, 2020): the one prize lies behind N costly steps in a row."""

from typing import Any

import gymnasium
import numpy as np

from bellfit.base.checks import check_count
from bellfit.base.errors import InputError
from bellfit.mdp.finite import FiniteMDP


class DeepSea(gymnasium.Env[Any, Any]):
    """N steps down from column 0, each one column left or right. Which action goes right is drawn for each cell.

    Right costs 0.01 / N, and in the last column also pays 1. The observation is row * N + column.
    """

    optimum = 0.99

    def __init__(self, size: int = 20, *, seed: int = 0) -> None:
        check_count("size", size, maximum=1000)
        self.size = size
        self.right = np.random.default_rng(seed).integers(2, size=(size, size)).tolist()
        self.observation_space = gymnasium.spaces.Discrete((size + 1) * size)
        self.action_space = gymnasium.spaces.Discrete(2)
        self.row, self.column = size, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.row = self.column = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self.row == self.size:
            raise InputError("The episode is over. Call reset.")
        self.column, reward = self._move(self.row, self.column, action)
        self.row += 1
        return self.row * self.size + self.column, reward, self.row == self.size, False, {}

    def _move(self, row: int, column: int, action: int) -> tuple[int, float]:
        if action != self.right[row][column]:
            return max(column - 1, 0), 0.0
        return min(column + 1, self.size - 1), (column == self.size - 1) - 0.01 / self.size

    def mdp(self) -> FiniteMDP:
        """Return the exact model, whose state is the column."""
        check_count("size", self.size, maximum=200)
        transitions, rewards = np.zeros((self.size, self.size, 2, self.size)), np.zeros((self.size, self.size, 2))
        for place in np.ndindex(rewards.shape):
            column, rewards[place] = self._move(*place)
            transitions[(*place, column)] = 1
        return FiniteMDP(transitions, rewards, horizon=self.size, start=0)
