"""Importance sampling with logged propensities: per-decision, weighted and doubly robust."""

from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.logs.log import Log

_LARGEST_LOG_WEIGHT = 300.0  # Its square still fits in a float. An estimate that reaches it has no useful digit.


@dataclass(frozen=True)
class Estimate:
    """One standard estimator's answer. It covers sampling noise only, and is NaN where the weights overflow."""

    name: str
    estimate: float
    standard_error: float
    effective_rows: float  # (sum w)^2 / sum w^2 over the rows


def log_weights(log: Log, probabilities: Floats) -> Floats:
    """Return the logarithm of each row's product of target / propensity, over its episode so far."""
    assert log.propensity is not None
    chances, first = probabilities[log.point, log.action], np.arange(log.transitions) - log.step

    def running(terms: Floats) -> Floats:
        sums = np.cumsum(terms)
        return np.asarray(sums - (sums - terms)[first])

    ratios = np.log(np.where(chances > 0, chances, 1)) - np.log(log.propensity)
    return np.where(running((chances == 0).astype(float)) > 0, -np.inf, running(ratios))


def effective_size(weights: Floats) -> float:
    """Return the number of equal weights that would give as much noise."""
    largest = np.abs(weights).max(initial=0)
    return float((weights / largest).sum() ** 2 / ((weights / largest) ** 2).sum()) if largest else 0.0


def importance_estimates(log: Log, probabilities: Floats, gamma: float, q: Floats) -> list[Estimate]:
    """Return the three estimators, given the target's probabilities and a fitted q, both (points, actions).

    The first two add up logged rewards only, so they leave out what follows a truncation. The doubly robust one
    (Jiang and Li, 2016) values that by q.
    """
    steps, logs = log.step, log_weights(log, probabilities)
    overflowed, discounts = logs.max() > _LARGEST_LOG_WEIGHT, gamma**steps
    ratios = np.exp(np.minimum(logs, _LARGEST_LOG_WEIGHT))
    size = effective_size(ratios * discounts)

    def summed(name: str, terms: Floats, by_episode: Floats | float, sound: bool = not overflowed) -> Estimate:
        totals = np.bincount(log.episode, terms, log.episodes) + by_episode
        by_group = np.bincount(log.group, totals - totals.mean()) / log.episodes
        error = np.sqrt(by_group @ by_group * len(by_group) / (len(by_group) - 1)) if len(by_group) > 1 else np.nan
        return Estimate(name, float(totals.mean()) if sound else np.nan, float(error) if sound else np.nan, size)

    # An episode that has terminated keeps its last weight, and earns nothing.
    kept = np.bincount(steps + 1, ratios * log.terminated, steps.max() + 2).cumsum()[:-1]
    totals = np.maximum(np.bincount(steps, ratios) + kept, 1e-140)
    means = np.bincount(steps, ratios * log.reward) / totals
    later = np.append((gamma ** np.arange(len(means)) * means / totals)[::-1].cumsum()[::-1], 0)[1:]
    deviations = ratios * (discounts * (log.reward - means[steps]) / totals[steps] - log.terminated * later[steps])
    weighted = float(gamma ** np.arange(len(means)) @ means)

    v = np.append(np.einsum("pa,pa->p", probabilities, q), 0.0)
    residuals = log.reward + gamma * v[log.next_point] - q[log.point, log.action]
    return [
        summed("per-decision importance sampling", ratios * discounts * log.reward, 0.0),
        summed("weighted importance sampling", log.episodes * deviations, weighted, sound=bool(size)),
        summed("doubly robust", ratios * discounts * residuals, v[log.starts]),
    ]
