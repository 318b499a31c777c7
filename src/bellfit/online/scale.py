"""The scale of the rewards, learned as they arrive, so that no setting depends on their unit."""

import copy
import math

from bellfit.base.errors import InputError


class RewardScale:
    """The least and the greatest reward of one step: those given, or else those seen so far."""

    def __init__(self, horizon: int, known: tuple[float, float] | None = None) -> None:
        if known is not None and not -math.inf < known[0] < known[1] < math.inf:
            raise InputError(f"rewards must be the least and the greatest reward, such as (0, 1), not {known}.")
        self.horizon, self.known = horizon, known is not None
        self.low, self.high = (math.inf, -math.inf) if known is None else map(float, known)

    def see(self, reward: float, ended_early: bool) -> None:
        self.low, self.high = min(self.low, reward), max(self.high, reward)
        if ended_early:  # The steps that are left pay nothing.
            self.low, self.high = min(self.low, 0.0), max(self.high, 0.0)

    def widened(self, factor: float) -> "RewardScale":
        wide = copy.copy(self)
        wide.high = self.low + factor * self.span
        return wide

    @property
    def span(self) -> float:
        """The range of the rewards. While they are all alike any positive number serves."""
        return 1.0 if self.low > self.high else self.high - self.low or abs(self.high) or 1.0

    def ceiling(self) -> tuple[float, float]:
        """Return (a, b) such that an untried action with n steps left is taken to be worth a n + b.

        A greater reward may be undiscovered, so this must outbid the whole cost of getting there, and fall faster than
        any step can pay, so that the nearest untried action is the best.
        """
        if self.known:
            return self.high, 0.0
        return (0.0 if self.low > self.high else self.high) + 2 * self.span, self.horizon * self.span

    def floor(self) -> tuple[float, float]:
        """Return (a, b) such that a n + b is below every value seen."""
        return (0.0 if self.low > self.high else self.low) - self.span, 0.0
