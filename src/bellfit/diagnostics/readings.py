"""An estimate of a value with its sampling noise, from the influence of each episode on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bellfit.approx.protocol import QFunction
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats, sums
from bellfit.diagnostics.lenses import View
from bellfit.logs.log import Log

_MAX_LEVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class Tally:
    """What an interval needs to know of the rows' weights and residuals."""

    squares: Floats  # (groups,) sum w^2
    sizes: Floats  # (groups,) sum |w|
    total: float  # sum w
    earned: float  # sum w * reward
    largest_residual: float

    @classmethod
    def pooled(cls, parts: Sequence["Tally"], shares: Floats) -> "Tally":
        """Join the tallies of parts whose weights were each divided by its share."""
        return cls(
            np.concatenate([share**2 * part.squares for part, share in zip(parts, shares, strict=True)]),
            np.concatenate([share * part.sizes for part, share in zip(parts, shares, strict=True)]),
            float(shares @ [part.total for part in parts]),
            float(shares @ [part.earned for part in parts]),
            max(part.largest_residual for part in parts),
        )


@dataclass(frozen=True, eq=False)
class Reading:
    """To first order, estimate - truth = sum(w * residual) over the rows + the noise of the mean over the starts."""

    estimate: float
    influence: Floats  # (groups,) each group of episodes' part in that sum
    weights: Floats  # (transitions,)
    residuals: Floats  # (transitions,) r + gamma * v(s') - q(s, a), enlarged for the row's pull on its own fit
    hidden_variance: float  # what rows that the fit passes through add, though their residuals are 0
    q: Floats  # (states, actions)
    v: Floats  # (points,)
    tally: Tally
    view: View

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence) + self.hidden_variance

    @property
    def effective_rows(self) -> float:
        """The number of equally weighted rows that would give as much noise."""
        squares = float(self.tally.squares.sum())
        return self.tally.total**2 / squares if squares else 0.0

    @property
    def cancellation(self) -> float:
        """sum |w| / sum w. True weights are never negative, so far above 1 the fit is extrapolating or unstable."""
        return float(self.tally.sizes.sum()) / self.tally.total if self.tally.total > 0 else np.inf


def reading(
    log: Log, sample: Sample, view: View, probabilities: Floats, gamma: float, weights: Floats | None = None
) -> Reading:
    """Weigh the residuals of `view.q`, given the policy's probabilities (points, actions).

    With the view's own weights, the weighted residuals sum to 0. With others (transitions,) their sum corrects q's
    estimate, which is then right if either q or the weights are.
    """
    v = np.einsum("pa,pa->p", probabilities, view.q[sample.of_point])
    cell = sample.of_row
    weights, leverage = view.weights[cell] if weights is None else weights, view.leverage[cell]
    fitted = view.q[sample.state, sample.action][cell]
    residuals = log.reward + gamma * np.append(v, 0.0)[log.next_point] - fitted
    start_value = float(v[log.starts].mean())
    estimate = start_value + float(weights @ residuals)

    pooled = float(residuals @ residuals) / max(1.0, len(cell) - float(leverage.sum()))
    residuals /= np.sqrt(1 - np.minimum(leverage, _MAX_LEVERAGE))
    by_episode = np.bincount(log.episode, weights * residuals, log.episodes)
    by_episode += (v[log.starts] - estimate) / log.episodes
    influence = sums(log.group, by_episode - by_episode.mean())
    hidden = pooled * float(np.sum((weights * np.minimum(leverage, 1)) ** 2))
    squares, sizes = (sums(log.group[log.episode], x, len(influence)) for x in (weights**2, np.abs(weights)))
    totals = (float(weights.sum()), float(weights @ log.reward), float(np.abs(residuals).max()))
    return Reading(estimate, influence, weights, residuals, hidden, view.q, v, Tally(squares, sizes, *totals), view)


def corrected(
    function: QFunction, log: Log, sample: Sample, view: View, probabilities: Floats, gamma: float
) -> Reading:
    """Read another fit of q, corrected by the view's weights."""
    return reading(log, sample, replace(view, q=function(sample.states)), probabilities, gamma)


def logged_returns(log: Log, sample: Sample, view: View, probabilities: Floats, gamma: float) -> Reading:
    """Read the logged rewards themselves, with the fit standing in only for what follows a truncation."""
    discounts = gamma**log.step / log.episodes
    return reading(log, sample, replace(view, leverage=0 * view.leverage), probabilities, gamma, discounts)


def doubly_robust(log: Log, sample: Sample, view: View, probabilities: Floats, gamma: float) -> Reading:
    """Weigh one-step episodes by their propensities. Each row is taken out of its own fit."""
    assert log.propensity is not None
    chosen, leverage = probabilities[log.point, log.action], view.leverage[sample.of_row]
    ratios = chosen / log.propensity
    weights = (ratios / ratios.sum() - chosen * leverage / len(ratios)) / (1 - np.minimum(leverage, _MAX_LEVERAGE))
    return reading(log, sample, replace(view, leverage=0 * view.leverage), probabilities, gamma, weights)


def flat(level: float, sample: Sample) -> View:
    """Return the fit that is the same everywhere."""
    q = np.full((len(sample.states), sample.actions), level)
    return View(q, sample.count, np.zeros(len(sample.count)), partial(flat, level))
