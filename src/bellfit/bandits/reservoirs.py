"""Where arms come from. An arm with mean m pays 1 with probability m, or m itself if it is noiseless."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError


def _checked_means(means: ArrayLike) -> Floats:
    try:
        values = np.array(means, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The arms' means must be a list of numbers: {error}.") from error
    if values.ndim != 1 or not values.size:
        raise InputError("The arms' means must be a list of at least one number, such as [0.2, 0.8].")
    outside = np.flatnonzero(~((values >= 0) & (values <= 1)))
    if outside.size:
        raise InputError(f"Mean {outside[0] + 1} is {values[outside[0]]:g}. Rescale the means to lie from 0 to 1.")
    return values


def _tail_shares(points: int) -> Floats:
    """Return shares falling from 1 to 0, finest near 0, because only the best arms are ever kept."""
    return np.append(np.geomspace(1, 1e-9, points), 0.0)


class Reservoir:
    """An endless supply of arms: each new one has mean `means[j]` with probability proportional to `weights[j]`."""

    size = None

    def __init__(self, means: ArrayLike, weights: ArrayLike | None = None, *, noiseless: bool = False) -> None:
        values = _checked_means(means)
        shares = np.ones(len(values)) if weights is None else np.array(weights, dtype=float)
        if shares.shape != values.shape or not (np.isfinite(shares) & (shares >= 0)).all() or not shares.any():
            raise InputError(f"Give {len(values)} weights, one a mean: finite, not negative and not all zero.")
        shares /= shares.max()
        self.means, merged = np.unique(values[shares > 0], return_inverse=True)
        self.weights = np.bincount(merged, shares[shares > 0]) / shares.sum()
        self.noiseless = noiseless

    @property
    def best(self) -> float:
        return float(self.means[-1])

    @property
    def mean(self) -> float:
        return float(self.means @ self.weights)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.choice(self.means, count, p=self.weights)

    def success_probabilities(self, pulls: int) -> Floats:
        """Return p[s, f], the chance that an arm pays after s successes and f failures, for s and f up to `pulls`."""
        from scipy.special import xlogy

        counts = np.arange(pulls + 1.0)[:, None]
        paid = xlogy(counts, self.means) + np.log(self.weights)
        missed = xlogy(counts, 1 - self.means)
        probabilities = np.zeros((pulls + 1, pulls + 1))
        for successes in range(pulls + 1):
            logs = paid[successes] + missed
            possible = np.isfinite(logs).any(axis=1)
            posterior = np.exp(logs[possible] - logs[possible].max(axis=1, keepdims=True))
            probabilities[successes, possible] = posterior @ self.means / posterior.sum(axis=1)
        return probabilities

    def rounded_up(self, points: int) -> tuple[Floats, Floats]:
        """Return about `points` rising means and their weights, each arm moved up to the next of these means."""
        if len(self.means) <= points:
            return self.means, self.weights
        below = np.cumsum(self.weights)
        kept = np.unique(np.searchsorted(below[:-1], 1 - _tail_shares(points)))
        kept[-1] = len(below) - 1
        return self.means[kept], np.diff(below[kept], prepend=0.0)

    def expected_best(self, draws: int) -> Floats:
        """Return m_1..m_draws, where m_t is the expected best of t means."""
        counts = np.arange(1, draws + 1)
        best = np.full(draws, self.best)
        for gap, below in zip(np.diff(self.means), np.cumsum(self.weights), strict=False):
            best -= gap * below**counts
        return best


@dataclass(frozen=True)
class BetaReservoir:
    """An endless supply of arms whose means follow Beta(a, b). The default is uniform on [0, 1]."""

    a: float = 1.0
    b: float = 1.0

    size = None
    noiseless = False
    best = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.a < np.inf and 0 < self.b < np.inf):
            raise InputError(f"Beta({self.a:g}, {self.b:g}) is no distribution. Give two finite numbers above 0.")

    @property
    def mean(self) -> float:
        return self.a / (self.a + self.b)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.beta(self.a, self.b, count)

    def success_probabilities(self, pulls: int) -> Floats:
        counts = np.arange(pulls + 1.0)
        return (counts[:, None] + self.a) / (counts[:, None] + counts + self.a + self.b)

    def rounded_up(self, points: int) -> tuple[Floats, Floats]:
        from scipy.special import betainccinv

        shares = _tail_shares(points)
        return betainccinv(self.a, self.b, shares[1:]), -np.diff(shares)

    def expected_best(self, draws: int) -> Floats:
        """Return m_1..m_draws: the integral of the quantile function against the law of the best of t ranks."""
        from scipy.special import betainccinv

        # Minus the log of the best rank is exponential with rate t. In its logarithm the trapezoid rule is exact.
        spacing = 0.25
        depths = np.exp(np.arange(-45, 4, spacing))
        counts = np.arange(1, draws + 1)
        best = np.zeros(draws)
        for depth, quantile in zip(depths, betainccinv(self.a, self.b, -np.expm1(-depths)), strict=True):
            best += spacing * quantile * counts * depth * np.exp(-counts * depth)
        return best


class Arms:
    """A finite set of arms, handed over in an unknown order."""

    noiseless = False

    def __init__(self, means: ArrayLike) -> None:
        self.means = np.sort(_checked_means(means))
        self.size = len(self.means)
        self.best = float(self.means[-1])

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.choice(self.means, count, replace=False)

    def expected_best(self, draws: int) -> Floats:
        """Return m_1..m_draws, where m_t is the expected best of t different arms."""
        best = np.full(draws, self.best)
        gaps = np.diff(self.means)
        ranks = np.arange(1, self.size)
        all_below = np.ones(self.size - 1)
        for drawn in range(min(draws, self.size - 1)):
            all_below *= np.maximum(ranks - drawn, 0) / (self.size - drawn)
            best[drawn] -= gaps @ all_below
        return best


Source = Reservoir | BetaReservoir | Arms
