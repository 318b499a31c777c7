"""Learners for the misspecified linear bandit: phased elimination (Lattimore, Szepesvari and Weisz, 2020) and LinUCB.

Where every mean lies within eps of a linear function of d features, the regret is about
sqrt(d T log k) + eps T sqrt(d) log T. The sqrt(d) is real: `amplifying_arms` gives it to a fit, and
`instances.misspecified.needle_arms` to every learner.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bellfit.approx.design import g_optimal_design
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count, check_number, check_positive
from bellfit.base.errors import InputError


@dataclass(frozen=True, eq=False)
class LinearRun:
    counts: Ints  # (arms,) pulls of each
    regret: float  # against the best mean


@dataclass(frozen=True, eq=False)
class Elimination(LinearRun):
    survivors: Ints


def design_fit(features: Floats, pulled: Ints, counts: Floats | Ints, rewards: Floats) -> Floats:
    """Return the least-squares prediction for every arm, from the mean rewards of the pulled ones."""
    roots = np.sqrt(counts)
    return features @ np.linalg.lstsq(features[pulled] * roots[:, None], rewards * roots)[0]


def phased_elimination(
    features: ArrayLike, means: ArrayLike, *, pulls: int, noise: float = 1.0, seed: int = 0
) -> Elimination:
    """Pull a G-optimal design on the surviving arms, fit that phase alone, drop the clearly worse, and double it.

    `features` is (arms, d). Rewards are the `means` plus Gaussian noise of deviation `noise`.
    """
    points, truth = _checked_arms(features, means)
    check_count("pulls", pulls, maximum=10**15)
    check_number("noise", noise, minimum=0)
    rng = np.random.default_rng(seed)
    counts = np.zeros(len(truth), int)
    alive = np.arange(len(truth))
    length = 4 * points.shape[1] + 16
    designed_for = 0
    while len(alive) > 1 and points[alive].any():
        if designed_for != len(alive):
            plan = g_optimal_design(points[alive])
            designed_for = len(alive)
        pulled = alive[plan.support]
        repeats = np.ceil(length * plan.weights).astype(int)
        if counts.sum() + repeats.sum() > pulls:
            counts[pulled] += np.diff(np.minimum(repeats.cumsum(), pulls - counts.sum()), prepend=0)
            break
        counts[pulled] += repeats
        rewards = truth[pulled] + noise * rng.standard_normal(len(pulled)) / np.sqrt(repeats)
        predicted = design_fit(points, pulled, repeats, rewards)[alive]
        margin = 2 * noise * math.sqrt(4 * plan.rank / length * math.log(len(truth) * pulls))
        alive = alive[predicted >= predicted.max() - margin]
        length = 2 * length
    counts[alive[0]] += pulls - counts.sum()
    return Elimination(counts, float(counts @ (truth.max() - truth)), alive)


def lin_ucb(
    features: ArrayLike,
    means: ArrayLike,
    *,
    pulls: int,
    noise: float = 1.0,
    misfit: float = 0.0,
    bound: float = 1.0,
    delta: float = 0.05,
    seed: int = 0,
) -> LinearRun:
    """Pull the arm with the highest upper confidence bound of a ridge fit (Abbasi-Yadkori, Pal and Szepesvari, 2011).

    The means lie within `misfit` of a linear function whose weights have a norm of at most `bound`. After t pulls that
    can move the fit by misfit sqrt(t) in the norm of the design, and the radius grows by as much.
    """
    points, truth = _checked_arms(features, means)
    check_count("pulls", pulls, maximum=10**7)
    check_number("noise", noise, minimum=0)
    check_number("misfit", misfit, minimum=0)
    check_number("delta", delta, minimum=1e-100, maximum=1)
    check_positive("bound", bound)
    rng = np.random.default_rng(seed)
    # This ridge gives the prior as much of the radius as one reward's error has. Its floor keeps the inverse stable.
    ridge = max(((noise + misfit) / bound) ** 2, 1e-8 * float(np.vecdot(points, points).max()), 1e-100)
    inverse = np.eye(points.shape[1]) / ridge
    variances = np.vecdot(points, points) / ridge
    predicted = np.zeros(len(truth))
    counts = np.zeros(len(truth), int)
    log_determinant = 0.0
    for done in range(pulls):
        radius = noise * math.sqrt(log_determinant - 2 * math.log(delta)) + math.sqrt(ridge) * bound
        arm = int(np.argmax(predicted + (radius + misfit * math.sqrt(done)) * np.sqrt(np.maximum(variances, 0))))
        counts[arm] += 1
        reward = truth[arm] + noise * rng.standard_normal()
        # Sherman and Morrison's update, for the inverse and for every arm's prediction and variance.
        direction = inverse @ points[arm]
        covariances = points @ direction
        scale = 1 + covariances[arm]
        predicted += covariances * (reward - predicted[arm]) / scale
        variances -= covariances**2 / scale
        inverse -= np.outer(direction, direction / scale)
        log_determinant += math.log(scale)
    return LinearRun(counts, float(counts @ (truth.max() - truth)))


def _checked_arms(features: ArrayLike, means: ArrayLike) -> tuple[Floats, Floats]:
    points = np.asarray(features, dtype=float)
    truth = np.asarray(means, dtype=float)
    is_finite = np.isfinite(points).all() and np.isfinite(truth).all()
    if points.ndim != 2 or not points.size or truth.shape != points.shape[:1] or not is_finite:
        raise InputError("Give finite features of shape (arms, d), and one finite mean an arm.")
    return points, truth


def amplifying_arms(dimension: int, epsilon: float) -> tuple[Floats, Floats]:
    """Return the features and means of e_1..e_d and their unit diagonal. The weights are 0, and each e_i is eps off.

    Equal mass on the e_i is a G-optimal design, and its fit misses the last arm by eps sqrt(d).
    """
    check_count("dimension", dimension, maximum=5000)
    check_number("epsilon", epsilon, minimum=0)
    diagonal = np.full(dimension, dimension**-0.5)
    return np.vstack([np.eye(dimension), diagonal]), np.append(np.full(dimension, epsilon), 0.0)
