"""From an estimate's three sources of error, noise, bias and gaps, to an interval."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chndtrix, ndtri, stdtrit

from bellfit.base.arrays import Floats
from bellfit.batch.bounds import ValueBounds
from bellfit.ope.clusters import ClusterInfluence, differences
from bellfit.ope.estimate import Estimate
from bellfit.ope.settings import SETTINGS

_FAR = 30.0  # standard errors. Beyond such a bias only one tail of the noise counts.


@dataclass(frozen=True)
class Interval:
    """An interval for a true value, at the level of 95% by default. None stands for what the log cannot tell."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """A value or a difference of two, and what may separate it from the truth."""

    value: float
    influence: Floats
    own_variance: float  # noise that no other estimate shares
    bias: float
    below: float  # how much lower gaps could make the value
    above: float
    times: Floats | None = None
    cluster_influences: tuple[ClusterInfluence, ...] = ()
    instability: float = 0.0

    @classmethod
    def of(cls, estimate: Estimate, bounds: ValueBounds) -> "Uncertainty":
        gaps = estimate.gaps
        return cls(
            value=estimate.value,
            influence=estimate.influence,
            own_variance=sum(estimate.variance_terms.values()),
            bias=estimate.bias,
            below=max(0.0, gaps.assumed - gaps.chance * bounds.low),
            above=max(0.0, gaps.chance * bounds.high - gaps.assumed),
            times=estimate.times,
            cluster_influences=estimate.cluster_influences,
            instability=estimate.instability,
        )

    def __sub__(self, other: "Uncertainty") -> "Uncertainty":
        """Pairing the groups' influences cancels the noise that both estimates share."""
        return Uncertainty(
            value=self.value - other.value,
            influence=self.influence - other.influence,
            own_variance=self.own_variance + other.own_variance,
            bias=self.bias + other.bias,
            below=self.below + other.above,
            above=self.above + other.below,
            times=self.times if self.times is not None else other.times,
            cluster_influences=differences(self.cluster_influences, other.cluster_influences),
            instability=self.instability + other.instability,
        )

    @property
    def standard_error(self) -> float:
        groups = len(self.influence)
        shared = sum(one.variance for one in self.cluster_influences)
        of_groups = float(self.influence @ self.influence) * groups / max(1, groups - 1)
        # Folds that choose by pure chance double the variance, and no more.
        inflation = 1 + min(1.0, self.instability / (of_groups or 1))
        return float(np.sqrt((of_groups + shared) * inflation + self.own_variance))

    @property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's (1946), with the variance of the variance taken from the influences' fourth powers."""
        error = self.standard_error or 1
        partitions = [self.influence, *(one.by_level for one in self.cluster_influences)]
        fourth_powers = max(np.sum(np.square(np.square(totals / error))) for totals in partitions)
        return float(max(2.0, min(2 / max(fourth_powers, 1e-300), min(map(len, partitions)) - 1)))

    @property
    def drift(self) -> float:
        """The change from a long record's middle to its end, with its error, if the blocks show a trend."""
        if self.times is None:
            return 0.0
        time = self.times - self.times.mean()
        slope = time @ self.influence / (time @ time or 1)
        error = np.sqrt(np.sum((self.influence - slope * time) ** 2) / (len(time) - 2) / (time @ time or 1))
        return float((abs(slope) + error) * len(time) / 2) if abs(slope) > SETTINGS.drift_score * error else 0.0

    def noise(self, level: float) -> float:
        """Return the half-width that sampling noise alone would give."""
        return float(stdtrit(self.degrees_of_freedom, (1 + level) / 2)) * self.standard_error

    def half_width(self, level: float) -> float:
        """Return the least c with P(|noise + bias| <= c) = level (Armstrong and Kolesar, 2018)."""
        spread = self.noise(level) / ndtri((1 + level) / 2)
        bias = self.bias + self.drift
        if bias >= _FAR * spread:
            return float(bias + spread * ndtri(level))
        return float(spread * np.sqrt(chndtrix(level, 1, (bias / spread) ** 2)))

    def interval(self, level: float, lowest: float = -np.inf, highest: float = np.inf) -> Interval:
        estimate = float(np.clip(self.value, lowest, highest))
        reach = self.half_width(level) + 2 * abs(
            estimate - self.value
        )  # A fit that overshoots is off by that at least.
        low = max(estimate - reach - self.below, lowest)
        high = min(estimate + reach + self.above, highest)
        return Interval(estimate, float(low), float(high))


def plain_interval(estimate: Estimate, level: float) -> Interval:
    """Return the textbook interval: Student's t times the cluster-robust standard error, with no allowance."""
    if not estimate.plain_variance:
        return Interval()
    reach = float(stdtrit(max(1, len(estimate.influence) - 1), (1 + level) / 2) * np.sqrt(estimate.plain_variance))
    return Interval(estimate.value, estimate.value - reach, estimate.value + reach)
