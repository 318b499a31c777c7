"""An estimate of a value with its sampling noise, from the influence of each episode on it."""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats
from bellfit.diagnostics.lenses import View
from bellfit.logs.log import Log

_MOST_LEVERAGE = 0.9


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

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence) + self.hidden_variance

    @property
    def effective_rows(self) -> float:
        """The number of equally weighted rows that would give as much noise."""
        squares = float(self.weights @ self.weights)
        return float(self.weights.sum()) ** 2 / squares if squares else 0.0

    @property
    def cancellation(self) -> float:
        """sum |w| / sum w. True weights are never negative, so far above 1 the fit is extrapolating or unstable."""
        total = float(self.weights.sum())
        return float(np.abs(self.weights).sum()) / total if total > 0 else np.inf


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
    residuals /= np.sqrt(1 - np.minimum(leverage, _MOST_LEVERAGE))
    by_episode = np.bincount(log.episode, weights * residuals, log.episodes)
    by_episode += (v[log.starts] - estimate) / log.episodes
    influence = np.bincount(log.group, by_episode - by_episode.mean())
    hidden = pooled * float(np.sum((weights * np.minimum(leverage, 1)) ** 2))
    return Reading(estimate, influence, weights, residuals, hidden, view.q, v)
