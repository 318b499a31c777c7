"""The functions of the action that features are built on.

Each is a fixed function of the action, or its closeness to what the policy does. Without the second kind a fit would
borrow from rows that disobey the policy.
"""

from dataclasses import dataclass, replace

import numpy as np

from bellfit.base.arrays import Floats, Ints, sums
from bellfit.base.statistics import spaced
from bellfit.logs.log import Log
from bellfit.ope.settings import SETTINGS

_MAX_COLUMNS = 20  # that are searched for signs of order


@dataclass(frozen=True, eq=False)
class ActionFactors:
    """The fixed factors come first, and the first of them is the constant."""

    fixed: Floats  # (factors, actions)
    kernels: tuple[Floats, ...]  # each (actions, actions): from the policy's probabilities to a closeness
    roots: list[int]  # in the basis from the start, with a slope in each column
    initial: list[int]  # in the basis from the start
    finer: list[int]  # only where the Bellman equation asks for them

    @classmethod
    def of(cls, log: Log, probabilities: Floats, sees_agreement: bool) -> "ActionFactors":
        actions = len(log.actions)
        constant = np.ones((1, actions))
        if actions == 1:
            return cls(constant, (), [0], [], [])
        if not sees_agreement:
            own = cls.of(log, probabilities, sees_agreement=True)
            groups = (own.roots, own.initial, own.finer)
            return cls(own.fixed, (), *([index for index in some if index < len(own.fixed)] for some in groups))
        if log.schema.amounts or has_ordered_actions(log):
            ordered = cls._ordered(np.array(log.actions, float), np.bincount(log.action, minlength=actions) + 1e-3)
            if not log.schema.amounts:
                return ordered
            # A test misses a bias of a few standard errors at a peak, so the narrow kernel needs none: undersmoothing.
            *splines, narrow, _ = ordered.finer
            return replace(ordered, initial=[*ordered.initial, narrow], finer=splines)
        used = np.flatnonzero(probabilities.any(axis=0))
        if len(used) == 1:
            return cls(np.vstack([constant, np.eye(actions)[used]]), (), [0, 1], [], [])
        used = used[: actions - 1] if actions == 2 else used  # One of two is the constant less the other.
        fixed = np.vstack([constant, np.eye(actions)[used]])
        return cls(fixed, (np.eye(actions),), [0, len(fixed)], list(range(1, len(fixed))), [])

    @classmethod
    def _ordered(cls, amounts: Floats, rows: Floats) -> "ActionFactors":
        """Neighbouring amounts share their evidence, through splines and kernels of two or more widths."""
        places = (np.cumsum(rows) - rows / 2) / rows.sum()  # so that a skewed amount has knots where its rows are
        coarse = _splines(amounts, places, SETTINGS.action_knots)
        fine = _splines(amounts, places, 3 * SETTINGS.action_knots - 2)
        fixed = np.vstack([np.ones(len(amounts)), coarse, fine])
        distance = np.abs(places[:, None] - places) * (SETTINGS.action_knots - 1)
        # The top is flat. Fitted to a response that is broader than itself, a peaked kernel overshoots at its centre.
        kernels = (*(np.clip(3 - 4 * distance * sharpness, 0, 1) for sharpness in (1, 3)), np.eye(len(amounts)))
        finer = [*range(1 + len(coarse), len(fixed)), len(fixed) + 1, len(fixed) + 2]
        return cls(fixed, kernels, [0, len(fixed)], list(range(1, 1 + len(coarse))), finer)

    def at(self, action: Ints, probabilities: Floats) -> tuple[Floats, Floats]:
        """Return each factor (factors, points) at these actions, and averaged over the policy."""
        taken = [self.fixed[:, action]]
        mean = [self.fixed @ probabilities.T]
        for kernel in self.kernels:
            closeness = probabilities @ kernel
            taken.append(closeness[np.arange(len(action)), action])
            mean.append(np.einsum("pa,pa->p", closeness, probabilities))
        return np.vstack(taken), np.vstack(mean)


def _splines(amounts: Floats, places: Floats, count: int) -> Floats:
    """Return linear B-splines (knots, actions), with equally many rows between the knots."""
    knots = np.unique(np.interp(np.linspace(0, 1, count), places, amounts))
    return np.array([np.interp(amounts, knots, peak) for peak in np.eye(len(knots))])


def has_ordered_actions(log: Log) -> bool:
    """Whether many numeric labels are amounts, and not codes: neighbours then have like rewards or like states.

    The test is the serial correlation of the actions' means (von Neumann, 1941).
    """
    if len(log.actions) <= SETTINGS.few_levels or not all(isinstance(label, int | float) for label in log.actions):
        return False
    counts = np.bincount(log.action, minlength=len(log.actions))
    numbers = np.flatnonzero([column.categories is None for column in log.schema.columns])
    for values in (log.reward, *np.nan_to_num(log.states[:, spaced(numbers, _MAX_COLUMNS)][log.point].T)):
        scores = sums(log.action, values - values.mean(), len(counts)) / np.sqrt(np.maximum(counts, 1))
        if scores[1:] @ scores[:-1] * np.sqrt(len(scores)) > SETTINGS.order_score * (scores @ scores):
            return True
    return False
