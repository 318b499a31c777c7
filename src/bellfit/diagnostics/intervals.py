"""From a valuation's three sources of error to a 95% interval."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from bellfit.base.arrays import Floats
from bellfit.batch.bounds import ValueBounds
from bellfit.batch.importance import effective_size
from bellfit.diagnostics.valuation import Valuation
from bellfit.logs.log import Log

LEVEL = 0.95
_STRAY_SHIFT = 1.5  # Empty cells may all be off in one direction, by this many times the spread of the actions.


@dataclass(frozen=True)
class Interval:
    """A 95% interval for a true value. None stands for what the log cannot tell."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, eq=False)
class Errors:
    """An estimate, and what may separate it from the truth."""

    estimate: float
    influence: Floats  # (groups,) noise that two estimates from one log share
    own_variance: float  # noise that they do not
    freedom: float  # degrees of freedom of the variance
    bias: float
    below: float  # how much lower gaps could make the value
    above: float
    effective_episodes: float

    @classmethod
    def of(cls, valuation: Valuation, log: Log, bounds: ValueBounds) -> "Errors":
        fitted, gaps = valuation.reading, valuation.gaps
        squares, sizes = fitted.tally.squares, fitted.tally.sizes
        # Count one more row, as surprising as any in the log: a rare outcome may have missed the weighted rows.
        surprise = max(fitted.tally.largest_residual, float(np.ptp(log.reward)) / 2)
        # Where nothing varies, an end may still be rare.
        if not np.ptp(log.reward) and surprise <= 1e-6 * abs(fitted.estimate):
            surprise = abs(fitted.estimate) or 1.0
        typical_weight = squares.sum() / (sizes.sum() or 1)
        unseen = (typical_weight * surprise) ** 2 + gaps.stray_squares * max(surprise, float(np.ptp(fitted.v))) ** 2 / 4
        return cls(
            estimate=fitted.estimate,
            influence=fitted.influence,
            own_variance=fitted.hidden_variance + unseen,
            freedom=max(2.0, effective_size(squares) - 1),
            bias=valuation.bias + _STRAY_SHIFT * gaps.stray_visits * valuation.stray_spread,
            below=max(0.0, gaps.assumed - gaps.chance * bounds.low),
            above=max(0.0, gaps.chance * bounds.high - gaps.assumed),
            effective_episodes=effective_size(sizes),
        )

    def __sub__(self, other: "Errors") -> "Errors":
        """Pairing the episodes' influences cancels the noise that both estimates share."""
        return Errors(
            estimate=self.estimate - other.estimate,
            influence=self.influence - other.influence,
            own_variance=self.own_variance + other.own_variance,
            freedom=min(self.freedom, other.freedom),
            bias=float(np.hypot(self.bias, other.bias)),
            below=self.below + other.above,
            above=self.above + other.below,
            effective_episodes=min(self.effective_episodes, other.effective_episodes),
        )

    @property
    def standard_error(self) -> float:
        groups = len(self.influence)
        return float(np.sqrt(self.influence @ self.influence * groups / max(1, groups - 1) + self.own_variance))

    @property
    def noise(self) -> float:
        """The half-width that sampling noise alone would give."""
        # Only the part that rests on the episodes' own residuals is uncertain itself (Welch and Satterthwaite).
        measured = max(1 - self.own_variance / (self.standard_error**2 or 1), 1e-3)
        return float(stdtrit(self.freedom / measured**2, (1 + LEVEL) / 2)) * self.standard_error

    @property
    def half_width(self) -> float:
        """The least c with P(|noise + bias| <= c) = 95%, which is less than the sum of the two allowances."""
        spread = self.noise / ndtri((1 + LEVEL) / 2)
        if not spread:
            return self.bias
        shift = self.bias / spread
        widths = shift + np.linspace(1.64, 1.97, 67)
        return spread * float(np.interp(LEVEL, ndtr(widths - shift) - ndtr(-widths - shift), widths))

    def interval(self, lowest: float = -np.inf, highest: float = np.inf) -> Interval:
        reach = self.half_width
        estimate = float(np.clip(self.estimate, lowest, highest))
        low, high = min(estimate, self.estimate) - reach - self.below, max(estimate, self.estimate) + reach + self.above
        if estimate != self.estimate:  # A fit that overshoots is off by at least that much.
            low, high = low - abs(estimate - self.estimate), high + abs(estimate - self.estimate)
        return Interval(estimate, float(max(low, lowest)), float(min(high, highest)))
