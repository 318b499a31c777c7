"""The misspecified linear bandit, and phased elimination (Lattimore, Szepesvari and Weisz, 2020).

Where every mean lies within eps of a linear function of d features, the regret is about
sqrt(d T log k) + eps T sqrt(d) log T. The sqrt(d) is real: `amplifying_arms` reaches it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bellfit.approx.design import g_optimal_design
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import InputError


@dataclass(frozen=True, eq=False)
class Elimination:
    counts: Ints  # (arms,) pulls of each
    survivors: Ints
    regret: float  # against the best mean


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
    points = np.asarray(features, dtype=float)
    truth = np.asarray(means, dtype=float)
    if points.ndim != 2 or not points.size or truth.shape != points.shape[:1] or not np.isfinite(truth).all():
        raise InputError("Give features of shape (arms, d), and one finite mean an arm.")
    check_count("pulls", pulls, maximum=10**15)
    check_number("noise", noise, minimum=0)
    rng = np.random.default_rng(seed)
    counts = np.zeros(len(truth), int)
    alive = np.arange(len(truth))
    length = 4 * points.shape[1] + 16
    while len(alive) > 1 and points[alive].any():
        plan = g_optimal_design(points[alive])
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
    return Elimination(counts, alive, float(counts @ (truth.max() - truth)))


def amplifying_arms(dimension: int, epsilon: float) -> tuple[Floats, Floats]:
    """Return the features and means of e_1..e_d and their unit diagonal. The weights are 0, and each e_i is eps off.

    Equal mass on the e_i is a G-optimal design, and its fit misses the last arm by eps sqrt(d).
    """
    check_count("dimension", dimension, maximum=5000)
    check_number("epsilon", epsilon, minimum=0)
    diagonal = np.full(dimension, dimension**-0.5)
    return np.vstack([np.eye(dimension), diagonal]), np.append(np.full(dimension, epsilon), 0.0)
