"""A policy that scores each action's TD row linearly, and its fit to an expert's answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.planning.lookahead import Look, Lookahead
from bellfit.planning.task import State
from bellfit.simulators.meter import Counted

_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Scored(Lookahead):
    """Takes the action whose row scores highest, `reward_weight * r + G @ theta`."""

    reward_weight: float = 1.0

    def __call__(self, simulator: Counted, state: State) -> Look:
        look = super().__call__(simulator, state)
        look.best = self.choose(look.rows(self.task.gamma))
        return look

    def choose(self, rows: Floats) -> int:
        return int((self.reward_weight * rows[:, 0] + rows[:, 1:] @ self.theta).argmax())


def fit_scores(pattern: Lookahead, blocks: Sequence[Floats], answers: Sequence[int]) -> Scored:
    """Fit a softmax over the actions' scores, with scaled columns and a small ridge. It draws as `pattern` does.

    A block holds the rows of one state's actions, and an answer is an index into its block.
    """
    from scipy.optimize import minimize

    rows = np.concatenate(blocks)
    sizes = np.array([len(block) for block in blocks])
    firsts = np.cumsum(sizes) - sizes
    scales = rows.std(axis=0)
    scales[scales <= 1e-9 * np.abs(rows).max()] = np.inf
    rows = rows / scales
    answered = rows[firsts + answers].sum(axis=0)

    def loss(weights: Floats) -> tuple[float, Floats]:
        scores = rows @ weights
        totals = np.logaddexp.reduceat(scores, firsts)
        gradient = np.exp(scores - np.repeat(totals, sizes)) @ rows - answered + _RIDGE * weights
        return totals.sum() - answered @ weights + _RIDGE / 2 * weights @ weights, gradient

    weights = minimize(loss, np.zeros(len(scales)), jac=True, method="L-BFGS-B").x / scales
    return Scored(pattern.task, weights[1:], pattern.draws, max_draws=pattern.max_draws, reward_weight=weights[0])
