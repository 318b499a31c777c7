"""A small tree whose leaves rank the actions. A single leaf is a constant policy."""

from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Bools, Floats


@dataclass(frozen=True)
class Leaf:
    ranking: tuple[int, ...]  # every action, the best first. The others serve where it is not allowed.

    def __call__(self, states: Floats) -> Floats:
        return np.tile(-1.0 * np.argsort(self.ranking), (len(states), 1))

    @property
    def depth(self) -> int:
        return 0


@dataclass(frozen=True)
class Split:
    """Tests whether a number is at most `threshold`, or whether a category is one of `levels`.

    With neither, only an empty cell can pass. A category that the log lacks is in no list of levels.
    """

    column: int
    threshold: float | None
    levels: tuple[int, ...]
    empty_passes: bool
    passed: "Leaf | Split"
    failed: "Leaf | Split"

    def passes(self, states: Floats) -> Bools:
        values = states[:, self.column]
        holds = np.isin(values, self.levels) if self.threshold is None else values <= self.threshold
        return np.where(np.isnan(values), self.empty_passes, holds)

    def __call__(self, states: Floats) -> Floats:
        return np.where(self.passes(states)[:, None], self.passed(states), self.failed(states))

    @property
    def depth(self) -> int:
        return 1 + max(self.passed.depth, self.failed.depth)


DecisionTree = Leaf | Split
