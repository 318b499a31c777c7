"""The discount, and the range of values that a log's rewards can add up to."""

from dataclasses import dataclass

import numpy as np

from bellfit.base.checks import check_number
from bellfit.base.errors import InputError
from bellfit.logs.summary import Summary

DEFAULT_GAMMA = 0.99


def discount(log: Summary, gamma: float | None) -> float:
    """Return the discount to use: 0.99 by default, and 1 with a horizon."""
    if gamma is None:
        return DEFAULT_GAMMA if log.horizon is None else 1.0
    check_number("gamma", gamma, minimum=0, maximum=1)
    if gamma == 1 and log.horizon is None and not log.final_rewards:
        raise InputError(
            "gamma is 1, but no episode in the log terminates, so the sum of rewards has no end. "
            "Give a gamma below 1, or a horizon."
        )
    return float(gamma)


@dataclass(frozen=True)
class ValueBounds:
    """Bounds on any policy's value, if rewards stay within what the log shows."""

    low: float
    high: float
    effective_horizon: float  # how many steps' rewards can count
    certain: bool  # False where rewards can pile up without end, and the longest logged episode stands in for a bound
    open_ended: bool  # True at discount 1 with no horizon, where the longest logged episode stands in for one
    limits: tuple[float, float]  # `low` and `high`, each infinite where it is not certain

    @property
    def span(self) -> float:
        return self.high - self.low

    def admits(self, value: float, slack: float) -> bool:
        """Whether a fitted value lies between the limits and 0, or passes them by at most this share of that range."""
        margin = slack * (max(self.high, 0) - min(self.low, 0)) + 1e-9 * abs(value)
        return bool(np.isfinite(value)) and min(self.limits[0], 0) - margin <= value <= max(self.limits[1], 0) + margin


def value_bounds(log: Summary, gamma: float) -> ValueBounds:
    """Bound the value by the best and the worst of: ending at once, ending last, and never ending."""
    passing = np.array(log.passing_rewards)
    final = np.array(log.final_rewards)
    certain = log.horizon is not None or gamma < 1 or not passing.any()
    length = log.horizon or (np.inf if gamma < 1 else log.longest_episode)
    steps = float(length if gamma == 1 else (1 - gamma**length) / (1 - gamma))
    last = gamma ** (length - 1)
    values = []
    for extreme in (np.min, np.max):
        each = extreme(passing if len(passing) else final)
        end = extreme(final) if len(final) else each
        values.append(each * (steps - last) + end * last)
        if len(final):
            values.append(end)
    low, high = float(min(values)), float(max(values))
    limits = (
        low if certain else min(low, 0) if passing.min() >= 0 else -np.inf,
        high if certain else max(high, 0) if passing.max() <= 0 else np.inf,
    )
    return ValueBounds(low, high, steps, certain, log.horizon is None and gamma == 1, limits)
